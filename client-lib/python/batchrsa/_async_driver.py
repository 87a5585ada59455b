"""Runs a session on an asyncio event loop."""

import asyncio
import functools
import math
import os
import time

from . import batchrsa_pb2 as wire
from ._errors import Error
from ._requests import Request
from ._session import Session


def _resolve_future(future: asyncio.Future[None]) -> None:
    if not future.done():  # its task may have been cancelled
        future.set_result(None)


class AsyncDriver:
    """Valid only on the event loop, and in the process, that created it."""

    def __init__(self, path: str) -> None:
        self._loop = asyncio.get_running_loop()
        self._pid = os.getpid()
        self._session = Session(path, before_close=self._unwatch_socket)
        self._futures: set[asyncio.Future[None]] = set()
        self._aborted = False
        self._descriptor: int | None = None
        self._writing = False
        self._step_is_queued = False
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf

    def is_usable(self) -> bool:
        is_same_loop = self._loop is asyncio.get_running_loop()
        return is_same_loop and self._pid == os.getpid() and not self._aborted

    async def exchange_request(
        self, request: Request, start_time: float
    ) -> wire.Response | Error | None:
        """Returns None if the driver was aborted: the caller resends the request on a new one."""
        done: asyncio.Future[None] = self._loop.create_future()
        self._futures.add(done)
        call = self._session.submit_request(
            request, start_time, functools.partial(_resolve_future, done)
        )
        try:
            self._queue_step()
            await done
        except BaseException:
            if not self._aborted:
                self._session.cancel_call(call)
                self._queue_step()
            raise
        finally:
            self._futures.discard(done)
        return call.outcome

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        # A forked child shares the loop's epoll set with its parent, which still reads this socket.
        if self._aborted or self._loop.is_closed() or os.getpid() != self._pid:
            self._session.close_socket()
        else:
            self._session.close()

    def _abort(self) -> None:
        """Discards a session that an exception from a signal handler has left inconsistent."""
        self._aborted = True
        self._unwatch_socket()
        self.close()
        for future in self._futures:
            _resolve_future(future)

    def _queue_step(self) -> None:
        """Defers the step to the next loop iteration, so that its requests share one write."""
        if not self._step_is_queued:
            # Twice, because the loop drops a callback that a signal handler interrupts on entry.
            for _ in range(2):
                self._loop.call_soon(self._run_queued_step)
            self._step_is_queued = True

    def _run_queued_step(self) -> None:
        if self._step_is_queued:
            self._run_step()

    def _run_step(self, timer_expired: bool = False) -> None:
        if self._aborted:
            return
        try:
            self._step_is_queued = False
            self._session.run_step()
            self._watch_socket()
            self._update_timer(timer_expired)
        except BaseException:
            self._abort()
            raise

    def _update_timer(self, timer_expired: bool) -> None:
        """The timer is left to fire early, rather than moved after each response."""
        now = time.monotonic()
        if timer_expired or self._timer_due <= now:
            self._timer_due = math.inf
        if (due := self._session.get_due_time()) < self._timer_due:
            if self._timer is not None:
                self._timer.cancel()
            self._timer_due = due
            self._timer = self._loop.call_later(due - now, self._run_step, True)

    def _watch_socket(self) -> None:
        if (connection := self._session.connection) is None:
            return
        if self._descriptor is None:
            self._descriptor = connection.socket.fileno()
            self._loop.add_reader(self._descriptor, self._run_step)
        if connection.wants_write and not self._writing:
            self._loop.add_writer(self._descriptor, self._run_step)
        elif self._writing and not connection.wants_write:
            self._loop.remove_writer(self._descriptor)
        self._writing = connection.wants_write

    def _unwatch_socket(self) -> None:
        if self._descriptor is not None:
            self._loop.remove_reader(self._descriptor)
            self._loop.remove_writer(self._descriptor)
        self._descriptor = None
        self._writing = False
