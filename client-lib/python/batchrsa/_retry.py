"""Reconnect delays and timeout errors, as tests/support/client_policy.json specifies them."""

from ._errors import (
    Error,
    NoDaemonError,
    NoKeyServerError,
    NoPermissionError,
    OverloadedError,
    TimedOutError,
)

MIN_RETRY_DELAY = 0.001
MAX_RETRY_DELAY = 0.05
# More consecutive disconnects than a crashing daemon can cause within a timeout.
PROXY_DISCONNECT_COUNT = 8


def get_next_retry_delay(previous: float) -> float:
    """Returns the reconnect delay that follows `previous`, which is 0 after a response."""
    return min(max(2 * previous, MIN_RETRY_DELAY), MAX_RETRY_DELAY)


def get_late_margin(timeout: float) -> float:
    """Returns the remaining time below which a queued call yields to others in an overload."""
    return timeout / 8


def convert_connect_error(error: OSError, suffix: str = "") -> Error:
    if isinstance(error, PermissionError):
        return NoPermissionError(f"no permission to open the socket{suffix}")
    return NoDaemonError(f"no daemon can be reached: {error.strerror}{suffix}")


def diagnose_timeout(
    timeout: float,
    connect_error: OSError | None,
    disconnect_count: int,
    overload_message: str | None,
) -> Error:
    """Returns the error of a call whose timeout has expired.

    `connect_error` is from the last connection attempt, `disconnect_count` counts the disconnects
    since the last response, and `overload_message` is from the rejection that delayed the call.
    """
    suffix = f" (timeout {timeout:g} s)"
    # BlockingIOError means that the daemon listens, but its backlog is full.
    if connect_error is not None and not isinstance(connect_error, BlockingIOError):
        return convert_connect_error(connect_error, suffix)
    if disconnect_count >= PROXY_DISCONNECT_COUNT:
        return NoKeyServerError(f"no key server can be reached{suffix}")
    if overload_message is not None:
        return OverloadedError(f"{overload_message or 'the daemon is overloaded'}{suffix}")
    return TimedOutError(f"timed out waiting for the daemon{suffix}")
