"""The default policy at moderate load.

R is OpenSSL's rate of RSA-2048 signatures on one core. The daemon has 16 workers, as on a
many-core host, and no other setting.
"""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import peers
from common import Bench, Table
from delayed_link import LinkUnavailableError, open_link
from harness import BATCHRSA, Daemon, run
from hello_replay import replay_client_hello
from load import arithmetic, sign_at_rate, warm_up
from manykeys import many_keys
from servers import CONNECTION_COUNT as NGINX_CONNECTION_COUNT
from servers import KEY_EXCHANGE, Server, ServerGroup, measure_poisson

WORKER_COUNT = 16
CONNECTION_COUNT = 16
LOAD_NAMES = {1: "R", 3: "3 R"}
NGINX_LOAD = 0.6
ROUND_TRIP_MS = 40
SIMULATED_RATE = 8000


@dataclass(frozen=True)
class Case:
    """A case without `simulator_options` is not simulated."""

    name: str
    keys: Path
    simulator_options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Metrics:
    """Microseconds for one request."""

    cpu_us: float
    latency_us: float


def list_cases(bench: Bench) -> list[Case]:
    store = bench.keys
    three_primes = ("--count", "1", "--primes", "3")
    return [
        Case("Ordinary, one key", store.ordinary().key, ("--count", "1")),
        Case("Ordinary, forty keys", many_keys(store, 40)),
        Case("Three primes", store.ordinary(primes=3).key, three_primes),
        Case("Default family", store.family().private, ("--count", "8")),
    ]


def measure_daemon(bench: Bench, daemon: Daemon, rate: int) -> tuple[Metrics, float]:
    """Returns the daemon's medians, and OpenSSL's CPU microseconds from the same rounds."""
    time_openssl = peers.timer(replace(bench, seconds=bench.seconds / 8), 2048)
    reports, openssl_times = [], []
    for seed in range(bench.rounds):
        openssl_times.append(time_openssl())
        options = ("--connections", CONNECTION_COUNT, "--seed", seed)
        reports.append(sign_at_rate(daemon, rate, bench.seconds, *options))
    if rejected_count := sum(report["overloaded"] for report in reports):
        print(f"The daemon shed {rejected_count} requests at {rate} a second.", file=sys.stderr)
    metrics = Metrics(
        statistics.median(report["daemon_cpu_us"] for report in reports),
        statistics.median(report["p50_us"] for report in reports),
    )
    return metrics, statistics.median(openssl_times)


def simulate_default_policy(bench: Bench, rate: int, *options: str) -> Any:
    command = (BATCHRSA, "simulate", "--json", "--kernel", bench.setting.kernel)
    load = ("--workers", WORKER_COUNT, "--rate", rate, "--requests", 20000)
    rows = run(*command, *load, *options).json()["policies"]
    return next(row for row in rows if row["policy"] == "adaptive")


def simulate_daemon(bench: Bench, case: Case, rate: int) -> Metrics:
    row = simulate_default_policy(bench, rate, *case.simulator_options)
    return Metrics(row["cpu_us"], row["p50_us"])


def measure_signatures(bench: Bench, openssl_rate: float) -> list[Table]:
    signatures = Table(
        "targets-signatures",
        f"RSA-2048 signatures with Poisson arrivals, where R is {openssl_rate:,.0f} a second",
        ("Key", "Load", "CPU, µs", "Times OpenSSL", "Median latency, ms"),
    )
    simulator = Table(
        "targets-simulator",
        "The simulator's prediction, and its ratio to the measurement",
        ("Key", "Load", "CPU, µs", "Ratio", "Median latency, ms", "Ratio"),
    )
    for case in list_cases(bench):
        with bench.daemon(keys=[case.keys], workers=WORKER_COUNT) as daemon:
            warm_up(daemon)
            for multiple, load_name in LOAD_NAMES.items():
                rate = round(multiple * openssl_rate)
                measured, openssl_us = measure_daemon(bench, daemon, rate)
                signatures.add(
                    *(case.name, load_name, measured.cpu_us, openssl_us / measured.cpu_us),
                    measured.latency_us / 1e3,
                )
                if case.simulator_options:
                    predicted = simulate_daemon(bench, case, rate)
                    simulator.add(
                        *(case.name, load_name),
                        *(predicted.cpu_us, predicted.cpu_us / measured.cpu_us),
                        *(predicted.latency_us / 1e3, predicted.latency_us / measured.latency_us),
                    )
    return [signatures, simulator]


