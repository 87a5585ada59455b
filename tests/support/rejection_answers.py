"""Known answers of implicit rejection: rejection_answers.py OPENSSL > rejection_answers.json.

OPENSSL is an openssl command of 3.2 or later. The keys and ciphertexts come from seeds, so the file
holds only its answers' digests, and no private key.
"""

import hashlib
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from rsa_tools import write_key

ANSWERS = Path(__file__).with_suffix(".json")
# The limit on a length is a power of two at 1104 and 2128 bits. At 2049 the top byte is 1.
SIZES = (1104, 2048, 2049, 2128)
EXPONENT = 65537
SMALL_ODD_NUMBERS = math.prod(range(3, 2000, 2))


def seeded(seed: str, size: int) -> bytes:
    return hashlib.shake_128(seed.encode()).digest(size)


def seeded_prime(seed: str, bits: int) -> int:
    start = int.from_bytes(seeded(seed, bits), "big") % (1 << bits) | 3 << (bits - 2) | 1
    return next(
        number
        for number in count(start, 2)
        if math.gcd(number, SMALL_ODD_NUMBERS) == 1 and pow(2, number - 1, number) == 1
    )


def write_seeded_key(folder: Path, bits: int) -> tuple[Path, int]:
    """The key's file and its modulus."""
    p, q = seeded_prime(f"p{bits}", (bits + 1) // 2), seeded_prime(f"q{bits}", bits // 2)
    return write_key(folder / f"seeded-{bits}.key", p, q, EXPONENT), p * q


def ciphertexts(modulus: int) -> Iterator[tuple[str, bytes]]:
    """Blocks at each edge of a right padding, and numbers that are no block at all."""
    size = (modulus.bit_length() + 7) // 8
    filler = seeded(f"filler{size}", size).replace(b"\0", b"\1")

    def encrypted(start: bytes, separator: int) -> int:
        block = (start + filler[2:separator] + b"\0" + filler)[:size]
        return pow(int.from_bytes(block, "big"), EXPONENT, modulus)

    places = (2, 9, 10, size - 49, size - 1, size)
    starts = (b"\0\0", b"\0\1", b"\0\3", b"\1\2")
    numbers = {
        **{f"separator at {place}": encrypted(b"\0\2", place) for place in places},
        **{f"starts with {start.hex()}": encrypted(start, 50) for start in starts},
        "zero": 0,
        "one": 1,
        "largest": modulus - 1,
        "leading zeros": int.from_bytes(filler[2:], "big"),
        "random": int.from_bytes(filler, "big") % modulus,
    }
    for name, number in numbers.items():
        yield f"{modulus.bit_length()} bits, {name}", number.to_bytes(size, "big")


def summary(answer: bytes) -> str:
    return f"{len(answer)} bytes, SHA-256 {hashlib.sha256(answer).hexdigest()}"


def ask_openssl(openssl: str, key: Path, ciphertext: bytes) -> bytes:
    command = [openssl, "pkeyutl", "-decrypt", "-inkey", str(key)]
    return subprocess.check_output(command, input=ciphertext)


def main(openssl: str) -> None:
    answers = {}
    with tempfile.TemporaryDirectory() as folder:
        for bits in SIZES:
            key, modulus = write_seeded_key(Path(folder), bits)
            for name, ciphertext in ciphertexts(modulus):
                answers[name] = summary(ask_openssl(openssl, key, ciphertext))
    version = subprocess.check_output([openssl, "version"], text=True).split()[1]
    print(json.dumps({"openssl": version, "answers": answers}, indent=1))


if __name__ == "__main__":
    main(sys.argv[1])
