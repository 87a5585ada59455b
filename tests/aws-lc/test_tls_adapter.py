"""libbatchrsa-tls and its example server, against the real daemon and real clients."""

import codecs
import contextlib
import hashlib
import itertools
import os
import re
import signal
import ssl
from pathlib import Path

import pytest
import tls_client
from harness import (
    BUILD,
    ROOT,
    Daemon,
    KeyStore,
    Process,
    accepts,
    free_port,
    run,
    short_folder,
    wait_until,
)
from recording_proxy import RecordingProxy

TLS_PREFIX = Path(os.environ.get("BATCHRSA_TLS_PREFIX", BUILD / "aws-lc"))
PAGE = "hello\n"
LONG_TIMEOUT = ("-t", 120_000)
TIMED_OUT, NO_DAEMON, KEY_FILE, KEY_NOT_LOADED = 5, 3, 8, 32


class ExampleServer(Process):
    def __init__(self, program, log_path, socket_path, *arguments, options=LONG_TIMEOUT):
        self.port = free_port()
        env = {"BATCHRSA_SOCKET": socket_path}
        super().__init__(program, *options, self.port, *arguments, log_path=log_path, env=env)

    def ready(self):
        return accepts(self.port)

    def close(self):
        assert self.stop() == 0, self.log()


@pytest.fixture(scope="module")
def directory():
    with short_folder() as path:
        yield path


@pytest.fixture(scope="module")
def keystore(directory):
    return KeyStore(directory)


@pytest.fixture(scope="module")
def keys(keystore):
    elliptic = {curve: keystore.elliptic(curve) for curve in ("P-256", "P-384", "ED25519")}
    return {"RSA": keystore.ordinary(), "RSA-3072": keystore.ordinary(3072, primes=3), **elliptic}


@pytest.fixture(scope="module")
def pss_key(directory):
    path = directory / "pss.key"
    restrictions = ("md:sha384", "mgf1_md:sha384", "saltlen:48")
    options = [word for each in restrictions for word in ("-pkeyopt", f"rsa_pss_keygen_{each}")]
    run("openssl", "genpkey", "-algorithm", "RSA-PSS", *options, "-out", path)
    return path


@pytest.fixture(scope="module")
def daemon(directory, keystore, keys, pss_key):
    paths = [keystore.family().private, pss_key, *(each.key for each in keys.values())]
    with Daemon(directory, keys=paths) as running:
        yield running


@pytest.fixture(params=[BUILD, BUILD / "tls-asan"], ids=["plain", "asan"])
def programs(request):
    return request.param / "tests/tls"


@pytest.fixture
def start_server(programs, daemon, tmp_path):
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def start(*certificates, socket_path=daemon.socket, **options):
            log_path = tmp_path / f"server{next(numbers)}.log"
            program = programs / "tls_server"
            return stack.enter_context(
                ExampleServer(program, log_path, socket_path, *certificates, **options)
            )

        yield start


@contextlib.contextmanager
def suspend_process(process):
    process.suspend()
    try:
        yield
    finally:
        process.signal(signal.SIGCONT)


def fetch_page(server, key, kind="tls1.3"):
    return tls_client.visit(server.port, tls_client.context(key.crt, kind=kind)).page


def start_operation(server, key, kind):
    """Returns a client that has sent all that the server needs before its key operation."""
    handshake = tls_client.Handshake(server.port, tls_client.context(key.crt, kind=kind))
    if kind == "key-exchange":
        handshake.next_flight()
    return handshake


def test_api(programs, daemon, keys):
    certificates = (keys["RSA"].crt, keys["P-256"].crt)
    run(programs / "adapter_api", *certificates, env={"BATCHRSA_SOCKET": daemon.socket})


HASHES = ("SHA256", "SHA384", "SHA512")
PSS_ALGORITHMS = [f"RSA-PSS+{name}" for name in HASHES]


@pytest.mark.parametrize(
    ("key_type", "version", "algorithms"),
    [
        ("RSA", "1_3", PSS_ALGORITHMS),
        ("RSA", "1_2", [*PSS_ALGORITHMS, *(f"RSA+{name}" for name in HASHES)]),
        ("RSA-3072", "1_3", PSS_ALGORITHMS),
        ("P-256", "1_3", ["ECDSA+SHA256"]),
        ("P-256", "1_2", [f"ECDSA+{name}" for name in HASHES]),
        ("P-384", "1_3", ["ECDSA+SHA384"]),
        ("P-384", "1_2", [f"ECDSA+{name}" for name in HASHES]),
        ("ED25519", "1_3", ["ed25519"]),
        ("ED25519", "1_2", ["ed25519"]),
    ],
)
def test_signature_algorithms(start_server, keys, key_type, version, algorithms):
    key = keys[key_type]
    server = start_server(key.crt)
    for algorithm in algorithms:
        options = (f"-tls{version}", "-sigalgs", algorithm)
        output = tls_client.s_client(server.port, key.crt, *options)
        assert "Peer signature type" in output
        assert PAGE in output


