"""A real HAProxy, on conf/haproxy.cfg and as docs/haproxy.md sets it up."""

import contextlib
import os
import re
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import LOADGEN, PROVIDER, ROOT, Process, accepts, free_port, run
from machine import Machine, Service
from prometheus import scrape_once
from tls_client import dial, reset, say_hello

CONFIG = Path("/etc/haproxy/haproxy.cfg")
ANSWER = "http-request return status 200 content-type text/a string hi"


class Haproxy(Process):
    """The shipped config with our port and files, and a page in place of the backend."""

    def __init__(self, folder, daemon, members, threads=1, async_mode=False):
        self.port = free_port()
        binds = []
        for member in members:
            pem = folder / f"e{member.exponent}.pem"
            pem.write_bytes(member.crt.read_bytes() + member.ref.read_bytes())
            binds.append(f"bind 127.0.0.1:{self.port} ssl crt {pem}")
        config = (ROOT / "conf/haproxy.cfg").read_text()
        for shipped, ours in {
            "bind :443 ssl crt /etc/haproxy/site-ref.pem": "\n".join(binds),
            "    user haproxy\n": "user nobody\n" * (os.geteuid() == 0),
            "    chroot /\n": "chroot /\n" * (os.geteuid() == 0),
            "group batchrsa": f"nbthread {threads}\nmaxconn 400" + "\nssl-mode-async" * async_mode,
            "default_backend site": ANSWER,
            "server local 127.0.0.1:8080": "",
        }.items():
            assert shipped in config
            config = config.replace(shipped, ours)
        (folder / "haproxy.cfg").write_text(config)
        super().__init__(
            *("haproxy", "-db", "-f", folder / "haproxy.cfg"),
            log_path=folder / "haproxy.log",
            env={"OPENSSL_MODULES": PROVIDER.parent, "BATCHRSA_SOCKET": daemon.socket},
        )

    def ready(self):
        """It listens before it has opened all its descriptors, so wait until it hangs up on one."""
        if not accepts(self.port):
            return False
        with dial(self.port) as probe:
            probe.shutdown(socket.SHUT_WR)
            with contextlib.suppress(ConnectionResetError):
                probe.recv(64)
        return True

    def load(self, family, *options):
        target = ("--tls", f"127.0.0.1:{self.port}", "--sni", "localhost", "--ca", family.public)
        return run(LOADGEN, *target, "--json", *options).json()


@pytest.fixture
def daemon(start_daemon, family):
    """It waits for full batches, so they form if, and only if, HAProxy has that many under way."""
    waiting = ("--policy", "fixed", "--batch", 4, "--timeout", "50ms")
    return start_daemon("--socket-mode", "0666", *waiting, keys=[family.private])


@pytest.mark.parametrize("start", ["Debian's config", "the example"])
def test_the_guide(folder, ordinary_key, start):
    shutil.copy(ordinary_key.key, folder / "privkey.pem")
    shutil.copy(ordinary_key.crt, folder / "fullchain.pem")
    with Machine(folder, "haproxy.md") as machine:
        haproxy = machine.add(Service(folder, "haproxy.service", 443))
        import_key, restart = machine.blocks("Set up")
        machine.shell(import_key)
        if start == "the example":
            example = Path("/usr/share/batchrsa/haproxy.cfg").read_text()
            CONFIG.write_text(example.replace("default_backend site", ANSWER))
            haproxy.start()
        else:
            lines, frontend = machine.blocks("Set up", "haproxy")
            debians = CONFIG.read_text()
            assert "\tchroot " in debians
            CONFIG.write_text(f"{debians.replace('group haproxy', lines)}{frontend}{ANSWER}\n")
            machine.mount_socket_in_chroot("HAProxy")
            machine.shell(restart)
        run("haproxy", "-c", "-dW", "-f", CONFIG)  # -dW: a warning is an error
        assert not re.search(r"^\s*ssl-mode-async", CONFIG.read_text(), re.MULTILINE)

        curl = ("curl", "--noproxy", "*", "--cacert", ordinary_key.crt, "https://localhost/")
        for _ in range(2):
            assert [run(*curl, "--tls-max", top).text for top in ("1.2", "1.3")] == ["hi", "hi"]
            assert machine.daemon.status()["signs"] >= 2
            machine.daemon.restart()

        machine.daemon.stop()
        provider_directory = run("openssl", "version", "-m").text.split('"')[1]
        Path(provider_directory, PROVIDER.name).unlink()
        machine.shell(*machine.blocks("HAProxy", guide="going-back.md"))
        assert run(*curl).text == "hi"
        assert not re.search(r"^[^#\n]*batchrsa", CONFIG.read_text(), re.MULTILINE)
        assert list(Path("/etc/systemd/system").glob("haproxy.service.d/*")) == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("conf/haproxy*.cfg")), ids=lambda path: path.name)
