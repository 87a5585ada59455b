"""The PKCS #11 module's side of the standard, through tests/pkcs11, and what it shows to whom."""

import os
import re
import shutil

import pytest
from harness import BATCHRSA, BUILD, PKCS11_MODULE, ROOT, Process, run
from machine import need
from messages import assert_reported, find_lines

PROGRAM = BUILD / "tests/pkcs11"


@pytest.fixture
def keys(keystore, folder):
    made = {"rsa": keystore.ordinary(), "p256": keystore.elliptic()}
    made |= {"p384": keystore.elliptic("P-384"), "ed25519": keystore.elliptic("ED25519")}
    (folder / "certificates").mkdir()
    for name, key in made.items():
        shutil.copy(key.crt, folder / f"certificates/{name}.pem")
    return made


def settings(daemon, folder):
    return {"BATCHRSA_SOCKET": daemon.socket, "BATCHRSA_CERTIFICATES": folder / "certificates"}


def labels(daemon, folder, module=PKCS11_MODULE, token="batchrsa", **how):
    listing = ("pkcs11-tool", "--module", module, "--token-label", token, "--list-objects")
    report = run(*listing, env=settings(daemon, folder), **how).text
    return sorted(re.findall(r"label: +(.*)", report))


@pytest.mark.sanitize
def test_the_standard(start_daemon, keys, folder):
    restriction = ("-newkey", "rsa-pss", "-pkeyopt", "rsa_pss_keygen_md:sha384")
    outputs = ("-keyout", folder / "pss.key", "-out", folder / "certificates/pss-sha384.pem")
    run("openssl", "req", "-x509", "-nodes", "-subj", "/CN=pss", *restriction, *outputs)
    daemon = start_daemon(keys=[folder / "pss.key", *(key.key for key in keys.values())])
    result = run(PROGRAM, env=settings(daemon, folder))
    assert "[  PASSED  ] 14 test(s)" in result.text + result.stderr


@pytest.mark.sanitize
def test_threads_share_a_connection_and_outlast_a_restart(start_daemon, keys, folder):
    daemon = start_daemon(keys=[keys["rsa"].key])
    how = {"log_path": folder / "log", "env": settings(daemon, folder)}
    with Process(PROGRAM, folder / "stop", **how) as program:
        for end in (daemon.kill, daemon.stop):
            program.wait_for(lambda: daemon.status()["requests"] > 200, "signatures")
            assert daemon.status()["connections"] <= 3  # with this status and the one before
            end()
            daemon.start()
        (folder / "stop").touch()
        assert program.wait() == 0, program.log()


