"""Writes a starting corpus for each fuzz target: seeds.py BATCHRSA FOLDER."""

import base64
import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

PROTO = Path(__file__).resolve().parents[2] / "proto"
KEY = f'key_id: "{"K" * 32}"'  # live_server.c puts its key's id here
DIGEST = f'digest: "{"d" * 32}"'
CIPHERTEXT = f'ciphertext: "{"c" * 96}"'
ONE_CERTIFICATE, SIBLING_POWERS, CLIENT_AIDED, PUZZLES, ALL_MODES = 1, 2, 4, 8, 15
MODULUS_BYTES = 96  # as in tls_pair.h
SOLVES = 4  # as in fuzz_cooperative_server.c
OPERATIONS = [
    f"sign {{ {KEY} {DIGEST} padding: 1 hash: 3 }}",
    f"timeout_us: 50 sign {{ {KEY} {DIGEST} padding: 2 hash: 3 mgf1_hash: 1 salt_length: -2 }}",
    "cancel {}",
    f"decrypt {{ {KEY} {CIPHERTEXT} padding: 1 }}",
    f'decrypt {{ {KEY} {CIPHERTEXT} padding: 3 hash: 3 mgf1_hash: 2 label: "label" }}',
    f"premaster {{ {KEY} {CIPHERTEXT} client_version: 771 negotiated_version: 769 }}",
    f'premaster {{ {KEY} {CIPHERTEXT} client_version: 771 sibling_power: "{"s" * 96}" }}',
    f'premaster {{ {KEY} {CIPHERTEXT} client_version: 771 aided_powers: "{"z" * 384}" }}',
    f'list_keys {{ family_of: "{"K" * 32}" page_token: "{"f" * 32}{"K" * 32}" }}',
    f'get_status {{ page_token: "{"f" * 32}" }}',
    "get_status {}",
    "reload { no_grace: true }",
]


def encode(operation: str) -> bytes:
    command = ["protoc", f"-I{PROTO}", "--encode=batchrsa.Request", "batchrsa.proto"]
    return subprocess.check_output(command, input=f"version: 1 id: 1 {operation}".encode())


def reference(batchrsa: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        keygen = [batchrsa, "keygen", "--out", folder, "--name", "localhost", "--count", "1"]
        subprocess.run(keygen, check=True, capture_output=True)
        pem = Path(folder, "public/e65537.ref").read_text()
    return base64.b64decode(pem.split("-----")[2])


def sized(body: bytes) -> bytes:
    return bytes([len(body)]) + body


def server_hello(modes: int) -> bytes:
    """Terms for these modes, and a vector, for a client that offers all."""
    solution = bytes(31) + b"\5"
    terms = bytes([1, modes])
    terms += (65539).to_bytes(4, "big") if modes & ONE_CERTIFICATE else b""
    terms += (257).to_bytes(4, "big") if modes & SIBLING_POWERS else b""
    terms += b"\3" + bytes(32) + hashlib.sha256(solution).digest() if modes & PUZZLES else b""
    number = b"\2" + sized(b"d" * MODULUS_BYTES)
    vector = b"\x30\x82" + (4 * len(number)).to_bytes(2, "big") + 4 * number
    return bytes([ALL_MODES]) + sized(terms) + (vector if modes & CLIENT_AIDED else b"")


def client_hello(modes: int) -> bytes:
    """An offer of these modes to a server under some load, and a key exchange to match."""
    numbers = 5 if modes & CLIENT_AIDED else 2 if modes & SIBLING_POWERS else 1
    exchange = b"c" * (numbers * MODULUS_BYTES + (32 if modes & PUZZLES else 0))
    return bytes([ALL_MODES, 8, SOLVES]) + sized(bytes([1, modes, 0, 0, 0, 3])) + exchange


def proxy_header(family: int, address_size: int) -> bytes:
    tls = b"\7" + bytes(4) + b"\x21\0\7TLSv1.3" + b"\x22\0\4web1"
    body = bytes(address_size) + b"\4\0\1\0" + b"\x20\0" + sized(tls)
    return b"\r\n\r\n\0\r\nQUIT\n\x21" + bytes([family]) + len(body).to_bytes(2, "big") + body


def encode_vector(body: bytes, length_size: int = 2) -> bytes:
    return len(body).to_bytes(length_size) + body


def encode_handshake_record(message_type: int, body: bytes) -> bytes:
    return b"\x16\3\3" + encode_vector(bytes([message_type]) + encode_vector(body, 3))


def create_tls_flights() -> list[bytes]:
    """ClientHellos with X25519 and X25519MLKEM768 key shares, and a ClientKeyExchange."""
    plain = b"\x00\x1d" + encode_vector(b"x" * 32)
    hybrid = b"\x11\xec" + encode_vector(b"m" * 1184 + b"x" * 32)
    fields = b"\3\3" + bytes(32) + sized(bytes(32)) + encode_vector(b"\x13\1") + sized(b"\0")
    versions = b"\0\x2b" + encode_vector(sized(b"\3\4"))
    hellos = [
        fields + encode_vector(versions + b"\0\x33" + encode_vector(encode_vector(shares)))
        for shares in (plain, hybrid, hybrid + plain)
    ]
    key_exchange = encode_handshake_record(16, sized(b"x" * 32))
    return [*(encode_handshake_record(1, hello) for hello in hellos), key_exchange]


def write(folder: Path, seeds: list[bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed)


def main(batchrsa: str, folder: Path) -> None:
    requests = [encode(operation) for operation in OPERATIONS]
    frames = [len(request).to_bytes(4, "big") + request for request in requests]
    write(folder / "request", requests)
    write(folder / "frame", [b"\0" + b"".join(frames), b"\0" + frames[-2] * 8, b"\7" + frames[0]])
    write(folder / "proxy_header", [proxy_header(0x11, 12), proxy_header(0x31, 216)])
    write(folder / "client_hello", create_tls_flights())
    write(folder / "keyref", [reference(batchrsa)])
    write(folder / "cooperative_client", [server_hello(modes) for modes in range(ALL_MODES + 1)])
    write(folder / "cooperative_server", [client_hello(modes) for modes in range(ALL_MODES + 1)])


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
