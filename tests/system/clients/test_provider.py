"""The provider, as the openssl command and a C program use it."""

import base64
import hashlib
import os
import re
import signal
import socket
import ssl
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import BATCHRSA, BUILD, Daemon, Process, accepts, free_port, run
from messages import assert_reported
from openssl_command import CONFIG, OPENSSL, PROVIDER_BUILD, WITH_PROVIDER, make_reference
from openssl_command import run_with_provider as openssl
from openssl_command import run_without_provider as stock

MESSAGE = b"attack at dawn"


def refused(*words, **how):
    result = openssl(*words, check=False, **how)
    assert result.returncode == 1
    return result.stderr


def options(flag, settings):
    return [word for setting in settings.split() for word in (flag, setting)]


def write(path, content):
    path.write_bytes(content)
    return path


def config_with(folder, setting):
    return {"OPENSSL_CONF": write(folder / "openssl.cnf", CONFIG.read_bytes() + setting.encode())}


@pytest.fixture(scope="module")
def ref(module_folder, daemon, ordinary_key):
    return make_reference(module_folder / "key.ref", ordinary_key.crt, daemon.socket)


@pytest.mark.sanitize
def test_api_threads_fork_and_jobs(daemon, ref, ordinary_key):
    result = run(PROVIDER_BUILD / "tests/provider", ref, ordinary_key.key, daemon.pid, "api")
    assert (result.text + result.stderr).count("PASSED") == 3  # cmocka 2 uses stdout, 1 stderr


@pytest.fixture
def openssl_3_4():
    version = stock("version").text.split()[1]
    if [int(part) for part in version.split(".")[:2]] < [3, 4]:
        pytest.skip(f"needs OpenSSL 3.4, and this is {version}")


@pytest.mark.usefixtures("openssl_3_4")
def test_signatures_fetched_by_name(daemon, ref, ordinary_key):
    command = (PROVIDER_BUILD / "tests/provider", ref, ordinary_key.key, daemon.pid, "schemes")
    assert "[       OK ]" in run(*command, env=WITH_PROVIDER).text


def test_module_exports_only_its_entry_point():
    module = PROVIDER_BUILD / "lib/ossl-modules/batchrsa.so"
    symbols = run("nm", "--dynamic", "--defined-only", "--just-symbols", module).text
    assert symbols.split() == ["OSSL_provider_init"]


@pytest.mark.parametrize(
    "digest",
    [
        *("sha1", "sha224", "sha256", "sha384", "sha512", "sha512-224", "sha512-256"),
        *("sha3-224", "sha3-256", "sha3-384", "sha3-512"),
    ],
)
def test_pkcs1_signature_equals_openssls(ref, ordinary_key, digest):
    ours = openssl("dgst", f"-{digest}", "-sign", ref, input=MESSAGE).stdout
    assert ours == stock("dgst", f"-{digest}", "-sign", ordinary_key.key, input=MESSAGE).stdout


@pytest.mark.parametrize(
    ("settings", "salt"),
    [
        ("rsa_pss_saltlen:digest", 32),
        ("rsa_pss_saltlen:max", 222),
        ("rsa_pss_saltlen:0", 0),
        ("rsa_pss_saltlen:17 rsa_mgf1_md:sha512", 17),
        ("rsa_pss_saltlen:digest rsa_mgf1_md:sha3-384", 32),
    ],
)
def test_pss(ref, ordinary_key, folder, settings, salt):
    flags = options("-sigopt", f"rsa_padding_mode:pss {settings}")
    signature = folder / "signature"
    openssl("dgst", "-sha256", "-sign", ref, *flags, "-out", signature, input=MESSAGE)
    check = ("dgst", "-sha256", *flags, "-sigopt", f"rsa_pss_saltlen:{salt}")
    stock(*check, "-verify", ordinary_key.pub, "-signature", signature, input=MESSAGE)
    openssl(*check, "-prverify", ref, "-signature", signature, input=MESSAGE)
    assert refused(*check, "-prverify", ref, "-signature", signature, input=b"another")


