"""What nginx does without the module, it still does with it."""

import os
import pwd
import re
import ssl
from pathlib import Path

import nginx
import pytest
from authority import Authority, Responder
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from harness import BATCHRSA, PROVIDER, free_port, run
from nginx import OPEN_SOCKET, PAGE, Nginx, batching, certificate, server
from nginx_site import require_openssl
from tls_client import KINDS, Handshake, connect, context, exponent_of, get, s_client, visit

pytest_plugins = ["nginx_fixtures"]

CLIENT_OPTIONS = {
    "tls1.3": (["--tlsv1.3"], "NORMAL:-VERS-ALL:+VERS-TLS1.3", ["-tls1_3"]),
    "ecdhe": (
        ["--tls-max", "1.2", "--ciphers", KINDS["ecdhe"][1]],
        "NORMAL:-VERS-ALL:+VERS-TLS1.2:-KX-ALL:+ECDHE-RSA:-CIPHER-ALL:+AES-128-GCM",
        ["-tls1_2", "-cipher", KINDS["ecdhe"][1]],
    ),
    "key-exchange": (
        ["--tls-max", "1.2", "--ciphers", KINDS["key-exchange"][1]],
        "NORMAL:-VERS-ALL:+VERS-TLS1.2:-KX-ALL:+RSA:-CIPHER-ALL:+AES-128-GCM",
        ["-tls1_2", "-cipher", KINDS["key-exchange"][1]],
    ),
}
REQUEST = b"GET / HTTP/1.0\r\n\r\n"


@pytest.fixture(scope="module")
def root(module_folder):
    return Authority(module_folder)


@pytest.fixture(scope="module")
def members(root, small_family):
    return [root.issue_member(member) for member in small_family]


@pytest.fixture(scope="module")
def lines(open_daemon, members):
    return batching(open_daemon.socket, members)


@pytest.fixture(scope="module")
def site(module_folder, lines):
    """The port of a server with nothing special."""
    port = free_port()
    with Nginx(module_folder, http=server(port, lines, page="$ssl_protocol $ssl_cipher")):
        yield port


def assert_kind(page, kind):
    expected = "TLSv1.3 TLS_" if kind == "tls1.3" else f"TLSv1.2 {KINDS[kind][1]}"
    assert expected in page


def curl(port, root, *options):
    url = f"https://localhost:{port}/"
    return run("curl", "-4sS", "--noproxy", "*", "--cacert", root.crt, *options, url).text


@pytest.mark.parametrize("kind", KINDS)
def test_curl_gnutls_and_openssl_verify_and_connect(site, root, kind):
    curl_options, priority, openssl_options = CLIENT_OPTIONS[kind]
    gnutls = ("gnutls-cli", "--x509cafile", root.crt, "--verify-hostname", "localhost")
    assert_kind(curl(site, root, *curl_options), kind)
    assert_kind(s_client(site, root.crt, *openssl_options), kind)
    assert_kind(
        run(*gnutls, "--priority", priority, "-p", site, "127.0.0.1", input=REQUEST).text, kind
    )


@pytest.mark.parametrize("scheme", ["RSA+SHA256", "RSA+SHA512", "RSA-PSS+SHA384"])
def test_signature_schemes(site, root, scheme):
    output = s_client(site, root.crt, "-tls1_2", "-sigalgs", scheme)
    padding, digest = scheme.split("+")
    assert f"Peer signing digest: {digest}\n" in output
    assert ("pss" in re.search("Peer signature type: .*", output)[0].lower()) == ("PSS" in padding)


@pytest.mark.parametrize("cipher", ["AES128-SHA", "ECDHE-RSA-AES128-SHA"])
def test_tls_1_0(start_nginx, lines, root, cipher):
    port = free_port()
    old = f"ssl_protocols TLSv1; ssl_ciphers HIGH{'' if nginx.uses_aws_lc() else ':@SECLEVEL=0'};"
    start_nginx(http=server(port, lines, old, page="$ssl_protocol $ssl_cipher"))
    output = s_client(port, root.crt, "-tls1", "-cipher", f"{cipher}:@SECLEVEL=0")
    assert f"TLSv1 {cipher}" in output
    # With TLS 1.2 enabled too, OpenSSL signals a downgrade, which this client rejects.
    if nginx.uses_aws_lc():
        # The premaster secret contains the version that the client offered.
        versions = ("-min_protocol", "TLSv1", "-max_protocol", "TLSv1.1")
        output = s_client(port, root.crt, *versions, "-cipher", f"{cipher}:@SECLEVEL=0")
        assert f"TLSv1 {cipher}" in output


