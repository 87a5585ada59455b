"""Signs and decrypts with keys that the daemon batchrsad holds.

Share one `Client` among all threads, or one `AsyncClient` among all tasks: the daemon computes
concurrent calls in batches.
"""

from ._async_client import AsyncClient
from ._client import Client
from ._errors import (
    ClosedError,
    DecryptionError,
    Error,
    InvalidRequestError,
    KeyNotLoadedError,
    NoDaemonError,
    NoKeyServerError,
    NoPermissionError,
    OverloadedError,
    ProtocolError,
    RefusedError,
    TimedOutError,
)
from ._keys import Family, Key, PssLimits
from ._options import DEFAULT_SOCKET
from ._requests import Hash, TokenAlgorithm

__all__ = [
    "DEFAULT_SOCKET",
    "AsyncClient",
    "Client",
    "ClosedError",
    "DecryptionError",
    "Error",
    "Family",
    "Hash",
    "InvalidRequestError",
    "Key",
    "KeyNotLoadedError",
    "NoDaemonError",
    "NoKeyServerError",
    "NoPermissionError",
    "OverloadedError",
    "ProtocolError",
    "PssLimits",
    "RefusedError",
    "TimedOutError",
    "TokenAlgorithm",
]
