"""X25519 and the key schedule in the worker, against clients with OpenSSL's own."""

import ctypes
import os
import re
import signal
import ssl
from pathlib import Path

import pytest
from harness import LOADGEN, free_port, run, wait_until
from nginx import PAGE, Nginx, build_options, certificate, server
from nginx_site import require_openssl
from s_client import OPENSSL
from tls_client import Handshake, context, dial, visit

HAS_LANES = "avx2" in Path("/proc/cpuinfo").read_text().split()
SET_GROUPS_LIST = 92
X25519_SHARE = b"\x00\x1d\x00\x20"

pytestmark = require_openssl("speedups")


@pytest.fixture
def key(keystore):
    return keystore.elliptic()


def site(folder, key, *lines, **how):
    port = free_port()
    block = server(port, certificate(key.crt, key.key), *lines)
    nginx = Nginx(folder, name=f"nginx{port}", http=block, **how)
    nginx.port = port
    return nginx


def client(key, kind="tls1.3"):
    tls = context(key.crt, kind=kind, ciphers="ECDHE")
    # Python cannot name X25519, and a system may prefer another group. Its first field is SSL_CTX.
    handle = ctypes.c_void_p.from_address(id(tls) + object.__basicsize__)
    assert ctypes.CDLL("libssl.so.3").SSL_CTX_ctrl(handle, SET_GROUPS_LIST, 0, b"X25519:P-256")
    return tls


def all_at_once(nginx, send):
    """What is sent while the worker stands still is ready in one turn of its loop."""
    stat = Path(f"/proc/{nginx.worker}/stat")
    wait_until(lambda: ") S " in stat.read_text(), "it to end its turn")
    os.kill(nginx.worker, signal.SIGSTOP)
    wait_until(lambda: ") T " in stat.read_text(), "it to stop")
    try:
        return send()
    finally:
        os.kill(nginx.worker, signal.SIGCONT)


@pytest.mark.parametrize(
    ("line", "main", "is_on"),
    [
        ("batchrsa on;", "", True),
        ("batchrsa on;", "batchrsa_speedups off;", False),
        ("", "", False),
    ],
)
def test_they_come_with_batchrsa_on_unless_turned_off(folder, key, line, main, is_on):
    with site(folder, key, line, main=main) as nginx:
        assert visit(nginx.port, client(key)).page == PAGE
        assert ("key schedule: batchrsa" in nginx.log()) == is_on
        assert ("X25519: " in nginx.log()) == is_on


def test_a_point_of_low_order_among_good_ones_gets_stock_nginxs_alert(folder, key):
    hello = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        client(key).wrap_bio(ssl.MemoryBIO(), hello, server_hostname="localhost").do_handshake()
    before, after = hello.read().rsplit(X25519_SHARE, 1)
    bad_hello = before + X25519_SHARE + bytes(32) + after[32:]

    alerts = []
    for line in ("", "batchrsa on;"):
        with site(folder, key, line, log_level="debug") as nginx:
            nginx.TROUBLE = re.compile(r".*\[alert\].*")  # stock nginx logs it as critical
            visit(nginx.port, client(key))

            def send(port=nginx.port):
                good = [Handshake(port, client(key)) for _ in range(5)]
                bad = dial(port)
                bad.sendall(bad_hello)
                return bad, good + [Handshake(port, client(key)) for _ in range(5)]

            bad, good = all_at_once(nginx, send)
            for each in good:
                each.finish()
            with bad:
                alerts.append(bad.recv(100))
    assert alerts[0] == alerts[1]
    assert alerts[0][0] == 0x15
    if HAS_LANES and "--with-debug" in build_options():
        assert nginx.log().count("agreement from lane") >= 5


def write_openssl_config(directory, default_properties):
    """Returns the environment that selects the file."""
    path = directory / "openssl.cnf"
    path.write_text(
        "openssl_conf = init\n[init]\nalg_section = algorithms\n"
        f"[algorithms]\ndefault_properties = {default_properties}\n"
    )
    return {"OPENSSL_CONF": path}


def test_log_reports_speedups_that_a_mandatory_property_excludes(folder, key):
    env = write_openssl_config(folder, "provider=default")
    with site(folder, key, "batchrsa on;", env=env) as nginx:
        assert visit(nginx.port, client(key)).page == PAGE
        assert "key schedule: OpenSSL" in nginx.log()
        assert "X25519: OpenSSL" in nginx.log()


@pytest.mark.parametrize("default_properties", ["", "?provider=default"])
def test_tls_1_2_key_exchanges_share_lanes(folder, key, default_properties):
    tls = client(key, "ecdhe")
    env = write_openssl_config(folder, default_properties)
    with site(folder, key, "batchrsa on;", log_level="debug", env=env) as nginx:
        clients = [Handshake(nginx.port, tls) for _ in range(8)]
        flights = [each.next_flight(send=False) for each in clients]
        all_at_once(
            nginx, lambda: [c.raw.sendall(f) for c, f in zip(clients, flights, strict=True)]
        )
        for each in clients:
            each.finish()
    if HAS_LANES and "--with-debug" in build_options():
        assert nginx.log().count("agreement from lane") == 8


@pytest.mark.parametrize("cipher", ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384"])
@pytest.mark.parametrize("group", ["X25519", "X25519MLKEM768"])
def test_load_resumption_early_data_and_key_updates(folder, key, cipher, group):
    if group not in run(OPENSSL, "list", "-key-managers").text:
        pytest.skip("needs OpenSSL 3.5")
    lines = f"batchrsa on; ssl_early_data on; ssl_ecdh_curve {group};"
    with site(folder, key, lines) as nginx:
        address = f"127.0.0.1:{nginx.port}"
        load = ("--tls", address, "--sni", "localhost", "--ca", key.crt, "--cipher", cipher)
        pace = ("--tls-version", "1.3", "--group", group, "--requests", 200, "--concurrency", 32)
        assert run(LOADGEN, *load, *pace, "--json").json()["ok"] == 200

        request = b"GET / HTTP/1.0\r\n\r\n"
        (folder / "request").write_bytes(request)
        s_client = (OPENSSL, "s_client", "-connect", address, "-ciphersuites", cipher)
        s_client += ("-groups", group, "-ignore_unexpected_eof")
        run(*s_client, "-ign_eof", "-sess_out", folder / "session", input=request)
        early = ("-ign_eof", "-sess_in", folder / "session", "-early_data", folder / "request")
        # The request goes only as early data, so the page shows that it was read. $ssl_early_data
        # would not: nginx leaves it empty when the client's Finished comes in the same read.
        resumed = run(*s_client, *early).text
        assert "Early data was accepted" in resumed
        assert PAGE in resumed

        # K asks for new keys both ways. The line after it must come in a read of its own.
        wait = "until grep -q {} log; do sleep 0.02; done".format
        script = f"(echo K; {wait('KEYUPDATE')}; cat request; {wait('hello')})"
        run("sh", "-c", f'{script} | "$@" >log 2>&1', "sh", "stdbuf", "-oL", *s_client, cwd=folder)
        assert PAGE in (folder / "log").read_text()
