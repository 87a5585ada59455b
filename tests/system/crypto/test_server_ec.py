"""ECDSA and Ed25519 keys, on the wire."""

import hashlib
import os
import time

import pytest
import wire
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, utils
from harness import Daemon, run, short_folder
from messages import assert_reported
from wire import DIGEST, Client, outcome

DER = serialization.Encoding.DER
TYPES = {"p256": 1, "p384": 2, "ed25519": 3}


def save(key, path, encoding=serialization.Encoding.PEM):
    form = serialization.PrivateFormat.PKCS8
    path.write_bytes(key.private_bytes(encoding, form, serialization.NoEncryption()))


def public_der(key):
    return key.public_key().public_bytes(DER, serialization.PublicFormat.SubjectPublicKeyInfo)


def key_id(key):
    return hashlib.sha256(public_der(key)).digest()


def sign(key, **fields):
    return {"sign": {"key_id": key_id(key), **fields}}


def listed(client, **query):
    return client.call({"list_keys": query}).key_list


KEYS = {
    "p256": ec.generate_private_key(ec.SECP256R1()),
    "other": ec.generate_private_key(ec.SECP256R1()),
    "p384": ec.generate_private_key(ec.SECP384R1()),
    "ed25519": ed25519.Ed25519PrivateKey.generate(),
}


@pytest.fixture(scope="module")
def served(ordinary_key):
    with short_folder() as folder:
        (folder / "keys").mkdir()
        for name, key in KEYS.items():
            save(key, folder / f"keys/{name}.key")
        save(ec.generate_private_key(ec.SECP521R1()), folder / "keys/p521.key")
        with Daemon(folder, keys=[folder / "keys", ordinary_key.key]) as daemon:
            yield daemon


@pytest.mark.sanitize
def test_keys_of_all_types_sign_side_by_side(served, ordinary_key):
    rsa = wire.Key(ordinary_key.key)
    digests = [hashlib.sha256(bytes([n])).digest() for n in range(20)]
    messages = [b"", os.urandom(16000), *digests]
    ecdsa = [(KEYS[name], digest) for digest in digests for name in ("p256", "other", "p384")]
    with Client(served.socket) as client:
        ids = [
            client.send_all([sign(key, digest=digest) for key, digest in ecdsa]),
            client.send_all([sign(KEYS["ed25519"], message=message) for message in messages]),
            client.send_all([rsa.sign()]),
        ]
        answers = iter(client.receive_all([n for part in ids for n in part]))
    for key, digest in ecdsa:
        scheme = ec.ECDSA(utils.Prehashed(hashes.SHA256()))
        key.public_key().verify(next(answers).output, digest, scheme)
    for message in messages:
        assert next(answers).output == KEYS["ed25519"].sign(message)
    rsa.check_signature(next(answers))


def test_ecdsa_never_repeats_a_nonce(served):
    with Client(served.socket) as client:
        answers = client.call_all([sign(KEYS["p256"], digest=DIGEST)] * 100)
    assert len({utils.decode_dss_signature(answer.output)[0] for answer in answers}) == 100


@pytest.mark.parametrize(
    ("name", "fields", "error", "word"),
    [
        ("p256", {"digest": bytes(15)}, "wrong_length", "16 to 64"),
        ("p256", {"digest": bytes(65)}, "wrong_length", "16 to 64"),
        ("p384", {"digest": DIGEST, "hash": "HASH_SHA384"}, "wrong_length", "48 for sha384"),
        ("p256", {"digest": DIGEST, "hash": 99}, "unsupported", "hash"),
        ("p256", {"digest": DIGEST, "padding": "PADDING_PSS"}, "invalid_argument", "padding"),
        ("p256", {"message": DIGEST}, "invalid_argument", "takes a digest"),
        ("ed25519", {"digest": DIGEST}, "invalid_argument", "takes a message"),
        ("ed25519", {"message": bytes(16001)}, "wrong_length", "16000"),
    ],
)
def test_a_wrong_request_is_told_what_is_wrong(served, name, fields, error, word):
    with Client(served.socket) as client:
        answer = client.call(sign(KEYS[name], **fields))
    assert (outcome(answer), word in answer.message) == (error, True)


def test_operations_of_another_type_are_refused(served, ordinary_key):
    with Client(served.socket) as client:
        decrypt = {"key_id": key_id(KEYS["p256"]), "ciphertext": DIGEST}
        assert client.ask({"decrypt": decrypt}) == "invalid_argument"
        assert client.ask({"premaster": decrypt}) == "invalid_argument"
        assert client.ask(wire.Key(ordinary_key.key).sign(message=b"x")) == "invalid_argument"


def test_they_are_listed_apart_from_rsa_keys(served):
    with Client(served.socket) as client:
        page = listed(client)
    assert [key.bits for key in page.keys] == [2048]
    by_der = {key.public_key: key for key in page.ec_keys}
    assert set(by_der) == {public_der(key) for key in KEYS.values()}
    for name, number in TYPES.items():
        key = by_der[public_der(KEYS[name])]
        assert (key.type, key.may_sign, key.may_decrypt) == (number, True, False)
    assert_reported(served.log(), "p521.key:", "P-384", "secp521r1")


def test_a_key_has_one_id_however_it_is_saved(folder):
    save(KEYS["p256"], folder / "plain.key")
    (folder / "keys").mkdir()
    forms = ["-conv_form compressed", "-param_enc explicit", "-no_public", "-outform DER"]
    for number, form in enumerate(forms):
        out = folder / f"keys/{number}.key"
        run("openssl", "ec", "-in", folder / "plain.key", *form.split(), "-out", out)
    with Daemon(folder, keys=[folder / "keys"]) as daemon, Client(daemon.socket) as client:
        assert [key.id for key in listed(client).ec_keys] == [key_id(KEYS["p256"])]
        assert client.status().key_problems == 0
        assert "skipped" not in daemon.log()


def test_a_key_with_another_keys_point_is_refused(folder):
    (folder / "keys").mkdir()
    path = folder / "keys/mixed.der"
    save(KEYS["p256"], path, DER)
    points = [public_der(KEYS[name])[-65:] for name in ("p256", "other")]
    path.write_bytes(path.read_bytes().replace(*points))
    save(KEYS["p384"], folder / "keys/good.key")
    with Daemon(folder, keys=[folder / "keys"]) as daemon, Client(daemon.socket) as client:
        assert [key.bits for key in listed(client).ec_keys] == [384]
        assert "mixed.der: damaged key" in daemon.log()


def test_operators_see_files_sections_and_last_use(folder):
    save(KEYS["p256"], folder / "site.key")
    config = f"socket-mode = 0666\n[family web]\nkeys = site.key\nusers = {os.geteuid()}\n"
    with Daemon(folder, config=config) as daemon, Client(daemon.socket) as client:
        (key,) = listed(client, details=True).ec_keys
        assert list(key.details.paths) == [bytes(folder / "site.key")]
        assert (key.details.rules[0].split()[0], key.details.last_used) == ("[web]", 0)
        before = int(time.time()) - 1
        assert client.ask(sign(KEYS["p256"], digest=DIGEST)) == "none"
        assert listed(client, details=True).ec_keys[0].details.last_used >= before
        assert not listed(client).ec_keys[0].HasField("details")
        if os.geteuid() == 0:
            with wire.acting_as(65534, 65534):
                stranger = Client(daemon.socket)
            with stranger:
                assert stranger.ask({"list_keys": {"details": True}}) == "not_permitted"
                assert stranger.ask(sign(KEYS["p256"], digest=DIGEST)) == "not_permitted"
                assert not listed(stranger).ec_keys
