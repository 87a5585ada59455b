"""The daemon loads keys in the forms that people have, and says why when it cannot."""

import base64
import os
import shutil
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding
from harness import BATCHRSA, BATCHRSAD, SANITIZED, run
from messages import assert_reported, find_lines
from rsa_tools import load_private, write_key, write_public

pytestmark = pytest.mark.sanitize

OPENSSL = os.environ.get("BATCHRSA_OPENSSL", "openssl")  # of the library that the daemon links
SECRET = "pass:correct horse"
CONVERSIONS = {
    "pkcs1-pem": ("rsa", "-traditional"),
    "pkcs1-der": ("rsa", "-traditional", "-outform", "DER"),
    "pkcs1-encrypted": ("rsa", "-traditional", "-aes256", "-passout", SECRET),
    "pkcs1-3des": ("rsa", "-traditional", "-des3", "-passout", SECRET),
    "pkcs8-der": ("pkcs8", "-topk8", "-nocrypt", "-outform", "DER"),
    "pkcs8-encrypted": ("pkcs8", "-topk8", "-passout", SECRET),
    "pkcs8-encrypted-der": ("pkcs8", "-topk8", "-passout", SECRET, "-outform", "DER"),
    "pkcs8-scrypt": ("pkcs8", "-topk8", "-scrypt", "-passout", SECRET),
    "with-text": ("rsa", "-text"),
}
TRIPLE_DES = ("-keypbe", "PBE-SHA1-3DES", "-certpbe", "PBE-SHA1-3DES", "-macalg", "sha1")
MICROSOFT = ("-CSP", "Microsoft RSA SChannel Cryptographic Provider", "-LMK", "-keyex")
BUNDLES = {
    "aes.p12": ("-name", "alias", "-iter", 10000, "-passout", SECRET),
    "windows.pfx": (*TRIPLE_DES, *MICROSOFT, "-passout", SECRET),
    "rc2.pfx": ("-legacy", "-passout", SECRET),
    "key-alone.p12": ("-nocerts", "-passout", SECRET),
    "open-aes.p12": ("-passout", "pass:"),
    "open-windows.pfx": (*TRIPLE_DES, *MICROSOFT, "-passout", "pass:"),
    "open-plain.p12": ("-keypbe", "NONE", "-certpbe", "NONE", "-nomac", "-passout", "pass:"),
}
NOT_A_KEY = "not a key"
# PKCS #8 with the algorithm 1.2.3.4, as a post-quantum key looks to an OpenSSL that predates it.
UNKNOWN_ALGORITHM = bytes.fromhex("300e 020100 3005 06032a0304 0402abcd")


def convert(key, form):
    return run("openssl", *CONVERSIONS[form], "-in", key).stdout


def bundle(member, form):
    files = ("-inkey", member.key, "-in", member.crt)
    return run("openssl", "pkcs12", "-export", *files, *BUNDLES[form]).stdout


def bundle_of_keys(keys):
    """With no cipher and no MAC. The openssl command cannot put two keys into one."""

    def tagged(tag, *parts):
        body = b"".join(parts)
        return bytes([tag, 0x82]) + len(body).to_bytes(2, "big") + body

    def data(*items):
        content = tagged(0xA0, tagged(0x04, tagged(0x30, *items)))
        return tagged(0x30, bytes.fromhex("06092a864886f70d010701"), content)

    key_bag = bytes.fromhex("060b2a864886f70d010c0a0101")
    bags = [tagged(0x30, key_bag, tagged(0xA0, convert(key, "pkcs8-der"))) for key in keys]
    return tagged(0x30, b"\2\1\3", data(data(*bags)))


def assert_signs(daemon, public, key):
    expected = load_private(key).sign(b"hello", padding.PKCS1v15(), hashes.SHA256())
    signed = daemon.cli("sign", "--key", public, "--padding", "pkcs1", input=b"hello")
    assert signed.stdout == expected


def refusal(folder, *options, **how):
    """The messages of a daemon that will not pass its check."""
    result = run(BATCHRSAD, "-t", "-c", os.devnull, *options, check=False, cwd=folder, **how)
    assert result.returncode == 1
    return result.text + result.stderr


@pytest.fixture(scope="module")
def ecdsa_key():
    return run("openssl", "ecparam", "-name", "prime256v1", "-genkey").stdout


