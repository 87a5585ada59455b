"""Key servers: the CPU time that the two HAProxies add, and the rate over a longer round trip."""

import contextlib
import queue
import socket
import statistics
import threading
import time
from functools import partial

from common import Bench, Table
from fleet import Fleet
from harness import LOADGEN, run
from load import CONCURRENCY


def carry(source: socket.socket, target: socket.socket, delay: float) -> None:
    chunks: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def deliver() -> None:
        with contextlib.suppress(OSError):
            while (chunk := chunks.get())[1]:
                time.sleep(max(0, chunk[0] - time.monotonic()))
                target.sendall(chunk[1])
            target.shutdown(socket.SHUT_WR)

    threading.Thread(target=deliver, daemon=True).start()
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            chunks.put((time.monotonic() + delay, data))
    chunks.put((0, b""))


def relay(round_trip: float, port: int) -> int:
    """Returns a port that leads to the one given, with a delay each way."""
    listener = socket.create_server(("127.0.0.1", 0))

    def serve() -> None:
        while True:
            near, _ = listener.accept()
            with contextlib.suppress(OSError):
                far = socket.create_connection(("127.0.0.1", port))
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(
                        target=carry, args=(*ends, round_trip / 2), daemon=True
                    ).start()

    threading.Thread(target=serve, daemon=True).start()
    return int(listener.getsockname()[1])


def one_round(bench: Bench, fleet: Fleet) -> tuple[float, float, float]:
    """Signatures a second, and the CPU microseconds for each in the proxies and in the daemons."""
    proxies = [fleet.front, *(server.haproxy for server in fleet.servers)]

    def spent() -> tuple[float, float]:
        in_daemons = sum(server.daemon.cpu_seconds() for server in fleet.servers)
        return sum(proxy.cpu_seconds() for proxy in proxies), in_daemons

    before = spent()
    load = ("--duration", f"{round(2000 * bench.seconds)}ms", "--concurrency", CONCURRENCY)
    report = run(LOADGEN, "--socket", fleet.socket, "--op", "sign", "--json", *load).json()
    path, daemons = ((b - a) * 1e6 / report["ok"] for a, b in zip(before, spent(), strict=True))
    return report["per_second"], path, daemons


def measure(bench: Bench) -> list[Table]:
    columns = ["Added round trip, ms", "Signatures/s", "Both HAProxies, µs", "Daemon, µs"]
    table = Table("fleet", "One web server's connection to a key server with one worker", columns)
    for milliseconds in (0, 1, 20):
        folder = bench.folder / str(milliseconds)
        folder.mkdir()
        route = partial(relay, milliseconds / 1e3) if milliseconds else int
        with Fleet(folder, [bench.keys.family().private], "--workers", 1, route=route) as fleet:
            rounds = [one_round(bench, fleet) for _ in range(bench.rounds)]
        table.add(milliseconds, *map(statistics.median, zip(*rounds, strict=True)))
    return [table]
