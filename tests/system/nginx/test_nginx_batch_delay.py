"""The batch delay that nginx sends to the daemon for a handshake."""

import contextlib
import os
import signal
import socket
import time

import nginx
import pytest
from authority import Authority
from delayed_link import LinkUnavailableError, open_link
from harness import PATIENCE, free_port, run
from nginx import Nginx, batching, certificate
from nginx_scripts import load
from recording_proxy import RecordingProxy
from tls_client import KINDS, context, dial, get, say_hello

pytest_plugins = ["nginx_fixtures"]

OPENSSL = os.environ.get("BATCHRSA_OPENSSL", "openssl")
ROUND_TRIP_MS = 40
SERVER_BODIES = {
    "http": "return 200;",
    "stream": "return hello;",
    "mail": "protocol pop3; auth_http 127.0.0.1:1;",
}


@pytest.fixture
def proxy(folder, open_daemon):
    with RecordingProxy(folder, open_daemon) as running:
        yield running


@pytest.fixture
def link(folder):
    try:
        with open_link(folder, ROUND_TRIP_MS) as opened:
            yield opened
    except LinkUnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture(params=SERVER_BODIES)
def protocol(request):
    if f"{request.param}_ssl_module" not in nginx.build_options():
        pytest.skip(f"this nginx has no {request.param}_ssl_module")
    return request.param


def format_server(protocol, address, *lines):
    return f"""server {{
        listen {address[0]}:{address[1]} ssl; ssl_protocols TLSv1.2 TLSv1.3;
        {" ".join(lines)} {SERVER_BODIES[protocol]}
    }}"""


def run_handshake(address, member, kind="tls1.3"):
    with socket.create_connection(address, timeout=PATIENCE) as connection:
        context(member.crt, kind=kind).wrap_socket(connection, server_hostname="localhost").close()


def assert_tenth_of_round_trip(proxy, start_time):
    """The round-trip time is at least the link's, and at most the time since `start_time`."""
    elapsed_us = (time.monotonic() - start_time) * 1e6
    [(field, delay_us)] = proxy.pop_batch_delays()
    assert field == "min_batch_delay_us"
    assert (ROUND_TRIP_MS - 1) * 1000 / 10 <= delay_us <= elapsed_us / 10


def test_time_is_inherited_and_overridden(start_nginx, proxy, family, protocol):
    expected_us = {"": 7000, "batchrsa_batch_delay 0;": 0, "batchrsa_batch_delay 500us;": 500}
    addresses = {line: ("127.0.0.1", free_port()) for line in expected_us}
    servers = "".join(format_server(protocol, address, line) for line, address in addresses.items())
    block = batching(proxy.path, [family[0]]) + "batchrsa_batch_delay 7ms;" + servers
    start_nginx(**{protocol: block})
    for line, address in addresses.items():
        for kind in KINDS:
            run_handshake(address, family[0], kind)
        assert proxy.pop_batch_delays() == [("batch_delay_us", expected_us[line])] * len(KINDS)


def test_auto_omits_the_field_for_a_local_client(start_nginx, proxy, family):
    address = ("127.0.0.1", free_port())
    server = format_server("http", address, "batchrsa_batch_delay auto;")
    start_nginx(http=batching(proxy.path, [family[0]]) + "batchrsa_batch_delay 7ms;" + server)
    for _ in range(10):
        run_handshake(address, family[0])
    # Preemption can lengthen a sample of the round-trip time.
    assert None in proxy.pop_batch_delays()


def test_saturated_worker_allows_the_longest_delay(start_nginx, proxy, family):
    """While it has a backlog of handshakes, the worker never sleeps."""
    address = ("127.0.0.1", free_port())
    server = start_nginx(http=batching(proxy.path, [family[0]]) + format_server("http", address))
    run_handshake(address, family[0])
    with contextlib.ExitStack() as stack:
        os.kill(worker := server.worker, signal.SIGSTOP)
        try:
            connections = [stack.enter_context(say_hello(address[1])) for _ in range(400)]
        finally:
            os.kill(worker, signal.SIGCONT)
        for connection in connections:
            assert connection.recv(1)
    assert ("min_batch_delay_us", 10_000) in proxy.pop_batch_delays()


def test_default_is_a_tenth_of_the_round_trip(link, start_nginx, proxy, family, protocol):
    address = (link.server.address, 443)
    server = format_server(protocol, address, batching(proxy.path, [family[0]]))
    with link.server.enter():
        start_nginx(**{protocol: server})
    for kind in KINDS:
        start_time = time.monotonic()
        with link.client.enter():
            run_handshake(address, family[0], kind)
        assert_tenth_of_round_trip(proxy, start_time)