@pytest.mark.parametrize("key_type", ["RSA", "RSA-3072"])
def test_rsa_key_exchange(start_server, keys, key_type):
    assert fetch_page(start_server(keys[key_type].crt), keys[key_type], "key-exchange") == PAGE


def test_malformed_premaster_fails_only_at_finished(start_server, keys):
    server = start_server(keys["RSA"].crt)
    context = tls_client.context(keys["RSA"].crt, kind="key-exchange")
    handshake = tls_client.Handshake(server.port, context)
    flight = bytearray(handshake.next_flight(send=False))
    flight[100] ^= 1  # inside the encrypted premaster
    handshake.raw.sendall(flight)
    with pytest.raises(ssl.SSLError, match="BAD_RECORD_MAC"):
        handshake.finish()
    assert "key operation failed" not in server.log()


@pytest.mark.parametrize("priority", ["NORMAL", "NORMAL:-VERS-TLS1.3:-KX-ALL:+RSA"])
def test_gnutls_client(start_server, keys, priority):
    server = start_server(keys["RSA"].crt)
    result = run(
        *("gnutls-cli", "--x509cafile", keys["RSA"].crt, "--priority", priority),
        *("--verify-hostname", "localhost", "--port", server.port, "127.0.0.1"),
        input=b"GET / HTTP/1.0\r\n\r\n",
    )
    assert PAGE in result.text


def test_family_is_served_in_rotation(start_server, keystore):
    family = keystore.family()
    certificates = [member.crt for member in family]
    server = start_server(*certificates)
    context = tls_client.context(*certificates)
    exponents = [tls_client.visit(server.port, context).exponent for _ in certificates]
    assert sorted(exponents) == [member.exponent for member in family]


@pytest.mark.parametrize("kind", ["tls1.3", "key-exchange"])
def test_pending_operations_and_disconnect(start_server, daemon, keys, kind):
    with short_folder() as proxy_directory, RecordingProxy(proxy_directory, daemon) as proxy:
        server = start_server(keys["RSA"].crt, socket_path=proxy.path)
        with suspend_process(daemon):
            aborted, *others = (start_operation(server, keys["RSA"], kind) for _ in range(4))
            wait_until(lambda: len(proxy.requests) == 4, "four pending requests")
            tls_client.reset(aborted.raw)
            server.wait_for_log("client disconnected")
            wait_until(lambda: proxy.requests[-1].HasField("cancel"), "the cancellation")
        for handshake in others:
            handshake.finish()


def test_exit_with_pending_operation(start_server, daemon, keys):
    with short_folder() as proxy_directory, RecordingProxy(proxy_directory, daemon) as proxy:
        server = start_server(keys["RSA"].crt, socket_path=proxy.path)
        with suspend_process(daemon), tls_client.say_hello(server.port):
            wait_until(lambda: proxy.requests, "the request")
            assert server.stop() == 0


def test_batch_delay_is_sent(start_server, daemon, keys):
    with short_folder() as proxy_directory, RecordingProxy(proxy_directory, daemon) as proxy:
        options = (*LONG_TIMEOUT, "-d", 1234)
        server = start_server(keys["RSA"].crt, socket_path=proxy.path, options=options)
        for kind in ("tls1.3", "key-exchange"):
            assert fetch_page(server, keys["RSA"], kind) == PAGE
        assert proxy.pop_batch_delays() == [("batch_delay_us", 1234)] * 2


def assert_operation_fails(server, key, error):
    with pytest.raises((ssl.SSLError, ConnectionError)):
        fetch_page(server, key)
    server.wait_for_log(f"error {error}:")


def test_timeout(start_server, daemon, keys):
    server = start_server(keys["RSA"].crt, options=("-t", 50))
    with suspend_process(daemon):
        assert_operation_fails(server, keys["RSA"], TIMED_OUT)


def test_missing_daemon(start_server, directory, keys):
    server = start_server(keys["RSA"].crt, socket_path=directory / "none", options=("-t", 50))
    assert_operation_fails(server, keys["RSA"], NO_DAEMON)


def test_key_not_loaded(start_server, keystore):
    key = keystore.elliptic(name="other")
    assert_operation_fails(start_server(key.crt), key, KEY_NOT_LOADED)


def test_pending_operation_survives_daemon_restart(start_server, daemon, keys):
    server = start_server(keys["RSA"].crt)
    assert fetch_page(server, keys["RSA"]) == PAGE
    daemon.suspend()
    # The second waits for the server's flight, by which time the first one's request is sent.
    handshakes = [start_operation(server, keys["RSA"], kind) for kind in ("tls1.3", "key-exchange")]
    daemon.kill()
    daemon.start()
    for handshake in handshakes:
        handshake.finish()


