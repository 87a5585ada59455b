"""docs/key-servers.md on three hosts, and the shipped configs through failures."""

import contextlib
import os
import shutil
import signal
import ssl
from pathlib import Path

import pytest
from fleet import Fleet
from harness import BATCHRSA, free_port, run, wait_until
from machine import KEYS, Machine, Service, libc, own_namespaces
from messages import assert_failed
from nginx import Nginx, batching, server
from tls_client import Load, connect, context

ADDRESSES = {"key1": "192.0.2.11", "key2": "192.0.2.12", "web1": "192.0.2.21"}


@contextlib.contextmanager
def back_to_these_mounts():
    with open("/proc/thread-self/ns/mnt", "rb") as here:
        folder = Path.cwd()
        try:
            yield
        finally:
            assert libc.setns(here.fileno(), 0) == 0
            os.chdir(folder)


class Host(Machine):
    """One of several on a network. The test is on it only inside visit()."""

    namespaces = ("mnt",)

    def __enter__(self):
        self.folder.mkdir()
        with back_to_these_mounts():
            super().__enter__()
            self.mounts = os.open("/proc/thread-self/ns/mnt", os.O_RDONLY)
        self.program("hostname", f"echo {self.folder.name}")
        return self

    @contextlib.contextmanager
    def visit(self):
        with back_to_these_mounts():
            assert libc.setns(self.mounts, 0) == 0
            yield

    def __exit__(self, *exception):
        with self.visit():
            super().__exit__(*exception)
        os.close(self.mounts)

    def follow(self, heading, block=0):
        address = ADDRESSES[self.folder.name]
        with self.visit():
            return self.shell(self.blocks(heading)[block].replace("192.0.2.11", address))


@pytest.fixture
def hosts(folder):
    with own_namespaces("mnt", "net"), contextlib.ExitStack() as stack:
        run("ip", "link", "set", "lo", "up")
        for address in ADDRESSES.values():
            run("ip", "address", "add", address, "dev", "lo")
        yield [stack.enter_context(Host(folder / name, "key-servers.md")) for name in ADDRESSES]


def test_the_guide(hosts, folder, ordinary_key):
    *key_servers, web = hosts
    run("sh", "-ec", web.blocks("Make the certificates")[0], cwd=folder)
    for host in hosts:
        for name in ("ca.crt", f"{host.folder.name}.pem"):
            shutil.copy(folder / name, host.folder)
        host.follow("Make the certificates", 1)
        address = Path("/run/batchrsa/key2.server" if host is web else "/run/haproxy/admin.sock")
        with host.visit():
            host.add(Service(host.folder, "haproxy.service", address))
    for host in key_servers:
        host.follow("Set up each key server")
        shutil.copy(ordinary_key.key, host.folder / "privkey.pem")
        host.follow("Add a key")
    web.follow("Set up each web server")
    with web.visit():
        web.give_nginx_access()
    for host in hosts:
        with host.visit():
            run("haproxy", "-c", "-dW", "-f", "/etc/haproxy/haproxy.cfg")  # a warning is an error
    shutil.copy(ordinary_key.crt, web.folder / "fullchain.pem")
    web.follow("Use the key")
    shutil.copy(ordinary_key.key, web.folder / "privkey.pem")
    with web.visit():
        astray = web.shell(web.blocks("Add a key")[0], check=False)
        assert_failed(astray, "key servers")
        assert list(KEYS.iterdir()) == []
        web.nginx.configure(site=server(443, *web.blocks("Use the key", "nginx")))
        web.nginx.start()
        assert web.shell("batchrsa reload", check=False).returncode == 1
        assert (
            web.shell("batchrsa check --user www-data /etc/nginx/site.ref", check=False).returncode
            == 1
        )
    connect(443, context(ordinary_key.crt)).close()

    for host, line in zip(
        key_servers, ("clients=web1", "  clients = web10,web1, web2"), strict=True
    ):
        with host.visit():
            config = Path("/etc/batchrsa/batchrsad.conf")
            config.write_text(config.read_text().replace("clients = web1\n", line + "\n"))
        host.follow("Revoke a web server")
    with pytest.raises(ssl.SSLError):
        connect(443, context(ordinary_key.crt))