def test_every_form_in_one_folder(folder, keystore, start_daemon, ecdsa_key):
    members = list(keystore.family(count=17, name="forms"))
    keys = folder / "keys"
    keys.mkdir()
    for form, member in zip(CONVERSIONS, members, strict=False):
        (keys / form).write_bytes(convert(member.key, form))
    pem = [member.key.read_bytes() for member in members[len(CONVERSIONS) :]]
    crt = members[0].crt.read_bytes()
    (keys / "windows.pem").write_bytes(b"\xef\xbb\xbf" + pem[0].replace(b"\n", b"\r\n"))
    (keys / "no-final-newline.pem").write_bytes(pem[1].rstrip())
    (keys / "carriage-returns.pem").write_bytes(pem[6].replace(b"\n", b"\r"))
    (keys / "bundle.pem").write_bytes(b"Bag Attributes\n" + crt + ecdsa_key + pem[2] + crt)
    (keys / "two keys.pem").write_bytes(pem[3] + b"\n" + pem[4])
    (keys / "trailing-spaces.pem").write_bytes(pem[5].replace(b"\n", b" \n"))
    (keys / "deeper").mkdir()
    (keys / "deeper/link.pem").symlink_to(members[-1].key)
    (folder / "passphrase").write_bytes(b"\xef\xbb\xbfcorrect horse\r\nsecond line\r\n")

    daemon = start_daemon("--passphrase-file", folder / "passphrase", keys=[keys])
    for member in members:
        assert_signs(daemon, member.crt, member.key)


def test_pkcs12_bundles(folder, family, start_daemon):
    (folder / "keys").mkdir()
    for form, member in zip(BUNDLES, family, strict=False):
        (folder / "keys" / form).write_bytes(bundle(member, form))
    (folder / "keys/bare").write_bytes(bundle_of_keys([family[-1].key]))
    (folder / "passphrase").write_text("correct horse\n")
    daemon = start_daemon("--passphrase-file", folder / "passphrase", keys=[folder / "keys"])
    for member in family:
        assert_signs(daemon, member.crt, member.key)

    messages = refusal(folder, "--keys", folder / "keys")
    for form in BUNDLES:
        assert bool(find_lines(messages, f"keys/{form}: ", "encrypted")) != form.startswith("open")


def test_a_cipher_that_openssl_lacks_is_named(folder, ordinary_key):
    no_modules = {"OPENSSL_MODULES": folder}
    if run(OPENSSL, "list", "-providers", "-provider", "legacy", env=no_modules, check=False).text:
        pytest.skip("this OpenSSL has its legacy provider built in")
    (folder / "old.pfx").write_bytes(bundle(ordinary_key, "rc2.pfx"))
    (folder / "passphrase").write_text("correct horse\n")
    options = ("--keys", "old.pfx", "--passphrase-file", "passphrase")
    assert "a legacy cipher" in refusal(folder, *options, env=no_modules)


@pytest.mark.parametrize(("form", "step"), [("open-windows.pfx", 37), ("open-plain.p12", 1)])
def test_a_damaged_bundle_never_passes_for_another_kind_of_file(folder, ordinary_key, form, step):
    """With no MAC, only a bundle's structure shows the damage, so each of its bytes is tried."""
    whole = bundle(ordinary_key, form)
    (folder / "keys").mkdir()
    for place in range(0, len(whole), step):
        flipped = whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]
        (folder / f"keys/flipped-{place}.pfx").write_bytes(flipped)
    for place in range(0, len(whole), 37):
        (folder / f"keys/cut-{place}.p12").write_bytes(whole[:place])
    messages = refusal(folder, "--keys", folder / "keys")
    assert "skipped" not in messages
    assert messages.count("keys/cut-") >= len(whole) // 37


def test_each_folder_is_read_once(folder, ordinary_key, start_daemon):
    for level in range(25):
        (folder / f"{level}").mkdir()
    for level in range(24):
        for name in "ab":
            (folder / f"{level}/{name}").symlink_to(f"../{level + 1}")
    shutil.copy(ordinary_key.key, folder / "24/site.key")
    daemon = start_daemon(keys=[folder / "0"])
    assert_signs(daemon, ordinary_key.crt, ordinary_key.key)
    assert daemon.log().count("another path") == 24
    (folder / "copies").mkdir()
    places = ("--offline", "--keys-dir", folder / "copies", "--refs-dir", folder)
    assert run(BATCHRSA, "import", *places, folder / "0").text.count(" -> ") == 1


def test_a_pipe_is_not_waited_on(folder, ordinary_key):
    os.mkfifo(folder / "pipe")
    (folder / "key.pfx").write_bytes(bundle(ordinary_key, "aes.p12"))
    messages = refusal(folder, "--keys", "pipe", "--keys", "key.pfx", "--passphrase-file", "pipe")
    assert_reported(messages, "passphrase file pipe", "regular file")


