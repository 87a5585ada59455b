"""The blocking client's connections. Each call leases one, and does its own I/O.

A signal handler may raise an exception between any two bytecodes, so this module holds no lock and
starts no thread. Its shared state is two lists and some flags, changed only by atomic operations.
An interrupted call closes its connection, which also cancels its requests in the daemon.

`select` and `queue` are used by attribute at call time, so that gevent can patch them.
"""

import contextlib
import itertools
import os
import queue
import select
import time
import weakref
from collections.abc import Sequence

from . import batchrsa_pb2 as wire
from ._errors import ClosedError, Error
from ._requests import Request
from ._session import Call, Session

MAX_CONNECTIONS = 64
# Enough to fill the daemon's batches. A request's timeout starts only when it is among them.
MAX_REQUESTS_PER_LEASE = 256
# A call that waits for its socket notices Pool.close() within this time.
MAX_POLL_TIME = 0.1
# A queued call recovers within this time if a second exception prevented its wake-up.
MAX_QUEUE_WAIT_TIME = 1.0


class _Lease:
    """One call's entry in the pool's FIFO."""

    session: Session | None = None
    wakeups: queue.SimpleQueue[None] | None = None  # set while the call waits for admission


def _close_sessions(sessions: list[Session]) -> None:
    while (session := _pop_session(sessions)) is not None:
        session.close_socket()


def _pop_session(sessions: list[Session]) -> Session | None:
    try:
        return sessions.pop()
    except IndexError:
        return None


def _wait_for_io(session: Session) -> None:
    poller = select.poll()
    if (connection := session.connection) is not None:
        write_event = select.POLLOUT if connection.wants_write else 0
        poller.register(connection.socket, select.POLLIN | write_event)
    poller.poll(1000 * min(max(session.get_due_time() - time.monotonic(), 0), MAX_POLL_TIME))