def test_pkeyutl_signs_verifies_and_recovers_a_digest(ref, ordinary_key, folder):
    digest = hashlib.sha256(MESSAGE).digest()
    command = ("pkeyutl", "-pkeyopt", "digest:sha256", "-inkey")
    signature = openssl(*command, ref, "-sign", input=digest).stdout
    assert signature == stock(*command, ordinary_key.key, "-sign", input=digest).stdout
    openssl(*command, ref, "-verify", "-sigfile", write(folder / "sig", signature), input=digest)
    assert openssl(*command, ref, "-verifyrecover", input=signature).stdout == digest


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "rsa_padding_mode:oaep",
        "rsa_padding_mode:oaep rsa_oaep_md:sha256",
        "rsa_padding_mode:oaep rsa_oaep_md:sha3-256",
        "rsa_padding_mode:oaep rsa_oaep_md:sha384 rsa_mgf1_md:sha1 rsa_oaep_label:00ff41",
    ],
)
def test_decryption(ref, ordinary_key, settings):
    command = ("pkeyutl", *options("-pkeyopt", settings), "-inkey")
    theirs = stock(*command, ordinary_key.key, "-encrypt", input=MESSAGE).stdout
    assert openssl(*command, ref, "-decrypt", input=theirs).stdout == MESSAGE
    ours = openssl(*command, ref, "-encrypt", input=MESSAGE).stdout
    assert stock(*command, ordinary_key.key, "-decrypt", input=ours).stdout == MESSAGE


@pytest.mark.parametrize("settings", ["", "rsa_padding_mode:pss"])
def test_request_and_certificate(ref, ordinary_key, settings):
    command = ("req", "-new", "-subj", "/CN=example", *options("-sigopt", settings), "-key")
    request = openssl(*command, ref).stdout
    checked = stock("req", "-verify", "-noout", input=request)
    assert "verify OK" in checked.stderr + checked.text

    def algorithm(pem):
        text = stock("req", "-text", "-noout", input=pem).text
        return text[text.index("Signature Algorithm") : text.index("Signature Value")]

    assert algorithm(request) == algorithm(stock(*command, ordinary_key.key).stdout)
    certificate = openssl(*command, ref, "-x509").stdout
    public = stock("x509", "-pubkey", "-noout", input=certificate).stdout
    assert public == ordinary_key.pub.read_bytes()


def test_cms(ref, ordinary_key):
    crt = ordinary_key.crt
    pss = ("-keyopt", "rsa_padding_mode:pss")
    signed = openssl("cms", "-sign", "-signer", crt, "-inkey", ref, *pss, input=MESSAGE).stdout
    assert stock("cms", "-verify", "-CAfile", crt, input=signed).stdout == MESSAGE
    for padding in ("oaep", "pkcs1"):
        how = ("-recip", crt, "-keyopt", f"rsa_padding_mode:{padding}")
        sealed = stock("cms", "-encrypt", "-aes128", *how, input=MESSAGE).stdout
        opened = openssl("cms", "-decrypt", "-recip", crt, "-inkey", ref, input=sealed)
        assert opened.stdout == MESSAGE


def test_reference_files_as_people_save_them(ref, ordinary_key, folder):
    pem = ref.read_bytes()
    certificate = ordinary_key.crt.read_bytes()
    for content in (
        certificate + pem,
        pem + certificate,
        b"a comment\n" + pem.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + pem,
        base64.b64decode(pem.split(b"-----")[2]),
    ):
        public = openssl("pkey", "-pubout", "-in", write(folder / "saved", content)).stdout
        assert public == ordinary_key.pub.read_bytes()


def test_damaged_reference_is_named(ref, folder):
    lines = ref.read_bytes().splitlines(keepends=True)
    damaged = write(folder / "damaged", b"".join(lines[:3] + lines[4:]))
    assert "damaged key reference" in refused("dgst", "-sign", damaged)