@pytest.mark.root
@pytest.mark.skipif(SANITIZED, reason="a sanitizer maps terabytes")
def test_reading_leaves_no_passphrase_or_key_file_in_memory(folder, family, start_daemon):
    (folder / "keys").mkdir()
    (folder / "keys/a").write_bytes(bundle(family[0], "rc2.pfx"))
    (folder / "keys/b").write_bytes(convert(family[1].key, "pkcs8-encrypted"))
    (folder / "keys/c").write_bytes(family[2].key.read_bytes())
    (folder / "keys/d").write_bytes(bundle(family[3], "open-plain.p12"))
    (folder / "keys/e").write_bytes(bundle(family[4], "aes.p12"))
    (folder / "passphrase").write_text("correct horse\n")
    daemon = start_daemon("--passphrase-file", folder / "passphrase", keys=[folder / "keys"])
    daemon.cli("reload")
    assert daemon.status()["keys"] == 5

    regions = []
    with open(f"/proc/{daemon.pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{daemon.pid}/maps").read_text().splitlines():
            span, rights = line.split()[:2]
            start, end = (int(address, 16) for address in span.split("-"))
            if rights.startswith("rw"):
                regions.append(os.pread(memory.fileno(), end - start, start))
    # The ends of things, since free() overwrites the start of a block.
    secrets = [b"correct horse", "rect horse".encode("utf-16-be")]
    secrets += [family[2].key.read_bytes().splitlines()[-4]]
    secrets += [load_private(family[0].key).private_numbers().p.to_bytes(128, "big")[-32:]]
    assert any(b"keys/e" in region for region in regions)
    assert [secret for secret in secrets if any(secret in region for region in regions)] == []


def test_other_files_are_skipped_by_name(folder, family, start_daemon):
    keys = family.copy(folder / "keys").folder
    member = family[0]
    p521_key = run("openssl", "ecparam", "-genkey", "-name", "secp521r1").stdout
    others = {
        "p521.key": p521_key,
        "ed448.key": run("openssl", "genpkey", "-algorithm", "ed448").stdout,
        "p521.der": run("openssl", "pkey", "-outform", "DER", input=p521_key).stdout,
        "cert.der": run("openssl", "x509", "-in", member.crt, "-outform", "DER").stdout,
        "pub.der": run("openssl", "rsa", "-in", member.key, "-pubout", "-outform", "DER").stdout,
        "trusted.p12": run(
            *("openssl", "pkcs12", "-export", "-nokeys", "-in", member.crt, "-passout", "pass:")
        ).stdout,
        "newer-algorithm.key": UNKNOWN_ALGORITHM,
        "README": b"These are our keys.\n",
        "empty": b"",
        "large.log": bytes(2 << 20),
    }
    for name, content in others.items():
        (keys / name).write_bytes(content)
    os.mkfifo(keys / "pipe")
    (keys / "loop").symlink_to(".")
    (keys / ".half-written.key").write_bytes(b"-----BEGIN PRIVATE KEY-----\n")
    shutil.copy(member.key, keys / "copy.key")

    run(BATCHRSAD, "-t", "-c", os.devnull, "--keys", keys)
    daemon = start_daemon(keys=[keys])
    assert_signs(daemon, member.ref, member.key)
    for name in [*others, "pipe", "loop", "public/e65537.crt"]:
        assert f"{keys}/{name}" in daemon.log()
    assert "half-written" not in daemon.log()


def test_unusual_numbers(folder, keystore, ordinary_key, start_daemon):
    numbers = load_private(ordinary_key.key).private_numbers()
    p, q = sorted([numbers.p, numbers.q])
    huge = next(e for e in range(2**63 + 1, 2**64, 2) if pow(2, e - 1, e) == 1)
    keys = [
        write_key(folder / "p-below-q.key", p, q, 65537),
        write_key(folder / "huge-exponent.key", q, p, huge),
        write_key(folder / "huger-exponent.key", q, p, 2**521 - 1),
        keystore.family(bits=2049, count=1)[0].key,
        keystore.family(bits=2071, count=1, min_exponent=3)[0].key,
    ]
    daemon = start_daemon(keys=keys)
    for key in keys:
        assert_signs(daemon, write_public(folder / "public.pem", key), key)


