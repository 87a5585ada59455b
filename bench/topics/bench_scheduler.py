"""Latency and throughput from idle to overload: RSA-2048 signatures, one worker, no tuning."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import peers
from common import Bench, Table
from harness import BATCHRSA, Daemon, run
from load import CONCURRENCY, sign_at_rate, warm_up

CALLERS = (2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)
PERCENTS = (1, 3, 10, 20, 40, 60, 80)
FAMILY_SIZE = 8
MAX_WAIT_US = 10_000
# Long enough for the queue to fill, and then to stay full for most of the run.
OVERLOAD_SECONDS = 1

Report = Mapping[str, Any]


@dataclass(frozen=True)
class Results:
    """What the default policy does with one kind of key. The first two are over OpenSSL's."""

    name: str
    members: int
    lone_latency: float
    throughput: Mapping[int, float]
    capacity: float
    poisson: Mapping[int, Report]
    goodput: float
    refused: int


def sign(daemon: Daemon, seconds: float, *load: str | int) -> Report:
    """Refusals are a result here. Any other failure spoils the benchmark."""
    duration = f"{round(seconds * 1000)}ms"
    report: Report = daemon.loadgen("--op", "sign", "--duration", duration, *load, check=False)
    if report["failed"] != report["overloaded"]:
        raise RuntimeError(f"requests failed: {report}")
    return report


def callers(daemon: Daemon, seconds: float, count: int) -> Report:
    """A closed loop sends a refused request again, so only the daemon can count refusals."""
    before = daemon.status()["errors"].get("overloaded", 0)
    report = sign(daemon, seconds, "--concurrency", count, "--connections", count)
    return {**report, "overloaded": daemon.status()["errors"].get("overloaded", 0) - before}


def capacity(bench: Bench, daemon: Daemon) -> float:
    return float(sign(daemon, bench.seconds, "--concurrency", CONCURRENCY)["per_second"])


def poisson(bench: Bench, daemon: Daemon, rate: int, seed: int) -> Report:
    # Light loads run for longer, to have enough requests for a percentile.
    seconds = min(max(bench.seconds, 150 / rate), 2 * bench.seconds)
    report = sign_at_rate(daemon, rate, seconds, "--seed", seed)
    return {name: report[name] for name in ("p50_us", "p99_us", "daemon_cpu_us", "overloaded")}


def summarize(rounds: Sequence[Report]) -> Report:
    medians = {name: statistics.median(one[name] for one in rounds) for name in rounds[0]}
    return {**medians, "overloaded": sum(one["overloaded"] for one in rounds)}


def sweep(bench: Bench, daemon: Daemon) -> dict[int, Report]:
    """A shared machine's speed drifts, so each round takes the capacity anew, just before 80%."""
    rounds: dict[int, list[Report]] = {percent: [] for percent in PERCENTS}
    for seed in range(bench.rounds):
        full = capacity(bench, daemon)
        for percent in reversed(PERCENTS):
            rate = round(full * percent / 100)
            rounds[percent].append(poisson(bench, daemon, rate, seed))
    return {percent: summarize(reports) for percent, reports in rounds.items()}


def saturate(bench: Bench, daemon: Daemon) -> tuple[float, float]:
    """The capacity, and the goodput at twice that as a share of it."""
    capacities, shares = [], []
    for _ in range(bench.rounds):
        full = capacity(bench, daemon)
        capacities.append(full)
        shares.append(
            sign(daemon, OVERLOAD_SECONDS, "--rate", round(2 * full))["per_second"] / full
        )
    return statistics.median(capacities), statistics.median(shares)


def measure_key(bench: Bench, name: str, members: int, keys: Path) -> Results:
    with bench.daemon(keys=[keys]) as daemon:
        warm_up(daemon)
        # One caller has the least to spare, so it takes turns with OpenSSL.
        turns = [
            (callers(daemon, bench.seconds, 1), peers.timer(bench, 2048)())
            for _ in range(bench.rounds)
        ]
        closed = {count: callers(daemon, bench.seconds / 2, count) for count in CALLERS}
        full, goodput = saturate(bench, daemon)
        loads = sweep(bench, daemon)
    openssl = statistics.median(time for _, time in turns)
    lone_latency = statistics.median(lone["p50_us"] / time for lone, time in turns)
    throughput = {
        1: statistics.median(lone["per_second"] * time / 1e6 for lone, time in turns),
        **{count: report["per_second"] * openssl / 1e6 for count, report in closed.items()},
    }
    refused = sum(report["overloaded"] for report in (*closed.values(), *loads.values()))
    return Results(name, members, lone_latency, throughput, full, loads, goodput, refused)


def latency_bound_us(bench: Bench, key: Results) -> float:
    options = ("--json", "--kernel", bench.setting.kernel, "--count", key.members)
    machine = run(BATCHRSA, "simulate", *options, "--rate", 1, "--requests", 1).json()["machine"]
    return MAX_WAIT_US + 2 * float(machine["pass_us"])


def promises_table(bench: Bench, keys: list[Results]) -> Table:
    table = Table(
        "scheduler",
        "The default policy",
        ["Measure", *(key.name for key in keys)],
    )
    table.add(
        "One caller: median latency over OpenSSL's time",
        *(key.lone_latency for key in keys),
    )
    table.add(
        "1 to 256 callers: least throughput over OpenSSL's",
        *(min(key.throughput.values()) for key in keys),
    )
    table.add("Capacity, requests a second", *(key.capacity for key in keys))
    table.add(
        "1% to 80% of capacity: worst p99 over `max-wait` plus two passes",
        *(
            max(one["p99_us"] for one in key.poisson.values()) / latency_bound_us(bench, key)
            for key in keys
        ),
    )
    table.add("Requests refused below capacity", *(key.refused for key in keys))
    table.add("Twice capacity: goodput over capacity", *(key.goodput for key in keys))
    return table


def callers_table(keys: list[Results]) -> Table:
    table = Table(
        "scheduler-callers",
        "Throughput with callers that each wait for their answer, as a multiple of OpenSSL's",
        ["Callers", *(key.name for key in keys)],
    )
    for count in keys[0].throughput:
        table.add(count, *(key.throughput[count] for key in keys))
    return table


def build_policies_table(sweeps: Mapping[str, Mapping[int, Report]]) -> Table:
    metrics = {"p50 ms": ("p50_us", 1e3), "p99 ms": ("p99_us", 1e3), "CPU µs": ("daemon_cpu_us", 1)}
    table = Table(
        "scheduler-policies",
        "Each policy with a default family, by Poisson load as a share of the capacity",
        ["Load", *(f"{policy}, {metric}" for policy in sweeps for metric in metrics)],
    )
    for percent in PERCENTS:
        cells = [
            reports[percent][field] / divisor
            for reports in sweeps.values()
            for field, divisor in metrics.values()
        ]
        table.add(f"{percent}%", *cells)
    return table


def measure(bench: Bench) -> list[Table]:
    bench = replace(bench, seconds=0.6 * bench.seconds)  # A round has about 50 runs.
    family_keys = bench.keys.family().private
    family = measure_key(bench, "Default family", FAMILY_SIZE, family_keys)
    ordinary = measure_key(bench, "Ordinary key", 1, bench.keys.ordinary().key)

    sweeps = {"adaptive": family.poisson}
    for policy in ("fixed", "deadline"):
        with bench.daemon("--policy", policy, keys=[family_keys]) as daemon:
            warm_up(daemon)
            sweeps[policy] = sweep(bench, daemon)

    return [
        promises_table(bench, [family, ordinary]),
        callers_table([family, ordinary]),
        build_policies_table(sweeps),
    ]
