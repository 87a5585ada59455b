"""Both ends of docs/cooperating-clients.md, without our library, so that either can misbehave."""

import contextlib
import hashlib
import hmac
import os
import socket
import struct
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from harness import BATCHRSA, LIB, PATIENCE, Family, run

MODULE = LIB / "nginx/ngx_http_batchrsa_cooperative_module.so"
LOAD_MODULE = f'load_module "{MODULE}";'
SIBLINGS = "batchrsa_sibling_powers on;"
AIDED = "batchrsa_client_aided always;"
PUZZLES_ON = "batchrsa_puzzles on;"

EXTENSION = 0xFFB5
VECTOR_OID = "1.2.840.113556.1.8000.2554.3047.21283.48326.18691.40259.742242.820473"
ONE_CERTIFICATE, SIBLING_POWERS, CLIENT_AIDED, PUZZLES = 1, 2, 4, 8
ALL_MODES = 15

TLS_1_2 = b"\x03\x03"
RSA_AES128_GCM, ECDHE_RSA_AES128_GCM = b"\x00\x9c", b"\xc0\x2f"
CHANGE_CIPHER, ALERT, HANDSHAKE = 20, 21, 22
CLIENT_HELLO, SERVER_HELLO, CERTIFICATE, HELLO_DONE, KEY_EXCHANGE, FINISHED = 1, 2, 11, 14, 16, 20
BAD_RECORD_MAC, DECRYPT_ERROR = 20, 51


def aided_key(folder: Path, bits: int = 2048) -> Family:
    options = ("--name", "localhost", "--self-signed", "--bits", bits)
    run(BATCHRSA, "keygen", "--client-aided", "--out", folder, *options)
    return Family(folder)


def one_certificate(family: Family) -> str:
    return f'batchrsa_one_certificate "{family.public}/*.ref";'


def aided_certificate(aided: Family) -> str:
    return f'batchrsa_client_aided_certificate "{aided[0].crt}" "{aided[0].ref}";'


def sized(width: int, body: bytes) -> bytes:
    return len(body).to_bytes(width, "big") + body


def extension(kind: int, body: bytes) -> bytes:
    return kind.to_bytes(2, "big") + sized(2, body)


def message(kind: int, body: bytes) -> bytes:
    return bytes([kind]) + sized(3, body)


def record(kind: int, body: bytes) -> bytes:
    return bytes([kind]) + TLS_1_2 + sized(2, body)


class Reader:
    def __init__(self, data: bytes) -> None:
        self.rest = data

    def take(self, size: int) -> bytes:
        assert size <= len(self.rest)
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def number(self, width: int) -> int:
        return int.from_bytes(self.take(width), "big")

    def sized(self, width: int) -> bytes:
        return self.take(self.number(width))

    def extensions(self) -> dict[int, bytes]:
        listed, found = Reader(self.sized(2) if self.rest else b""), {}
        while listed.rest:
            kind = listed.number(2)
            found[kind] = listed.sized(2)
        return found

    def der(self, tag: int) -> bytes:
        assert self.number(1) == tag
        length = self.number(1)
        return self.take(length if length < 0x80 else self.number(length - 0x80))


@dataclass(frozen=True)
class Terms:
    modes: int = 0
    exponent: int = 0
    sibling_exponent: int = 0
    puzzle_bits: int = 0
    start: bytes = b""
    digest: bytes = b""

    @staticmethod
    def decode(data: bytes) -> Terms:
        reader = Reader(data)
        assert reader.number(1) == 1
        modes = reader.number(1)
        exponent = reader.number(4) if modes & ONE_CERTIFICATE else 0
        sibling = reader.number(4) if modes & SIBLING_POWERS else 0
        bits = reader.number(1) if modes & PUZZLES else 0
        start, digest = (reader.take(32), reader.take(32)) if modes & PUZZLES else (b"", b"")
        assert not reader.rest
        return Terms(modes, exponent, sibling, bits, start, digest)

    def encode(self) -> bytes:
        data = bytes([1, self.modes])
        if self.modes & ONE_CERTIFICATE:
            data += struct.pack(">I", self.exponent)
        if self.modes & SIBLING_POWERS:
            data += struct.pack(">I", self.sibling_exponent)
        if self.modes & PUZZLES:
            data += bytes([self.puzzle_bits]) + self.start + self.digest
        return data

    def solve(self) -> bytes:
        if not self.modes & PUZZLES:
            return b""
        start = int.from_bytes(self.start, "big")
        guesses = ((start | last).to_bytes(32, "big") for last in range(1 << self.puzzle_bits))
        return next(guess for guess in guesses if hashlib.sha256(guess).digest() == self.digest)


