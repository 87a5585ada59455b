"""A family's certificates are dealt in turn, each with its own chain and staple."""

import collections
import re
import signal
from types import SimpleNamespace

import nginx
import pytest
from authority import Authority, Responder
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from harness import free_port, run, wait_until
from nginx import batching, certificate, server
from s_client import OPENSSL
from tls_client import KINDS, Handshake, context, dial, get, s_client, visit

pytest_plugins = ["nginx_fixtures"]

# A client of a newer OpenSSL than the system's, for QUIC and certificate compression.


def sent_certificates(output):
    """The chain that `s_client -showcerts` printed."""
    chain = output.partition("Certificate chain")[2].partition("Server certificate")[0]
    found = re.findall("-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", chain, re.DOTALL)
    return [x509.load_pem_x509_certificate(text.encode()) for text in found]


def exponents(family):
    return [member.exponent for member in family]


@pytest.fixture
def root(folder):
    return Authority(folder)


@pytest.fixture
def members(root, family):
    return [root.issue_member(member) for member in family]


@pytest.mark.parametrize("kind", KINDS)
def test_round_robin(start_nginx, open_daemon, root, members, family, kind):
    port = free_port()
    start_nginx(http=batching(open_daemon.socket, members) + server(port))
    tls = context(root.crt, kind=kind)
    assert [visit(port, tls).exponent for _ in range(16)] == exponents(family) * 2


def test_resumed_handshakes_take_no_turn(start_nginx, open_daemon, root, members, family):
    port = free_port()
    start_nginx(http=server(port, batching(open_daemon.socket, members)))
    tls = context(root.crt)
    for exponent in exponents(family):
        full = visit(port, tls)
        assert full.exponent == exponent
        assert visit(port, tls, session=full.session).resumed


def test_hello_retry_request_takes_one_turn(start_nginx, open_daemon, root, members):
    port = free_port()
    start_nginx(http=server(port, batching(open_daemon.socket, members), "ssl_ecdh_curve P-256;"))
    for member in members[:4]:
        output = s_client(port, root.crt, "-groups", "X25519:P-256", "-msg", "-showcerts")
        assert output.count("ClientHello") == 2
        assert sent_certificates(output) == [member.certificate]


@pytest.mark.parametrize("position", [0, 3, 8])
def test_ecdsa_beside_the_family(start_nginx, open_daemon, root, members, family, position):
    port = free_port()
    members.insert(position, root.issue_ecdsa())
    start_nginx(http=server(port, batching(open_daemon.socket, members)))
    rsa_only = context(root.crt, kind="ecdhe")
    for exponent in exponents(family):
        assert visit(port, context(root.crt)).exponent is None
        assert visit(port, rsa_only).exponent == exponent
    assert "pss" in s_client(port, root.crt, "-tls1_3", "-sigalgs", "RSA-PSS+SHA256").lower()


def test_members_of_different_sizes(start_nginx, start_daemon, family, folder, root, members):
    key, reference, port = folder / "large.key", folder / "large.ref", free_port()
    run("openssl", "genrsa", "-out", key, 3072)
    public_key = load_pem_private_key(key.read_bytes(), None).public_key()
    large = root.issue(public_key, reference)
    daemon = start_daemon(*nginx.OPEN_SOCKET, keys=[family.private, key])
    reference.write_bytes(daemon.cli("keyref", large.crt).stdout)
    start_nginx(http=server(port, batching(daemon.socket, [large, members[1]])))
    for kind in KINDS:
        tls = context(root.crt, kind=kind)
        assert [visit(port, tls).exponent for _ in range(2)] == [65537, family[1].exponent]


def test_workers_each_deal_the_whole_family(start_nginx, open_daemon, root, members):
    port = free_port()
    site = server(port, batching(open_daemon.socket, members), listen="reuseport")
    start_nginx(http=site, workers=2)
    tls = context(root.crt)
    counts = collections.Counter(visit(port, tls).exponent for _ in range(48))
    assert len(counts) == 8
    assert max(counts.values()) - min(counts.values()) <= 2


@pytest.mark.parametrize("protocol", ["http", "stream"])
@pytest.mark.parametrize("version", ["-tls1_2", "-tls1_3"])
def test_own_chain_and_staple(start_nginx, open_daemon, family, folder, root, protocol, version):
    if protocol == "stream" and nginx.version() < (1, 27, 2):
        pytest.skip("stream staples from nginx 1.27.2")
    port = free_port()
    with Responder() as responder:
        issuers = [Authority(folder, f"issuer{n}", root, responder) for n in range(4)]
        members = [issuers[n].issue_member(family[n]) for n in range(3)]
        ecdsa = issuers[3].issue_ecdsa()
        lines = batching(open_daemon.socket, [*members, ecdsa])
        stapling = f"ssl_stapling on; ssl_stapling_verify on; ssl_trusted_certificate {root.crt};"
        site = {
            "http": server(port, lines),
            "stream": f"server {{ listen 127.0.0.1:{port} ssl; {lines} return hello; }}",
        }
        started = start_nginx(**{protocol: stapling + site[protocol]})

        def stapled(issued, issuer, scheme):
            output = s_client(port, root.crt, version, "-sigalgs", scheme, "-status", "-showcerts")
            assert sent_certificates(output) == [issued.certificate, issuer.certificate]
            serials = re.findall(r"Serial Number: ([0-9A-F]+)\n\s*Cert Status: good", output)
            assert {int(serial, 16) for serial in serials} <= {issued.certificate.serial_number}
            return len(serials)

        def all_stapled():
            """nginx fetches a response after a certificate's first handshake."""
            count = sum(stapled(members[n], issuers[n], "RSA-PSS+SHA256") for n in range(3))
            return count + stapled(ecdsa, issuers[3], "ECDSA+SHA256") == 4

        wait_until(all_stapled, "a staple for each", timeout=30)
    assert "[warn]" not in started.log()


