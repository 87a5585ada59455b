"""batchrsa-loadgen --tls, against Python's TLS server."""

import contextlib
import itertools
import socket
import socketserver
import ssl
import threading

import pytest
from harness import LOADGEN, PATIENCE, run

pytestmark = [pytest.mark.sanitize, pytest.mark.filterwarnings("ignore:ssl.TLSVersion")]


class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        context = next(self.server.contexts)
        with contextlib.suppress(OSError), context.wrap_socket(self.request, True) as tls:
            self.server.seen.append((tls.version(), tls.cipher()[0], tls.session_reused))
            tls.recv(1)


class Server(socketserver.TCPServer):
    """Takes its certificates in turn."""

    request_queue_size = 64

    def __init__(self, pairs, configure):
        super().__init__(("127.0.0.1", 0), Handler)
        self.seen, self.names = [], set()
        contexts = []
        for pair in pairs:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.set_ciphers("DEFAULT:@SECLEVEL=0")
            context.minimum_version = ssl.TLSVersion.TLSv1
            context.load_cert_chain(pair.crt, pair.key)
            context.sni_callback = lambda _tls, name, _context: self.names.add(name)
            configure(context)
            contexts.append(context)
        self.contexts = itertools.cycle(contexts)


@pytest.fixture
def serve():
    with contextlib.ExitStack() as servers:

        def start(*pairs, configure=lambda context: None):
            server = servers.enter_context(Server(pairs, configure))
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            servers.callback(server.shutdown)
            return server

        yield start


def handshakes(address, *options, count=4, timeout=f"{PATIENCE:.0f}s"):
    result = run(
        *(LOADGEN, "--tls", f"{address[0]}:{address[1]}", "--sni", "localhost", *options),
        *("--requests", count, "--concurrency", 4, "--timeout", timeout, "--json"),
        check=False,
    )
    assert result.returncode == (1 if result.json()["failed"] else 0)
    return result.json()


def test_the_spread_of_exponents(serve, small_family):
    server = serve(*small_family)
    report = handshakes(server.server_address, "--ca", small_family.public, count=24)
    assert report["exponents"] == {str(member.exponent): 3 for member in small_family}
    assert server.names == {"localhost"}


@pytest.mark.parametrize(
    ("options", "version", "cipher"),
    [
        ("--cipher TLS_CHACHA20_POLY1305_SHA256", "TLSv1.3", "TLS_CHACHA20_POLY1305_SHA256"),
        ("--cipher AES128-GCM-SHA256", "TLSv1.2", "AES128-GCM-SHA256"),
        ("--tls-version 1.0 --cipher ECDHE-RSA-AES128-SHA", "TLSv1", "ECDHE-RSA-AES128-SHA"),
    ],
)
def test_version_and_cipher(serve, ordinary_key, options, version, cipher):
    server = serve(ordinary_key)
    report = handshakes(server.server_address, "--ca", ordinary_key.crt, *options.split(), count=8)
    assert report["ok"] == 8
    assert server.seen == 8 * [(version, cipher, False)]


def test_group(serve, ordinary_key):
    server = serve(ordinary_key, configure=lambda context: context.set_ecdh_curve("secp521r1"))
    for group, ok in ("P-521", 4), ("X25519", 0):
        report = handshakes(server.server_address, "--ca", ordinary_key.crt, "--group", group)
        assert report["ok"] == ok


def test_an_untrusted_or_misnamed_certificate_fails(serve, ordinary_key, family):
    address = serve(ordinary_key).server_address
    (cause,) = handshakes(address, "--ca", family.public)["errors"]
    assert cause.startswith("certificate: ")
    report = handshakes(address, "--ca", ordinary_key.crt, "--sni", "other.example")
    assert report["errors"] == {"certificate: hostname mismatch": 4}


def test_an_objection_after_the_clients_last_message_is_a_failure(serve, ordinary_key):
    def demand_certificate(context):
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(ordinary_key.crt)

    address = serve(ordinary_key, configure=demand_certificate).server_address
    options = ("--ca", ordinary_key.crt, "--tls-version", "1.3")
    assert handshakes(address, *options)["failed"] == 4
    identity = ("--cert", ordinary_key.crt, "--cert-key", ordinary_key.key)
    assert handshakes(address, *options, *identity)["ok"] == 4


def test_a_server_that_is_absent_or_silent(ordinary_key):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        report = handshakes(server.getsockname(), "--ca", ordinary_key.crt, count=9)
        assert report["errors"] == {"Connection refused": 9}
        server.listen()
        report = handshakes(server.getsockname(), "--ca", ordinary_key.crt, timeout="50ms")
        assert report["timed_out"] == 4
