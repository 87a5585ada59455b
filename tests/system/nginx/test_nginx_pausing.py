"""Wherever a reference stands, a hung daemon holds up only those who need it."""

import contextlib
import errno
import re
import socket
import ssl
import subprocess

import harness
import nginx
import pytest
from harness import free_port
from nginx import batching, certificate, server
from nginx_scripts import choose, load, on_certificate
from nginx_site import PATIENT, Site, assert_fails, require_openssl
from tls_client import ALERT_RECORD, KINDS, Handshake, dial, exponent_of, reset, say_hello

pytest_plugins = ["nginx_fixtures"]

# With no client certificate, and without TLS, this variable is empty.
NOTHING = "$ssl_client_serial"


@pytest.fixture
def site(folder, family, start_nginx):
    made = Site(folder, family, start_nginx)
    yield made
    made.daemon.close()


def settings(site, timeout=PATIENT):
    """With no `batchrsa on`."""
    return f'batchrsa_socket "{site.daemon.socket}"; {timeout}'


def ask(port, path="/"):
    raw = dial(port)
    raw.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
    return raw


def answer(raw):
    with raw, contextlib.suppress(ConnectionResetError):
        return b"".join(iter(lambda: raw.recv(65536), b"")).decode()
    return ""


def backend(site, port, *lines):
    """Demands a client certificate, and answers with its own verdict on it."""
    ecdsa = site.root.issue_ecdsa("backend")
    checks = f"ssl_client_certificate {site.root.crt}; ssl_verify_client optional;"
    return server(
        port, certificate(ecdsa.crt, ecdsa.ref), checks, *lines, page="$ssl_client_verify"
    )


def as_client(site, module="proxy", kind="tls1.3", suffix=""):
    member = site.members[1]
    ciphers = "" if kind == "tls1.3" else f"{module}_ssl_ciphers {KINDS[kind][1]}:ECDSA;"
    return f"""
        {module}_ssl_certificate {member.crt}{suffix};
        {module}_ssl_certificate_key {member.ref}{suffix};
        {module}_ssl_protocols {"TLSv1.3" if kind == "tls1.3" else "TLSv1.2"}; {ciphers}
        {module}_ssl_session_reuse off;
    """


def http_proxy(port, back, *lines):
    return f"""server {{
        listen 127.0.0.1:{port}; {" ".join(lines)}
        location / {{ proxy_pass https://127.0.0.1:{back}; }}
    }}"""


def stream_proxy(port, back, *lines):
    return f"""server {{
        listen 127.0.0.1:{port}; {" ".join(lines)}
        proxy_ssl on; proxy_pass 127.0.0.1:{back};
    }}"""


def start_proxies(site, *lines, timeout=PATIENT, **how):
    """One in http and one in stream."""
    back, *fronts = (free_port() for _ in range(3))
    lines = (settings(site, timeout), as_client(site), *lines)
    site.start(
        http=backend(site, back) + http_proxy(fronts[0], back, *lines),
        streams=stream_proxy(fronts[1], back, *lines),
        **how,
    )
    return fronts


def assert_all_wait_and_then_succeed(site, fronts):
    site.hang_daemon()
    clients = [ask(port) for port in fronts]
    site.wait_for_waiting(len(clients))
    site.wake_daemon()
    assert [answer(raw).split("\n")[-1] for raw in clients] == ["SUCCESS"] * len(clients)
    assert site.errors() == []


@pytest.mark.parametrize("suffix", ["", NOTHING])
def test_proxies_pause(site, ordinary_key, suffix):
    http, streams, fronts = "", "", []
    for kind in KINDS:
        back, *ports = (free_port() for _ in range(3))
        lines = (settings(site), as_client(site, kind=kind, suffix=suffix))
        # This one serves the RSA key exchange.
        http += backend(site, back, certificate(ordinary_key.crt, ordinary_key.key))
        http += http_proxy(ports[0], back, *lines)
        streams += stream_proxy(ports[1], back, *lines)
        fronts += ports
    site.start(http=http, streams=streams)
    assert_all_wait_and_then_succeed(site, fronts)