def test_certificates_as_users_save_them(start_daemon, keys, folder):
    daemon = start_daemon(keys=[keys[name].key for name in ("rsa", "p256", "p384")])
    saved = folder / "certificates"
    pem = (saved / "rsa.pem").read_bytes()
    (saved / "rsa.pem").write_bytes(b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"))
    run("openssl", "x509", "-in", saved / "p256.pem", "-outform", "der", "-out", saved / "b.der")
    (saved / "p256.pem").write_text("Bag Attributes\n")
    (saved / "p384.pem").write_text((saved / "p384.pem").read_text()[:200])
    os.mkfifo(saved / "pipe")
    unnamed = run(BATCHRSA, "keyref", "--id", keys["p384"].crt).text.strip()
    assert labels(daemon, folder) == sorted(3 * ["rsa", "b"] + 2 * [unnamed])


def test_unreadable_certificates_are_reported_once(start_daemon, keys, folder):
    daemon = start_daemon(keys=[keys["rsa"].key])
    directory = folder / "certificates"
    pem, other_pem = keys["rsa"].crt.read_bytes(), keys["p256"].crt.read_bytes()
    request = ("req", "-x509", "-key", keys["rsa"].key, "-subj", "/CN=leaf")
    leaf = run("openssl", *request, "-addext", "basicConstraints=CA:FALSE").stdout
    cases = {
        "truncated.pem": (pem[:300], "malformed"),
        "truncated-issuer.pem": (pem + other_pem[:300], "malformed"),
        "utf16.pem": (pem.decode().encode("utf-16"), "no certificate"),
        "reversed.pem": (other_pem + leaf, "first"),
        "large.pem": (pem + bytes(1 << 20), "1 MiB"),
    }
    for name, (content, _) in cases.items():
        (directory / name).write_bytes(content)
    (directory / "dangling.pem").symlink_to("missing")
    # Each of its tests initializes the module, which reads the directory. Some lack their keys.
    errors = run(PROGRAM, env=settings(daemon, folder), check=False).stderr
    warnings = re.findall(rf"batchrsa: {directory}/(.*?): (.*)", errors)
    assert sorted(name for name, _ in warnings) == sorted([*cases, "dangling.pem"])
    for name, (_, cause) in cases.items():
        assert cause in dict(warnings)[name]


def test_failed_operation_is_reported_on_stderr(start_daemon, keys, folder):
    small_exponent = ("-pkeyopt", "rsa_keygen_pubexp:3")
    run("openssl", "genpkey", "-algorithm", "rsa", *small_exponent, "-out", folder / "e3.key")
    daemon = start_daemon(keys=[folder / "e3.key"])
    key_id = labels(daemon, folder)[0]
    (folder / "ciphertext").write_bytes(bytes(255) + b"\2")
    command = ("pkcs11-tool", "--module", PKCS11_MODULE, "--decrypt", "--id", key_id)
    options = ("--mechanism", "RSA-PKCS", "--input-file", folder / "ciphertext")
    result = run(*command, *options, env=settings(daemon, folder), check=False)
    assert result.returncode == 1
    (line,) = find_lines(result.stderr, "batchrsa: ")
    assert_reported(line, "decrypt", key_id[:12], daemon.socket, "exponent 3", 65537)


def test_ed25519_keys_are_listed_in_their_own_token(start_daemon, keys, folder):
    daemon = start_daemon(keys=[keys["rsa"].key, keys["ed25519"].key])
    for name in ("rsa", "ed25519"):
        with (folder / f"certificates/{name}.pem").open("ab") as chain:
            chain.write(keys["p256"].crt.read_bytes())
    assert labels(daemon, folder) == [*3 * ["rsa"], "rsa issuer 1"]
    ed25519_labels = labels(daemon, folder, token="batchrsa-ed25519")
    assert ed25519_labels == [*3 * ["ed25519"], "ed25519 issuer 1"]


@pytest.mark.parametrize("label", ["rsa", "p256"])
def test_libp11_signs_beside_an_ed25519_key(start_daemon, keys, folder, label):
    if run("openssl", "engine", "pkcs11", check=False).returncode != 0:
        pytest.skip("needs libp11's engine")
    daemon = start_daemon(keys=[key.key for key in keys.values()])
    env = {**settings(daemon, folder), "PKCS11_MODULE_PATH": PKCS11_MODULE}
    uri = f"pkcs11:token=batchrsa;object={label};type=private"
    engine = ("-engine", "pkcs11", "-keyform", "engine")
    run("openssl", "dgst", *engine, "-sign", uri, "-out", folder / "signature", env=env)
    run("openssl", "dgst", "-verify", keys[label].pub, "-signature", folder / "signature")


def test_crypto11_signs_beside_an_ed25519_key(start_daemon, keys, folder):
    need("go")
    program = folder / "crypto11"
    run("go", "build", "-o", program, cwd=ROOT / "tests/pkcs11/crypto11", timeout=600)
    daemon = start_daemon(keys=[key.key for key in keys.values()])
    key_types = run(program, PKCS11_MODULE, env=settings(daemon, folder)).text.split()
    assert sorted(key_types) == [*2 * ["*ecdsa.PublicKey"], "*rsa.PublicKey"]


def test_second_token_is_absent_without_an_ed25519_key(start_daemon, keys, folder):
    daemon = start_daemon(keys=[keys["rsa"].key])
    command = ("pkcs11-tool", "--module", PKCS11_MODULE, "--list-token-slots")
    slots = run(*command, env=settings(daemon, folder)).text
    assert re.findall(r"token label +: (.*)", slots) == ["batchrsa"]


def test_of_two_certificates_for_a_key_the_later_stands(start_daemon, keys, folder):
    daemon = start_daemon(keys=[keys["rsa"].key])
    for name, days in (("a-old.pem", 1), ("renewed.pem", 90), ("z.bak", 2)):
        request = ("req", "-x509", "-key", keys["rsa"].key, "-subj", "/CN=site", "-days", days)
        run("openssl", *request, "-out", folder / "certificates" / name)
    assert labels(daemon, folder) == 3 * ["renewed"]


@pytest.mark.root
def test_a_user_sees_only_its_own_keys(start_daemon, keys, folder):
    sections = {"nobody": keys["rsa"].key, "daemon": keys["p256"].key}
    config = "".join(f"[family {u}]\nkeys = {key}\nusers = {u}\n" for u, key in sections.items())
    daemon = start_daemon("--socket-mode", "0666", config=config)
    module = shutil.copy(PKCS11_MODULE, folder)
    assert labels(daemon, folder, module, user="nobody") == 3 * ["rsa"]
