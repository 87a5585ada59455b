"""A Unix socket in front of a daemon that records the requests on the wire."""

import contextlib
import os
import selectors
import socket
import socketserver
import threading

from wire import Request


class _ForwardingHandler(socketserver.BaseRequestHandler):
    def handle(self):
        self.receive_buffer = bytearray()
        with (
            socket.socket(socket.AF_UNIX) as daemon,
            selectors.DefaultSelector() as selector,
            contextlib.suppress(ConnectionError),
        ):
            daemon.connect(str(self.server.daemon_socket))
            selector.register(self.request, selectors.EVENT_READ, daemon)
            selector.register(daemon, selectors.EVENT_READ, self.request)
            while True:
                for source, _ in selector.select():
                    if not (data := source.fileobj.recv(65536)):
                        return
                    if source.fileobj is self.request:
                        self.record_frames(data)
                    source.data.sendall(data)

    def record_frames(self, data):
        buffer = self.receive_buffer
        buffer += data
        while len(buffer) >= (end := 4 + int.from_bytes(buffer[:4], "big")):
            self.server.requests.append(Request.FromString(bytes(buffer[4:end])))
            del buffer[:end]


class RecordingProxy(socketserver.ThreadingUnixStreamServer):
    """Clients connect to `path`. A request is in `requests` before the daemon receives it."""

    daemon_threads = True

    def __init__(self, directory, daemon):
        self.path = directory / "recording.sock"
        self.daemon_socket = daemon.socket
        self.requests = []
        super().__init__(str(self.path), _ForwardingHandler)
        os.chmod(self.path, 0o666)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def pop_batch_delays(self):
        """For each key operation since the last call: None, or its (field name, microseconds)."""
        requests, self.requests = self.requests, []
        return [
            (field, getattr(request, field)) if field else None
            for request in requests
            if request.WhichOneof("operation") in ("sign", "decrypt", "premaster")
            for field in [request.WhichOneof("batch_delay")]
        ]