def test_upstream_handshake_uses_the_upstream_round_trip(folder, link, start_nginx, proxy, family):
    member, upstream = Authority(folder).issue_member(family[0]), (link.server.address, 443)
    verification = certificate(member.crt, family[0].key) + "ssl_verify_client optional_no_ca;"
    with link.server.enter():
        start_nginx(module=False, http=format_server("http", upstream, verification))
    proxies = f"""
        batchrsa_socket {proxy.path}; proxy_ssl_session_reuse off;
        proxy_ssl_certificate {member.crt}; proxy_ssl_certificate_key {member.ref};
        server {{ listen 127.0.0.1:80; location / {{ proxy_pass https://{upstream[0]}; }} }}
        server {{
            listen 127.0.0.1:81; batchrsa_batch_delay 3ms;
            location / {{ proxy_pass https://{upstream[0]}; }}
        }}"""

    def request_page(port):
        with dial(port) as connection:
            get(connection)

    with link.client.enter():
        start_nginx(http=proxies)
        start_time = time.monotonic()
        request_page(80)
        assert_tenth_of_round_trip(proxy, start_time)
        request_page(81)
        assert proxy.pop_batch_delays() == [("batch_delay_us", 3000)]


def test_quic_uses_the_round_trip_once_it_has_a_sample(link, start_nginx, proxy, family):
    client_help = run(OPENSSL, "s_client", "-help").stderr
    if "http_v3_module" not in nginx.build_options() or "-quic" not in client_help:
        pytest.skip("needs QUIC in nginx and in the openssl command")
    address = f"{link.server.address}:443"
    lines = batching(proxy.path, [family[0]]) + "ssl_ecdh_curve secp384r1;"
    with link.server.enter():
        start_nginx(http=f"server {{ listen {address} quic; {lines} }}")
    command = (OPENSSL, "s_client", "-quic", "-alpn", "h3", "-connect", address, "-groups")
    with link.client.enter():
        run(*command, "P-384")
        assert proxy.pop_batch_delays() == [None]
        start_time = time.monotonic()
        run(*command, "X25519:P-384")  # The client acknowledges the HelloRetryRequest.
        assert_tenth_of_round_trip(proxy, start_time)


def test_script_that_blocks_the_worker_is_never_deferred(start_nginx, proxy, family):
    port = free_port()
    script = f"""
        local ffi = require "ffi"
        ffi.cdef[[
            void *EVP_MD_CTX_new(void); void EVP_MD_CTX_free(void *);
            int EVP_DigestSignInit(void *, void *, void *, void *, void *);
            int EVP_DigestSignFinal(void *, char *, size_t *);
        ]]
        local C, size = ffi.C, ffi.new("size_t[1]", 512)
        local key = require "ngx.ssl".parse_pem_priv_key([[{family[0].ref.read_text()}]])
        local signer = ffi.gc(C.EVP_MD_CTX_new(), C.EVP_MD_CTX_free)
        assert(C.EVP_DigestSignInit(signer, nil, nil, nil, key) == 1)
        assert(C.EVP_DigestSignFinal(signer, ffi.new("char[512]"), size) == 1)
        ngx.header["Content-Length"] = 0
    """
    start_nginx(
        main=load("ndk_http", "ngx_http_lua") + "env BATCHRSA_SOCKET;",
        http=f"""batchrsa_batch_delay 7ms; server {{
            listen 127.0.0.1:{port}; location / {{ content_by_lua_block {{ {script} }} }}
        }}""",
        env={"BATCHRSA_SOCKET": proxy.path},
    )
    with dial(port) as connection:
        get(connection)
    assert proxy.pop_batch_delays() == [("batch_delay_us", 0)]


@pytest.mark.parametrize(
    ("value", "expected_text"),
    [
        ("5", '"5"'),
        ("-1ms", '"-1ms"'),
        ("2h", '"2h"'),
        ("auto; batchrsa_batch_delay 0", "duplicate"),
    ],
)
def test_invalid_value_fails_the_config_test(folder, value, expected_text):
    result = Nginx(folder, http=f"batchrsa_batch_delay {value};").test_config(check=False)
    assert result.returncode == 1
    assert "batchrsa_batch_delay" in result.stderr
    assert expected_text in result.stderr
