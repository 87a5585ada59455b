"""The dependencies between the shipped units, under a real systemd user manager."""

import contextlib
import os
import re
from pathlib import Path

import pytest
from harness import BATCHRSA, BATCHRSAD, ROOT, Process, accepts, run, wait_until

pytestmark = pytest.mark.root

PROXY_SOCKET = "batchrsad-proxy.socket"

# The manager runs in a control group of its own, which its namespaces show as the root.
START_MANAGER = """
echo $$ >"$1/cgroup.procs"
exec unshare --mount --cgroup sh -ec '
    mount -t tmpfs tmpfs /sys/fs/cgroup
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mount -t tmpfs tmpfs /run
    mkdir -p /run/systemd/system
    exec /lib/systemd/systemd --user --log-target=console'
"""


@contextlib.contextmanager
def create_cgroup(name):
    """A child of this process's control group in the unified hierarchy."""
    mount_point = re.search(r"^\S+ (\S+) cgroup2 rw", Path("/proc/mounts").read_text(), re.M)
    if not mount_point:
        pytest.skip("needs a writable cgroup2 file system")
    parent = re.search(r"^0::/(.*)", Path("/proc/self/cgroup").read_text(), re.M)[1]
    cgroup = Path(mount_point[1], parent, name)
    cgroup.mkdir()
    try:
        yield cgroup
    finally:
        wait_until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "no process")
        for directory, _, _ in cgroup.walk(top_down=False):
            directory.rmdir()


class UserManager(Process):
    """Has the shipped units with paths in `directory`, and without the service's sandbox."""

    def __init__(self, directory, cgroup, key_file):
        self.directory = directory
        units = directory / "units"
        units.mkdir()
        (units / "default.target").write_text("[Unit]\nDescription=No services\n")
        for name in ("batchrsad.socket", PROXY_SOCKET):
            text = (ROOT / "systemd" / name).read_text()
            text = re.sub(r"ListenStream=.*", f"ListenStream={directory / name}", text)
            (units / name).write_text(re.sub(r"Socket(User|Group)=.*\n", "", text))
        config = directory / "batchrsad.conf"
        config.write_text(f"keys = {key_file}\nproxy-user = root\n")
        unit_section = (ROOT / "systemd/batchrsad.service").read_text().split("[Service]")[0]
        (units / "batchrsad.service").write_text(
            f"{unit_section}[Service]\nType=notify\nExecStart={BATCHRSAD} -c {config}\n"
        )
        super().__init__(
            *("sh", "-ec", START_MANAGER, "sh", cgroup),
            log_path=directory / "systemd.log",
            env={
                "HOME": directory,
                "XDG_RUNTIME_DIR": directory,
                "SYSTEMD_UNIT_PATH": f"{units}:",
                "SYSTEMD_GENERATOR_PATH": os.devnull,
            },
        )

    def ready(self):
        return accepts(self.directory / "systemd/private")

    def run_systemctl(self, *arguments, check=True):
        command = ("nsenter", "--target", self.pid, "--mount", "systemctl", "--user", *arguments)
        return run(*command, env=self.env, check=check)

    def get_state(self, unit):
        return self.run_systemctl("is-active", unit, check=False).text.strip()

    def get_status(self):
        socket = self.directory / "batchrsad.socket"
        return run(BATCHRSA, "status", "--json", "--socket", socket, "--timeout", "60s").json()

    def daemon_holds_proxy_socket(self):
        self.get_status()
        pid = int(self.run_systemctl("show", "--value", "-p", "MainPID", "batchrsad").text)
        return re.search(r"LISTEN_FDNAMES=[^\0]*proxy", Path(f"/proc/{pid}/environ").read_text())


@pytest.fixture
def manager(folder, ordinary_key):
    with (
        create_cgroup(folder.name) as cgroup,
        UserManager(folder, cgroup, ordinary_key.key) as user_manager,
    ):
        yield user_manager


@pytest.mark.parametrize("unit", [PROXY_SOCKET, "batchrsad.socket", "batchrsad.service"])
def test_restart_of_one_unit_leaves_both_sockets_in_service(manager, unit):
    manager.run_systemctl("start", PROXY_SOCKET, "batchrsad.service")
    manager.run_systemctl("restart", unit)
    assert manager.daemon_holds_proxy_socket()
    assert accepts(manager.directory / PROXY_SOCKET)


def test_proxy_socket_is_added_to_and_removed_from_a_running_daemon(manager):
    manager.run_systemctl("start", "batchrsad.service")
    assert manager.get_state(PROXY_SOCKET) == "inactive"
    manager.run_systemctl("restart", PROXY_SOCKET)
    assert manager.daemon_holds_proxy_socket()
    manager.run_systemctl("stop", PROXY_SOCKET)
    assert not manager.daemon_holds_proxy_socket()
    assert manager.get_state(PROXY_SOCKET) == "inactive"