class Pool:
    """Valid only in the process that created it."""

    def __init__(self, path: str, closed: bool = False) -> None:
        self.pid = os.getpid()
        self.closed = closed
        self._path = path
        self._has_connected = False
        # Never reset. Until they are set, calls skip the scans of all leases.
        self._has_queued_call = self._has_rejected_connection = False
        self._ids = itertools.count(1)
        self._last_session = Session(path, ids=self._ids)
        self._idle_sessions = [self._last_session]  # the most recently used one is last
        # In order of arrival. The references are weak, so that an entry expires with its call's
        # frame even if a second exception interrupts the cleanup after the first.
        self._leases: list[weakref.ref[_Lease]] = []
        weakref.finalize(self, _close_sessions, self._idle_sessions).atexit = False

    def close(self) -> None:
        self.closed = True
        _close_sessions(self._idle_sessions)

    def exchange_requests(self, requests: Sequence[Request]) -> list[wire.Response]:
        """Returns the responses in the order of `requests`, or raises the first error."""
        lease = _Lease()
        reference = weakref.ref(lease)
        # Errors are returned, not raised, so that the handler runs only after an interruption and
        # also covers the normal cleanup. A `finally` block would itself be unprotected.
        try:
            self._leases.append(reference)
            outcome = self._run_lease(lease, requests)
            self._return_session(lease)
            self._end_lease(reference)
        except BaseException:
            if lease.session is not None:
                lease.session.close_socket()
            self._end_lease(reference)
            raise
        if isinstance(outcome, Error):
            raise outcome
        return outcome

    def _is_open(self) -> bool:
        """A greenlet, unlike a thread, continues in a forked child. It must not use the socket."""
        return not self.closed and self.pid == os.getpid()

    def _run_lease(self, lease: _Lease, requests: Sequence[Request]) -> list[wire.Response] | Error:
        start_time = time.monotonic()
        if (error := self._wait_for_admission(lease, start_time, requests[0].timeout)) is not None:
            return requests[0].context.annotate_error(error)
        session = _pop_session(self._idle_sessions) or Session(self._path, ids=self._ids)
        self._last_session = lease.session = session
        session.has_connected |= self._has_connected
        calls: list[Call] = []
        responses: list[wire.Response] = []
        while self._is_open():
            is_first_step = not calls
            for request in requests[len(calls) : len(responses) + MAX_REQUESTS_PER_LEASE]:
                calls.append(session.submit_request(request, start_time))
            self._run_step(session, receive=not is_first_step)
            while (index := len(responses)) < len(calls):
                if (outcome := calls[index].outcome) is None:
                    break
                if isinstance(outcome, Error):
                    return outcome
                responses.append(outcome)
            if len(responses) == len(requests):
                return responses
            if len(calls) == min(len(requests), len(responses) + MAX_REQUESTS_PER_LEASE):
                _wait_for_io(session)
            start_time = time.monotonic()
        return requests[len(responses)].context.annotate_error(ClosedError.create())

    def _run_step(self, session: Session, receive: bool) -> None:
        was_rejected = session.connection_rejected
        # At the daemon's connection limit, take over an idle connection instead of opening one.
        if was_rejected and session.connection is None:
            donor = _pop_session(self._idle_sessions)
            session.connection = donor.connection if donor is not None else None
        session.run_step(receive)
        if session.connection_rejected:
            self._has_rejected_connection = True
        if session.has_connected:
            self._has_connected = True
        if was_rejected and not session.connection_rejected:
            self._wake_queued_calls()

    def _wait_for_admission(self, lease: _Lease, start_time: float, timeout: float) -> Error | None:
        while not self._is_admitted(lease):
            if not self._is_open():
                return ClosedError.create()
            if (remaining := start_time + timeout - time.monotonic()) <= 0:
                session = self._last_session
                error = session.get_timeout_error(timeout, session.connection_rejected)
                return type(error)(f"{error}; no connection was free (limit {MAX_CONNECTIONS})")
            if lease.wakeups is None:
                self._has_queued_call = True
                lease.wakeups = queue.SimpleQueue()  # then check again, or a wake-up could be lost
                continue
            with contextlib.suppress(queue.Empty):
                lease.wakeups.get(timeout=min(remaining, MAX_QUEUE_WAIT_TIME))
        lease.wakeups = None
        return None

    def _is_admitted(self, lease: _Lease) -> bool:
        """A call whose connection was rejected blocks later calls, which would starve it."""
        if (
            not self._has_rejected_connection
            and weakref.ref(lease) in self._leases[:MAX_CONNECTIONS]
        ):
            return True
        for other in self._get_oldest_leases():
            if other is lease:
                return True
            if (session := other.session) is not None and session.connection_rejected:
                return False
        return False

    def _get_oldest_leases(self) -> list[_Lease]:
        while True:
            references = self._leases[:MAX_CONNECTIONS]
            leases = [lease for reference in references if (lease := reference()) is not None]
            if len(leases) == len(references):
                return leases
            for reference in references:
                if reference() is None:
                    with contextlib.suppress(ValueError):  # another thread has removed it
                        self._leases.remove(reference)

    def _return_session(self, lease: _Lease) -> None:
        if (session := lease.session) is None:
            return
        if session.has_calls:
            session.close_socket()
            return
        lease.session = None
        if session.connection is not None:
            self._idle_sessions.append(session)
        else:
            self._idle_sessions.insert(0, session)
        if self.closed:
            _close_sessions(self._idle_sessions)

    def _end_lease(self, reference: weakref.ref[_Lease]) -> None:
        """Idempotent."""
        if reference in self._leases:
            self._leases.remove(reference)
        self._wake_queued_calls()

    def _wake_queued_calls(self) -> None:
        if not self._has_queued_call:
            return
        for lease in self._get_oldest_leases():
            if (wakeups := lease.wakeups) is not None:
                wakeups.put(None)