def test_process_has_one_libcrypto(start_server, keys):
    server = start_server(keys["RSA"].crt)
    assert fetch_page(server, keys["RSA"]) == PAGE
    mapped = re.findall(r"\S+/libcrypto\S*", Path(f"/proc/{server.pid}/maps").read_text())
    assert set(mapped) == {str((TLS_PREFIX / "lib/libcrypto.so").resolve())}


def test_archive_defines_only_public_symbols():
    def list_symbols(*arguments):
        names = run("nm", "--defined-only", "--extern-only", "-j", *arguments).text.split()
        return {name.partition("@")[0] for name in names if not name.startswith("BATCHRSA_")}

    header = (ROOT / "client-lib/include/batchrsa-tls.h").read_text()
    adapter = set(re.findall(r"^BATCHRSA_API [^(;]*?(\w+)[(;]", header, re.MULTILINE))
    expected = adapter | list_symbols("--dynamic", BUILD / "lib/libbatchrsa.so")
    assert list_symbols(BUILD / "lib/libbatchrsa-tls.a") == expected


@pytest.mark.parametrize(
    ("key_type", "bits"), [("RSA", 2048), ("P-256", 256), ("P-384", 384), ("ED25519", 256)]
)
def test_key_files_and_key_list(programs, daemon, keys, tmp_path, key_type, bits):
    key = keys[key_type]
    convert = ("openssl", "pkey", "-in", key.key, "-pubout")
    public_der = run(*convert, "-outform", "DER").stdout
    certificate = key.crt.read_bytes()
    files = [
        certificate,
        codecs.BOM_UTF8 + certificate.replace(b"\n", b"\r\n"),
        key.key.read_bytes() + certificate,
        ssl.PEM_cert_to_DER_cert(certificate.decode()),
        key.pub.read_bytes(),
        public_der,
        daemon.cli("keyref", key.crt).stdout,
    ]
    if key_type == "RSA":
        files.append(run("openssl", "rsa", "-in", key.key, "-RSAPublicKey_out").stdout)
    elif key_type != "ED25519":
        files.append(run(*convert, "-ec_conv_form", "compressed").stdout)
    thumbprint = daemon.cli("jwks", "--family", key.crt).json()["keys"][0]["kid"]
    for content in files:
        (tmp_path / "public").write_bytes(content)
        result = describe_key(programs, daemon, tmp_path / "public")
        assert result.text.split() == [
            hashlib.sha256(public_der).hexdigest(),
            str(bits),
            thumbprint,
        ]
    assert describe_key(programs, daemon, key.key).returncode == KEY_FILE


def test_rsa_pss_key_files(programs, daemon, pss_key, tmp_path):
    public, reference = tmp_path / "pss.pub", tmp_path / "pss.ref"
    run("openssl", "pkey", "-in", pss_key, "-pubout", "-out", public)
    reference.write_bytes(daemon.cli("keyref", public).stdout)
    thumbprint = daemon.cli("jwks", "--family", public).json()["keys"][0]["kid"]
    certificate = tmp_path / "pss.crt"
    run("openssl", "req", "-x509", "-key", pss_key, "-subj", "/CN=pss", "-out", certificate)
    for path in (reference, public, certificate):
        assert describe_key(programs, daemon, path).text.split()[1:] == ["2048", thumbprint]


def describe_key(programs, daemon, path):
    return run(programs / "describe_key", path, env={"BATCHRSA_SOCKET": daemon.socket}, check=False)


def read_commands(heading):
    section = (ROOT / "docs/tls-adapter.md").read_text().split(f"# {heading}\n")[1]
    return re.search(r"^```sh\n(.*?)^```", section, re.MULTILINE | re.DOTALL)[1]


def test_guide_installs_and_builds_example(daemon, keys, tmp_path):
    prefix, work_directory = tmp_path / "prefix", tmp_path / "work"
    env = {
        "MAKEFLAGS": f"BUILD={BUILD} PREFIX={prefix}",
        "PKG_CONFIG_PATH": prefix / "lib/pkgconfig",
        "BATCHRSA_SOCKET": daemon.socket,
    }

    def run_section(heading, cwd):
        commands = read_commands(heading).replace("sudo ", "").replace("/usr/local", str(prefix))
        commands = commands.replace("/opt/aws-lc", str(TLS_PREFIX))
        run("sh", "-ec", commands.replace("cc ", "cc -Wall -Wextra -Werror "), env=env, cwd=cwd)

    work_directory.mkdir()
    run_section("Install", ROOT)
    run_section("Example server", work_directory)
    program, log_path = work_directory / "tls_server", tmp_path / "log"
    with ExampleServer(program, log_path, daemon.socket, keys["RSA"].crt) as server:
        url = f"https://localhost:{server.port}/"
        assert run("curl", "-4", "--noproxy", "*", "--cacert", keys["RSA"].crt, url).text == PAGE

    run("make", "uninstall-tls-adapter", env=env, cwd=ROOT)
    remaining = [path.name for path in prefix.rglob("*") if path.is_file()]
    assert remaining == ["batchrsa.h"]