@pytest.mark.parametrize("default", ["plain.test", "localhost", "rejecting"])
def test_sni_among_families_and_a_server_with_the_module_off(
    start_nginx, open_daemon, root, lines, family, small_family, keystore, default
):
    port = free_port()
    other = [root.issue_member(member, "other.test") for member in family]
    plain = keystore.ordinary(name="plain.test")
    settings = {
        "localhost": lines,
        "other.test": batching(open_daemon.socket, other),
        "plain.test": certificate(plain.crt, plain.key),
        "rejecting": "ssl_reject_handshake on;",
    }
    start_nginx(
        http="".join(
            server(
                port,
                f"server_name {name};",
                text,
                listen="default_server" if name == default else "",
                page=name,
            )
            for name, text in settings.items()
        )
    )
    tls = context(root.crt, plain.crt)
    seen = {"localhost": [], "other.test": [], "plain.test": []}
    for _ in range(8):
        for name, exponents in seen.items():
            reply = visit(port, tls, name)
            assert reply.page == name
            exponents.append(reply.exponent)
    assert seen["localhost"] == [member.exponent for member in small_family]
    assert seen["other.test"] == [member.exponent for member in family]
    assert seen["plain.test"] == [65537] * 8
    with pytest.raises(ssl.SSLError, match="(?i)unrecognized"):
        visit(port, tls, "rejecting")


def test_http2(start_nginx, lines, root):
    port = free_port()
    listen, directive = ("", "http2 on;") if nginx.version() >= (1, 25, 1) else ("http2", "")
    start_nginx(http=server(port, lines, directive, listen=listen, page="$server_protocol"))
    assert curl(port, root, "--http2") == "HTTP/2.0"


@pytest.mark.parametrize("tickets", ["on", "off"])
def test_resumption_needs_no_daemon(
    start_nginx, start_daemon, small_family, members, root, tickets
):
    daemon = start_daemon(*OPEN_SOCKET, keys=[small_family.private])
    port = free_port()
    sessions = f"ssl_session_cache shared:sessions:1m; ssl_session_tickets {tickets};"
    start_nginx(http=server(port, batching(daemon.socket, members), sessions))
    # AWS-LC resumes TLS 1.3 only from tickets.
    omitted_kind = "tls1.3" if tickets == "off" and nginx.uses_aws_lc() else None
    contexts = [context(root.crt, kind=kind) for kind in KINDS if kind != omitted_kind]
    first = [visit(port, tls) for tls in contexts]
    daemon.stop()
    for tls, earlier in zip(contexts, first, strict=True):
        again = visit(port, tls, session=earlier.session)
        assert (earlier.resumed, again.resumed, again.page) == (False, True, PAGE)


def test_early_data(start_nginx, lines, root, folder):
    port = free_port()
    start_nginx(http=server(port, lines, "ssl_early_data on;", page="early: $ssl_early_data."))
    session, request = folder / "session", folder / "request"
    request.write_bytes(REQUEST)
    # A group that the server likes less would draw a HelloRetryRequest, which ends early data.
    client = (port, root.crt, "-groups", "X25519")
    assert "early: ." in s_client(*client, "-sess_out", session)
    output = s_client(*client, "-sess_in", session, "-early_data", request, request=b"")
    assert "Early data was accepted" in output
    assert "200 OK" in output


@pytest.mark.parametrize("kind", KINDS)
def test_client_certificates_checked_by_ocsp(start_nginx, lines, root, folder, kind):
    port = free_port()
    with Responder() as responder:
        clients = Authority(folder, "clients", responder=responder)
        good, revoked = clients.issue_ecdsa("good"), clients.issue_ecdsa("revoked")
        responder.revoked.add(revoked.certificate.serial_number)
        checks = f"ssl_client_certificate {clients.crt}; ssl_verify_client on; ssl_ocsp on;"
        start_nginx(http=server(port, lines, checks, page="$ssl_client_s_dn"))
        options = CLIENT_OPTIONS[kind][0]
        assert curl(port, root, *options, "--cert", good.crt, "--key", good.ref) == "CN=good"
        refused = curl(port, root, *options, "--cert", revoked.crt, "--key", revoked.ref)
        assert "SSL certificate error" in refused
        assert "No required SSL certificate" in curl(port, root, *options)


