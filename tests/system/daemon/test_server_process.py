"""Starting, stopping, systemd's protocols and the protection of memory."""

import contextlib
import ctypes
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from activation import ActivatedDaemon
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from harness import BATCHRSAD, PATIENCE, Process, accepts, run
from wire import HOLD, Client, Key, assert_signs, outcome

sanitize = pytest.mark.sanitize
NOBODY = 65534


@pytest.fixture(scope="module")
def key(family):
    return Key(family[0].key)


@pytest.fixture
def manager(folder):
    """The socket on which a service manager hears from the daemon."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listening:
        listening.bind(str(folder / "notify"))
        listening.settimeout(PATIENCE)
        yield listening


@sanitize
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_stopping_answers_what_is_queued(start_daemon, family, key, number):
    daemon = start_daemon(*HOLD, keys=[family.private])
    with Client(daemon.socket) as client, Client(daemon.socket) as idle:
        ids = client.send_all([key.sign()] * 50)
        assert client.status().queued == 50
        daemon.signal(number)
        for response in client.receive_all(ids):
            key.check_signature(response)
        assert client.receive() is None
        assert idle.receive() is None
        assert daemon.wait() == 0
    assert not daemon.socket.exists()


def test_stopping_answers_what_was_sent_and_not_yet_read(start_daemon, family, key):
    daemon = start_daemon(keys=[family.private])
    daemon.suspend()
    daemon.signal(signal.SIGTERM)
    with Client(daemon.socket) as client:
        client.send(key.sign())
        daemon.signal(signal.SIGCONT)
        key.check_signature(client.receive())
    assert daemon.wait() == 0


@sanitize
def test_requests_that_come_too_late_are_told_so(start_daemon, family):
    daemon = start_daemon(keys=[family.private])
    with Client(daemon.socket) as client:
        ids = client.send_all([{"list_keys": {}}] * 1000)  # more than its buffers hold
        assert outcome(client.receive()) == "none"
        daemon.signal(signal.SIGTERM)
        daemon.wait_for_log("stopping")
        outcomes = [outcome(response) for response in client.receive_all(ids[1:])]
    assert (outcomes[0], outcomes[-1]) == ("none", "shutting_down")
    assert daemon.wait() == 0


@sanitize
def test_it_replaces_a_stale_socket_but_no_live_one_and_no_file(start_daemon, folder, family, key):
    daemon = start_daemon(keys=[family[0].key])
    (folder / "file").write_text("precious")
    for path, cause in ((daemon.socket, "another daemon"), (folder / "file", "not a socket")):
        second = run(BATCHRSAD, "--keys", family[0].key, "--socket", path, check=False)
        assert second.returncode == 1
        assert cause in second.stderr
    assert (folder / "file").read_text() == "precious"
    assert_signs(daemon, key)

    daemon.kill()
    assert daemon.socket.exists()
    assert_signs(daemon.start(), key)


def test_of_daemons_that_start_together_one_wins(folder, family):
    path = folder / "new/socket"
    with contextlib.ExitStack() as stack:
        command = (BATCHRSAD, "--keys", family[0].key, "--socket", path)
        racers = [Process(*command, log_path=folder / f"{n}.log") for n in range(4)]
        for racer in racers:
            stack.enter_context(racer)
        for racer in racers:
            racer.wait_for(lambda r=racer: re.search("is ready|another daemon", r.log()), "a word")
        assert sum("is ready" in racer.log() for racer in racers) == 1
        assert accepts(path)


def test_it_leaves_a_successors_socket_alone(start_daemon, family, key):
    first = start_daemon(keys=[family[0].key], name="same")
    first.socket.unlink()
    second = start_daemon(keys=[family[0].key], name="same")
    assert first.stop() == 0
    assert_signs(second, key)


@sanitize
def test_it_tells_the_manager_its_state(start_daemon, family, manager):
    daemon = start_daemon(keys=[family[0].key], env={"NOTIFY_SOCKET": manager.getsockname()})
    assert manager.recv(256) == b"READY=1"
    daemon.signal(signal.SIGHUP)
    assert re.fullmatch(rb"RELOADING=1\nMONOTONIC_USEC=\d+", manager.recv(256))
    assert manager.recv(256) == b"READY=1"
    daemon.stop()
    assert manager.recv(256) == b"STOPPING=1"


def activated(folder, listening, family):
    """The daemon as systemd starts it, with the socket as descriptor 3."""
    script = f'exec 3<&{listening.fileno()}; LISTEN_FDS=1 LISTEN_PID=$$ exec "$@"'
    command = (BATCHRSAD, "--keys", family.private, "--socket", folder / "unused")
    return Process(
        *("bash", "-c", script, "bash", *command),
        log_path=folder / "log",
        pass_fds=[listening.fileno()],
    )


@sanitize
def test_socket_activation_keeps_clients_across_a_restart(folder, family, key):
    with socket.socket(socket.AF_UNIX) as listening:
        listening.bind(str(folder / "socket"))
        listening.listen()
        for _ in range(2):
            with Client(folder / "socket") as early:
                early.send(key.sign())
                with activated(folder, listening, family) as daemon:
                    key.check_signature(early.receive())
                    assert daemon.stop() == 0
    assert not (folder / "unused").exists()
    assert "socket is ignored" in daemon.log()


@pytest.mark.parametrize("line", ["socket-owner = 1", "socket-group = 1", "socket-mode = 0600"])
def test_settings_that_activation_overrules_are_named(folder, family, line):
    warning = f"{line.split()[0]} is ignored"
    with ActivatedDaemon(folder, keys=[family[0].key]) as daemon:
        assert "ignored" not in daemon.log() + daemon.cli("reload").stderr
        daemon.config_path.write_text(line)
        assert warning in daemon.cli("reload").stderr
        daemon.restart()
        assert daemon.log().count(warning) == 2


def test_activation_with_another_kind_of_socket_is_refused(folder, family):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams:
        daemon = activated(folder, datagrams, family).start(wait=False)
        assert daemon.wait() == 1
    assert "Unix stream sockets" in daemon.log()


@contextlib.contextmanager
def frozen_worker(daemon):
    """Stops one worker thread, as a debugger would."""
    seize, interrupt, detach, any_thread = 0x4206, 0x4207, 17, 0x40000000
    tasks = Path(f"/proc/{daemon.pid}/task").iterdir()
    thread = next(int(t.name) for t in tasks if (t / "comm").read_text() == "batchrsad-work\n")
    ptrace = ctypes.CDLL(None).ptrace
    if ptrace(seize, thread, None, None) != 0:
        pytest.skip("this process may not trace the daemon")
    ptrace(interrupt, thread, None, None)
    os.waitpid(thread, any_thread)
    try:
        yield
    finally:
        ptrace(detach, thread, None, None)


def is_silent(manager, seconds):
    manager.settimeout(seconds)
    try:
        manager.recv(256)
    except TimeoutError:
        return True
    finally:
        manager.settimeout(PATIENCE)
    return False


@sanitize
def test_the_watchdog_is_fed_when_idle(start_daemon, family, manager):
    env = {"NOTIFY_SOCKET": manager.getsockname(), "WATCHDOG_USEC": 40000}
    daemon = start_daemon("--workers", 3, keys=[family[0].key], env=env)
    assert [manager.recv(256) for _ in range(5)] == [b"READY=1"] + [b"WATCHDOG=1"] * 4
    manager.close()  # a full queue would block the daemon
    assert daemon.stop() == 0


@pytest.mark.root
def test_a_stuck_worker_starves_the_watchdog(start_daemon, family, manager):
    env = {"NOTIFY_SOCKET": manager.getsockname(), "WATCHDOG_USEC": 200000}
    daemon = start_daemon("--workers", 2, keys=[family[0].key], env=env)
    with contextlib.closing(manager):
        for _ in range(4):
            manager.recv(256)
        with frozen_worker(daemon):
            assert any(is_silent(manager, 0.4) for _ in range(20))
        assert manager.recv(256) == b"WATCHDOG=1"


def test_no_core_dumps_and_no_tracing(start_daemon, folder, family):
    """As an ordinary user, since root may look into any process."""
    user = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}
    folder.chmod(0o777)
    shutil.copyfile(family[0].key, folder / "key")
    command = (shutil.copy(BATCHRSAD, folder), "--keys", folder / "key", "--socket", folder / "s")
    with Process(*command, log_path=folder / "log", **user) as daemon:
        daemon.wait_for_log("is ready")
        limits = Path(f"/proc/{daemon.pid}/limits").read_text()
        assert re.search(r"Max core file size +0 +0 ", limits)
        peek = run("cat", f"/proc/{daemon.pid}/environ", check=False, **user)
        assert "Permission denied" in peek.stderr


def mlock_is_allowed():
    """A container's system call filter may forbid it, whatever the limit. systemd-nspawn's does."""
    probe = "import ctypes, sys; sys.exit(ctypes.CDLL(None).mlock(b'page', ctypes.c_size_t(4)))"
    command = ["prlimit", "--memlock=65536", sys.executable, "-c", probe]
    return subprocess.run(command, check=False).returncode == 0


@pytest.mark.parametrize(("limit", "enough"), [(0, False), (16384, False), (8 << 20, True)])
def test_it_locks_what_the_limit_allows(start_daemon, family, key, limit, enough):
    locked = enough and mlock_is_allowed()
    daemon = start_daemon("--workers", 1, keys=[family.private], prefix=with_memlock(limit))
    assert_signs(daemon, key)
    assert daemon.status()["memory_locked"] == locked
    assert ("memlock limit" in daemon.log()) != locked
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    assert (int(re.search(r"VmLck:\s+(\d+)", status)[1]) > 16) == locked


def test_a_reload_says_when_keys_outgrow_the_memlock_limit(start_daemon, folder, family, keystore):
    prefix = ["setpriv", "--bounding-set=-ipc_lock"] if os.geteuid() == 0 else []
    keys = family.copy(folder / "family").private
    daemon = start_daemon("--workers", 1, keys=[keys], prefix=prefix)
    if not daemon.status()["memory_locked"]:
        pytest.skip("memlock limit, or mlock is forbidden")
    resource.prlimit(daemon.pid, resource.RLIMIT_MEMLOCK, (0, 0))
    # Keys that are only read again leave nothing behind.
    assert daemon.cli("reload").stderr == ""
    shutil.copy(keystore.ordinary().key, keys / "new.key")
    assert "memlock limit" in daemon.cli("reload").stderr
    assert not daemon.status()["memory_locked"]
    assert daemon.cli("reload").stderr == ""


def with_memlock(limit):
    """A prefix for the daemon's command."""
    prefix = ["prlimit", f"--memlock={limit}"]
    if subprocess.run([*prefix, "true"], check=False).returncode != 0:
        pytest.skip("the hard memlock limit")
    return prefix + (["setpriv", "--bounding-set=-ipc_lock"] if os.geteuid() == 0 else [])


