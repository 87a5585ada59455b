"""The blocking client. It uses no asyncio, so that it works under gevent."""

import os
from collections.abc import Iterable, Mapping

from . import batchrsa_pb2 as wire
from ._keys import Family, Key
from ._options import DEFAULT_TIMEOUT, choose_socket
from ._pool import Pool
from ._private_keys import PrivateKey, private_key
from ._requests import (
    DecryptPadding,
    Hash,
    Listing,
    Request,
    RequestBuilder,
    SignPadding,
    TokenAlgorithm,
    UnsignedToken,
)


class Client:
    """The blocking form of AsyncClient. Threads or greenlets may share it, also after fork.

    Each concurrent call uses its own connection, up to 64; further calls wait in order of arrival.
    An exception from a signal handler cancels the interrupted call and affects no other.
    """

    def __init__(
        self,
        socket: str | os.PathLike[str] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        *,
        batch_delay: float | None = None,
    ) -> None:
        self.socket = choose_socket(socket)
        self._builder = RequestBuilder(self.socket, timeout, batch_delay)
        self._pool = Pool(self.socket)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Calls in progress, and later ones, raise ClosedError."""
        self._pool.close()

    def list_keys(self, *, all_types: bool = False) -> list[Key]:
        """The RSA keys that the daemon lets this process use, or those of all types."""
        return self._list(self._builder.build_key_listing(all_types)).keys()

    def family(self, member: Key) -> Family:
        """The keys that now share this one's modulus."""
        return self._list(self._builder.build_family_listing(member)).family()

    def sign(
        self,
        key: Key,
        message: bytes,
        *,
        padding: SignPadding | None = None,
        hash: Hash = "sha256",
        prehashed: bool = False,
        mgf1_hash: Hash | None = None,
        salt_length: int | None = None,
        batch_delay: float | None = None,
    ) -> bytes:
        """Signs a message, or with `prehashed` its digest.

        RSA's padding is "pkcs1" unless it is given, and PSS's mask and salt follow `hash`. ECDSA
        gives DER. Ed25519 has its own hash, and takes at most 16,000 bytes.
        """
        request = self._builder.build_sign(
            key, message, padding, hash, prehashed, mgf1_hash, salt_length, batch_delay
        )
        return self._exchange(request).output

    def decrypt(
        self,
        key: Key,
        ciphertext: bytes,
        *,
        padding: DecryptPadding = "oaep",
        hash: Hash = "sha256",
        mgf1_hash: Hash | None = None,
        label: bytes = b"",
        batch_delay: float | None = None,
    ) -> bytes:
        """Bad PKCS #1 v1.5 padding is no error: it gives a pseudo-random plaintext."""
        request = self._builder.build_decrypt(
            key, ciphertext, padding, hash, mgf1_hash, label, batch_delay
        )
        return self._exchange(request).output

    def token(
        self,
        family: Family | Key,
        claims: Mapping[str, object],
        algorithm: TokenAlgorithm | None = None,
        *,
        headers: Mapping[str, object] | None = None,
        batch_delay: float | None = None,
    ) -> str:
        """A JWT of the claims, signed with the family's next key, or with the one key given."""
        token = self._builder.build_token(family, claims, algorithm, headers, batch_delay)
        return token.add_signature(self._exchange(token.request))

    def tokens(
        self,
        family: Family | Key,
        claim_sets: Iterable[Mapping[str, object]],
        algorithm: TokenAlgorithm | None = None,
        *,
        headers: Mapping[str, object] | None = None,
        batch_delay: float | None = None,
    ) -> list[str]:
        """One JWT for each set of claims, in order, with many in flight from this one thread."""
        if isinstance(claim_sets, Mapping | str | bytes):
            raise TypeError(
                f"claim_sets has type {type(claim_sets).__name__}, expected an iterable of"
                " mappings; use token() for one set of claims"
            )
        tokens = [
            self._builder.build_token(family, claims, algorithm, headers, batch_delay)
            for claims in claim_sets
        ]
        if not tokens:
            return []
        responses = self._get_pool().exchange_requests([token.request for token in tokens])
        return list(map(UnsignedToken.add_signature, tokens, responses, strict=True))

    def private_key(self, key: Key) -> PrivateKey:
        """One of cryptography's private keys, for its builders and for PyJWT. It has no numbers."""
        return private_key(self, key)

    def _list(self, listing: Listing) -> Listing:
        while listing.request is not None:
            listing.add(self._exchange(listing.request))
        return listing

    def _exchange(self, request: Request) -> wire.Response:
        return self._get_pool().exchange_requests([request])[0]

    def _get_pool(self) -> Pool:
        """A forked child replaces the pool, because it must not use its parent's connections."""
        if (pool := self._pool).pid != os.getpid():
            pool = self._pool = Pool(self.socket, pool.closed)
        return pool