@pytest.fixture
def check_timeout():
    return ""  # as shipped


@pytest.fixture
def fleet(folder, family, check_timeout):
    keys = [family.copy(folder / "family").private]
    with Fleet(folder, keys, "--rebalance-after", "200ms", check_timeout=check_timeout) as running:
        yield running


def signs(key_server):
    return key_server.daemon.status()["signs"]


def test_no_handshake_fails_when_one_key_server_does(fleet, folder, family):
    def freeze(victim):
        victim.daemon.suspend()
        return lambda: victim.daemon.signal(signal.SIGCONT)

    def freeze_host(victim):
        victim.haproxy.suspend()
        return lambda: victim.haproxy.signal(signal.SIGCONT)

    def kill(victim):
        victim.daemon.kill()
        return victim.daemon.start

    def stop(victim):
        victim.daemon.stop()
        return victim.daemon.start

    port = free_port()
    site = server(port, batching(fleet.socket, family), "batchrsa_timeout 30s;")
    tls = context(*(member.crt for member in family))
    with Nginx(folder, http=site, workers=2), Load(port, [tls]):
        for number, fail in enumerate((freeze, kill, freeze_host, stop, None)):
            victim = fleet.servers[number % 2]
            before = signs(victim)
            wait_until(lambda v=victim, n=before: signs(v) > n + 10, "load on the key server")
            if fail is None:
                break
            recover = fail(victim)
            wait_until(lambda v=victim: not fleet.is_up(v), "the check to fail")
            recover()
            wait_until(lambda v=victim: fleet.is_up(v), "the check to pass")


def test_key_server_logs_failed_handshakes_and_no_established_connection(fleet, ordinary_key):
    haproxy, port = fleet.servers[0].haproxy, fleet.servers[0].port
    assert fleet.compare()[0] == 0
    untrusted = context()
    untrusted.check_hostname, untrusted.verify_mode = False, ssl.CERT_NONE
    untrusted.load_cert_chain(ordinary_key.crt, ordinary_key.key)
    with connect(port, untrusted) as connection:
        client_port = connection.getsockname()[1]
        with pytest.raises((ssl.SSLError, ConnectionResetError)):
            connection.recv(1)
    haproxy.wait_for_log("SSL client certificate not trusted")
    lines = [line for line in haproxy.log().splitlines() if "127.0.0.1:" in line]
    assert any(f"127.0.0.1:{client_port} " in line for line in lines)
    # The fixture's readiness probe also fails its handshake.
    assert [line for line in lines if "SSL" not in line] == []


def test_the_log_does_not_blame_a_local_daemon(fleet, folder, family):
    port = free_port()
    site = server(port, batching(fleet.socket, family), "batchrsa_timeout 4s;")
    for each in fleet.servers:
        each.daemon.kill()
    wait_until(lambda: not any(map(fleet.is_up, fleet.servers)), "the checks to fail")
    with Nginx(folder, http=site) as nginx:
        with pytest.raises(ssl.SSLError):
            connect(port, context(*(member.crt for member in family)))
        nginx.wait_for_log("no key server")
    asked = run(BATCHRSA, "status", "--socket", fleet.socket, "--timeout", "4s", check=False)
    assert_failed(asked, "no key server", fleet.socket, "4000 ms")


@pytest.mark.parametrize("check_timeout", ["30s"])  # so that no stall fails a check
def test_other_keys_show_in_compare_and_none_fail_the_check(fleet, folder, family):
    assert fleet.compare()[0] == 0
    daemon = fleet.servers[1].daemon
    (folder / "family/private" / family[0].key.name).unlink()
    daemon.cli("reload", "--no-grace")
    status, report = fleet.compare()
    assert status == 1
    assert run(BATCHRSA, "keyref", "--id", family[0].crt).text[:16] in report

    for key in (folder / "family/private").iterdir():
        key.unlink()
    daemon.cli("reload", "--no-grace")
    fleet.front.wait_for_log("batchrsad has no key for this host")
    assert fleet.is_up(fleet.servers[0])
    daemon.kill()
    assert fleet.compare()[0] == 1