def test_a_stack_that_cannot_be_locked_is_reported(start_daemon, family):
    few, many = (
        start_daemon("--workers", workers, keys=[family.private], prefix=with_memlock(1 << 20))
        for workers in (1, 32)
    )
    assert few.status()["memory_locked"] == mlock_is_allowed()
    assert not many.status()["memory_locked"]
    assert "memlock limit" in many.log()


def is_in_memory(daemon, *secrets, unlocked=False):
    """Whether any part of one is, as bytes or as the words of a number."""
    pieces = [s[at : at + 16] for s in secrets for at in range(0, len(s) - 15, 16)]
    pieces += [piece[::-1] for piece in pieces]
    try:
        maps = Path(f"/proc/{daemon.pid}/smaps").read_text()
        memory = open(f"/proc/{daemon.pid}/mem", "rb", buffering=0)  # noqa: SIM115
    except PermissionError:
        pytest.skip("this process may not read the daemon's memory")
    with memory:
        for start, end, flags in re.findall(r"^(\w+)-(\w+) rw(?s:.*?)^VmFlags:(.*)", maps, re.M):
            if unlocked and "lo" in flags.split():
                continue
            content = os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16))
            content = b"".join(
                page
                for at in range(0, len(content), 4096)
                if (page := content[at : at + 4096]) != bytes(4096)
            )
            if any(piece in content for piece in pieces):
                return True
    return False