def offer(modes: int = ALL_MODES, min_exponent: int = 3) -> bytes:
    return struct.pack(">BBI", 1, modes, min_exponent)


def der(tag: int, body: bytes) -> bytes:
    length = bytes([len(body)]) if len(body) < 128 else b"\x82" + len(body).to_bytes(2, "big")
    return bytes([tag]) + length + body


def integer(value: int) -> bytes:
    return der(0x02, value.to_bytes(value.bit_length() // 8 + 1, "big", signed=True))


def vector(*values: int) -> bytes:
    return der(0x30, b"".join(map(integer, values)))


def vector_of(certificate: x509.Certificate) -> list[int]:
    value = certificate.extensions.get_extension_for_oid(x509.ObjectIdentifier(VECTOR_OID)).value
    assert isinstance(value, x509.UnrecognizedExtension)
    items = Reader(Reader(value.value).der(0x30))
    return [int.from_bytes(items.der(0x02), "big") for _ in range(4)]


def prf(secret: bytes, seed: bytes, size: int) -> bytes:
    output, link = b"", seed
    while len(output) < size:
        link = hmac.digest(secret, link, "sha256")
        output += hmac.digest(secret, link + seed, "sha256")
    return output[:size]


class AlertError(Exception):
    def __init__(self, description: int) -> None:
        super().__init__(description)
        self.description = description


class Peer:
    """The record layer, up to the first encrypted record."""

    def __init__(self, raw: socket.socket) -> None:
        raw.settimeout(PATIENCE)
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.raw = raw
        self.transcript = b""
        self._file = raw.makefile("rb")
        self._messages = Reader(b"")

    def close(self) -> None:
        self._file.close()
        self.raw.close()

    def read_record(self, expected: int) -> bytes:
        header = self._file.read(5)
        if len(header) < 5:
            raise ConnectionError("closed in the handshake")
        body = self._file.read(int.from_bytes(header[3:], "big"))
        if header[0] == ALERT:
            raise AlertError(body[1])
        assert header[0] == expected
        return body

    def read_message(self) -> tuple[int, Reader]:
        if not self._messages.rest:
            self._messages = Reader(self.read_record(HANDSHAKE))
        kind, body = self._messages.number(1), self._messages.sized(3)
        self.transcript += message(kind, body)
        return kind, Reader(body)

    def handshake_record(self, kind: int, body: bytes) -> bytes:
        self.transcript += message(kind, body)
        return record(HANDSHAKE, message(kind, body))


class Client(Peer):
    """Goes as far as ServerHelloDone. A test may then change any part of the key exchange."""

    ciphertext: int

    def __init__(
        self,
        port: int,
        offered: bytes | None = offer(),
        name: str = "localhost",
        cipher: bytes = RSA_AES128_GCM,
    ) -> None:
        super().__init__(socket.create_connection(("127.0.0.1", port)))
        self.random, self.premaster = os.urandom(32), TLS_1_2 + os.urandom(46)
        extensions = [
            extension(0, sized(2, b"\0" + sized(2, name.encode()))),
            extension(10, sized(2, b"\x00\x17")),  # P-256
            extension(13, sized(2, b"\x04\x01")),  # RSA with SHA-256
            extension(EXTENSION, offered) if offered is not None else b"",
        ]
        hello = TLS_1_2 + self.random + sized(1, b"") + sized(2, cipher) + sized(1, b"\0")
        self.raw.sendall(
            self.handshake_record(CLIENT_HELLO, hello + sized(2, b"".join(extensions)))
        )
        try:
            self._read_flight()
        except BaseException:
            self.close()
            raise

    def _read_flight(self) -> None:
        flight: dict[int, Reader] = {}
        while HELLO_DONE not in flight:
            kind, body = self.read_message()
            flight[kind] = body
        hello = flight[SERVER_HELLO]
        self.server_random = hello.take(34)[2:]
        hello.take(hello.number(1) + 3)
        answer = hello.extensions().get(EXTENSION)
        self.terms = Terms.decode(answer) if answer is not None else Terms()
        listed = Reader(flight[CERTIFICATE].sized(3))
        self.certificate_der = listed.sized(3)
        self.chain = []
        while listed.rest:
            self.chain.append(listed.sized(3))

    def prepare(self) -> Client:
        """Sets `ciphertext`, `powers` and `solution` as an honest client would."""
        terms, certificate = self.terms, x509.load_der_x509_certificate(self.certificate_der)
        key = certificate.public_key()
        assert isinstance(key, rsa.RSAPublicKey)
        self.modulus, self.certified_exponent = key.public_numbers().n, key.public_numbers().e
        self.encrypt(terms.exponent or self.certified_exponent)
        exponents = [terms.sibling_exponent] if terms.modes & SIBLING_POWERS else []
        exponents += vector_of(certificate) if terms.modes & CLIENT_AIDED else []
        self.powers = [pow(self.ciphertext, exponent, self.modulus) for exponent in exponents]
        self.solution = terms.solve()
        return self

    def imitate(self, other: Client) -> None:
        """Takes the premaster and its powers from a prepared client with the same terms."""
        self.premaster, self.modulus = other.premaster, other.modulus
        self.ciphertext, self.powers = other.ciphertext, other.powers
        self.solution = self.terms.solve()

    def encrypt(self, exponent: int) -> None:
        key = rsa.RSAPublicNumbers(exponent, self.modulus).public_key()
        self.ciphertext = int.from_bytes(key.encrypt(self.premaster, padding.PKCS1v15()), "big")

    def body(self) -> bytes:
        size = (self.modulus.bit_length() + 7) // 8
        numbers = [self.ciphertext, *self.powers]
        return b"".join(number.to_bytes(size, "big") for number in numbers) + self.solution

    def send(self, body: bytes | None = None) -> None:
        """Sends the ClientKeyExchange, ChangeCipherSpec and Finished."""
        exchange = self.handshake_record(
            KEY_EXCHANGE, sized(2, self.body() if body is None else body)
        )
        self._master = prf(self.premaster, b"master secret" + self.random + self.server_random, 48)
        self._keys = prf(self._master, b"key expansion" + self.server_random + self.random, 40)
        finished = self._finished(b"client finished")
        self.transcript += finished
        sealed = AESGCM(self._keys[:16]).encrypt(
            self._keys[32:36] + bytes(8), finished, self._first_header()
        )
        self.raw.sendall(
            exchange + record(CHANGE_CIPHER, b"\x01") + record(HANDSHAKE, bytes(8) + sealed)
        )

    def _finished(self, label: bytes) -> bytes:
        digest = hashlib.sha256(self.transcript).digest()
        return message(FINISHED, prf(self._master, label + digest, 12))

    @staticmethod
    def _first_header() -> bytes:
        return bytes(8) + bytes([HANDSHAKE]) + TLS_1_2 + (16).to_bytes(2, "big")

    def outcome(self) -> int | None:
        """None if the server's Finished shows that it has our premaster; else its alert."""
        with contextlib.closing(self):
            try:
                self.read_record(CHANGE_CIPHER)
            except AlertError as alert:
                return alert.description
            sealed = self.read_record(HANDSHAKE)
        finished = AESGCM(self._keys[16:32]).decrypt(
            self._keys[36:40] + sealed[:8], sealed[8:], self._first_header()
        )
        assert finished == self._finished(b"server finished")
        return None

    def finish(self, body: bytes | None = None) -> int | None:
        self.send(body)
        return self.outcome()


class Server(Peer):
    """Answers one ClientHello with the given terms, whatever it offered."""

    def answer(self, terms: bytes, certificate: bytes, cipher: bytes = RSA_AES128_GCM) -> None:
        _, hello = self.read_message()
        hello.take(34)
        for width in 1, 2, 1:  # the session, the ciphers and the compression methods
            hello.sized(width)
        self.offered = hello.extensions().get(EXTENSION)
        extensions = extension(0xFF01, sized(1, b"")) + extension(EXTENSION, terms)
        body = TLS_1_2 + os.urandom(32) + sized(1, b"") + cipher + b"\0" + sized(2, extensions)
        self.raw.sendall(
            self.handshake_record(SERVER_HELLO, body)
            + self.handshake_record(CERTIFICATE, sized(3, sized(3, certificate)))
            + self.handshake_record(HELLO_DONE, b"")
        )

    def key_exchange(self) -> bytes | None:
        """Its body, or None if the client gave up before it encrypted anything."""
        try:
            kind, body = self.read_message()
        except AlertError, ConnectionError:
            return None
        assert kind == KEY_EXCHANGE
        return body.sized(2)