@pytest.mark.parametrize(("bits", "primes"), [(2048, 3), (4096, 4), (8192, 5)])
def test_more_primes(folder, keystore, start_daemon, bits, primes):
    made = keystore.ordinary(bits=bits, primes=primes)
    daemon = start_daemon(keys=[made.key])
    signed = daemon.cli("sign", "--key", made.pub, "--padding", "pkcs1", input=b"hello")
    assert signed.stdout == run("openssl", "dgst", "-sign", made.key, input=b"hello").stdout


def test_a_key_marked_for_pss(folder, start_daemon):
    key, crt = folder / "pss.key", folder / "pss.crt"
    run(
        *["openssl", "req", "-x509", "-nodes", "-newkey", "rsa-pss", "-subj", "/CN=a"],
        "-keyout",
        key,
        "-out",
        crt,
    )
    assert "ok" in start_daemon(keys=[key]).cli("check", crt).text


def test_a_small_key_needs_its_option(folder, keystore, start_daemon):
    made = keystore.ordinary(bits=1024)
    assert_reported(refusal(folder, "--keys", made.key), f"{made.key}:", "1024 bits")
    assert_signs(start_daemon("--allow-small-keys", keys=[made.key]), made.crt, made.key)


def test_each_refusal_names_its_file_and_cause(folder, ordinary_key):
    pem = ordinary_key.key.read_bytes()
    der = convert(ordinary_key.key, "pkcs1-der")
    pkcs8 = convert(ordinary_key.key, "pkcs8-der")
    bad = {
        "cut.key": (pem[:900], "damaged PEM"),
        "indented.key": (pem.replace(b"\n", b"\n  "), "damaged PEM"),
        "one-line.key": (pem.replace(b"\n", b"\\n"), "damaged PEM"),
        "second-cut.key": (pem + pem[:900], "damaged PEM"),
        "utf16.key": (pem.decode().encode("utf-16"), "UTF-16"),
        "double-spaced.key": (pem.replace(b"\n", b"\n\n"), "damaged PEM"),
        "bare.key": (base64.encodebytes(der), NOT_A_KEY),
        "kubernetes.key": (base64.b64encode(pem), "base64-encoded PEM"),
        "jwk.key": (b'{"kty": "RSA"}', NOT_A_KEY),
        "java.key": (bytes.fromhex("feedfeed00000002"), "a JKS keystore"),
        "putty.key": (b"PuTTY-User-Key-File-3: ssh-rsa\r\n", "a PuTTY key"),
        "empty.key": (b"", "an empty file"),
        "cut.der": (der[:600], NOT_A_KEY),
        "flipped.der": (der[:99] + bytes([der[99] ^ 1]) + der[100:], "damaged key"),
        "renamed.der": (pkcs8[:15] + bytes([pkcs8[15] ^ 1]) + pkcs8[16:], "damaged key"),
        "locked": (convert(ordinary_key.key, "pkcs8-encrypted"), "encrypted"),
        "locked-der": (convert(ordinary_key.key, "pkcs8-encrypted-der"), "encrypted"),
        "locked-old": (convert(ordinary_key.key, "pkcs1-encrypted"), "encrypted"),
        "two": (bundle_of_keys([ordinary_key.key] * 2), "2 keys"),
    }
    (folder / "keys").mkdir()
    for name, (content, _) in bad.items():
        (folder / "keys" / name).write_bytes(content)
    (folder / "keys/dangling").symlink_to("nowhere")
    messages = refusal(folder, "--keys", folder / "keys")
    for name, (_, cause) in bad.items():
        assert_reported(messages, f"keys/{name}: ", cause)
    assert_reported(messages, "keys/dangling:", "target")


def test_a_file_named_directly_must_be_a_key(folder, ordinary_key):
    messages = refusal(folder, "--keys", ordinary_key.crt, "--keys", folder / "absent")
    assert_reported(messages, f"{ordinary_key.crt}:", "RSA", "P-256", "CERTIFICATE")
    assert f"{folder}/absent: No such file" in messages


@pytest.mark.parametrize(
    "form", ["pkcs1-encrypted", "pkcs8-encrypted", "pkcs8-encrypted-der", "aes.p12", "rc2.pfx"]
)
def test_passphrase_faults(folder, ordinary_key, form):
    made = bundle(ordinary_key, form) if form in BUNDLES else convert(ordinary_key.key, form)
    (folder / "key").write_bytes(made)
    options = ("--keys", folder / "key", "--passphrase-file", folder / "passphrase")
    assert_reported(refusal(folder, *options), folder / "passphrase", "No such file")
    (folder / "passphrase").write_text("wrong horse\n")
    messages = refusal(folder, *options)
    assert "wrong passphrase" in messages
    assert "horse" not in messages