def test_what_the_daemon_does_not_do_is_named(ref):
    sign = ("pkeyutl", "-sign", "-inkey", ref)
    decrypt = ("pkeyutl", "-decrypt", "-inkey", ref, "-pkeyopt")
    assert "use SHA-2" in refused("dgst", "-md5", "-sign", ref)
    assert "the digest" in refused(*sign, input=bytes(32))
    assert "use pkcs1 or pss" in refused(*sign, "-pkeyopt", "rsa_padding_mode:none")
    assert "use oaep or pkcs1" in refused(*decrypt, "rsa_padding_mode:none", input=bytes(256))
    assert "257 bytes" in refused(*decrypt, "rsa_padding_mode:oaep", input=bytes(257))
    assert "decryption" in refused(*decrypt, "rsa_padding_mode:oaep", input=bytes(256))


def test_reference_is_written_and_printed_as_a_reference(ref, ordinary_key, daemon, folder):
    assert openssl("pkey", "-in", ref, env={"BATCHRSA_SOCKET": folder}).stdout == ref.read_bytes()
    text = openssl("pkey", "-in", ref, "-text").text
    assert "Key reference" in text and f"\nSocket: {daemon.socket}\n" in text
    assert run(BATCHRSA, "keyref", "--id", ref).text in text
    assert text.endswith(stock("pkey", "-in", ordinary_key.key, "-text_pub", "-noout").text)


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("pkcs12 -export -nocerts -passout pass:secret -inkey", "stays in batchrsad"),
        ("pkcs8 -topk8 -nocrypt -in", "stays in batchrsad"),
        ("pkey -outform DER -in", "stays in batchrsad"),
        ("pkey -aes128 -passout pass:secret -in", "no secret to encrypt"),
        ("pkey -traditional -in", "illegal zero content"),
        ("rsa -traditional -in", "stays in batchrsad"),
        ("rsa -outform MSBLOB -in", "stays in batchrsad"),
    ],
)
def test_nothing_saves_a_reference_as_a_private_key(ref, command, reason):
    result = openssl(*command.split(), ref, check=False)
    assert (result.returncode, result.stdout) == (1, b"")
    assert reason in result.stderr


def get_id_prefix(reference):
    return run(BATCHRSA, "keyref", "--id", reference).text[:12]


def test_missing_daemon_and_key_are_named(ref, daemon, keystore, folder):
    nowhere = folder / "none.sock"
    errors = refused("dgst", "-sign", ref, env={"BATCHRSA_SOCKET": nowhere})
    assert_reported(errors, "no daemon", "sign with key", get_id_prefix(ref), nowhere)
    assert errors.count("no daemon") == 1
    other = make_reference(folder / "ref", keystore.ordinary(name="other").crt, daemon.socket)
    errors = refused("dgst", "-sign", other)
    assert_reported(errors, "not loaded", "sign:", get_id_prefix(other), daemon.socket)


def test_settings(ref, daemon, folder):
    env = {**config_with(folder, f"socket = {daemon.socket}"), "BATCHRSA_SOCKET": folder / "none"}
    assert len(openssl("dgst", "-sign", ref, env=env).stdout) == 256
    daemon.suspend()
    try:
        errors = refused("dgst", "-sign", ref, env=config_with(folder, "timeout_ms = 50"))
        assert_reported(errors, "timed out", "50 ms", get_id_prefix(ref))
    finally:
        daemon.signal(signal.SIGCONT)
    errors = refused("dgst", "-sign", ref, env=config_with(folder, "timeout_ms = 2s"))
    assert_reported(errors, "timeout_ms", 3600000)


