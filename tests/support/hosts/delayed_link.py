"""Two private network namespaces, joined by a link with a fixed round-trip time. Needs root.

with open_link(directory, round_trip_ms=40) as link:
    with link.server.enter():
        ...  # sockets and processes that are created here stay in the server's namespace
    with link.client.enter():
        socket.create_connection((link.server.address, port))
"""

import contextlib
import fcntl
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import BUILD, Process, run

SERVER_ADDRESS, CLIENT_ADDRESS = "192.0.2.1", "192.0.2.2"
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000
THREAD_NAMESPACE = "/proc/thread-self/ns/net"


class LinkUnavailableError(Exception):
    """This user or kernel cannot create a network namespace or a tun device."""


@contextlib.contextmanager
def _restore_namespace() -> Iterator[None]:
    with open(THREAD_NAMESPACE, "rb") as original:
        try:
            yield
        finally:
            os.setns(original, os.CLONE_NEWNET)


@dataclass(frozen=True)
class Host:
    address: str
    namespace_fd: int
    tun_fd: int

    @contextlib.contextmanager
    def enter(self) -> Iterator[None]:
        """Moves the calling thread into this host's namespace."""
        with _restore_namespace():
            os.setns(self.namespace_fd, os.CLONE_NEWNET)
            yield


@dataclass(frozen=True)
class Link:
    server: Host
    client: Host


def _create_host(stack: contextlib.ExitStack, address: str, peer_address: str) -> Host:
    def open_descriptor(path: str, flags: int) -> int:
        descriptor = os.open(path, flags)
        stack.callback(os.close, descriptor)
        return descriptor

    try:
        with _restore_namespace():
            os.unshare(os.CLONE_NEWNET)
            namespace_fd = open_descriptor(THREAD_NAMESPACE, os.O_RDONLY)
            tun_fd = open_descriptor("/dev/net/tun", os.O_RDWR)
            fcntl.ioctl(tun_fd, TUNSETIFF, struct.pack("16sH22x", b"tun0", IFF_TUN | IFF_NO_PI))
            commands = (
                "link set lo up\n"
                f"address add {address} peer {peer_address} dev tun0\n"
                "link set tun0 up txqueuelen 10000\n"
            )
            run("ip", "-batch", "-", input=commands.encode())
    except OSError as error:
        raise LinkUnavailableError(f"needs root, network namespaces and tun: {error}") from error
    return Host(address, namespace_fd, tun_fd)


@contextlib.contextmanager
def open_link(directory: Path, round_trip_ms: float) -> Iterator[Link]:
    with contextlib.ExitStack() as stack:
        server = _create_host(stack, SERVER_ADDRESS, CLIENT_ADDRESS)
        client = _create_host(stack, CLIENT_ADDRESS, SERVER_ADDRESS)
        descriptors = (server.tun_fd, client.tun_fd)
        command = (BUILD / "tests/link-relay", f"{round_trip_ms / 2}ms", *descriptors)
        with Process(*command, log_path=directory / "link-relay.log", pass_fds=descriptors):
            yield Link(server, client)
