"""Hundreds of distinct RSA-2048 keys in a second. They share primes: use them only for timing."""

import itertools
import math
from pathlib import Path

from harness import KeyStore, run

EXPONENT = 65537


def der(tag: int, body: bytes) -> bytes:
    if len(body) < 0x80:
        return bytes([tag, len(body)]) + body
    size = (len(body).bit_length() + 7) // 8
    return bytes([tag, 0x80 | size]) + len(body).to_bytes(size, "big") + body


def pkcs1_private_key(p: int, q: int) -> bytes:
    d = pow(EXPONENT, -1, math.lcm(p - 1, q - 1))
    numbers = (0, p * q, EXPONENT, d, p, q, d % (p - 1), d % (q - 1), pow(q, -1, p))
    fields = (der(0x02, n.to_bytes(n.bit_length() // 8 + 1, "big")) for n in numbers)
    return der(0x30, b"".join(fields))


def many_keys(store: KeyStore, count: int) -> Path:
    """A folder of `count` keys, each with a modulus of its own."""
    folder = store.folder / f"many-{count}"
    if folder.exists():
        return folder
    primes: list[int] = []
    while math.comb(len(primes), 2) < count:
        prime = int(run("openssl", "prime", "-generate", "-bits", 1024).text)
        if prime % EXPONENT != 1:
            primes.append(prime)
    folder.mkdir(mode=0o700)
    for index, (p, q) in enumerate(itertools.islice(itertools.combinations(primes, 2), count)):
        path = folder / f"{index}.der"
        path.touch(mode=0o600)
        path.write_bytes(pkcs1_private_key(p, q))
    return folder