def test_grpc_and_uwsgi_pause(site):
    back, grpc, uwsgi, plain = (free_port() for _ in range(4))
    http2 = "http2 on;" if nginx.version() >= (1, 25, 1) else ""
    http = backend(site, plain) + backend(site, back, http2).replace(
        " ssl ", " ssl " if http2 else " ssl http2 ", 1
    )
    for port, module, url in (
        (grpc, "grpc", f"grpcs://127.0.0.1:{back}"),
        (uwsgi, "uwsgi", f"suwsgi://127.0.0.1:{plain}"),
    ):
        http += f"""server {{
            listen 127.0.0.1:{port}; {settings(site)}
            location / {{ {as_client(site, module)} {module}_pass {url}; }}
        }}"""
    site.start(http=http)
    site.hang_daemon()
    clients = [ask(grpc), ask(uwsgi)]
    site.wait_for_waiting(2)
    site.wake_daemon()
    assert answer(clients[0]).endswith("SUCCESS")
    # The backend speaks no uwsgi, but it says so over TLS.
    assert " 400 " in answer(clients[1])


def test_servers_that_share_a_proxys_settings_keep_their_own_socket(site, folder):
    back, good, bad = (free_port() for _ in range(3))
    absent = f"batchrsa_socket {folder}/absent.sock; batchrsa_timeout 1ms;"
    site.start(
        http=as_client(site)
        + backend(site, back)
        + http_proxy(bad, back, absent)
        + http_proxy(good, back, settings(site))
    )
    assert answer(ask(good)).endswith("SUCCESS")
    assert " 502 " in answer(ask(bad))


@pytest.mark.parametrize("kind", ["tls1.3", "ecdhe"])
@pytest.mark.parametrize(
    "demand",
    [
        "ssl_verify_client off;",
        pytest.param(
            "ssl_conf_command ClientSignatureAlgorithms ECDSA+SHA256;",
            marks=require_openssl("ssl_conf_command"),
        ),
    ],
)
def test_upstream_that_takes_no_rsa_certificate_needs_no_daemon(site, kind, demand):
    back, front = free_port(), free_port()
    upstream = backend(site, back, demand)
    if "off" in demand:
        upstream = upstream.replace("ssl_verify_client optional;", "")
    lines = (settings(site), as_client(site, kind=kind))
    site.start(http=upstream + http_proxy(front, back, *lines), daemon=False)
    assert answer(ask(front)).endswith("NONE")


def test_clients_vanish_while_their_upstream_handshakes_wait(site):
    front, _ = start_proxies(site, log_level="notice")
    worker = site.nginx.worker

    def vanish(rounds):
        for _ in range(rounds):
            site.hang_daemon()
            clients = [ask(front) for _ in range(30)]
            site.wait_for_waiting(len(clients))
            for number, raw in enumerate(clients):
                if number == len(clients) // 2:
                    site.wake_daemon()
                reset(raw)
            site.wait_for_waiting(0)
        site.wait_for_idle_fibers()
        return harness.resident_bytes(worker)

    memory = vanish(2)
    # A handshake that stayed would hold about 100 KB.
    assert vanish(6) - memory < 2 << 20 or nginx.is_sanitized()
    assert answer(ask(front)).endswith("SUCCESS")
    assert site.nginx.worker == worker
    assert site.errors() == []


def test_connect_timeout_ends_a_waiting_upstream_handshake(site):
    fronts = start_proxies(site, "proxy_connect_timeout 200ms;")
    site.hang_daemon()
    clients = [ask(port) for port in fronts]
    assert " 504 " in answer(clients[0])
    assert answer(clients[1]) == ""
    assert site.waiting() == 0
    assert all("upstream timed out" in line for line in site.errors())


@pytest.mark.parametrize("resets", [False, True])
def test_upstream_disconnect_is_logged_as_such(site, resets):
    identity = site.root.issue_ecdsa("backend")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=site.root.crt)
    tls.load_cert_chain(identity.crt, identity.ref)
    tls.verify_mode = ssl.CERT_REQUIRED
    back, front = free_port(), free_port()
    lines = (settings(site), as_client(site))
    site.start(http=http_proxy(front, back, *lines))
    site.hang_daemon()
    with socket.create_server(("127.0.0.1", back)) as listener:
        client = ask(front)
        upstream = tls.wrap_socket(
            listener.accept()[0], server_side=True, do_handshake_on_connect=False
        )
    upstream.setblocking(False)

    def send_server_flight():
        with contextlib.suppress(ssl.SSLWantReadError):
            upstream.do_handshake()
        return site.waiting() == 1

    site.nginx.wait_for(send_server_flight, "a waiting handshake")
    reset(upstream) if resets else upstream.close()
    assert " 502 " in answer(client)
    assert site.waiting() == 0
    (line,) = site.errors()
    assert "peer closed" in line
    assert (f"({errno.ECONNRESET}: " in line) == resets