@pytest.mark.parametrize(
    "loading",
    [
        "-provider default -provider batchrsa",
        "-provider batchrsa -provider default",
        "-provider default -provider batchrsa -propquery ?provider=batchrsa",
    ],
)
def test_ordinary_keys_are_left_as_they_were(ref, folder, loading):
    def loaded(subcommand, *words, **how):
        env = {"OPENSSL_CONF": os.devnull}
        return openssl(subcommand, *loading.split(), *words, env=env, **how).stdout

    key = folder / "key.pem"
    shape = options("-pkeyopt", "rsa_keygen_bits:1280 rsa_keygen_primes:3 rsa_keygen_pubexp:17")
    loaded("genpkey", "-algorithm", "RSA", *shape, "-out", key)
    text = stock("pkey", "-in", key, "-check", "-text").text
    assert "(1280 bit, 3 primes)" in text
    assert "publicExponent: 17 " in text
    assert loaded("pkey", "-in", key) == key.read_bytes()
    raw = ("-decrypt", "-inkey", key, "-pkeyopt", "rsa_padding_mode:none")
    assert loaded("pkeyutl", *raw, input=bytes(160)) == bytes(160)

    for kind in (
        ["rsa:1024", "-sha3-256"],
        ["rsa-pss", *options("-pkeyopt", "rsa_keygen_bits:1024 rsa_pss_keygen_md:sha384")],
        ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"],
    ):
        request = loaded(
            "req", "-newkey", *kind, "-nodes", "-keyout", key, "-subj", "/CN=a", "-new"
        )
        checked = stock("req", "-verify", "-noout", input=request)
        assert "verify OK" in checked.stderr + checked.text
    assert len(loaded("dgst", "-sign", ref)) == 256


class TlsServer(Process):
    def __init__(self, folder, certificate, key, *flags):
        self.port = free_port()
        super().__init__(
            *(OPENSSL, "s_server", "-www", "-accept", f"127.0.0.1:{self.port}", *flags),
            *("-cert", certificate, "-key", key, "-cipher", "ALL:@SECLEVEL=0"),
            *("-min_protocol", "TLSv1"),
            log_path=folder / "s_server.log",
            env=WITH_PROVIDER,
        )

    def ready(self):
        return accepts(self.port)

    def shake_hands(self, certificate, *flags):
        command = ("s_client", "-connect", f"127.0.0.1:{self.port}", "-CAfile", certificate)
        return stock(*command, "-verify_return_error", "-brief", *flags).stderr


@pytest.mark.parametrize("mode", [[], ["-async"]], ids=["blocking", "async"])
def test_s_server(ref, ordinary_key, folder, mode):
    with TlsServer(folder, ordinary_key.crt, ref, *mode) as server:
        for version, cipher in (
            ("-tls1_3", "DEFAULT"),
            ("-tls1_2", "ECDHE-RSA-AES128-GCM-SHA256"),
            ("-tls1_2", "AES128-GCM-SHA256"),
            ("-tls1", "ECDHE-RSA-AES128-SHA:@SECLEVEL=0"),
        ):
            output = server.shake_hands(ordinary_key.crt, version, "-cipher", cipher)
            assert "Verification: OK" in output


def test_server_outlives_the_daemon(start_daemon, ordinary_key, folder):
    daemon = start_daemon(keys=[ordinary_key.key])
    ref = make_reference(folder / "key.ref", ordinary_key.crt, daemon.socket)
    with TlsServer(folder, ordinary_key.crt, ref) as server:
        server.shake_hands(ordinary_key.crt)
        daemon.kill()
        daemon.start(wait=False)
        assert "Verification: OK" in server.shake_hands(ordinary_key.crt)


def test_reference_must_match_its_certificate(ref, family):
    command = ("s_server", "-accept", "127.0.0.1:0", "-cert", family[0].crt, "-key", ref)
    assert "key values mismatch" in refused(*command)


# How each RSA-PSS key is made. DER leaves out SHA-1 and a salt of 20 bytes.
RESTRICTIONS = {
    "any": "",
    "sha384": "md:sha384 mgf1_md:sha384 saltlen:48",
    "mixed": "md:sha512 saltlen:0",
    "defaults": "md:sha1",
}


@dataclass(frozen=True)
class PssKey:
    key: Path
    crt: Path
    ref: Path


