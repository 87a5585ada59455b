"""Limits the number of requests in flight on a connection.

An OVERLOADED response shrinks the window. Other responses grow it, and so does a periodic probe, in
case no response is pending. tests/support/client_policy.json specifies this for all clients.
"""

import random

INITIAL_SIZE = 4096  # the daemon's default max-in-flight
SCALE = 16
PROBE_DELAY_RANGE = (0.01, 0.05)

_jitter = random.SystemRandom()  # differs among forked children, and leaves the global seed alone


class Window:
    def __init__(self) -> None:
        self._scaled_size = INITIAL_SIZE * SCALE
        self.probe_at = 0.0  # the earliest time of the next probe
        self.overloaded = False  # calls are queued because the daemon rejected requests

    def has_capacity(self, in_flight: int) -> bool:
        return in_flight < self._scaled_size // SCALE

    def record_rejection(self, in_flight: int, now: float) -> None:
        """`in_flight` excludes the rejected request."""
        self._scaled_size = min(self._scaled_size, (in_flight - in_flight // SCALE) * SCALE)
        self.overloaded = True
        self._schedule_probe(now)

    def record_response(self, has_queued_calls: bool) -> None:
        if has_queued_calls:
            self._scaled_size += 1
        else:
            self.overloaded = False

    def grow_if_probe_due(self, now: float) -> None:
        """Called while calls are queued and the window is full."""
        if now >= self.probe_at:
            self._scaled_size += SCALE
            self._schedule_probe(now)

    def _schedule_probe(self, now: float) -> None:
        self.probe_at = now + _jitter.uniform(*PROBE_DELAY_RANGE)
