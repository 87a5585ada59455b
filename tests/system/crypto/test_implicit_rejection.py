"""PKCS #1 v1.5 decryption of bad ciphertexts, against a plain model and against OpenSSL 3.2+.

OpenSSL's answers are on file. BATCHRSA_OPENSSL names such an openssl command, to ask it afresh.
"""

import hashlib
import hmac
import json
import os

import pytest
from harness import Daemon, run
from rejection_answers import ANSWERS, SIZES, ask_openssl, ciphertexts, summary, write_seeded_key
from rsa_tools import load_private
from wire import Client, Key, outcome

OPENSSL = os.environ.get("BATCHRSA_OPENSSL", "openssl")


class Model:
    """The algorithm of draft-irtf-cfrg-rsa-guidance, with no thought for time."""

    def __init__(self, key):
        self.key = key
        self.wire = Key(key)
        numbers = load_private(key).private_numbers()
        self.n, self.d = numbers.public_numbers.n, numbers.d
        self.primes = numbers.p, numbers.q
        self.size = (self.n.bit_length() + 7) // 8

    def root(self, ciphertext):
        number = int.from_bytes(ciphertext, "big")
        p, q = self.primes
        low, high = (pow(number, self.d % (prime - 1), prime) for prime in (q, p))
        return (low + q * ((high - low) * pow(q, -1, p) % p)).to_bytes(self.size, "big")

    def stream(self, ciphertext, label, size):
        secret = hashlib.sha256(self.d.to_bytes(self.size, "big")).digest()
        derived = hmac.digest(secret, ciphertext, "sha256")
        suffix = label + (8 * size).to_bytes(2, "big")
        rounds = (number.to_bytes(2, "big") + suffix for number in range(size // 32 + 1))
        return b"".join(hmac.digest(derived, text, "sha256") for text in rounds)[:size]

    def decrypt(self, ciphertext):
        block = self.root(ciphertext)
        separator = block.find(b"\0", 2)
        if block[:2] == b"\0\2" and separator >= 10:
            return block[separator + 1 :]
        longest = self.size - 11
        pool = self.stream(ciphertext, b"length", 256)
        modulus = 1 << (longest + 1).bit_length()
        lengths = [int.from_bytes(pool[i : i + 2], "big") % modulus for i in range(0, 256, 2)]
        length = [length for length in lengths if length <= longest][-1]
        return self.stream(ciphertext, b"message", self.size)[self.size - length :]

    def premaster(self, ciphertext, version, alternate):
        message = self.decrypt(ciphertext)
        if len(message) == 48 and int.from_bytes(message[:2], "big") in {
            version,
            alternate or version,
        }:
            return message
        versions = version.to_bytes(2, "big") + alternate.to_bytes(2, "big")
        return versions[:2] + self.stream(ciphertext, b"premaster" + versions, 48)[2:]


@pytest.fixture(scope="module")
def models(module_folder, ordinary_key):
    """The last key is OpenSSL's, whose d is the least one. That of the seeded keys is not."""
    seeded = [write_seeded_key(module_folder, bits)[0] for bits in SIZES]
    return [Model(key) for key in (*seeded, ordinary_key.key)]


@pytest.fixture(scope="module")
def client(module_folder, models):
    keys = [model.key for model in models]
    with (
        Daemon(module_folder, "--allow-small-keys", keys=keys) as daemon,
        Client(daemon.socket) as connected,
    ):
        yield connected


@pytest.fixture(scope="module")
def answers(client, models):
    def decrypt(model, ciphertext):
        request = model.wire.decrypt(ciphertext, padding="PADDING_PKCS1")
        response = client.call(request)
        assert outcome(response) == "none"
        return response.output

    return [
        (model, name, ciphertext, decrypt(model, ciphertext))
        for model in models
        for name, ciphertext in ciphertexts(model.n)
    ]


def test_answers_equal_the_models(answers):
    for model, name, ciphertext, answer in answers:
        assert answer == model.decrypt(ciphertext), name


def test_answers_equal_those_that_openssl_gave(answers, models):
    ours = {name: summary(answer) for model, name, _, answer in answers if model is not models[-1]}
    assert ours == json.loads(ANSWERS.read_text())["answers"]


def test_answers_equal_openssls(answers):
    version = run(OPENSSL, "version").text.split()[1]
    if tuple(map(int, version.split(".")[:2])) < (3, 2):
        pytest.skip(f"OpenSSL {version} has no implicit rejection; test-current has a later one")
    for model, name, ciphertext, answer in answers:
        assert answer == ask_openssl(OPENSSL, model.key, ciphertext), name


def test_premasters_equal_the_models(client, models):
    model = models[1]
    real = b"\3\1" + os.urandom(46)
    encrypted = [model.wire.encrypt_pkcs1(text) for text in (real, real[:47], real + b"x")]
    outputs = []
    for ciphertext in [*encrypted, (model.n // 3).to_bytes(model.size, "big")]:
        for version, alternate in [(0x0301, 0), (0x0303, 0x0301), (0x0303, 0), (0x0303, 0x0302)]:
            request = model.wire.premaster(
                ciphertext, client_version=version, negotiated_version=alternate
            )
            outputs.append(client.call(request).output)
            assert outputs[-1] == model.premaster(ciphertext, version, alternate)
    assert outputs[:2] == [real, real]
    assert len({output[2:] for output in outputs}) == len(outputs) - 1