@require_openssl("renegotiation")
def test_upstream_renegotiation_blocks_with_the_servers_socket_and_warns(site):
    identity = site.root.issue_ecdsa("backend")
    back, front = free_port(), free_port()
    site.start(http=http_proxy(front, back, settings(site), as_client(site, kind="ecdhe")))
    command = ["openssl", "s_server", "-accept", f"127.0.0.1:{back}", "-no_ticket", "-no_cache"]
    command += ["-cert", identity.crt, "-key", identity.ref, "-CAfile", site.root.crt]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, **pipes) as upstream, contextlib.ExitStack() as cleanup:
        cleanup.callback(upstream.kill)
        assert any(line.startswith(b"ACCEPT") for line in upstream.stdout)
        client = ask(front)
        assert any(line.startswith(b"GET ") for line in upstream.stdout)
        # R makes s_server renegotiate and request a client certificate.
        upstream.stdin.write(b"R\n")
        site.nginx.wait_for_log("renegotiation")
        upstream.stdin.write(b"HTTP/1.0 200 OK\r\nContent-Length: 4\r\n\r\ndone")
        assert answer(client).endswith("done")
    assert "[warn]" in site.nginx.log()
    assert site.errors() == []


def test_full_worker_holds_nothing_against_an_upstream(site):
    assert_all_wait_and_then_succeed(site, start_proxies(site, "batchrsa_max_waiting 1;") * 2)


def test_log_names_an_upstream_handshakes_server_and_reference(site, small_family):
    site.members[1] = site.root.issue_member(small_family[0])
    fronts = start_proxies(site)
    for port in fronts:
        assert "SUCCESS" not in answer(ask(port))
    config = site.nginx.config_path.read_text().splitlines()
    lines = [line for line in site.errors() if "batchrsa: handshake failed" in line]
    for line, port in zip(lines, fronts, strict=True):
        assert f":{port};" in config[int(re.search(r"nginx.conf:(\d+), ", line)[1])]
        assert str(site.members[1].ref) in line
        assert "/CN=localhost" in line
        assert "not loaded" in line


def wait_and_then_finish(site, port, begin=Handshake):
    site.hang_daemon()
    clients = [begin(port, tls) for tls in site.contexts]
    clients[-1].next_flight()
    site.wait_for_waiting(len(clients))
    site.wake_daemon()
    for client in clients:
        client.finish()
    assert site.errors() == []


def by_variable(member):
    return certificate(f"{member.crt}{NOTHING}", member.ref)


def test_variable_names_pause_without_batchrsa_on(site):
    port = free_port()
    site.start(http=server(port, settings(site), by_variable(site.members[0])))
    wait_and_then_finish(site, port)


@pytest.mark.parametrize("stapling", ["", "ssl_stapling on;"])
def test_full_worker_refuses_variable_names_before_any_key_exchange(site, stapling):
    port = free_port()
    lines = (settings(site), by_variable(site.members[0]), "batchrsa_max_waiting 1;", stapling)
    site.start(http=server(port, *lines))
    site.hang_daemon()
    admitted = Handshake(port, site.tls)
    site.wait_for_waiting(1)
    for kind in KINDS:
        with say_hello(port, kind) as refused:
            assert refused.recv(1) == ALERT_RECORD
    site.wake_daemon()
    admitted.finish()
    Handshake(port, site.tls).finish()
    assert re.search(r"batchrsa_max_waiting\D+1\b", site.errors()[0])


def test_reference_that_lua_loads_pauses(site, ordinary_key):
    port = free_port()
    real = certificate(ordinary_key.crt, ordinary_key.key)
    block = on_certificate(choose(site.members[0].crt, site.members[0].ref))
    site.start(
        main=load("ndk_http", "ngx_http_lua"), http=server(port, settings(site), real, block)
    )
    wait_and_then_finish(site, port)


def scripted(port, script):
    content = f"content_by_lua_block {{ {script} }}"
    return f"server {{ listen 127.0.0.1:{port}; location / {{ {content} }} }}"