@pytest.fixture(scope="module")
def pss_keys(module_folder):
    made = {}
    socket_path = module_folder / "pss.sock"
    for name, restrictions in RESTRICTIONS.items():
        key, crt, ref = (module_folder / f"{name}.{kind}" for kind in ("key", "crt", "ref"))
        shape = " ".join(f"rsa_pss_keygen_{setting}" for setting in restrictions.split())
        stock("genpkey", "-algorithm", "RSA-PSS", *options("-pkeyopt", shape), "-out", key)
        stock("req", "-x509", "-key", key, "-subj", "/CN=localhost", "-out", crt)
        made[name] = PssKey(key, crt, make_reference(ref, crt, socket_path))
    with Daemon(module_folder, keys=[each.key for each in made.values()], name="pss"):
        yield made


def described(request):
    """A verified request's key and algorithms, as text."""
    checked = stock("req", "-verify", "-text", "-noout", input=request)
    assert "verify OK" in checked.stderr + checked.text
    return checked.text[: checked.text.index("Signature Value")]


@pytest.mark.parametrize("name", RESTRICTIONS)
def test_pss_reference_makes_the_request_that_its_key_does(pss_keys, folder, name):
    pss = pss_keys[name]
    command = ("req", "-new", "-subj", "/CN=example", "-key")
    expected = described(stock(*command, pss.key).stdout)
    assert "Public Key Algorithm: rsassaPss" in expected
    der = write(folder / "der", base64.b64decode(pss.ref.read_bytes().split(b"-----")[2]))
    for reference in (pss.ref, der):
        assert described(openssl(*command, reference).stdout) == expected
    assert openssl("pkey", "-in", der).stdout == pss.ref.read_bytes()


@pytest.mark.parametrize("name", ["any", "sha384"])
@pytest.mark.parametrize("signer", ["private/site.key", "public/site.ref"])
def test_csr_command_keeps_to_a_pss_key(pss_keys, folder, name, signer):
    pss = pss_keys[name]
    (folder / signer).parent.mkdir()
    write(folder / signer, (pss.key if signer.endswith("key") else pss.ref).read_bytes())
    run(BATCHRSA, "csr", folder, "--name", "example.com")
    request = (folder / "public/site.csr").read_bytes()
    assert "Signature Algorithm: rsassaPss" in described(request)
    assert "Key Encipherment" not in described(request)
    public = stock("req", "-pubkey", "-noout", input=request).stdout
    assert public == stock("pkey", "-pubout", "-in", pss.key).stdout


def test_pss_restrictions_are_named(pss_keys):
    pss = pss_keys["sha384"]
    sign = ("dgst", "-sha384", "-sign", pss.ref, "-sigopt")
    assert "digest must be SHA2-384" in refused("dgst", "-sha256", "-sign", pss.ref)
    assert "MGF1 digest must be SHA2-384" in refused(*sign, "rsa_mgf1_md:sha256")
    assert "at least 48 bytes" in refused(*sign, "rsa_pss_saltlen:47")
    assert len(openssl(*sign, "rsa_pss_saltlen:49").stdout) == 256
    loose = pss_keys["any"].ref
    assert "must be pss" in refused("dgst", "-sign", loose, "-sigopt", "rsa_padding_mode:pkcs1")
    assert "only signs" in refused("pkeyutl", "-decrypt", "-inkey", loose, input=bytes(256))


@pytest.mark.parametrize(("name", "digest"), [("any", "SHA256"), ("sha384", "SHA384")])
def test_s_server_with_a_pss_key(pss_keys, folder, name, digest):
    pss = pss_keys[name]
    with TlsServer(folder, pss.crt, pss.ref) as server:
        for version in ("-tls1_3", "-tls1_2"):
            assert f"Hash used: {digest}" in server.shake_hands(pss.crt, version)


