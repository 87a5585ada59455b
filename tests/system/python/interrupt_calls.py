"""Usage: interrupt_calls.py SCENARIO SOCKET PUBLIC_KEY

Interrupts a call of the Python client at its first line, then at its second, and so on, and checks
each time that the client still works. Prints the number of interruptions. It is a separate program
so that it also runs on a free-threaded interpreter.
"""

import asyncio
import contextlib
import faulthandler
import gc
import itertools
import os
import random
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import batchrsa
from batchrsa import _pool

TIMEOUT = 100
PACKAGE_DIRECTORY = os.path.dirname(batchrsa.__file__)
scenario, socket_path, key_path = sys.argv[1:]
key = batchrsa.Key.from_file(key_path)
unknown_key = batchrsa.Key(key.modulus, 3)
# With one connection, a single leaked lease blocks the next call.
_pool.MAX_CONNECTIONS = 1
_pool.MAX_POLL_TIME = _pool.MAX_QUEUE_WAIT_TIME = 2 * TIMEOUT


class Interrupter:
    """Raises `error` before line number `index` of the traced code, as a signal handler can."""

    def __init__(self, index, error, path_prefix=""):
        self.remaining_lines, self.error, self.path_prefix = index, error, path_prefix
        self.raised = False

    def trace_event(self, frame, event, argument):
        path = frame.f_code.co_filename
        # protobuf's pure Python implementation would multiply the number of lines.
        if path == __file__ or "/google/" in path or not path.startswith(self.path_prefix):
            return None
        if event == "line":
            self.remaining_lines -= 1
            if self.remaining_lines < 0:
                self.raised = True
                raise self.error
        return self.trace_event

    def __enter__(self):
        sys.settrace(self.trace_event)
        return self

    def __exit__(self, *exception):
        sys.settrace(None)


def assert_client_works(client, executor):
    assert executor.submit(client.sign, key, b"m").result() == expected_signature


def interrupt_every_line(call, prepare=lambda client: None, error_type=TimeoutError):
    """TimeoutError is the hardest case, because the client handles other kinds of OSError."""
    interruption_count = completion_count = 0
    with ThreadPoolExecutor(1) as executor:
        # The number of lines varies with the number of polls.
        while completion_count < 5:
            index = interruption_count + completion_count
            with batchrsa.Client(socket_path, TIMEOUT) as client:
                with prepare(client) or contextlib.nullcontext():
                    caught = None
                    try:
                        with Interrupter(index, error_type("interrupted")) as interrupter:
                            call(client)
                    except error_type as error:
                        caught = error  # its traceback keeps the interrupted frames alive
                    assert caught is (interrupter.error if interrupter.raised else None), index
                    assert_client_works(client, executor)
                interruption_count += interrupter.raised
                completion_count += not interrupter.raised
    return interruption_count


def sign_message(client):
    assert client.sign(key, b"m") == expected_signature


def sign_with_unknown_key(client):
    try:
        client.sign(unknown_key, b"m")
    except batchrsa.KeyNotLoadedError:
        return
    raise AssertionError("expected KeyNotLoadedError")


def break_connection(client):
    sign_message(client)
    client._pool._idle_sessions[-1].connection.socket.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def sign_in_background(client):
    stop = threading.Event()

    def sign_until_stopped():
        while not stop.is_set():
            sign_message(client)

    with ThreadPoolExecutor(1) as executor:
        result = executor.submit(sign_until_stopped)
        try:
            yield
        finally:
            stop.set()
        result.result()


async def interrupt_every_async_line():
    """The exception reaches either one of the calls or the loop. The other calls must succeed."""
    caught = []
    asyncio.get_running_loop().set_exception_handler(lambda _, c: caught.append(c["exception"]))
    for index in itertools.count():
        async with batchrsa.AsyncClient(socket_path, TIMEOUT) as client:
            with Interrupter(index, TimeoutError("interrupted"), PACKAGE_DIRECTORY) as interrupter:
                calls = (client.sign(key, b"m") for _ in range(2))
                outcomes = await asyncio.gather(*calls, return_exceptions=True)
            outcomes.append(await client.sign(key, b"m"))
        caught += [outcome for outcome in outcomes if outcome != expected_signature]
        assert caught == [interrupter.error] * interrupter.raised, (index, caught)
        caught.clear()
        if not interrupter.raised:
            break
    return index


def interrupt_with_signals():
    """Real signals arrive between any two bytecodes, also during an earlier signal's cleanup."""
    _pool.MAX_QUEUE_WAIT_TIME = 0.01
    interruption_count = 0
    generator = random.Random(1)

    def handle_signal(number, frame):
        if frame.f_code.co_filename.startswith(PACKAGE_DIRECTORY):
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, handle_signal)
    client = batchrsa.Client(socket_path, TIMEOUT)
    with client, ThreadPoolExecutor(1) as executor, sign_in_background(client):
        while interruption_count < 500:
            delays = (generator.uniform(1e-6, 1e-3), generator.uniform(2e-5, 1e-4))
            signal.setitimer(signal.ITIMER_REAL, *delays)
            try:
                sign_message(client)
            except KeyboardInterrupt:
                interruption_count += 1
            signal.setitimer(signal.ITIMER_REAL, 0)
        assert_client_works(client, executor)
    return interruption_count


SCENARIOS = {
    "first_call": lambda: interrupt_every_line(sign_message),
    "connected": lambda: interrupt_every_line(sign_message, sign_message, KeyboardInterrupt),
    "reconnect": lambda: interrupt_every_line(sign_message, break_connection),
    "error": lambda: interrupt_every_line(sign_with_unknown_key),
    "tokens": lambda: interrupt_every_line(lambda client: client.tokens(key, [{}, {}])),
    "queued": lambda: interrupt_every_line(sign_message, sign_in_background),
    "asyncio": lambda: asyncio.run(interrupt_every_async_line()),
    "signals": interrupt_with_signals,
}

gc.disable()  # Python ignores an exception in the finalizer of an earlier iteration's client
faulthandler.dump_traceback_later(5 * TIMEOUT, exit=True)
with batchrsa.Client(socket_path, TIMEOUT) as reference_client:
    expected_signature = reference_client.sign(key, b"m")
    reference_client.tokens(key, [{}])  # fills the caches that would change the number of lines
    sign_with_unknown_key(reference_client)
descriptor_count = len(os.listdir("/proc/self/fd"))
count = SCENARIOS[scenario]()
gc.collect()
assert threading.active_count() == 1
assert len(os.listdir("/proc/self/fd")) == descriptor_count
print(count, "gil" if sys._is_gil_enabled() else "free-threaded")