def test_luas_own_sockets_pause(site):
    back, front = free_port(), free_port()
    member = site.members[0]
    script = f"""
        local ssl = require "ngx.ssl"
        local socket = ngx.socket.tcp()
        assert(socket:connect("127.0.0.1", {back}))
        assert(socket:setclientcert(ssl.parse_pem_cert([[{member.crt.read_text()}]]),
                                    ssl.parse_pem_priv_key([[{member.ref.read_text()}]])))
        assert(socket:sslhandshake())
        socket:send("GET / HTTP/1.0\\r\\n\\r\\n")
        ngx.print(socket:receiveuntil("\\r\\n\\r\\n")() and socket:receive(7))
    """
    site.start(
        main=load("ndk_http", "ngx_http_lua"),
        http=settings(site) + backend(site, back) + scripted(front, script),
    )
    assert_all_wait_and_then_succeed(site, [front] * 2)


def test_script_that_signs_waits_for_a_hung_daemon_only_once(site):
    """It cannot pause. Its one wait is the default five seconds, in which nothing runs."""
    port = free_port()
    script = f"""
        local ffi = require "ffi"
        pcall(ffi.cdef, [[
            void *EVP_PKEY_CTX_new(void *, void *); void EVP_PKEY_CTX_free(void *);
            int EVP_PKEY_sign_init(void *); int EVP_PKEY_CTX_set_signature_md(void *, void *);
            int EVP_PKEY_sign(void *, char *, size_t *, const char *, size_t);
            void *EVP_sha256(void); size_t ERR_peek_error(void); void ERR_clear_error(void);
            size_t ERR_peek_error_data(const char **, int *);
        ]])
        local C, data = ffi.C, ffi.new("const char *[1]")
        local key = require "ngx.ssl".parse_pem_priv_key([[{site.members[0].ref.read_text()}]])
        local signer = ffi.gc(C.EVP_PKEY_CTX_new(key, nil), C.EVP_PKEY_CTX_free)
        C.EVP_PKEY_sign_init(signer)
        C.EVP_PKEY_CTX_set_signature_md(signer, C.EVP_sha256())
        C.EVP_PKEY_sign(signer, ffi.new("char[512]"), ffi.new("size_t[1]", 512), ("x"):rep(32), 32)
        ngx.print(C.ERR_peek_error_data(data, nil) == 0 and "signed" or ffi.string(data[0]))
        C.ERR_clear_error()
    """
    site.start(
        main=load("ndk_http", "ngx_http_lua") + "env BATCHRSA_SOCKET;",
        http=scripted(port, script),
        env={"BATCHRSA_SOCKET": site.daemon.socket},
        daemon=False,
    )
    at_once = "not waited for again"
    never_there = answer(ask(port))
    assert str(site.daemon.socket) in never_there
    assert at_once not in never_there
    site.daemon.start()
    assert answer(ask(port)).endswith("signed")
    site.hang_daemon()
    assert [at_once in answer(ask(port)) for _ in range(4)] == [False, True, True, True]
    site.wake_daemon()
    site.nginx.wait_for(lambda: answer(ask(port)).endswith("signed"), "a signature")


def mail(port, *lines, listen="ssl"):
    if "mail_ssl_module" not in nginx.build_options():
        pytest.skip("this nginx has no mail")
    return f"""server {{
        listen 127.0.0.1:{port} {listen};
        server_name mail.test; protocol pop3; auth_http 127.0.0.1:{port};
        ssl_protocols TLSv1.2 TLSv1.3; {" ".join(lines)}
    }}"""


def after_starttls(port, tls):
    raw = dial(port)
    assert raw.recv(100).startswith(b"+OK")
    raw.sendall(b"STLS\r\n")
    assert raw.recv(100).startswith(b"+OK")
    return Handshake(raw, tls)


@pytest.mark.parametrize("mail_first", [False, True])
def test_mail_pauses_and_rotates(site, family, mail_first):
    plain, rotating = free_port(), free_port()
    member = site.members[0]
    site.start(
        stream_first=mail_first,
        mail=mail(
            plain, settings(site), certificate(member.crt, member.ref), "starttls on;", listen=""
        )
        + mail(rotating, batching(site.daemon.socket, site.members), PATIENT),
    )
    wait_and_then_finish(site, plain, after_starttls)
    for member in family:
        with site.tls.wrap_socket(dial(rotating), server_hostname="localhost") as connection:
            assert exponent_of(connection) == member.exponent
            assert connection.recv(100).startswith(b"+OK")
    wait_and_then_finish(site, rotating)


def test_log_names_a_mail_server_and_its_reference(site, small_family):
    port, member = free_port(), site.root.issue_member(small_family[0])
    site.start(mail=mail(port, settings(site), certificate(member.crt, member.ref)))
    assert_fails(Handshake(port, site.tls))
    assert '"mail.test"' in site.errors()[0]
    assert str(member.ref) in site.errors()[0]
