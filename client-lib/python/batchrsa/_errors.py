from dataclasses import dataclass
from typing import Self

from . import batchrsa_pb2 as wire


class Error(Exception):
    """Any failure of a call. By itself, a failure inside the daemon."""

    operation: str | None = None  # "sign", "decrypt", "sign token", "get family" or "list keys"
    key_id: str | None = None  # the hexadecimal SHA-256 of the public key
    socket: str | None = None


class NoDaemonError(Error):
    """Nothing listened on the socket for the whole timeout."""


class NoPermissionError(Error):
    """This user may not open the socket."""


class TimedOutError(Error, TimeoutError):
    """The daemon is there, but gave no answer in time."""


class NoKeyServerError(TimedOutError):
    """A proxy listens on the socket, and hung up until the timeout."""


class OverloadedError(Error, TimeoutError):
    """The time ran out because the daemon has more work, or more connections, than it takes."""


class KeyNotLoadedError(Error):
    """The daemon does not hold the key."""


class RefusedError(Error):
    """The daemon's config forbids this caller, or this use of the key."""


class InvalidRequestError(Error, ValueError):
    """A wrong length or parameter, or one that the daemon does not support."""


class DecryptionError(Error, ValueError):
    """OAEP's only error."""


class ProtocolError(Error):
    """The daemon's answer made no sense."""


class ClosedError(Error):
    """The client has been closed."""

    @classmethod
    def create(cls) -> Self:
        return cls("the client is closed")


@dataclass(slots=True)
class ErrorContext:
    """Identifies a call in its errors. As a context manager, it annotates a raised Error."""

    operation: str
    key_id: bytes | None
    socket: str

    def annotate_error[E: Error](self, error: E) -> E:
        error.operation, error.socket = self.operation, self.socket
        error.key_id = self.key_id.hex() if self.key_id else None
        key = f" with key {error.key_id[:12]}" if error.key_id else ""
        error.args = (f"{self.operation}{key} at {self.socket}: {error}",)
        return error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Error):
            self.annotate_error(error)


_KINDS: dict[int, tuple[type[Error], str]] = {
    wire.ERROR_UNSUPPORTED_VERSION: (InvalidRequestError, "unsupported protocol version"),
    wire.ERROR_UNSUPPORTED: (InvalidRequestError, "not supported by the daemon"),
    wire.ERROR_INVALID_ARGUMENT: (InvalidRequestError, "invalid argument"),
    wire.ERROR_WRONG_LENGTH: (InvalidRequestError, "wrong length"),
    wire.ERROR_OUT_OF_RANGE: (InvalidRequestError, "ciphertext is not below the modulus"),
    wire.ERROR_UNKNOWN_KEY: (KeyNotLoadedError, "key not loaded"),
    wire.ERROR_DECRYPT_FAILED: (DecryptionError, "decryption failed"),
    wire.ERROR_SMALL_EXPONENT: (RefusedError, "the exponent is too small for PKCS #1 v1.5"),
    wire.ERROR_NOT_PERMITTED: (RefusedError, "not permitted"),
}


def from_response(response: wire.Response) -> Error:
    kind, phrase = _KINDS.get(response.error, (Error, f"error {response.error} in the daemon"))
    return kind(response.message or phrase)