@pytest.mark.root
def test_plaintexts_do_not_stay_in_memory(start_daemon, family, key):
    daemon = start_daemon("--workers", 1, keys=[family.private])
    secret = b"\3\3" + os.urandom(46)
    pkcs1 = key.encrypt_pkcs1(secret)
    requests = [
        key.decrypt(key.encrypt(secret)),
        key.decrypt(pkcs1, padding="PADDING_PKCS1"),
        key.premaster(pkcs1),
    ]
    with Client(daemon.socket) as client:
        with Client(daemon.socket) as vanishing:
            vanishing.send_all(requests * 10)
        assert {response.output for response in client.call_all(requests * 50)} == {secret}
        daemon.wait_for(lambda: client.status().in_flight == 0, "all requests to end")
        assert is_in_memory(daemon, key.id), "the search finds what is there"
        assert not is_in_memory(daemon, secret)


@pytest.mark.root
def test_a_digest_does_not_stay_in_memory(start_daemon, family, key):
    digest = os.urandom(32)
    daemon = start_daemon("--workers", 1, keys=[family.private])
    with Client(daemon.socket) as client:
        client.call_all([key.sign(digest=digest)] * 50)
        client.status()
        assert not is_in_memory(daemon, digest)


@pytest.mark.root
@pytest.mark.parametrize("limited", [True, False])
def test_plaintexts_that_wait_to_be_read_cannot_reach_swap(start_daemon, family, key, limited):
    if not mlock_is_allowed():
        pytest.skip("mlock is forbidden")
    prefix = with_memlock(8 << 20) if limited else []
    daemon = start_daemon("--workers", 1, keys=[family.private], prefix=prefix)
    secret = os.urandom(190)
    with Client(daemon.socket) as deaf, Client(daemon.socket) as other:
        while not is_in_memory(daemon, secret):
            deaf.send_all([key.sign(), key.decrypt(key.encrypt(secret))] * 100)
            daemon.wait_for(lambda: other.status().in_flight == 0, "all requests to end")
        assert not is_in_memory(daemon, secret, unlocked=True)
        assert other.status().memory_locked


