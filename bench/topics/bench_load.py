"""CPU time for a TLS 1.3 handshake against load, with default settings and in unmodified nginx.

A load of 100% is the most that unmodified nginx with RSA-2048 serves on one core.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from common import Bench, Cell, Table
from nginx import certificate
from servers import (
    Sample,
    Server,
    ServerGroup,
    get_group,
    measure_closed_loop,
    measure_poisson,
    measure_saturated,
)

PERCENTS = (10, 30, 50, 70, 90)
UNMODIFIED, UNMODIFIED_ECDSA = "Unmodified", "Unmodified ECDSA"
ORDINARY, THREE_PRIMES, FAMILY = "Ordinary key", "Three primes", "Family"
BATCHING = (ORDINARY, THREE_PRIMES, FAMILY)


@dataclass(frozen=True)
class Level:
    """The samples of all servers at one load. Saturation has no `percent` and no `rate`."""

    percent: int | None
    rate: int | None
    samples: Mapping[str, Sample]

    @property
    def label(self) -> str:
        return "Saturated" if self.percent is None else f"{self.percent}%"

    def get_saving(self, name: str) -> float:
        """The fraction of unmodified nginx's CPU time that the server `name` saves."""
        return 1 - self.samples[name].cpu_us / self.samples[UNMODIFIED].cpu_us


def start_servers(group: ServerGroup) -> dict[str, Server]:
    store = group.bench.keys
    ordinary, ecdsa = store.family(count=1), store.elliptic()
    return {
        UNMODIFIED: group.start_unmodified(ordinary),
        ORDINARY: group.start_batching(ordinary),
        THREE_PRIMES: group.start_batching(store.family(count=1, primes=3)),
        FAMILY: group.start_batching(store.family()),
        UNMODIFIED_ECDSA: group.start(certificate(ecdsa.crt, ecdsa.key), ecdsa.crt),
    }


def measure_levels(bench: Bench, servers: Mapping[str, Server]) -> Iterator[Level]:
    reference = measure_closed_loop(bench, {UNMODIFIED: servers[UNMODIFIED]})[UNMODIFIED]
    capacity = 1e6 / reference.cpu_us
    # An open loop needs longer rounds, since it sends fewer requests.
    open_loop_bench = replace(bench, seconds=2 * bench.seconds)
    for percent in PERCENTS:
        rate = round(capacity * percent / 100)
        yield Level(percent, rate, measure_poisson(open_loop_bench, servers, rate))
    yield Level(None, None, measure_saturated(bench, servers))


def build_cpu_table(levels: list[Level]) -> Table:
    columns = ["Load", "Per second", f"{UNMODIFIED}, µs"]
    for name in BATCHING:
        columns += [f"{name}, µs", "Saving"]
    table = Table(
        "load",
        f"CPU time for a TLS 1.3 handshake with {get_group()} and RSA-2048, nginx and the daemon "
        "together",
        [*columns, f"{UNMODIFIED_ECDSA}, µs"],
    )
    for level in levels:
        cells: list[Cell] = [level.label, level.rate or "", level.samples[UNMODIFIED].cpu_us]
        for name in BATCHING:
            cells += [level.samples[name].cpu_us, f"{level.get_saving(name):z.0%}"]
        table.add(*cells, level.samples[UNMODIFIED_ECDSA].cpu_us)
    return table


def build_latency_table(levels: list[Level]) -> Table:
    table = Table(
        "load-latency",
        "Median latency of the same handshakes on loopback, with the client's own work",
        ["Load", *(f"{name}, ms" for name in levels[0].samples)],
    )
    for level in levels:
        if level.rate:
            table.add(level.label, *(each.latency_us / 1e3 for each in level.samples.values()))
    return table


def measure(bench: Bench) -> list[Table]:
    with ServerGroup(bench) as group:
        levels = list(measure_levels(bench, start_servers(group)))
    return [build_cpu_table(levels), build_latency_table(levels)]