def test_plain_reference_to_a_pss_key_has_its_id_and_signs(pss_keys, module_folder, folder):
    """Version 0.1.0 wrote every reference so."""
    pss = pss_keys["sha384"]
    public = stock("pkey", "-in", pss.key, "-pubout", "-outform", "DER").stdout
    numbers = write(folder / "numbers", public[public.index(b"\x30\x82\x01\x0a\x02") :])
    plain = make_reference(folder / "plain.ref", numbers, module_folder / "pss.sock")
    assert plain.read_bytes() != pss.ref.read_bytes()
    ids = {run(BATCHRSA, "keyref", "--id", path).text for path in (plain, pss.ref)}
    assert len(ids) == 1
    how = ("dgst", "-sha384", *options("-sigopt", "rsa_padding_mode:pss rsa_pss_saltlen:48"))
    signature = write(folder / "signature", openssl(*how, "-sign", plain).stdout)
    stock(*how, "-prverify", pss.key, "-signature", signature)
    # Here only the daemon knows the restrictions, so the words are its own.
    assert re.search(r"pss\.sock: .*padding", refused("dgst", "-sha384", "-sign", plain))


@pytest.mark.skipif(OPENSSL == "openssl", reason="needs a second OpenSSL")
def test_provider_built_for_the_systems_openssl(ref, ordinary_key):
    """If the major versions differ, the process has two copies of libcrypto."""
    env = {"OPENSSL_MODULES": BUILD / "lib/ossl-modules"}
    ours = openssl("dgst", "-sign", ref, input=MESSAGE, env=env).stdout
    assert ours == stock("dgst", "-sign", ordinary_key.key, input=MESSAGE).stdout


PYTHON_SERVER = """
import socket, ssl, sys
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[1], sys.argv[2])
with context.wrap_socket(socket.socket(fileno=int(sys.argv[3])), server_side=True) as peer:
    peer.sendall(b"hello")
"""


@pytest.mark.skipif(OPENSSL != "openssl", reason="Python uses the system's OpenSSL")
def test_pythons_ssl_module(ref, ordinary_key, folder):
    ours, theirs = socket.socketpair()
    command = (sys.executable, "-c", PYTHON_SERVER, ordinary_key.crt, ref, theirs.fileno())
    with Process(*command, log_path=folder / "log", env=WITH_PROVIDER, pass_fds=[theirs.fileno()]):
        theirs.close()
        context = ssl.create_default_context(cafile=ordinary_key.crt)
        with context.wrap_socket(ours, server_hostname="localhost") as peer:
            assert peer.recv(5) == b"hello"


# ---- ECDSA and Ed25519 ----

CURVES = ("P-256", "P-384", "ED25519")
# OpenSSL picks our provider for ordinary keys or not, as it happens to list them. This makes it.
OURS_FIRST = ("-propquery", "?provider=batchrsa")


@pytest.fixture(scope="module")
def elliptic_refs(module_folder, keystore):
    keys = {curve: keystore.elliptic(curve) for curve in CURVES}
    with Daemon(module_folder, keys=[key.key for key in keys.values()], name="ec") as running:
        yield {
            curve: make_reference(module_folder / f"{curve}.ref", key.crt, running.socket)
            for curve, key in keys.items()
        }


@pytest.mark.parametrize("curve", CURVES)
def test_elliptic_reference_signs_and_stays_a_reference(elliptic_refs, keystore, folder, curve):
    key, ref = keystore.elliptic(curve), elliptic_refs[curve]
    raw = ("pkeyutl", "-rawin", "-in", write(folder / "message", MESSAGE))
    signature = write(folder / "signature", openssl(*raw, "-sign", "-inkey", ref).stdout)
    stock(*raw, "-verify", "-inkey", key.key, "-sigfile", signature)
    openssl(*raw, "-verify", "-inkey", ref, "-sigfile", signature)
    write(folder / "message", b"another")
    refused(*raw, "-verify", "-inkey", ref, "-sigfile", signature)

    request = openssl("req", "-new", "-key", ref, "-subj", "/CN=a").stdout
    checked = stock("req", "-verify", "-noout", input=request)
    assert "verify OK" in checked.stderr + checked.text
    issued = openssl("x509", "-req", "-CA", key.crt, "-CAkey", ref, input=request).stdout
    stock("verify", "-CAfile", key.crt, input=issued)

    assert openssl("pkey", "-in", ref).stdout == ref.read_bytes()
    assert openssl("pkey", "-in", ref, "-pubout").stdout == key.pub.read_bytes()
    assert "Key reference" in openssl("pkey", "-in", ref, "-text").text
    assert openssl("pkey", "-in", ref, "-outform", "DER", check=False).stdout == b""


