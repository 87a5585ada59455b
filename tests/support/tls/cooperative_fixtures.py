"""Fixtures for the tests of cooperating clients through nginx. They need nginx_fixtures too."""

import contextlib
import re

import pytest
from cooperating import (
    LOAD_MODULE,
    Client,
    aided_key,
)
from harness import LOADGEN, PATIENCE, Daemon, free_port, run
from nginx import OPEN_SOCKET, PAGE, batching, server
from tls_client import KINDS, context, dial, get, reset, say_hello, visit


@pytest.fixture(scope="module")
def aided(module_folder):
    return aided_key(module_folder / "aided")


@pytest.fixture(scope="module")
def helped_daemon(module_folder, family, small_family, aided):
    keys = [family.private, small_family.private, aided.private]
    with Daemon(module_folder, *OPEN_SOCKET, "--cooperative", keys=keys) as running:
        yield running


@pytest.fixture(scope="module")
def trusted(module_folder, family, small_family, aided):
    path = module_folder / "trusted.pem"
    members = [*family, small_family[0], *aided]
    path.write_bytes(b"".join(member.crt.read_bytes() for member in members))
    return path


class Site:
    """An nginx with one server under test. Handshakes on a second port wait for ever: its load."""

    def __init__(self, start_nginx, daemon, family, trusted):
        self.daemon, self.trusted = daemon, trusted
        self.port, self._stuck_port, self._plain_port = free_port(), free_port(), free_port()
        self._start_nginx, self._family = start_nginx, family
        self.stuck = []

    def start(self, members, *lines, http="", **how):
        nowhere = batching(self.daemon.socket.with_name("absent.sock"), [self._family[0]])
        self._certificates = [member.crt for member in members]
        self.nginx = self._start_nginx(
            main=LOAD_MODULE,
            http=server(self.port, batching(self.daemon.socket, members), *lines)
            + server(self._stuck_port, nowhere, "batchrsa_timeout 10m;")
            + f"server {{ listen 127.0.0.1:{self._plain_port}; return 200 $batchrsa_waiting; }}"
            + http,
            **how,
        )

    def waiting(self):
        with dial(self._plain_port) as connection:
            return int(get(connection))

    def set_load(self, count):
        while len(self.stuck) < count:
            self.stuck.append(say_hello(self._stuck_port))
        while len(self.stuck) > count:
            reset(self.stuck.pop())
        self.nginx.wait_for(lambda: self.waiting() == count, f"{count} waiting handshakes")

    def loadgen(self, *options, modes="all", count=8, port=None, name="localhost"):
        return run(
            *(LOADGEN, "--tls", f"127.0.0.1:{port or self.port}", "--sni", name, "--json"),
            *("--ca", self.trusted, "--cooperative", modes, "--timeout", f"{PATIENCE:.0f}s"),
            *("--requests", count, "--concurrency", count, *options),
            check=False,
        ).json()

    def terms(self, *options, **how):
        report = self.loadgen(*options, **how)
        assert report["errors"] == {}
        return report["terms"]

    def asked(self, **how):
        with contextlib.closing(Client(self.port, **how)) as client:
            return client.terms

    def serves_ordinary_clients(self):
        contexts = [context(*self._certificates, kind=kind) for kind in KINDS]
        return all(visit(self.port, tls).page == PAGE for tls in contexts)

    def expect_bad_records(self):
        """nginx 1.22 logs a Finished that it cannot decrypt as critical, with any key."""
        self.nginx.TROUBLE = re.compile(r".*\[(alert|crit)\](?!.*bad record mac).*")

    def requests(self):
        return self.daemon.status()["requests"]


@pytest.fixture
def site(start_nginx, helped_daemon, family, trusted):
    made = Site(start_nginx, helped_daemon, family, trusted)
    yield made
    for connection in made.stuck:
        reset(connection)
