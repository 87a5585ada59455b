"""Keys in the daemon, in the shapes of cryptography's private keys."""

from typing import TYPE_CHECKING, Any, NoReturn, cast

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.asymmetric import padding as paddings
from cryptography.hazmat.primitives.asymmetric.utils import Prehashed

from ._errors import DecryptionError
from ._keys import Key
from ._requests import Hash, check_key

if TYPE_CHECKING:
    from ._client import Client

PrivateKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey


def _hash_in(algorithm: Prehashed | hashes.HashAlgorithm) -> hashes.HashAlgorithm:
    """cryptography has no public way to read this, nor most of a padding's fields."""
    return algorithm._algorithm if isinstance(algorithm, Prehashed) else algorithm


def _name(algorithm: Prehashed | hashes.HashAlgorithm) -> Hash:
    return cast(Hash, _hash_in(algorithm).name)


class _InDaemon:
    def __init__(self, client: Client, key: Key) -> None:
        self._client = client
        self._key = key

    def public_key(self) -> Any:
        return self._key.public_key

    @property
    def key_size(self) -> int:
        return int(self.public_key().key_size)

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError(f"private key {self._key.id.hex()[:12]} stays in batchrsad")

    private_numbers = private_bytes = private_bytes_raw = exchange = _refuse

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: object) -> Any:
        return self


class _Rsa(_InDaemon, rsa.RSAPrivateKey):
    def sign(self, data: Any, padding: paddings.AsymmetricPadding, algorithm: Any) -> bytes:
        how: dict[str, Any] = {"hash": _name(algorithm)}
        if isinstance(padding, paddings.PSS):
            how["padding"] = "pss"
            how["mgf1_hash"] = _name(padding._mgf._algorithm)
            how["salt_length"] = self._salt_length(padding._salt_length, _hash_in(algorithm))
        elif not isinstance(padding, paddings.PKCS1v15):
            raise UnsupportedAlgorithm(f"{padding.name} is not for signatures")
        prehashed = isinstance(algorithm, Prehashed)
        return self._client.sign(self._key, bytes(data), prehashed=prehashed, **how)

    def _salt_length(self, wanted: object, algorithm: hashes.HashAlgorithm) -> int:
        if wanted is paddings.PSS.MAX_LENGTH:
            return paddings.calculate_max_pss_salt_length(self, algorithm)
        if isinstance(wanted, int):
            return wanted
        if wanted is paddings.PSS.DIGEST_LENGTH:
            return algorithm.digest_size
        raise ValueError("this salt length is only for verifying")

    def decrypt(self, ciphertext: bytes, padding: paddings.AsymmetricPadding) -> bytes:
        if isinstance(padding, paddings.PKCS1v15):
            return self._client.decrypt(self._key, ciphertext, padding="pkcs1")
        if not isinstance(padding, paddings.OAEP):
            raise UnsupportedAlgorithm(f"{padding.name} is not for decryption")
        hash, mask = _name(padding._algorithm), _name(padding._mgf._algorithm)
        try:
            label = padding._label or b""
            return self._client.decrypt(
                self._key, ciphertext, hash=hash, mgf1_hash=mask, label=label
            )
        except DecryptionError as cause:
            raise ValueError(f"Decryption failed: {cause}") from cause  # as in cryptography


class _Ecdsa(_InDaemon, ec.EllipticCurvePrivateKey):
    @property
    def curve(self) -> ec.EllipticCurve:
        return cast(ec.EllipticCurve, self.public_key().curve)

    def sign(self, data: Any, signature_algorithm: ec.EllipticCurveSignatureAlgorithm) -> bytes:
        if getattr(signature_algorithm, "deterministic_signing", False):
            raise UnsupportedAlgorithm("batchrsad makes no deterministic ECDSA signatures")
        algorithm = signature_algorithm.algorithm
        prehashed = isinstance(algorithm, Prehashed)
        return self._client.sign(self._key, bytes(data), hash=_name(algorithm), prehashed=prehashed)


class _Ed25519(_InDaemon, ed25519.Ed25519PrivateKey):
    def sign(self, data: Any) -> bytes:
        return self._client.sign(self._key, bytes(data))


def private_key(client: Client, key: Key) -> PrivateKey:
    check_key(key)
    if key.type == "RSA":
        return _Rsa(client, key)
    return _Ed25519(client, key) if key.type == "Ed25519" else _Ecdsa(client, key)
