"""No combination of handshake features makes the worker block on the daemon.

The daemon is suspended before each handshake. A full handshake must show in $batchrsa_waiting,
which a blocked worker could not serve, and a resumed one must complete without the daemon.
"""

import functools
import itertools
import re
import signal
from typing import NamedTuple

import pytest
from authority import Authority, Issued
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from harness import Daemon, free_port, wait_until
from nginx import OPEN_SOCKET, PAGE, Nginx, batching, server, uses_aws_lc
from s_client import QUIC_OPTIONS, SClient, has_quic
from tls_client import dial, get

PROTOCOL_OPTIONS = {
    "rsa-key-exchange": ("-tls1_2", "-cipher", "kRSA", "-ign_eof"),
    "tls1.2": ("-tls1_2", "-cipher", "ECDHE", "-ign_eof"),
    "tls1.3": ("-tls1_3", "-ign_eof"),
    "quic": QUIC_OPTIONS,
}
KEY_TYPES = ("rsa", "family", "P-256", "ED25519")
REQUEST = b"GET / HTTP/1.0\r\n\r\n"


class ServerSettings(NamedTuple):
    key_type: str
    early_data: bool
    client_certificate: bool


ALL_SETTINGS = [
    ServerSettings(*values) for values in itertools.product(KEY_TYPES, (False, True), (False, True))
]


def is_tls13(protocol):
    return protocol in ("tls1.3", "quic")


class MatrixSite:
    """One daemon, and one nginx with a server for each of ALL_SETTINGS."""

    def __init__(self, directory, family, keystore):
        self.directory = directory
        self.root = Authority(directory)
        # By default, AWS-LC accepts no Ed25519 signature from a peer.
        client_key = None if uses_aws_lc() else Ed25519PrivateKey.generate()
        self.client_identity = self.root.issue_ecdsa("client", client_key)
        elliptic_keys = {curve: keystore.elliptic(curve) for curve in ("P-256", "ED25519")}
        self.daemon = Daemon(
            directory,
            *OPEN_SOCKET,
            keys=[family.private, *(key.key for key in elliptic_keys.values())],
        )
        members = [self.root.issue_member(member) for member in family.members[:3]]
        self.identities = {"rsa": members[:1], "family": members}
        for curve, key in elliptic_keys.items():
            self.identities[curve] = [self._issue_reference(key, directory / f"{curve}.ref")]

        self.ports = {settings: free_port() for settings in ALL_SETTINGS}
        self.status_port = free_port()
        http = "".join(map(self._format_server, ALL_SETTINGS))
        http += f"server {{ listen 127.0.0.1:{self.status_port}; return 200 $batchrsa_waiting; }}"
        self.nginx = Nginx(directory, http=http, log_level="warn")

        # nginx skips empty lines before a request, so it is valid with or without these bytes.
        self.early_data_path = directory / "early-data"
        self.early_data_path.write_bytes(b"\r\n")
        self.get_session = functools.cache(self._create_session)

    def _issue_reference(self, key, path) -> Issued:
        path.write_bytes(self.daemon.cli("keyref", key.crt).stdout)
        return self.root.issue(
            x509.load_pem_x509_certificate(key.crt.read_bytes()).public_key(), path
        )

    def _format_server(self, settings):
        port = self.ports[settings]
        return server(
            port,
            f"listen 127.0.0.1:{port} quic;" if has_quic() else "",
            batching(self.daemon.socket, self.identities[settings.key_type]),
            "batchrsa_timeout 10m; ssl_ecdh_curve X25519;",
            f"ssl_early_data {'on' if settings.early_data else 'off'};",
            f"ssl_verify_client {'on' if settings.client_certificate else 'off'};",
            f"ssl_client_certificate {self.root.crt};",
        )

    def start_client(self, settings, protocol, *options):
        return SClient(
            self.ports[settings],
            self.root.crt,
            *("-cert", self.client_identity.crt, "-key", self.client_identity.ref),
            *("-ignore_unexpected_eof", *PROTOCOL_OPTIONS[protocol], *options),
        )

    def _create_session(self, settings, protocol):
        path = self.directory / f"session-{self.ports[settings]}-{protocol}.pem"
        options = ("-groups", "X25519:P-256", "-sess_out", path)
        with self.start_client(settings, protocol, *options) as client:
            if protocol == "quic":
                wait_until(lambda: client.has_exited() or path.exists(), "a session ticket")
            finish_request(client, protocol)
        return path

    def get_waiting_count(self):
        with dial(self.status_port) as connection:
            return int(get(connection))


def finish_request(client, protocol):
    """s_client cannot send an HTTP/3 request, so over QUIC it only completes the handshake."""
    is_quic = protocol == "quic"
    assert client.finish(b"" if is_quic else REQUEST) == 0, client.read_output()
    assert ("ALPN protocol: h3" if is_quic else PAGE) in client.read_output()


@pytest.fixture(scope="module")
def site(module_folder, family, keystore):
    created = MatrixSite(module_folder, family, keystore)
    with created.daemon, created.nginx:
        yield created


def generate_cases():
    for protocol, retry, session, settings in itertools.product(
        PROTOCOL_OPTIONS, (False, True), ("new", "resumed", "declined"), ALL_SETTINGS
    ):
        if retry and not is_tls13(protocol):
            continue
        if protocol == "rsa-key-exchange" and settings.key_type not in ("rsa", "family"):
            continue
        flags = {
            "retry": retry,
            "early_data": settings.early_data,
            "client_certificate": settings.client_certificate,
        }
        names = [protocol, settings.key_type, session, *filter(flags.get, flags)]
        yield pytest.param(protocol, retry, session, settings, id="-".join(names))


@pytest.mark.parametrize(("protocol", "retry", "session", "settings"), list(generate_cases()))
def test_handshake_does_not_block_the_worker(site, protocol, retry, session, settings):
    if protocol == "quic" and not has_quic():
        pytest.skip("needs QUIC in nginx and in the openssl command")

    # s_client sends a key share for its first group only, and the server accepts only X25519.
    options = ["-groups", "P-256:X25519" if retry else "X25519:P-256"]
    # OpenSSL's QUIC client has no early data.
    sends_early_data = protocol == "tls1.3" and session != "new" and settings.early_data
    if sends_early_data:
        options += ["-early_data", site.early_data_path]
    if session != "new":
        # Each server has its own ticket key, so it declines another's ticket.
        other_server = settings._replace(client_certificate=not settings.client_certificate)
        issuer = settings if session == "resumed" else other_server
        options += ["-sess_in", site.get_session(issuer, protocol)]

    log_size = len(site.nginx.log())
    site.daemon.suspend()
    try:
        with site.start_client(settings, protocol, *options) as client:
            if session != "resumed":
                wait_until(lambda: client.has_exited() or site.get_waiting_count(), "a pause")
                assert site.get_waiting_count() == 1, client.read_output()
                site.daemon.signal(signal.SIGCONT)
            finish_request(client, protocol)
            output, sent_messages = client.read_output(), client.list_sent_messages()
    finally:
        site.daemon.signal(signal.SIGCONT)

    assert not re.search(r"\[(warn|error|crit|alert)\].*", site.nginx.log()[log_size:])
    assert sent_messages.count("ClientHello") == 1 + retry
    assert ("Reused," in output) == (session == "resumed")
    assert ("CertificateVerify" in sent_messages) == (
        settings.client_certificate and session != "resumed"
    )
    if sends_early_data:
        is_accepted = session == "resumed" and not retry
        assert f"Early data was {'accepted' if is_accepted else 'rejected'}" in output
