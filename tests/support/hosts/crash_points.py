"""Kills a command at each system call that changes a directory or waits for a child process."""

import collections
import re
import signal

from harness import run

SYSTEM_CALLS = "/^(rename|link|unlink|symlink|mkdir|rmdir|wait4)"
STATE_DIRECTORIES = ("/etc/letsencrypt", "/etc/batchrsa")


def iterate_crashes(host, command, select=lambda line: True):
    """Yields each crash point's strace line, after killing `command` there.

    Every run starts from the state at the time of the call. `select` filters the strace lines.
    A child that outlives the command has exited by the time of the yield.
    """
    snapshot, trace = host.folder / "snapshot", host.folder / "trace"
    snapshot.mkdir()
    run("cp", "-a", *STATE_DIRECTORIES, snapshot)
    strace = ("strace", "-o", trace, "-s", 200, "-e", f"trace={SYSTEM_CALLS}", "-e", "signal=none")
    run(*strace, *command, env=host.env)

    call_counts = collections.Counter()
    for line in trace.read_text().splitlines()[:-1]:
        name = re.match(r"\w+", line)[0]
        call_counts[name] += 1
        if " = -1 " in line or not select(line):
            continue
        run("rm", "-r", *STATE_DIRECTORIES)
        run("cp", "-a", *snapshot.iterdir(), "/etc")
        host.daemon.cli("reload")
        host.reloading("nginx -s reload")
        injection = f"inject={name}:signal=KILL:when={call_counts[name]}"
        result = run(*strace, "-e", injection, *command, env=host.env, check=False)
        assert result.returncode == -signal.SIGKILL, line
        yield line