def test_example_does_not_depend_on_the_default_chroot(path):
    """From HAProxy 3.5, the default is an empty directory, which has no socket of the daemon."""
    assert len(re.findall(r"^ +chroot /", path.read_text(), re.MULTILINE)) == 1


def test_blocked_threads_share_one_connection_and_fill_batches(folder, daemon, family):
    with Haproxy(folder, daemon, family, threads=8) as haproxy:
        report = haproxy.load(family, "--requests", 100, "--concurrency", 64)
        metrics = scrape_once(folder, daemon)
    assert report["ok"] == 100
    assert metrics["batchrsa_batch_size_sum"] > metrics["batchrsa_batch_size_count"]
    assert metrics["batchrsa_connections"] == 2  # the other is the exporter's


def reset_pending_handshakes(haproxy, daemon, family, client_count):
    """Resets connections after `haproxy` has processed all that it can without `daemon`."""
    daemon.suspend()
    clients = [say_hello(haproxy.port) for _ in range(client_count)]
    status = Path(f"/proc/{haproxy.pid}/status")
    haproxy.wait_for(lambda: "State:\tS" in status.read_text(), "its thread to sleep")
    for client in clients:
        reset(client)
    daemon.signal(signal.SIGCONT)
    assert haproxy.load(family, "--requests", 1, "--concurrency", 1)["ok"] == 1


@pytest.mark.parametrize("async_mode", [False, True], ids=["as shipped", "ssl-mode-async"])
def test_resets_leak_memory_only_in_async_mode(folder, start_daemon, family, async_mode):
    """The second case is the guide's reason to omit ssl-mode-async. It leaks 15 KB per reset."""
    daemon = start_daemon("--socket-mode", "0666", keys=[family.private])
    client_count, round_count = 50, 6
    with Haproxy(folder, daemon, [family[0]], async_mode=async_mode) as haproxy:
        resident_bytes = []
        for _ in range(2 + round_count):  # the first two rounds fill HAProxy's pools
            reset_pending_handshakes(haproxy, daemon, family, client_count)
            resident_bytes.append(haproxy.resident_bytes())
    bytes_per_reset = (resident_bytes[-1] - resident_bytes[1]) / (client_count * round_count)
    assert (bytes_per_reset > 4000) == async_mode, bytes_per_reset


# The remaining tests use HAProxy as a real caller of the provider's async jobs.


@pytest.mark.parametrize(
    ("threads", "handshake"),
    [(1, ()), (2, ("--tls-version", "1.2", "--cipher", "AES128-GCM-SHA256"))],
    ids=["signatures", "key exchange on two threads"],
)
def test_a_family_batches_over_one_connection(folder, daemon, family, threads, handshake):
    with Haproxy(folder, daemon, family, threads, async_mode=True) as haproxy:
        report = haproxy.load(family, "--requests", 400, "--concurrency", 64, *handshake)
        metrics = scrape_once(folder, daemon)
    assert report["ok"] == 400
    assert len(report["exponents"]) == 8
    assert metrics["batchrsa_batch_size_sum"] / metrics["batchrsa_batch_size_count"] > 2
    assert metrics["batchrsa_connections"] == 2  # the other is the exporter's


def wait_for_descriptors(haproxy, condition):
    haproxy.wait_for(lambda: condition(haproxy.descriptors()), "its descriptors")


def test_clients_that_reset_while_they_wait_leave_nothing_open(folder, daemon, family):
    with Haproxy(folder, daemon, [family[0]], async_mode=True) as haproxy:
        idle = haproxy.descriptors()
        daemon.suspend()
        clients = [say_hello(haproxy.port) for _ in range(50)]
        wait_for_descriptors(haproxy, lambda count: count >= idle + 3 * 50)
        for client in clients:
            reset(client)
        daemon.signal(signal.SIGCONT)
        assert haproxy.load(family, "--requests", 20, "--concurrency", 20)["ok"] == 20
        wait_for_descriptors(haproxy, lambda count: count <= idle + 3)


def test_waiting_handshakes_survive_the_daemons_death(folder, daemon, family):
    with Haproxy(folder, daemon, family, async_mode=True) as haproxy, ThreadPoolExecutor() as pool:
        idle = haproxy.descriptors()
        haproxy.load(family, "--requests", 1, "--concurrency", 1)
        daemon.suspend()
        load = pool.submit(haproxy.load, family, "--requests", 20, "--concurrency", 20)
        wait_for_descriptors(haproxy, lambda count: count >= idle + 3 * 20)
        daemon.kill()
        daemon.start()
        assert load.result()["ok"] == 20
