"""Time and memory with many keys, and with many connections."""

import resource
import statistics

from common import Bench, Table
from harness import Daemon
from load import daemon_us, warm_up
from manykeys import many_keys

KEY_COUNTS = (10, 1000, 10000)
CONNECTION_COUNTS = (10, 100, 1000)
# The same in every row, and enough for a request on each connection.
IN_FLIGHT = 1000


def cost(bench: Bench, daemon: Daemon, connections: int) -> tuple[float, float]:
    """CPU microseconds for a signature, and peak resident megabytes."""
    warm_up(daemon)
    rounds = [
        daemon_us(daemon, bench.duration, IN_FLIGHT, connections) for _ in range(bench.rounds)
    ]
    return statistics.median(rounds), daemon.resident_bytes(peak=True) / 1e6


def measure(bench: Bench) -> list[Table]:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    costs = ["Daemon, µs", "Peak resident, MB"]
    # With so many in flight a slow kernel has a long backlog, which is not to be shed.
    patient = ("--overload-wait", "0")

    loading = ["CPU time to start, ms", "To reload, ms"]
    keys = Table("keys", "Ordinary RSA-2048 keys", ["Keys", *loading, *costs])
    for count in KEY_COUNTS:
        with bench.daemon(*patient, keys=[many_keys(bench.keys, count)]) as daemon:
            start = daemon.cpu_seconds()
            daemon.cli("reload")
            reload = daemon.cpu_seconds() - start
            keys.add(count, start * 1e3, reload * 1e3, *cost(bench, daemon, connections=1))

    title = "RSA-2048, 8 exponents from 65537"
    connections = Table("connections", title, ["Connections", *costs])
    for count in CONNECTION_COUNTS:
        with bench.daemon(*patient, keys=[bench.keys.family().private]) as daemon:
            connections.add(count, *cost(bench, daemon, count))
    return [keys, connections]
