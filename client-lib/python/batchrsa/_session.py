"""The calls on one connection, from submission to outcome: connecting, queueing and resending.

A session never blocks and knows no event loop. Its owner calls run_step() after submit_request() or
cancel_call(), when the connection's socket is ready, and at get_due_time(). One thread at a time
may use it. If an exception interrupts run_step(), the owner must discard the session.
"""

import heapq
import itertools
import math
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from . import batchrsa_pb2 as wire
from ._connection import Connection, reraise_if_interrupt
from ._errors import ClosedError, Error, ProtocolError, from_response
from ._requests import VERSION, Request
from ._retry import convert_connect_error, diagnose_timeout, get_late_margin, get_next_retry_delay
from ._window import Window


@dataclass(slots=True)
class Call:
    id: int
    request: Request
    deadline: float
    late_at: float
    on_done: Callable[[], None] | None
    delayed: bool = False  # by a rejection for overload
    outcome: wire.Response | Error | None = None

    @property
    def uses_window(self) -> bool:
        """A request for a list of keys uses no capacity in the daemon."""
        return self.request.result_field == "output"


class Session:
    def __init__(
        self,
        path: str,
        before_close: Callable[[], None] = lambda: None,
        ids: Iterator[int] | None = None,
    ) -> None:
        """`before_close` runs before each connection's socket is closed. Sessions that exchange
        connections must share `ids`, or a late response could match another session's call."""
        self.connection: Connection | None = None
        self.has_connected = False
        self.connection_rejected = False  # for overload, with no response since
        self._path = path
        self._before_close = before_close
        self._connect_error: OSError | None = None
        self._disconnect_count = 0  # since the last response
        self._retry_at = 0.0
        self._retry_delay = 0.0
        self._window = Window()
        self._overload_message = ""  # of the last rejection
        self._ids = ids or itertools.count(1)
        self._calls: dict[int, Call] = {}
        self._sent: set[int] = set()
        self._late: OrderedDict[int, Call] = OrderedDict()
        # Two heaps. The entry of a call that has ended is dropped when it reaches the top.
        self._send_queue: list[tuple[bool, int]] = []
        self._deadlines: list[tuple[float, int]] = []

    @property
    def has_calls(self) -> bool:
        return bool(self._calls)

    def submit_request(
        self, request: Request, start_time: float, on_done: Callable[[], None] | None = None
    ) -> Call:
        """The timeout counts from `start_time`. `on_done` runs once the call has an outcome."""
        if not self._calls:
            self._window = Window()
        deadline = start_time + request.timeout
        late_at = deadline - get_late_margin(request.timeout)
        call = Call(next(self._ids), request, deadline, late_at, on_done)
        heapq.heappush(self._deadlines, (deadline, call.id))
        self._queue_call(call)
        self._calls[call.id] = call  # last, so that an interrupted submission has no effect
        return call

    def cancel_call(self, call: Call) -> None:
        if call.id in self._sent and self.connection is not None and self.connection.has_capacity:
            request = wire.Request(version=VERSION, id=call.id, cancel=wire.Cancel())
            self.connection.queue_frame(request.SerializeToString())
        self._remove_call(call)

    def close(self) -> None:
        self._disconnect()
        self._fail_calls(ClosedError.create())

    def close_socket(self) -> None:
        """Releases the descriptor of a discarded session, whose state may be inconsistent."""
        if self.connection is not None:
            self.connection.socket.close()

    def run_step(self, receive: bool = True) -> None:
        """Clearing `receive` saves a system call when no response can be pending."""
        # Responses first: one that has arrived counts, even if its deadline has passed since.
        if receive and self.connection is not None:
            self._receive_responses(self.connection)
        now = time.monotonic()
        while (call := self._get_earliest_call()) is not None and call.deadline <= now:
            self._expire_call(call)
        if self._is_window_full():
            self._window.grow_if_probe_due(now)
        if self.connection is None and now >= self._retry_at and self._select_call(now) is not None:
            self._connect(now)
        if self.connection is not None:
            self._send_requests(self.connection, now)

    def get_due_time(self) -> float:
        """On the clock of time.monotonic(). Infinite if only the socket can bring work."""
        if (earliest := self._get_earliest_call()) is None:
            return math.inf
        if self._is_window_full():
            return min(earliest.deadline, self._window.probe_at)
        if self.connection is None:
            return min(earliest.deadline, self._retry_at)
        return earliest.deadline

    def get_timeout_error(self, timeout: float, delayed: bool) -> Error:
        """Modifies nothing, so any thread may call it."""
        message = self._overload_message if delayed else None
        return diagnose_timeout(timeout, self._connect_error, self._disconnect_count, message)

    def _get_earliest_call(self) -> Call | None:
        while self._deadlines and self._deadlines[0][1] not in self._calls:
            heapq.heappop(self._deadlines)
        return self._calls[self._deadlines[0][1]] if self._deadlines else None

    def _queue_call(self, call: Call) -> None:
        """Calls outside the window are sent first, then the oldest."""
        self._sent.discard(call.id)
        heapq.heappush(self._send_queue, (call.uses_window, call.id))

    def _get_next_unsent(self) -> Call | None:
        while self._send_queue and self._send_queue[0][1] not in self._calls:
            heapq.heappop(self._send_queue)
        if self._send_queue:
            return self._calls[self._send_queue[0][1]]
        return next(iter(self._late.values()), None)

    def _is_window_full(self) -> bool:
        """Returns whether the next call must wait for capacity."""
        if self._window.has_capacity(len(self._sent)):
            return False
        call = self._get_next_unsent()
        return call is not None and (call.delayed or call.uses_window)

    def _select_call(self, now: float) -> Call | None:
        """In a sustained overload the oldest call is always about to expire. If it were sent first,
        the daemon would compute only responses that arrive after their deadline."""
        while (call := self._get_next_unsent()) is not None and self._send_queue:
            if not self._window.overloaded or now < call.late_at:
                break
            heapq.heappop(self._send_queue)
            self._late[call.id] = call
        return None if self._is_window_full() else call

    def _send_requests(self, connection: Connection, now: float) -> None:
        connection.flush()
        while connection.has_capacity and (call := self._select_call(now)) is not None:
            if self._late.pop(call.id, None) is None:
                heapq.heappop(self._send_queue)
            self._sent.add(call.id)
            call.delayed |= self._window.overloaded and call.uses_window
            # Concatenated protobuf messages parse as one.
            timeout_us = math.ceil(min((call.deadline - now) * 1e6, 2**63))
            trailer = wire.Request(id=call.id, timeout_us=timeout_us).SerializeToString()
            connection.queue_frame(call.request.body + trailer)
            if not connection.has_capacity:
                connection.flush()
        connection.flush()

    def _connect(self, now: float) -> None:
        try:
            self.connection = Connection(self._path)
        except OSError as error:
            reraise_if_interrupt(error)
            self._connect_error = error.with_traceback(None)
            self._schedule_retry(now)
            # After a successful connection, a permission error is most likely a daemon restart.
            if isinstance(error, PermissionError) and not self.has_connected:
                self._fail_calls(convert_connect_error(error))
        else:
            self._connect_error = None
            self.has_connected = True

    def _schedule_retry(self, now: float) -> None:
        self._retry_at = now + self._retry_delay
        self._retry_delay = get_next_retry_delay(self._retry_delay)

    def _disconnect(self) -> None:
        if self.connection is not None:
            self._before_close()
            self.connection.socket.close()
            self.connection = None
            self._schedule_retry(time.monotonic())
        for call_id in list(self._sent):
            self._queue_call(self._calls[call_id])

    def _receive_responses(self, connection: Connection) -> None:
        try:
            for response in connection.receive_responses():
                self._disconnect_count = 0
                if response.id == 0:
                    self._handle_connection_rejection(response)
                    return
                self.connection_rejected = False
                connection.draining |= response.error == wire.ERROR_SHUTTING_DOWN
                if response.id in self._sent:
                    self._handle_response(self._calls[response.id], response)
        except ProtocolError as error:
            self._disconnect()
            self._fail_calls(error)
        self._disconnect_count += connection.ended
        if connection.ended or (connection.draining and not self._sent):
            self._disconnect()

    def _handle_connection_rejection(self, response: wire.Response) -> None:
        if response.error == wire.ERROR_OVERLOADED:
            self.connection_rejected = True
            for call_id in list(self._sent):
                self._requeue_rejected_call(self._calls[call_id], response)
        elif response.error == wire.ERROR_NONE:
            self._fail_calls(ProtocolError("response has id 0 and no error"))
        elif response.error != wire.ERROR_SHUTTING_DOWN:
            self._fail_calls(from_response(response))
        self._disconnect()

    def _handle_response(self, call: Call, response: wire.Response) -> None:
        if response.error == wire.ERROR_SHUTTING_DOWN:
            self._queue_call(call)
        elif response.error == wire.ERROR_OVERLOADED:
            self._requeue_rejected_call(call, response)
        elif response.error == wire.ERROR_TIMED_OUT:
            self._expire_call(call, response.message)
        else:
            self._retry_delay = 0.0
            self._window.record_response(has_queued_calls=len(self._calls) > len(self._sent))
            if response.error:
                self._finish_call(call, from_response(response))
            elif response.WhichOneof("result") != (field := call.request.result_field):
                self._finish_call(call, ProtocolError(f"response has no {field}"))
            else:
                self._finish_call(call, response)

    def _requeue_rejected_call(self, call: Call, response: wire.Response) -> None:
        call.delayed = True
        self._queue_call(call)
        self._overload_message = response.message
        self._window.record_rejection(len(self._sent), time.monotonic())

    def _expire_call(self, call: Call, daemon_message: str = "") -> None:
        delayed = call.delayed or (self._window.overloaded and call.id not in self._sent)
        error = self.get_timeout_error(call.request.timeout, delayed)
        if daemon_message:
            error = type(error)(f"{error}: {daemon_message}")
        self._finish_call(call, error)

    def _remove_call(self, call: Call) -> None:
        self._sent.discard(call.id)
        self._late.pop(call.id, None)
        self._calls.pop(call.id, None)

    def _finish_call(self, call: Call, outcome: wire.Response | Error) -> None:
        self._remove_call(call)
        if isinstance(outcome, Error):
            call.request.context.annotate_error(outcome)
        call.outcome = outcome
        if call.on_done is not None:
            call.on_done()

    def _fail_calls(self, error: Error) -> None:
        for call in list(self._calls.values()):
            self._finish_call(call, type(error)(*error.args))
