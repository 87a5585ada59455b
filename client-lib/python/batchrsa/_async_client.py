"""The asyncio client: all calls share one connection."""

import os
import time
from collections.abc import Mapping

from . import batchrsa_pb2 as wire
from ._async_driver import AsyncDriver
from ._errors import ClosedError, Error
from ._keys import Family, Key
from ._options import DEFAULT_TIMEOUT, check_timeout, choose_socket
from ._requests import (
    DecryptPadding,
    Hash,
    Listing,
    Request,
    RequestBuilder,
    SignPadding,
    TokenAlgorithm,
)


class AsyncClient:
    """Connects when it has a request. It queues requests while the daemon is overloaded, and
    resends pending requests after a disconnect, each until `timeout` seconds have passed.

    `socket` defaults to $BATCHRSA_SOCKET, else DEFAULT_SOCKET. `batch_delay` is the maximum time in
    seconds that the daemon defers a request to fill a pass: None means the daemon's setting, and 0
    never defers. A call's own `batch_delay` overrides the client's.

    One event loop at a time may use a client. Cancelling a call cancels its request.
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
        self._driver: AsyncDriver | None = None
        self._closed = False

    @property
    def timeout(self) -> float:
        return self._builder.timeout

    @timeout.setter
    def timeout(self, timeout: float) -> None:
        self._builder.timeout = check_timeout(timeout)

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Calls in progress, and later ones, raise ClosedError."""
        self._closed = True
        if self._driver is not None:
            self._driver.close()

    async def list_keys(self, *, all_types: bool = False) -> list[Key]:
        """The RSA keys that the daemon lets this process use, or those of all types."""
        return (await self._list(self._builder.build_key_listing(all_types))).keys()

    async def family(self, member: Key) -> Family:
        """The keys that now share this one's modulus."""
        return (await self._list(self._builder.build_family_listing(member))).family()

    async def sign(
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
        return (await self._exchange(request)).output

    async def decrypt(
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
        return (await self._exchange(request)).output

    async def token(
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
        return token.add_signature(await self._exchange(token.request))

    async def _list(self, listing: Listing) -> Listing:
        while listing.request is not None:
            listing.add(await self._exchange(listing.request))
        return listing

    async def _exchange(self, request: Request) -> wire.Response:
        start_time = time.monotonic()
        while not self._closed:
            outcome = await self._get_driver().exchange_request(request, start_time)
            if isinstance(outcome, Error):
                raise outcome
            if outcome is not None:
                return outcome
        raise request.context.annotate_error(ClosedError.create())

    def _get_driver(self) -> AsyncDriver:
        if self._driver is None or not self._driver.is_usable():
            if self._driver is not None:
                self._driver.close()
            self._driver = AsyncDriver(self.socket)
        return self._driver