def test_proxy_protocol(start_nginx, lines, root):
    port = free_port()
    start_nginx(http=server(port, lines, listen="proxy_protocol", page="$proxy_protocol_addr"))
    header = b"PROXY TCP4 192.0.2.7 192.0.2.8 1234 443\r\n"
    for kind in KINDS:
        assert visit(port, context(root.crt, kind=kind), preamble=header).page == "192.0.2.7"


def test_regex_server_name_with_pcre_jit(start_nginx, lines, root):
    """The JIT puts 32 KB on the stack, in the middle of the handshake."""
    port = free_port()
    start_nginx(
        main="pcre_jit on;",
        http=server(port, "ssl_reject_handshake on;")
        + server(port, lines, r'server_name "~^(?<start>(?:[a-l]|o)+)host$";', page="$start"),
    )
    for kind in KINDS:
        assert visit(port, context(root.crt, kind=kind)).page == "local"


def test_variables_in_the_file_names(start_nginx, open_daemon, members, root, folder):
    (folder / "localhost.crt").write_bytes(members[1].crt.read_bytes())
    (folder / "localhost.ref").write_bytes(members[1].ref.read_bytes())
    names = certificate(folder / "$ssl_server_name.crt", folder / "$ssl_server_name.ref")
    port = free_port()
    start_nginx(http=server(port, batching(open_daemon.socket, []), names))
    assert [visit(port, context(root.crt, kind=kind)).exponent for kind in KINDS] == [5, 5, 5]


def test_socket_recorded_in_the_reference(start_nginx, open_daemon, members, root, folder):
    ref = folder / "recorded.ref"
    ref.write_bytes(open_daemon.cli("keyref", members[0].crt).stdout)
    port = free_port()
    start_nginx(http=server(port, "batchrsa on;", certificate(members[0].crt, ref)))
    assert visit(port, context(root.crt)).page == PAGE


def test_socket_from_the_masters_environment(start_nginx, open_daemon, members, root):
    port = free_port()
    site = server(port, "batchrsa on;", certificate(members[0].crt, members[0].ref))
    start_nginx(http=site, env={"BATCHRSA_SOCKET": open_daemon.socket})
    assert visit(port, context(root.crt)).page == PAGE


def test_servers_with_daemons_of_their_own(
    start_nginx, start_daemon, lines, root, ordinary_key, folder
):
    daemon = start_daemon(*OPEN_SOCKET, keys=[ordinary_key.key])
    ref = folder / "ordinary.ref"
    ref.write_bytes(run(BATCHRSA, "keyref", ordinary_key.crt).stdout)
    own = f"batchrsa on; batchrsa_socket unix:{daemon.socket};" + certificate(ordinary_key.crt, ref)
    first, second = free_port(), free_port()
    start_nginx(http=server(first, lines) + server(second, own))
    for kind in KINDS:
        assert visit(first, context(root.crt, kind=kind)).page == PAGE
        assert visit(second, context(ordinary_key.crt, kind=kind)).page == PAGE


@pytest.mark.parametrize("restricted", [False, True])
@require_openssl("RSA-PSS certificates")
def test_rsa_pss_key_beside_a_family(
    start_nginx, start_daemon, small_family, members, root, folder, restricted
):
    key, crt, ref = (folder / f"pss.{suffix}" for suffix in ("key", "crt", "ref"))
    limits = ["md:sha384", "mgf1_md:sha384", "saltlen:48"] if restricted else []
    options = [word for limit in limits for word in ("-pkeyopt", f"rsa_pss_keygen_{limit}")]
    run("openssl", "genpkey", "-algorithm", "RSA-PSS", *options, "-out", key)
    run("openssl", "req", "-x509", "-key", key, "-subj", "/CN=localhost", "-out", crt)
    ref.write_bytes(run(BATCHRSA, "keyref", crt).stdout)
    daemon = start_daemon(*OPEN_SOCKET, keys=[key, small_family.private])
    alone, both = free_port(), free_port()
    pair = certificate(crt, ref)
    start_nginx(
        http=server(alone, batching(daemon.socket, []), pair)
        + server(both, batching(daemon.socket, members), pair)
    )
    for kind in ("tls1.3", "ecdhe"):
        with connect(alone, context(crt, kind=kind)) as connection:
            assert get(connection) == PAGE
    for member in small_family.members[:3]:
        assert "200 OK" in s_client(both, crt, "-sigalgs", "rsa_pss_pss_sha384")
        assert visit(both, context(root.crt, kind="key-exchange")).exponent == member.exponent