def test_ecdsa_signs_a_digest_and_nothing_else(elliptic_refs, keystore, folder):
    key, ref = keystore.elliptic(), elliptic_refs["P-256"]
    digest = hashlib.sha512(MESSAGE).digest()
    signature = write(
        folder / "sig", openssl("pkeyutl", "-sign", "-inkey", ref, input=digest).stdout
    )
    stock("dgst", "-sha512", "-verify", key.pub, "-signature", signature, input=MESSAGE)
    named = ("pkeyutl", "-sign", "-inkey", ref, "-pkeyopt")
    assert "has 32 bytes" in refused(*named, "digest:sha256", input=digest)
    refused(*named, "nonce-type:1", input=digest)
    refused("pkeyutl", "-derive", "-inkey", ref, "-peerkey", key.pub)
    refused("pkeyutl", "-decrypt", "-inkey", ref, input=digest)


def test_ed25519_has_a_limit_and_no_variants(elliptic_refs, folder):
    raw = ("pkeyutl", "-sign", "-rawin", "-inkey", elliptic_refs["ED25519"], "-in")
    assert len(openssl(*raw, write(folder / "long", b"x" * 16000)).stdout) == 64
    assert "at most 16000" in refused(*raw, write(folder / "longer", b"x" * 16001))
    refused(*raw, folder / "long", "-pkeyopt", "instance:Ed25519ph")
    refused(*raw, folder / "long", "-digest", "sha256")


@pytest.mark.parametrize(
    ("curve", "mode"), [("P-256", []), ("P-384", ["-async"]), ("ED25519", OURS_FIRST)]
)
def test_s_server_with_an_elliptic_reference(elliptic_refs, keystore, folder, curve, mode):
    crt = keystore.elliptic(curve).crt
    with TlsServer(folder, crt, elliptic_refs[curve], *mode) as server:
        for version in ("-tls1_3", "-tls1_2"):
            assert "Verification: OK" in server.shake_hands(crt, version, "-groups", "P-384:P-256")


@pytest.mark.parametrize("curve", ["P-256", "ED25519"])
def test_ordinary_elliptic_keys_pass_through(keystore, folder, curve):
    key, made = keystore.elliptic(curve), folder / "made.key"
    kind = ["EC", "-pkeyopt", "group:P-256"] if curve == "P-256" else [curve]
    openssl("genpkey", *OURS_FIRST, "-algorithm", *kind, "-out", made)
    stock("pkey", "-in", made, "-check")
    request = openssl("req", *OURS_FIRST, "-new", "-key", made, "-subj", "/CN=a").stdout
    checked = openssl("req", *OURS_FIRST, "-verify", "-noout", input=request)
    assert "verify OK" in checked.stderr + checked.text
    with TlsServer(folder, key.crt, key.key, *OURS_FIRST) as server:
        for version in ("-tls1_3", "-tls1_2"):
            assert "Verification: OK" in server.shake_hands(key.crt, version, "-groups", "P-256")
            client = ("s_client", *OURS_FIRST, "-connect", f"127.0.0.1:{server.port}", version)
            openssl(*client, "-groups", "P-256", "-CAfile", key.crt, "-verify_return_error")


def test_curves_pass_through_without_a_key(folder):
    parameters, made = folder / "curve.pem", folder / "made.key"
    named = ("ecparam", "-name", "secp384r1")
    assert openssl(*named, *OURS_FIRST, "-check").stdout == stock(*named, "-check").stdout
    for form in ("named_curve", "explicit"):
        stock(*named, "-param_enc", form, "-out", parameters)
        openssl("genpkey", *OURS_FIRST, "-paramfile", parameters, "-out", made)
        assert stock("ec", "-in", made, "-param_out").stdout == parameters.read_bytes()
