"""Defaults and validation of the clients' options."""

import math
import numbers
import os

DEFAULT_SOCKET = "/run/batchrsa/batchrsa.sock"
DEFAULT_TIMEOUT = 5.0


def choose_socket(socket: str | os.PathLike[str] | None) -> str:
    return os.fspath(socket or os.environ.get("BATCHRSA_SOCKET") or DEFAULT_SOCKET)


def _convert_seconds(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} is {value!r}, expected a number of seconds")
    return float(value)


def check_timeout(timeout: float) -> float:
    if not 0 < (seconds := _convert_seconds("timeout", timeout)) < math.inf:
        raise ValueError(f"timeout is {timeout}, expected a finite number of seconds above 0")
    return seconds


def convert_batch_delay(batch_delay: float | None) -> int | None:
    """Converts seconds to the protocol's microseconds."""
    if batch_delay is None:
        return None
    if not 0 <= (seconds := _convert_seconds("batch_delay", batch_delay)) < math.inf:
        raise ValueError(f"batch_delay is {batch_delay}, expected finite seconds, 0 or more")
    return round(min(seconds * 1e6, 2**63))