def test_memory_is_locked_again_after_a_burst_beyond_the_limit(start_daemon, family, key, connect):
    prefix = with_memlock(1 << 20)
    daemon = start_daemon(*HOLD, "--workers", 1, keys=[family.private], prefix=prefix)
    watcher, *crowd = connect(daemon, 31)
    if not watcher.status().memory_locked:
        pytest.skip("mlock is forbidden")
    for client in crowd:
        client.send_all([key.decrypt(bytes(key.size))] * 50)
        client.status()
    assert not watcher.status().memory_locked
    daemon.wait_for_log("memlock limit")
    for left, client in reversed(list(enumerate(crowd))):
        client.socket.close()
        daemon.wait_for(lambda left=left: watcher.status().queued == 50 * left, "it to close")
    assert watcher.status().memory_locked


def test_a_reload_that_is_stuck_on_a_file_does_not_hold_up_a_stop(start_daemon, family):
    daemon = start_daemon(keys=[family[0].key])
    daemon.config_path.unlink()
    os.mkfifo(daemon.config_path)
    daemon.signal(signal.SIGHUP)
    with daemon.config_path.open("w"):  # returns once the daemon is reading it
        assert daemon.stop() == 0
    assert not daemon.socket.exists()


@pytest.mark.root
def test_a_removed_key_does_not_stay_in_memory(start_daemon, folder, family, key):
    pem = family[0].key.read_bytes()
    numbers = load_pem_private_key(pem, None).private_numbers()
    secrets = [
        n.to_bytes(256, "big")[-96:] for n in (numbers.p, numbers.q, numbers.dmp1, numbers.d)
    ]
    copy = family.copy(folder / "family")
    daemon = start_daemon("--workers", 1, keys=[copy.private])
    assert_signs(daemon, key)
    daemon.cli("reload")
    assert is_in_memory(daemon, *secrets), "the search finds what is there"
    for member in copy:
        member.key.unlink()
    daemon.cli("reload", "--no-grace")
    assert not is_in_memory(daemon, *secrets, pem.splitlines()[14])
