__lazy_modules__ = ["batchrsa._public_file"]  # asn1crypto is slow to import

import base64
import functools
import hashlib
import itertools
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey, RSAPublicNumbers

from ._public_file import parse_public_file

PublicKey = RSAPublicKey | ec.EllipticCurvePublicKey | Ed25519PublicKey
KeyType = Literal["RSA", "P-256", "P-384", "Ed25519"]

OTHER_TYPE = "its key is not RSA, P-256, P-384 or Ed25519"
_CURVES: dict[KeyType, ec.EllipticCurve] = {"P-256": ec.SECP256R1(), "P-384": ec.SECP384R1()}


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def compact_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def _number_text(number: int) -> str:
    return base64url(number.to_bytes((number.bit_length() + 7) // 8))


@dataclass(frozen=True)
class PssLimits:
    """What an RSA-PSS key insists on. Without a hash, any hashes and salt will do."""

    hash: str | None = None
    mgf1_hash: str | None = None
    min_salt_length: int = 0


@dataclass(frozen=True, repr=False)
class Key:
    """Names a private key in the daemon by its public numbers, which are 0 unless it is RSA."""

    modulus: int
    exponent: int
    # Only in the daemon's lists, for an RSA-PSS key: that makes PSS signatures and nothing else.
    pss: PssLimits | None = field(default=None, compare=False)
    type: KeyType = "RSA"
    point: bytes = b""  # ECDSA: 4, x and y. Ed25519: its 32 bytes

    @classmethod
    def from_public_key(cls, public_key: object) -> Key:
        """From one of cryptography's."""
        encoding, form = serialization.Encoding, serialization.PublicFormat
        if isinstance(public_key, RSAPublicKey):
            numbers = public_key.public_numbers()
            return cls(numbers.n, numbers.e)
        if isinstance(public_key, Ed25519PublicKey):
            return cls(0, 0, None, "Ed25519", public_key.public_bytes(encoding.Raw, form.Raw))
        if isinstance(public_key, ec.EllipticCurvePublicKey):
            point = public_key.public_bytes(encoding.X962, form.UncompressedPoint)
            for name, curve in _CURVES.items():
                if curve.name == public_key.curve.name:
                    return cls(0, 0, None, name, point)
        raise ValueError(OTHER_TYPE)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Key:
        """From a certificate, public key or key reference, PEM or DER; of several, the first."""
        try:
            return cls.from_public_key(parse_public_file(Path(path).read_bytes()))
        except ValueError as cause:
            raise ValueError(f"{path}: {cause}") from None

    @classmethod
    def _from_der(cls, der: bytes, pss: PssLimits | None) -> Key:
        return replace(cls.from_public_key(serialization.load_der_public_key(der)), pss=pss)

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        """Leaves out the cached properties: cryptography's keys cannot be pickled."""
        return type(self), (self.modulus, self.exponent, self.pss, self.type, self.point)

    @functools.cached_property
    def public_key(self) -> PublicKey:
        if self.type == "RSA":
            return RSAPublicNumbers(self.exponent, self.modulus).public_key()
        if self.type == "Ed25519":
            return Ed25519PublicKey.from_public_bytes(self.point)
        return ec.EllipticCurvePublicKey.from_encoded_point(_CURVES[self.type], self.point)

    @functools.cached_property
    def id(self) -> bytes:
        """The key's name on the wire."""
        der = self.public_key.public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        return hashlib.sha256(der).digest()

    @functools.cached_property
    def thumbprint(self) -> str:
        """The RFC 7638 id."""
        if self.type == "RSA":
            exponent, modulus = _number_text(self.exponent), _number_text(self.modulus)
            members = {"e": exponent, "kty": "RSA", "n": modulus}
        elif self.type == "Ed25519":
            members = {"crv": self.type, "kty": "OKP", "x": base64url(self.point)}
        else:
            middle = len(self.point) // 2 + 1
            x, y = base64url(self.point[1:middle]), base64url(self.point[middle:])
            members = {"crv": self.type, "kty": "EC", "x": x, "y": y}
        return base64url(hashlib.sha256(compact_json(members)).digest())

    def kid(self, algorithm: str) -> str:
        """The "kid" for a token's header, as in the output of `batchrsa jwks`."""
        return f"{self.thumbprint}.PS256" if algorithm == "PS256" else self.thumbprint

    def __repr__(self) -> str:
        rsa = f"{self.modulus.bit_length()} bits, e={self.exponent}"
        return f"<Key {self.id.hex()[:16]}: {rsa if self.type == 'RSA' else self.type}>"


class Family:
    """Keys that share a modulus. Requests share a batch only if their keys differ."""

    def __init__(self, keys: Iterable[Key]) -> None:
        self._keys = tuple(keys)
        if not self._keys:
            raise ValueError("a family needs at least one key")
        self._turns = itertools.count()

    def __reduce__(self) -> tuple[type[Family], tuple[object, ...]]:
        return type(self), (self._keys,)

    def next(self) -> Key:
        """Deals out the keys round robin. Any thread may call it."""
        return self._keys[next(self._turns) % len(self._keys)]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
