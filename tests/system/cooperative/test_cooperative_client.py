"""What a cooperating client sends, and what it refuses, against a server that asks for anything."""

import concurrent.futures
import contextlib
import dataclasses
import hashlib
import os
import socket

import pytest
from authority import Authority
from cooperating import (
    ALL_MODES,
    CLIENT_AIDED,
    ECDHE_RSA_AES128_GCM,
    ONE_CERTIFICATE,
    PUZZLES,
    RSA_AES128_GCM,
    SIBLING_POWERS,
    VECTOR_OID,
    Server,
    Terms,
    der,
    integer,
    offer,
    vector,
)
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding
from harness import LOADGEN, PATIENCE, run
from messages import assert_reported
from rsa_tools import load_private

pytestmark = pytest.mark.sanitize

# The load generator reports OpenSSL's reason strings. Each of these occurs in only one of them.
BAD_TERMS = "malformed"
BAD_EXPONENT = "exponent"
BAD_VECTOR = "vector"
SIZE = 256


def puzzle(bits, solution):
    start = (int.from_bytes(solution, "big") >> bits << bits).to_bytes(32, "big")
    return Terms(PUZZLES, puzzle_bits=bits, start=start, digest=hashlib.sha256(solution).digest())


@dataclasses.dataclass
class Meeting:
    offered: bytes
    exchange: bytes | None
    error: str

    @property
    def refusal(self):
        """The client's reason, if it gave up before it sent anything encrypted."""
        assert self.exchange is None
        return self.error

    def numbers(self):
        starts = range(0, len(self.exchange) - SIZE + 1, SIZE)
        return [int.from_bytes(self.exchange[at : at + SIZE], "big") for at in starts]


@pytest.fixture(scope="module")
def key(family):
    return load_private(family[0].key).public_key()


@pytest.fixture
def meet(folder, key):
    root = Authority(folder)

    def one_handshake(terms, *options, modes="all", shares=None, public=key, cipher=RSA_AES128_GCM):
        oid = x509.ObjectIdentifier(VECTOR_OID)
        extensions = [x509.UnrecognizedExtension(oid, shares)] if shares is not None else []
        issued = root.sign(x509.Name.from_rfc4514_string("CN=localhost"), public, *extensions)
        with (
            socket.create_server(("127.0.0.1", 0)) as listener,
            concurrent.futures.ThreadPoolExecutor(1) as background,
        ):
            listener.settimeout(PATIENCE)
            client = background.submit(
                run,
                *(LOADGEN, "--tls", f"127.0.0.1:{listener.getsockname()[1]}", "--json"),
                *("--sni", "localhost", "--ca", root.crt, "--requests", 1, "--concurrency", 1),
                *("--timeout", f"{PATIENCE:.0f}s", "--cooperative", modes, *options),
                check=False,
            )
            with contextlib.closing(Server(listener.accept()[0])) as server:
                encoded = terms.encode() if isinstance(terms, Terms) else terms
                server.answer(encoded, issued.public_bytes(Encoding.DER), cipher)
                exchange = server.key_exchange()
            (error,) = client.result().json()["errors"]
        return Meeting(server.offered, exchange, error)

    return one_handshake


def test_the_offer(meet):
    assert meet(Terms()).offered == offer(ALL_MODES, 65537)
    chosen = meet(Terms(), "--min-exponent", 17, modes="puzzles,one-certificate")
    assert chosen.offered == offer(ONE_CERTIFICATE | PUZZLES, 17)
    assert len(chosen.exchange) == SIZE


def test_exponent_sibling_power_and_solution(meet, family, key):
    solution = os.urandom(30) + b"\xff\xff"
    terms = dataclasses.replace(
        puzzle(10, solution),
        modes=ONE_CERTIFICATE | SIBLING_POWERS | PUZZLES,
        exponent=family[2].exponent,
        sibling_exponent=family[5].exponent,
    )
    meeting = meet(terms, "--max-puzzle-bits", 10)
    ciphertext, power = meeting.numbers()
    premaster = load_private(family[2].key).decrypt(meeting.exchange[:SIZE], padding.PKCS1v15())
    assert (len(premaster), premaster[:2]) == (48, b"\x03\x03")
    assert power == pow(ciphertext, family[5].exponent, key.public_numbers().n)
    assert meeting.exchange[2 * SIZE :] == solution


