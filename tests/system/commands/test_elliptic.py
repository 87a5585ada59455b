"""ECDSA and Ed25519 keys, from the command and the load generator."""

import base64
import hashlib
import json

import pytest
from cryptography.hazmat.primitives import serialization
from harness import BATCHRSA, LOADGEN, Daemon, run

CURVES = ("P-256", "P-384", "ED25519")
MESSAGE = b"attack at dawn"


@pytest.fixture(scope="module")
def daemon(module_folder, keystore, ordinary_key):
    keys = [keystore.elliptic(curve).key for curve in CURVES]
    with Daemon(module_folder, keys=[*keys, ordinary_key.key]) as running:
        yield running


def verify(key, folder, signature, message, *flags):
    (folder / "message").write_bytes(message)
    (folder / "signature").write_bytes(signature)
    run(
        *("openssl", "pkeyutl", "-verify", "-rawin", "-pubin", "-inkey", key.pub, *flags),
        *("-in", folder / "message", "-sigfile", folder / "signature"),
    )


@pytest.mark.sanitize
@pytest.mark.parametrize("curve", CURVES)
def test_a_reference_checks_and_signs(daemon, keystore, folder, curve):
    key, ref = keystore.elliptic(curve), folder / "key.ref"
    ref.write_bytes(daemon.cli("keyref", key.crt).stdout)
    assert run(BATCHRSA, "check", ref).text == f"{ref}: ok\n"
    verify(key, folder, run(BATCHRSA, "sign", "--key", ref, input=MESSAGE).stdout, MESSAGE)


def test_ecdsa_takes_a_hash_or_a_digest(daemon, keystore, folder):
    key = keystore.elliptic("P-384")
    for flags, given in ([], MESSAGE), (["--digest"], hashlib.sha384(MESSAGE).digest()):
        made = daemon.cli("sign", "--key", key.pub, "--hash", "sha384", *flags, input=given)
        verify(key, folder, made.stdout, MESSAGE, "-digest", "sha384")


def test_ed25519_signs_from_nothing_up_to_its_limit(daemon, keystore):
    key = keystore.elliptic("ED25519")
    private = serialization.load_pem_private_key(key.key.read_bytes(), None)
    for message in b"", b"x" * 16000:
        assert daemon.cli("sign", "--key", key.pub, input=message).stdout == private.sign(message)
    longer = daemon.cli("sign", "--key", key.pub, input=b"x" * 16001, check=False)
    assert (longer.returncode, longer.stdout) == (1, b"")
    assert "at most 16000 bytes" in longer.stderr


@pytest.mark.parametrize(
    ("curve", "words", "cause"),
    [
        ("P-256", "sign --padding pss", "only for RSA"),
        ("P-256", "sign --salt-length 5", "only for --padding pss"),
        ("P-256", "decrypt --padding oaep", "only RSA keys decrypt"),
        ("ED25519", "sign --hash sha512", "signs the message itself"),
        ("ED25519", "sign --digest", "signs the message itself"),
    ],
)
def test_options_that_do_not_suit_the_key(daemon, keystore, curve, words, cause):
    result = daemon.cli(*words.split(), "--key", keystore.elliptic(curve).pub, check=False)
    assert result.returncode != 0 and cause in result.stderr


def test_a_key_has_one_id_however_it_is_written(keystore, folder):
    key = keystore.elliptic()
    public = ("openssl", "ec", "-in", key.key, "-pubout")
    expected = hashlib.sha256(run(*public, "-outform", "DER").stdout).hexdigest()
    for flags in ([], ["-conv_form", "compressed"], ["-param_enc", "explicit"]):
        run(*public, *flags, "-out", folder / "public")
        assert run(BATCHRSA, "keyref", "--id", folder / "public").text.strip() == expected


def base64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def test_jwks(daemon, keystore):
    listed = {entry.get("alg"): entry for entry in daemon.cli("jwks").json()["keys"]}
    assert set(listed) == {"RS256", "PS256", "ES256", "ES384", "EdDSA"}
    for curve, algorithm, size in zip(
        CURVES, ("ES256", "ES384", "EdDSA"), (32, 48, 0), strict=True
    ):
        path = keystore.elliptic(curve).pub
        der = run("openssl", "pkey", "-pubin", "-in", path, "-outform", "DER").stdout
        if size:
            x, y = base64url(der[-2 * size : -size]), base64url(der[-size:])
            members = {"crv": curve, "kty": "EC", "x": x, "y": y}
        else:
            members = {"crv": "Ed25519", "kty": "OKP", "x": base64url(der[-32:])}
        kid = base64url(hashlib.sha256(json.dumps(members).replace(" ", "").encode()).digest())
        assert listed[algorithm] == {**members, "kid": kid, "use": "sig", "alg": algorithm}
        assert daemon.cli("jwks", "--alg", algorithm).json()["keys"] == [listed[algorithm]]
        assert daemon.cli("jwks", "--family", path).json()["keys"] == [listed[algorithm]]
    wrong = daemon.cli("jwks", "--family", path, "--alg", "RS256", check=False)
    assert "rules out RS256" in wrong.stderr


def signatures_by_type(daemon):
    return {family["type"]: family["signs"] for family in daemon.status()["families"]}


def test_the_load_generator_uses_every_type_unless_a_padding_is_named(daemon, keystore):
    load = ("--requests", 16, "--concurrency", 4)
    for flags, added in ([], (4, 4, 4, 4)), (["--padding", "pss"], (16, 0, 0, 0)):
        before = signatures_by_type(daemon)
        daemon.loadgen("--op", "sign", *flags, *load)
        after = signatures_by_type(daemon)
        assert tuple(after[n] - before[n] for n in ("rsa", "p256", "p384", "ed25519")) == added
    key = keystore.elliptic().pub
    command = (LOADGEN, "--socket", daemon.socket, "--op", "decrypt", "--key", key, *load)
    assert "only --op sign" in run(*command, check=False).stderr
