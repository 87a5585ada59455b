"""A TLS 1.3 client that is cheaper than the server, so that one core can saturate an nginx worker.

Each connection sends the same ClientHello, reads the server's flight, and resets. It verifies
nothing and completes no handshake, so it serves only to measure the daemon.
"""

import contextlib
import selectors
import socket
import ssl
import struct
import time

from harness import PATIENCE

RECORD_HEADER = struct.Struct(">BHH")
ENCRYPTED_RECORD_TYPE = 23
# EncryptedExtensions, Certificate, CertificateVerify and Finished
FLIGHT_RECORD_COUNT = 4
RESET_ON_CLOSE = struct.pack("ii", 1, 0)


def build_client_hello() -> bytes:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.set_ecdh_curve("X25519")
    output = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), output, server_hostname="localhost").do_handshake()
    return output.read()


def is_flight_complete(received: bytearray) -> bool:
    offset = encrypted_count = 0
    while offset + RECORD_HEADER.size <= len(received):
        record_type, _, length = RECORD_HEADER.unpack_from(received, offset)
        offset += RECORD_HEADER.size + length
        encrypted_count += record_type == ENCRYPTED_RECORD_TYPE
    return encrypted_count >= FLIGHT_RECORD_COUNT


def replay_client_hello(port: int, connection_count: int, seconds: float) -> int:
    """Keeps `connection_count` connections open to loopback. Returns the number of flights."""
    hello, flight_count = build_client_hello(), 0
    with selectors.DefaultSelector() as selector:

        def open_connection() -> None:
            connection = socket.socket()
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
            connection.connect(("127.0.0.1", port))
            connection.sendall(hello)
            selector.register(connection, selectors.EVENT_READ, (connection, bytearray()))

        for _ in range(connection_count):
            open_connection()
        end_time = time.monotonic() + seconds
        while selector.get_map():
            if not (events := selector.select(PATIENCE)):
                raise TimeoutError(f"no data from port {port} in {PATIENCE:g} s")
            for key, _ in events:
                connection, received = key.data
                if not (data := connection.recv(16384)):
                    raise ConnectionError(f"port {port} closed in a handshake: {received[:16]!r}")
                received += data
                if is_flight_complete(received):
                    flight_count += 1
                    selector.unregister(connection)
                    connection.close()
                    if time.monotonic() < end_time:
                        open_connection()
    return flight_count