def test_aided_powers(meet, key):
    shares = [1, 32, 2**2048 - 1, int.from_bytes(os.urandom(SIZE), "big")]
    ciphertext, *powers = meet(Terms(CLIENT_AIDED), shares=vector(*shares)).numbers()
    assert powers == [pow(ciphertext, share, key.public_numbers().n) for share in shares]


@pytest.mark.parametrize("exponent", [0, 1, 2, 9, 1031, 65521, 65536, 65541, 66569, 2**32 - 5])
def test_an_exponent_that_is_not_listed(meet, exponent):
    assert BAD_EXPONENT in meet(Terms(ONE_CERTIFICATE, exponent), "--min-exponent", 3).refusal


def test_the_minimum_exponent(meet):
    assert BAD_EXPONENT in meet(Terms(ONE_CERTIFICATE, 1021)).refusal
    assert BAD_EXPONENT in meet(Terms(ONE_CERTIFICATE, 13), "--min-exponent", 17).refusal
    assert meet(Terms(ONE_CERTIFICATE, 17), "--min-exponent", 17).exchange
    assert meet(Terms(ONE_CERTIFICATE, 66553)).exchange


def test_a_sibling_that_is_not_listed(meet):
    assert BAD_EXPONENT in meet(Terms(SIBLING_POWERS, sibling_exponent=2**32 - 5)).refusal


@pytest.mark.parametrize(
    "terms",
    [
        b"",
        b"\x01",
        b"\x02\x00",
        b"\x01\x10",
        b"\x01\x00\x00",
        Terms(ONE_CERTIFICATE, 65537).encode()[:-1],
        Terms(ONE_CERTIFICATE | CLIENT_AIDED, 65537).encode(),
        puzzle(0, bytes(32)).encode()[:-1],
    ],
    ids=lambda terms: terms[:6].hex(),
)
def test_malformed_terms(meet, terms):
    assert BAD_TERMS in meet(terms).refusal


def test_terms_that_were_not_offered_or_cannot_apply(meet):
    terms = Terms(ONE_CERTIFICATE, 65537)
    assert BAD_TERMS in meet(terms, modes="puzzles").refusal
    ecdhe = ("--cipher", "ECDHE-RSA-AES128-GCM-SHA256")
    assert BAD_TERMS in meet(terms, *ecdhe, cipher=ECDHE_RSA_AES128_GCM).refusal


@pytest.mark.parametrize(
    "shares",
    [
        None,
        b"junk",
        vector(5, 6, 7),
        vector(5, 6, 7, 8, 9),
        vector(5, 6, 7, 0),
        vector(5, 6, 7, -8),
        vector(5, 6, 7, 2**2048),
        der(0x30, integer(5) * 3 + der(0x04, b"8")),
    ],
    ids=["none", "junk", "short", "long", "zero", "negative", "large", "no integer"],
)
def test_a_bad_vector(meet, shares):
    assert BAD_VECTOR in meet(Terms(CLIENT_AIDED), shares=shares).refusal


def test_a_key_whose_powers_would_not_fit(meet):
    large = rsa.RSAPublicNumbers(65537, 2**4096 - 1).public_key()
    meeting = meet(Terms(CLIENT_AIDED), shares=vector(5, 6, 7, 8), public=large)
    assert "too large" in meeting.refusal


def test_a_puzzle_that_is_too_hard_or_has_no_solution(meet):
    for bits in 21, 255:
        refusal = meet(puzzle(bits, os.urandom(32))).refusal
        assert_reported(refusal, "puzzle", "cap")
    unsolvable = dataclasses.replace(puzzle(8, os.urandom(32)), digest=bytes(32))
    assert "no solution" in meet(unsolvable).refusal


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--cooperative puzzle", 'not "puzzle"'),
        ("--cooperative puzzles,", 'not ""'),
        ("--cooperative all --min-exponent 2", "--min-exponent"),
        ("--cooperative all --max-puzzle-bits 33", "--max-puzzle-bits"),
        ("--min-exponent 3", "need --cooperative"),
    ],
)
def test_bad_usage(options, complaint):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = run(
            *(LOADGEN, "--tls", f"127.0.0.1:{listener.getsockname()[1]}"),
            *("--requests", 1, "--concurrency", 1, *options.split()),
            check=False,
        )
    assert result.returncode == 2
    assert complaint in result.stderr
