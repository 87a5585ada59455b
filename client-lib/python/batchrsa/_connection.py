"""Frames on one non-blocking socket."""

import errno
import os
import socket
from collections.abc import Iterator

from google.protobuf.message import DecodeError

from . import batchrsa_pb2 as wire
from ._errors import ProtocolError

HEADER_SIZE = 4
MAX_BODY_SIZE = 16384
MAX_PATH_SIZE = 107  # of sockaddr_un, without the terminator
BUFFER_SIZE = 65536
MAX_READS_PER_STEP = 32


def reraise_if_interrupt(error: OSError) -> None:
    """Signal handlers often raise TimeoutError. It is an OSError too, but has no errno."""
    if error.errno is None:
        raise error


class Connection:
    def __init__(self, path: str) -> None:
        """Raises OSError. On a Unix socket, a non-blocking connect succeeds or fails at once."""
        if (size := len(os.fsencode(path))) > MAX_PATH_SIZE:
            raise OSError(errno.ENAMETOOLONG, f"path has {size} bytes, limit is {MAX_PATH_SIZE}")
        self.draining = False  # it takes no more requests, but responses may still arrive
        self.ended = False
        self._send_buffer = bytearray()
        self._receive_buffer = bytearray()
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            self.socket.setblocking(False)
            self.socket.connect(path)
        except BaseException:
            self.socket.close()
            raise

    @property
    def wants_write(self) -> bool:
        return bool(self._send_buffer) and not self.draining

    @property
    def has_capacity(self) -> bool:
        return len(self._send_buffer) < BUFFER_SIZE and not self.draining

    def queue_frame(self, body: bytes) -> None:
        self._send_buffer += len(body).to_bytes(HEADER_SIZE) + body

    def flush(self) -> None:
        try:
            while self.wants_write:
                del self._send_buffer[: self.socket.send(self._send_buffer, socket.MSG_NOSIGNAL)]
        except BlockingIOError:
            pass
        except OSError as error:
            reraise_if_interrupt(error)
            # The socket stays open: it may hold responses, or the reason for a rejection.
            self.draining = True

    def receive_responses(self) -> Iterator[wire.Response]:
        """Yields the responses that have arrived. Raises ProtocolError."""
        for _ in range(MAX_READS_PER_STEP):
            try:
                received = self.socket.recv(BUFFER_SIZE)
            except BlockingIOError:
                return
            except OSError as error:
                reraise_if_interrupt(error)
                received = b""
            self.ended = not received
            self._receive_buffer += received
            while (response := self._parse_response()) is not None:
                yield response
            if len(received) < BUFFER_SIZE:
                return

    def _parse_response(self) -> wire.Response | None:
        buffer = self._receive_buffer
        if len(buffer) < HEADER_SIZE:
            return None
        if (size := int.from_bytes(buffer[:HEADER_SIZE])) > MAX_BODY_SIZE:
            raise ProtocolError(f"response has {size} bytes, the limit is {MAX_BODY_SIZE}")
        if len(buffer) < (end := HEADER_SIZE + size):
            return None
        try:
            response = wire.Response.FromString(bytes(buffer[HEADER_SIZE:end]))
        except DecodeError as error:
            raise ProtocolError(f"malformed response: {error}") from None
        del buffer[:end]
        return response