@require_openssl("providers")
def test_provider_also_loaded_by_openssl_cnf(start_nginx, lines, root, folder):
    """A machine set up for other programs has two copies of the provider in nginx."""
    config = folder / "openssl.cnf"
    config.write_text(
        "openssl_conf = start\n[start]\nproviders = list\n[list]\ndefault = usual\n"
        f"batchrsa = ours\n[usual]\nactivate = 1\n[ours]\nmodule = {PROVIDER}\nactivate = 1\n"
    )
    port = free_port()
    started = start_nginx(http=server(port, lines), env={"OPENSSL_CONF": config})
    assert str(PROVIDER.resolve()) in Path(f"/proc/{started.pid}/maps").read_text()
    assert [visit(port, context(root.crt, kind=kind)).exponent for kind in KINDS] == [3, 5, 7]


def test_reloads_that_drop_the_module_and_bring_it_back(start_nginx, lines, root, ordinary_key):
    port = free_port()
    tls = context(root.crt, ordinary_key.crt)
    stock = server(port, certificate(ordinary_key.crt, ordinary_key.key))
    started = start_nginx(http=server(port, lines))
    for _ in range(2):
        # Stream takes the place among the modules that ours had.
        started.reload(module=False, http=stock, stream="# nothing")
        assert visit(port, tls).exponent == 65537
        started.reload(module=True, http=server(port, lines))
        assert visit(port, tls).exponent == 3


@pytest.mark.parametrize("stream_first", [False, True])
def test_stream(start_nginx, open_daemon, members, small_family, root, stream_first):
    port, echo = free_port(), free_port()
    start_nginx(
        stream_first=stream_first,
        http=f'server {{ listen 127.0.0.1:{echo}; return 200 "{PAGE}"; }}',
        stream=f"""
            {batching(open_daemon.socket, members)}
            ssl_protocols TLSv1.2 TLSv1.3;
            server {{ listen 127.0.0.1:{port} ssl; proxy_pass 127.0.0.1:{echo}; }}
            server {{ listen 127.0.0.1:{free_port()}; return "no TLS"; }}
        """,
    )
    for kind in KINDS:
        replies = [visit(port, context(root.crt, kind=kind)) for _ in members]
        assert [reply.exponent for reply in replies] == [m.exponent for m in small_family]
        assert {reply.page for reply in replies} == {PAGE}


def test_spoiled_key_exchange_fails_like_any_wrong_secret(start_nginx, lines, root):
    port = free_port()
    # Some releases of nginx call any bad record MAC critical.
    start_nginx(http=server(port, lines), log_level="alert")
    client = Handshake(port, context(root.crt, kind="key-exchange"))
    flight = bytearray(client.next_flight(send=False))
    flight[100] ^= 1
    client.raw.sendall(flight)
    with pytest.raises(ssl.SSLError, match="(?i)bad.record.mac"):
        client.finish()


@pytest.mark.root
def test_workers_own_group_keeps_their_user_out(start_nginx, lines):
    """Workers are dumpable, but the kernel lets only a process of their user and group look in."""
    started = start_nginx(http=server(free_port(), lines))
    nobody = pwd.getpwnam("nobody")

    def can_look(group):
        identity = (f"--reuid={nobody.pw_uid}", f"--regid={group}", "--clear-groups")
        looked = run("setpriv", *identity, "readlink", f"/proc/{started.worker}/fd/2", check=False)
        return looked.returncode == 0

    started.wait_for(lambda: can_look(nobody.pw_gid), "a dumpable worker")
    assert not can_look(nobody.pw_gid - 1)


def memory_holds(pid, key_path):
    key = load_pem_private_key(key_path.read_bytes(), None)
    prime = key.private_numbers().p.to_bytes(key.key_size // 16, "big")[16:48]
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            # Larger mappings are a sanitizer's shadow.
            if " rw" in line and end - start < 1 << 28:
                data = os.pread(memory.fileno(), end - start, start)
                if prime in data or prime[::-1] in data:
                    return True
    return False


@pytest.mark.root
def test_workers_are_unprivileged_and_hold_no_key(
    start_nginx, lines, root, small_family, ordinary_key
):
    port = free_port()
    control = server(free_port(), certificate(ordinary_key.crt, ordinary_key.key))
    started = start_nginx(http=server(port, lines) + control)
    for kind in KINDS:
        with connect(port, context(root.crt, kind=kind)) as connection:
            assert get(connection) == PAGE
            assert exponent_of(connection) < 65537
    assert re.search(r"Uid:\s+[1-9]", Path(f"/proc/{started.worker}/status").read_text())
    assert memory_holds(started.worker, ordinary_key.key)
    assert not memory_holds(started.worker, small_family[0].key)