def simulate_utilization(bench: Bench) -> Table:
    table = Table(
        "targets-utilization",
        f"A default family on {WORKER_COUNT} simulated workers",
        ("Requests a second", "Busy, %", "Median latency, ms"),
    )
    row = simulate_default_policy(bench, SIMULATED_RATE, "--count", "8")
    table.add(SIMULATED_RATE, 100 * row["utilisation"], row["p50_us"] / 1e3)
    return table


def measure_key_exchange(bench: Bench, rate: float) -> Table:
    table = Table(
        "targets-nginx",
        f"nginx with RSA key exchange and a default family, at {NGINX_LOAD} R",
        (
            *("Client", "Unmodified, µs", "nginx, µs", "Daemon, µs", "Times unmodified"),
            "Added median latency, ms",
        ),
    )
    family = bench.keys.family()

    def add_row(name: str, group: ServerGroup) -> None:
        with group:
            servers = {
                "unmodified": group.start_unmodified(family),
                "batchrsa": group.start_batching(family, workers=WORKER_COUNT),
            }
            unmodified, ours = measure_poisson(bench, servers, rate).values()
        table.add(
            *(name, unmodified.cpu_us, ours.nginx_us, ours.daemon_us),
            unmodified.cpu_us / ours.cpu_us,
            (ours.latency_us - unmodified.latency_us) / 1e3,
        )

    add_row("Loopback", ServerGroup(bench, KEY_EXCHANGE))
    try:
        with open_link(bench.folder, ROUND_TRIP_MS) as link:
            add_row(f"{ROUND_TRIP_MS} ms away", ServerGroup(bench, KEY_EXCHANGE, link))
    except LinkUnavailableError as error:
        print(f"The {ROUND_TRIP_MS} ms link is skipped: it {error}", file=sys.stderr)
    return table


def measure_busy_server(server: Server, send_load: Callable[[], object]) -> tuple[float, float]:
    """Returns the nginx worker's utilization, and the daemon's CPU microseconds for a request."""
    assert server.daemon is not None
    before = server.daemon.status()
    start_time, start_cpu = time.monotonic(), server.nginx.cpu_seconds()
    send_load()
    utilization = (server.nginx.cpu_seconds() - start_cpu) / (time.monotonic() - start_time)
    after = server.daemon.status()
    request_count = after["requests"] - before["requests"]
    return utilization, (after["cpu_us"] - before["cpu_us"]) / request_count


def measure_saturation(bench: Bench) -> Table:
    table = Table(
        "targets-saturation",
        "The daemon's CPU time for a request of a busy nginx with a default family, and its ratio "
        "to that in a full pass",
        ("Client", "nginx busy, %", "Daemon, µs", "Full pass, µs", "Ratio"),
    )
    closed_loop = ("--concurrency", NGINX_CONNECTION_COUNT, "--duration", bench.duration)
    with ServerGroup(bench) as group:
        server = group.start_batching(bench.keys.family(), workers=WORKER_COUNT)
        clients: dict[str, Callable[[], object]] = {
            "A replayed TLS 1.3 ClientHello": partial(
                replay_client_hello, server.port, NGINX_CONNECTION_COUNT, bench.seconds
            ),
            "Full TLS 1.3 handshakes": partial(server.measure, *closed_loop),
            "Full RSA key exchanges": partial(server.measure, *KEY_EXCHANGE, *closed_loop),
        }
        for name, send_load in clients.items():
            rounds = [measure_busy_server(server, send_load) for _ in range(bench.rounds)]
            utilization, daemon_us = map(statistics.median, zip(*rounds, strict=True))
            pass_us = arithmetic(bench, "--kernel", bench.setting.kernel)["us_per_op"]
            table.add(name, 100 * utilization, daemon_us, pass_us, daemon_us / pass_us)
    return table


def measure(bench: Bench) -> list[Table]:
    time_openssl = peers.timer(replace(bench, seconds=bench.seconds / 2), 2048)
    openssl_rate = 1e6 / statistics.median(time_openssl() for _ in range(bench.rounds))
    long_rounds = replace(bench, seconds=2 * bench.seconds)
    return [
        *measure_signatures(long_rounds, openssl_rate),
        simulate_utilization(bench),
        measure_key_exchange(long_rounds, NGINX_LOAD * openssl_rate),
        measure_saturation(long_rounds),
    ]
