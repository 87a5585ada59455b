"""QUIC handshakes pause, time out and are rejected like those over TCP."""

import contextlib
import re
from pathlib import Path

import nginx
import pytest
from harness import free_port
from nginx import batching, certificate, server
from nginx_site import PATIENT, Site, require_openssl
from s_client import QUIC_OPTIONS, SClient, has_quic

pytest_plugins = ["nginx_fixtures"]
pytestmark = pytest.mark.skipif(not has_quic(), reason="needs QUIC in nginx and in openssl")


class QuicSite(Site):
    def __init__(self, exit_stack, *arguments):
        super().__init__(*arguments)
        self.quic_port = free_port()
        self._exit_stack = exit_stack

    def start_quic(self, *lines, members=None, **options):
        settings = batching(self.daemon.socket, self.members if members is None else members)
        listen = f"listen 127.0.0.1:{self.quic_port} quic;"
        self.start(http=server(self.quic_port, settings, listen, *lines), **options)

    def start_client(self):
        return self._exit_stack.enter_context(SClient(self.quic_port, self.root.crt, *QUIC_OPTIONS))


@pytest.fixture
def site(folder, family, start_nginx):
    with contextlib.ExitStack() as exit_stack:
        created = QuicSite(exit_stack, folder, family, start_nginx)
        exit_stack.callback(created.daemon.close)
        yield created


def completes_handshake(client):
    return client.finish() == 0 and "ALPN protocol: h3" in client.read_output()


@pytest.mark.parametrize("variant", ["fixed names", "variable names", "address validation"])
def test_quic_pauses(site, variant):
    if variant == "variable names":
        member = site.members[0]
        # Without a client certificate, this variable is empty.
        pair = certificate(f"{member.crt}$ssl_client_serial", member.ref)
        site.start_quic(PATIENT, pair, members=[])
    elif variant == "address validation":
        site.start_quic(PATIENT, "quic_retry on; ssl_ecdh_curve secp384r1; ssl_early_data on;")
    else:
        site.start_quic(PATIENT)
    site.hang_daemon()
    clients = [site.start_client() for _ in range(3)]
    site.wait_for_waiting(3)
    site.wake_daemon()
    assert all(map(completes_handshake, clients))
    assert site.errors() == []
    assert "transport parameters" not in site.nginx.log()


@pytest.mark.parametrize("early_data", ["off", "on"])
def test_quic_fails_at_the_timeout(site, early_data):
    site.start_quic(f"batchrsa_timeout 100ms; ssl_early_data {early_data};")
    site.hang_daemon()
    assert not completes_handshake(site.start_client())
    assert "batchrsa_timeout" in site.errors()[0]


def test_quic_is_rejected_by_a_full_worker(site):
    site.start_quic(PATIENT, "batchrsa_max_waiting 1;")
    site.hang_daemon()
    admitted = site.start_client()
    site.wait_for_waiting(1)
    assert not completes_handshake(site.start_client())
    site.wake_daemon()
    assert completes_handshake(admitted)


def test_quic_connections_close_while_they_wait(site):
    site.start_quic(PATIENT, "client_header_timeout 200ms;")
    worker = site.nginx.worker
    site.hang_daemon()
    assert not any(map(completes_handshake, [site.start_client() for _ in range(3)]))
    site.wait_for_waiting(0)
    site.wake_daemon()
    assert site.nginx.worker == worker
    assert site.errors() == []


@require_openssl("blocking handshakes")
def test_nginx_that_cannot_pause_quic_blocks_and_logs_a_warning(site, folder):
    built_with = re.search(r"built with OpenSSL (\d+)\.(\d+)", nginx.build_options())
    if nginx.version() < (1, 29, 1) or tuple(map(int, built_with.groups())) < (3, 5):
        pytest.skip("this nginx emulates OpenSSL's QUIC interface")
    env = nginx.build_preload(Path(__file__).with_name("strict_quic_send.c"), folder)
    site.start_quic(PATIENT, env=env)
    # The worker's first handshake detects that the stall is fatal.
    assert not completes_handshake(site.start_client())
    assert all(completes_handshake(site.start_client()) for _ in range(2))
    warning = next(line for line in site.nginx.log().splitlines() if "[warn]" in line)
    assert "QUIC" in warning
    assert "nginx/" + ".".join(map(str, nginx.version())) in warning
