"""A pretend host in a temporary folder, for the commands of a guide that needs only the daemon.

Unlike a Machine it needs no root, and suits a sanitized build.
"""

import os
import pwd
import re
import shlex
import shutil

from harness import BATCHRSA, ROOT, Daemon, run
from nginx import OPEN_SOCKET

IS_ROOT = os.geteuid() == 0


class Host:
    def __init__(self, folder, guide):
        self.folder = folder
        self.etc = folder / "etc"
        self.keys = self.etc / "batchrsa/keys"
        self.keys.mkdir(parents=True)
        self.keys.chmod(0o700)
        self.text = (ROOT / "docs" / guide).read_text()
        self.daemon = self._unprivileged_daemon()
        self.env = {
            "PATH": f"{folder}/bin:{os.environ['PATH']}",
            "BATCHRSA_SOCKET": self.daemon.socket,
        }
        batchrsa = shlex.quote(str(BATCHRSA))
        folders = f"--keys-dir {self.keys} --refs-dir {self.etc}/batchrsa/refs"
        self.program(
            "batchrsa",
            f'[ "$1" = import ] && shift && set -- import {folders} "$@"\nexec {batchrsa} "$@"',
        )

    def _unprivileged_daemon(self):
        """Under root it is another user, like the packaged one, and cannot read the originals."""
        home = self.folder / "run"
        home.mkdir()
        if not IS_ROOT:
            return Daemon(home, *OPEN_SOCKET, keys=[self.keys])
        account = pwd.getpwnam("daemon")
        for path in (home, self.keys):
            os.chown(path, account.pw_uid, account.pw_gid)
        identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        daemon = Daemon(home, *OPEN_SOCKET, keys=[self.keys], **identity)
        daemon.config_path.chmod(0o644)
        # That user may have no way into the checkout.
        daemon.command[0] = shutil.copy(daemon.command[0], home)
        os.chmod(daemon.command[0], 0o755)
        return daemon

    def program(self, name, body):
        path = self.folder / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)

    def shell(self, script, env=None, **how):
        """Runs commands in a shell that knows the functions that the guide defines."""
        functions = re.findall(r"^\w+\(\) \{\n.*?^\}\n", self.text, re.MULTILINE | re.DOTALL)
        command = ("sh", "-ec", "".join(functions) + script)
        return run(*command, env=self.env | (env or {}), cwd=self.folder, **how)

    def __enter__(self):
        self.daemon.start()
        return self

    def __exit__(self, *exception):
        self.daemon.close()
