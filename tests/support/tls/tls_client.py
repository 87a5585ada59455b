"""TLS clients for the nginx tests: well-behaved ones, impatient ones, and a steady load."""

import collections
import contextlib
import functools
import socket
import ssl
import struct
import threading
from dataclasses import dataclass

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa
from harness import PATIENCE, run, wait_until

# The three kinds of handshake that use an RSA key, as a version and a cipher.
KINDS = {
    "tls1.3": (ssl.TLSVersion.TLSv1_3, "DEFAULT"),
    "ecdhe": (ssl.TLSVersion.TLSv1_2, "ECDHE-RSA-AES128-GCM-SHA256"),
    "key-exchange": (ssl.TLSVersion.TLSv1_2, "AES128-GCM-SHA256"),
}
ALERT_RECORD = b"\x15"
HANDSHAKE_RECORD = b"\x16"


def context(*trusted, kind="tls1.3", ciphers=None):
    """Verifies the server's name and chain against the certificate files given."""
    version, usual_ciphers = KINDS[kind]
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    made.minimum_version = made.maximum_version = version
    # A system may prefer P-384, which triples the time of these tests.
    made.set_ecdh_curve("prime256v1")
    made.set_ciphers(ciphers or usual_ciphers)
    for path in trusted:
        made.load_verify_locations(path)
    return made


def dial(port):
    raw = socket.create_connection(("127.0.0.1", port), timeout=PATIENCE)
    raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return raw


def connect(port, tls, name="localhost", session=None, preamble=b""):
    with dial(port) as raw:
        raw.sendall(preamble)
        return tls.wrap_socket(raw, server_hostname=name, session=session)


def get(connection, name="localhost"):
    """The page, over a connection that stays open."""
    connection.sendall(f"GET / HTTP/1.1\r\nHost: {name}\r\n\r\n".encode())
    with connection.makefile("rb") as reply:
        status = reply.readline()
        assert b" 200 " in status, status
        headers = dict(line.split(b": ", 1) for line in iter(reply.readline, b"\r\n"))
        return reply.read(int(headers[b"Content-Length"])).decode()


def exponent_of(connection):
    """The public exponent of the server's certificate; None if it is not RSA."""
    key = x509.load_der_x509_certificate(connection.getpeercert(binary_form=True)).public_key()
    return key.public_numbers().e if isinstance(key, rsa.RSAPublicKey) else None


@dataclass(frozen=True)
class Visit:
    page: str
    exponent: int | None
    resumed: bool
    session: ssl.SSLSession


def visit(port, tls, name="localhost", **how):
    with connect(port, tls, name, **how) as connection:
        page = get(connection, name)
        return Visit(page, exponent_of(connection), connection.session_reused, connection.session)


def s_client(port, trusted, *options, request=b"GET / HTTP/1.0\r\nHost: localhost\r\n\r\n"):
    """What `openssl s_client` prints. It fails unless the server's certificate verifies."""
    return run(
        *("openssl", "s_client", "-connect", f"127.0.0.1:{port}", "-servername", "localhost"),
        *("-CAfile", trusted, "-verify_return_error", "-verify_hostname", "localhost"),
        *("-ign_eof", "-ignore_unexpected_eof", *options),
        input=request,
    ).text


def reset(raw):
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    raw.close()


@functools.cache
def client_hello(kind="tls1.3"):
    outgoing = ssl.MemoryBIO()
    client = context(kind=kind).wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="localhost")
    with contextlib.suppress(ssl.SSLWantReadError):
        client.do_handshake()
    return outgoing.read()


def say_hello(port, kind="tls1.3"):
    """A bare connection that has sent its ClientHello, and will do no more."""
    raw = dial(port)
    raw.sendall(client_hello(kind))
    return raw


class Handshake:
    """A client that goes as far as the server's private operation, and finishes when told."""

    def __init__(self, port, tls, name="localhost"):
        self.raw = port if isinstance(port, socket.socket) else dial(port)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._client = tls.wrap_bio(self._incoming, self._outgoing, server_hostname=name)
        self._step()

    def _step(self):
        try:
            self._client.do_handshake()
        except ssl.SSLWantReadError:
            return False
        finally:
            self.raw.sendall(self._outgoing.read())
        return True

    def _receive(self):
        if not (data := self.raw.recv(65536)):
            raise ConnectionError("closed in the handshake")
        self._incoming.write(data)

    def next_flight(self, send=True):
        """Reads the server's flight and answers it, as an RSA key exchange needs."""
        while not self._outgoing.pending:
            self._receive()
            with contextlib.suppress(ssl.SSLWantReadError):
                self._client.do_handshake()
        flight = self._outgoing.read()
        if send:
            self.raw.sendall(flight)
        return flight

    def finish(self):
        with self.raw:
            while not self._step():
                self._receive()


class Load:
    """Full, verified handshakes in the background. Leaving the `with` fails if any one did."""

    def __init__(self, port, contexts, names=("localhost",)):
        self.exponents = {name: collections.Counter() for name in names}
        self._failures = []
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._run, args=(port, tls, name))
            for name in names
            for tls in contexts
        ]

    def _run(self, port, tls, name):
        while not self._stopping.is_set():
            counter = self.exponents[name]  # a visit counts for the sample in which it began
            try:
                exponent = visit(port, tls, name).exponent
            except (OSError, AssertionError) as failure:
                self._failures.append(f"{name}: {failure!r}")
                return
            with self._lock:
                counter[exponent] += 1

    def sample(self, count=16):
        """The exponents that each name serves from now, over at least `count` handshakes."""
        self.exponents = {name: collections.Counter() for name in self.exponents}

        def enough():
            assert not self._failures
            with self._lock:
                if all(counter.total() >= count for counter in self.exponents.values()):
                    return {name: set(counter) for name, counter in self.exponents.items()}
            return None

        return wait_until(enough, "more handshakes")

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        assert not self._failures
