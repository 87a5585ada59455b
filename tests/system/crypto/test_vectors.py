"""RSA Laboratories' PKCS #1 test vectors, through the running daemon.

PSS's vectors give their salts, which no request can. See tests/unit/crypto/test_pss_vectors.c.
"""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from rsa_tools import write_key
from wire import Client, Key

pytestmark = pytest.mark.sanitize

FIELD = re.compile(r"^# ([^\n:]+): *\n((?:[0-9a-f]{2}[0-9a-f ]*\n)+)", re.MULTILINE)
SYNONYMS = {
    "RSA public exponent e": "Public exponent",
    "Prime p": "Prime 1",
    "Prime q": "Prime 2",
    "Message to be encrypted": "Message",
    "Message to be signed": "Message",
}


@dataclass
class Example:
    key: Path
    pairs: list[tuple[bytes, bytes]] = field(default_factory=list)  # message, then its RSA block


def read_examples(path, folder):
    examples = []
    latest = {}
    for heading, digits in FIELD.findall(path.read_text()):
        name = SYNONYMS.get(heading, heading)
        latest[name] = bytes.fromhex(digits)
        if name == "Prime 2":
            numbers = (latest[part] for part in ("Prime 1", "Prime 2", "Public exponent"))
            key = folder / f"{len(examples)}.key"
            write_key(key, *(int.from_bytes(number, "big") for number in numbers))
            examples.append(Example(key))
        elif name in ("Encryption", "Signature"):
            examples[-1].pairs.append((latest["Message"], latest[name]))
    return examples


def oaep(key, message, block):
    return key.decrypt(block, hash="HASH_SHA1"), message


def pkcs1_decryption(key, message, block):
    return key.decrypt(block, padding="PADDING_PKCS1"), message


def pkcs1_signature(key, message, block):
    return key.sign(hash="HASH_SHA1", digest=hashlib.sha1(message).digest()), block


@pytest.mark.parametrize(
    ("name", "count", "make_case"),
    [
        ("oaep-vect.txt", 60, oaep),
        ("pkcs1v15crypt-vectors.txt", 300, pkcs1_decryption),
        ("pkcs1v15sign-vectors.txt", 300, pkcs1_signature),
    ],
)
def test_vectors(folder, vectors, start_daemon, name, count, make_case):
    examples = read_examples(vectors / name, folder)
    cases = []
    for example in examples:
        key = Key(example.key)
        cases += [make_case(key, message, block) for message, block in example.pairs]
    assert len(cases) == count
    daemon = start_daemon("--allow-small-keys", keys=[example.key for example in examples])
    with Client(daemon.socket) as client:
        responses = client.call_all([request for request, _ in cases])
    assert [response.output for response in responses] == [expected for _, expected in cases]
