"""An RSA-PSS key does only what its file allows."""

import hashlib
import shutil

import pytest
from harness import run
from wire import Client, outcome

pytestmark = pytest.mark.sanitize

KINDS = {
    "any": [],
    "sha1": ["md:sha1"],  # the defaults of RFC 4055, which a file leaves out
    "sha384": ["md:sha384", "mgf1_md:sha512", "saltlen:40"],
}


@pytest.fixture(scope="module")
def files(module_folder):
    for name, limits in KINDS.items():
        options = [word for limit in limits for word in ("-pkeyopt", f"rsa_pss_keygen_{limit}")]
        run("openssl", "genpkey", "-algorithm", "RSA-PSS", *options, "-out", module_folder / name)
    return module_folder


def sign(key, hash="sha384", **changes):
    fields = {"padding": "PADDING_PSS", "mgf1_hash": "HASH_SHA512", "salt_length": -1, **changes}
    digest = hashlib.new(hash, b"a message").digest()
    return {"sign": {"key_id": key.id, "hash": f"HASH_{hash.upper()}", "digest": digest, **fields}}


def blamed(client, request):
    """The field that the daemon's message starts with, or None."""
    response = client.call(request)
    assert outcome(response) in ("none", "invalid_argument")
    return response.message.split()[0] if response.error else None


@pytest.mark.parametrize("kind", KINDS)
def test_it_neither_decrypts_nor_signs_otherwise(start_daemon, files, kind):
    with Client(start_daemon(keys=[files / kind]).socket) as client:
        (key,) = client.list_keys()
        assert key.HasField("pss")
        assert (key.may_sign, key.may_decrypt, key.may_premaster) == (True, False, False)
        given = {"key_id": key.id, "ciphertext": bytes(256)}
        for request in [
            sign(key, "sha1", padding="PADDING_PKCS1"),
            sign(key, padding="PADDING_PKCS1"),
            {"decrypt": {"padding": "PADDING_OAEP", "hash": "HASH_SHA384", **given}},
            {"decrypt": {"padding": "PADDING_PKCS1", **given}},
            {"premaster": {"client_version": 0x0303, **given}},
        ]:
            assert blamed(client, request) == "padding"
        assert blamed(client, sign(key, "sha256")) == (None if kind == "any" else "hash")
        sha1 = sign(key, "sha1", mgf1_hash="HASH_SHA1")
        assert blamed(client, sha1) == ("hash" if kind == "sha384" else None)


def test_its_hashes_and_salt_are_held_to(start_daemon, files, folder):
    with Client(start_daemon(keys=[files / "sha384"]).socket) as client:
        (key,) = client.list_keys()
        assert (key.pss.hash, key.pss.mgf1_hash, key.pss.min_salt_length) == (4, 5, 40)
        assert blamed(client, sign(key, mgf1_hash="HASH_UNSPECIFIED")) == "mgf1_hash"
        assert blamed(client, sign(key, salt_length=39)) == "salt_length"
        assert blamed(client, sign(key, salt_length=-2)) is None
        (folder / "signature").write_bytes(client.call(sign(key, salt_length=40)).output)
    verify = ("-sha384", "-prverify", files / "sha384", "-signature", folder / "signature")
    run("openssl", "dgst", *verify, input=b"a message")


@pytest.mark.parametrize("name", ["a.der", "z.der"])
def test_a_plain_copy_lifts_no_limit(start_daemon, files, folder, name):
    (folder / "keys").mkdir()
    pem = run("openssl", "rsa", "-in", files / "sha384", "-traditional").text
    plain = run("openssl", "base64", "-d", input="\n".join(pem.splitlines()[1:-1]).encode() + b"\n")
    (folder / "keys" / name).write_bytes(plain.stdout)
    daemon = start_daemon(keys=[folder / "keys"])
    with Client(daemon.socket) as client:
        (key,) = client.list_keys()
        assert blamed(client, sign(key, padding="PADDING_PKCS1")) is None
        shutil.copy(files / "sha384", folder / "keys/m.pem")
        daemon.cli("reload")
        assert blamed(client, sign(key, padding="PADDING_PKCS1")) == "padding"
        assert client.list_keys()[0].pss.min_salt_length == 40
