"""confine.py UNIT COMMAND... runs a command under the system call rules of a systemd unit.

The rules are SystemCallFilter, RestrictAddressFamilies and MemoryDenyWriteExecute. Where systemd
would fail a call, this kills the process with SIGSYS, so that no breach goes unnoticed.
"""

import ctypes
import mmap
import os
import socket
import subprocess
import sys
from pathlib import Path

ALLOW = 0x7FFF0000
KILL_PROCESS = 0x80000000
EQUAL = 4
MASKED_EQUAL = 7

seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p


class Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("first", ctypes.c_uint64),
        ("second", ctypes.c_uint64),
    )


def settings(unit, key):
    lines = unit.read_text().splitlines()
    return [line.split("=", 1)[1] for line in lines if line.startswith(f"{key}=")]


def expand(names):
    """Replaces each @group with its calls, as the installed systemd defines it."""
    calls = {name for name in names if not name.startswith("@")}
    if groups := set(names) - calls:
        listing = subprocess.check_output(["systemd-analyze", "syscall-filter", *groups], text=True)
        members = [line.strip() for line in listing.splitlines() if line.startswith(" ")]
        calls |= expand([member for member in members if not member.startswith("#")])
    return calls


def allowed_calls(unit):
    calls = expand(["@default"])
    for line in settings(unit, "SystemCallFilter"):
        named = expand(line.lstrip("~").split())
        calls = calls - named if line.startswith("~") else calls | named
    return calls


def load(default, rules):
    context = ctypes.c_void_p(seccomp.seccomp_init(ctypes.c_uint32(default)))
    for action, call, *comparisons in rules:
        number = seccomp.seccomp_syscall_resolve_name(call.encode())
        if number >= 0:
            array = (Comparison * len(comparisons))(*comparisons)
            action = ctypes.c_uint32(action)
            assert seccomp.seccomp_rule_add_array(context, action, number, len(array), array) == 0
    assert seccomp.seccomp_load(context) == 0


def confine(unit):
    allowed = [(ALLOW, call) for call in allowed_calls(unit) - {"socket"}]
    for family in " ".join(settings(unit, "RestrictAddressFamilies")).split():
        allowed.append((ALLOW, "socket", Comparison(0, EQUAL, getattr(socket, family))))
    if settings(unit, "MemoryDenyWriteExecute") == ["yes"]:
        both = mmap.PROT_WRITE | mmap.PROT_EXEC
        forbidden = [
            (KILL_PROCESS, "mmap", Comparison(2, MASKED_EQUAL, both, both)),
            (KILL_PROCESS, "mprotect", Comparison(2, MASKED_EQUAL, mmap.PROT_EXEC, mmap.PROT_EXEC)),
        ]
        load(ALLOW, forbidden)
    load(KILL_PROCESS, allowed)


if __name__ == "__main__":
    confine(Path(sys.argv[1]))
    os.execvp(sys.argv[2], sys.argv[2:])