def test_member_without_a_chain_borrows_none(start_nginx, open_daemon, family, folder, root):
    port = free_port()
    with Responder() as responder:
        root.responder = responder
        issuer = Authority(folder, "issuer", root, responder)
        members = [root.issue_member(family[0]), issuer.issue_member(family[1])]
        stapling = f"ssl_stapling on; ssl_trusted_certificate {root.crt};"
        start_nginx(http=server(port, batching(open_daemon.socket, members), stapling))
        chains = [sent_certificates(s_client(port, root.crt, "-showcerts")) for _ in members]
    assert chains == [[members[0].certificate], [members[1].certificate, issuer.certificate]]


def test_relative_names_and_inline_data(start_nginx, open_daemon, root, members, family):
    port = free_port()
    inline = certificate(f"data:{members[0].crt.read_text()}", f"data:{members[0].ref.read_text()}")
    relative = certificate(f"../{members[1].crt.name}", members[1].ref)
    start_nginx(http=server(port, batching(open_daemon.socket, []), inline, relative))
    assert [visit(port, context(root.crt)).exponent for _ in range(4)] == exponents(family)[:2] * 2


def newer_client(port, root, *options):
    command = (OPENSSL, "s_client", "-connect", f"127.0.0.1:{port}", "-servername", "localhost")
    return run(*command, "-CAfile", root.crt, "-verify_return_error", "-showcerts", *options).text


def client_offers(option):
    return option in run(OPENSSL, "s_client", "-help").stderr


def test_quic_rotates(start_nginx, open_daemon, root, members):
    if "http_v3_module" not in nginx.build_options() or not client_offers("-quic"):
        pytest.skip("needs QUIC in nginx and in the openssl command")
    port = free_port()
    quic = f"listen 127.0.0.1:{port} quic;"
    start_nginx(http=server(port, batching(open_daemon.socket, members), quic))
    for member in members[:3]:
        output = newer_client(port, root, "-quic", "-alpn", "h3")
        assert sent_certificates(output) == [member.certificate]


def test_certificate_compression(start_nginx, open_daemon, root, members):
    if nginx.version() < (1, 29, 1) or not client_offers("-no_rx_cert_comp"):
        pytest.skip("needs certificate compression in nginx and in the openssl command")
    port = free_port()
    lines = batching(open_daemon.socket, members)
    started = start_nginx(http=server(port, lines, "ssl_certificate_compression on;"))
    if "ignored" in started.log():
        pytest.skip("nginx's OpenSSL was built with no compression")
    for member in members[:3]:
        assert sent_certificates(newer_client(port, root)) == [member.certificate]


@pytest.mark.parametrize(("curve", "position"), [("P-256", 0), ("P-384", 8), ("ED25519", 3)])
def test_elliptic_reference_beside_the_family_does_not_block(
    start_nginx, start_daemon, keystore, folder, root, members, family, curve, position
):
    key, port = keystore.elliptic(curve), free_port()
    daemon = start_daemon(*nginx.OPEN_SOCKET, keys=[family.private, key.key])
    elliptic = SimpleNamespace(crt=key.crt, ref=folder / "elliptic.ref")
    elliptic.ref.write_bytes(daemon.cli("keyref", key.crt).stdout)
    members.insert(position, elliptic)
    alone, plain = free_port(), free_port()
    started = start_nginx(
        http=server(port, batching(daemon.socket, members), "batchrsa_timeout 10m;")
        + server(alone, batching(daemon.socket, [elliptic]))
        + f"server {{ listen 127.0.0.1:{plain}; return 200 $batchrsa_waiting; }}"
    )
    assert "no effect" not in started.log()
    rsa_only = context(root.crt, kind="ecdhe")
    elliptic_client = context(key.crt)
    if curve == "P-384" and nginx.uses_aws_lc():
        # In TLS 1.3, AWS-LC prefers RSA to P-384.
        elliptic_client = context(key.crt, kind="ecdhe", ciphers="ECDSA")
        elliptic_client.set_ecdh_curve("secp384r1")
    for exponent in exponents(family)[:3]:
        assert visit(port, elliptic_client).exponent is None
        assert visit(port, rsa_only).exponent == exponent
    assert "ECDHE-ECDSA" in s_client(alone, key.crt, "-tls1_2")

    def waiting():
        with dial(plain) as connection:
            return get(connection)

    daemon.suspend()
    clients = [Handshake(port, elliptic_client) for _ in range(2)]
    started.wait_for(lambda: waiting() == "2", "both handshakes to wait")
    daemon.signal(signal.SIGCONT)
    for client in clients:
        client.finish()
