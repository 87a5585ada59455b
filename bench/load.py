"""Measures our side: a daemon under batchrsa-loadgen, which checks every answer, or bare passes."""

from typing import Any

from common import Bench
from harness import BATCHRSA, Argument, Daemon, run

# Enough to keep a pass running and the next one full: 16 exponents on 8 lanes make 64 requests.
CONCURRENCY = 256
# With a large key on a slow or busy machine, that backlog outlasts the default timeout.
LONG_TIMEOUT = ("--timeout", "60s")


def sign(
    daemon: Daemon, duration: str, concurrency: int = CONCURRENCY, connections: int = 1
) -> dict[str, float]:
    report: dict[str, float] = daemon.loadgen(
        *("--op", "sign", "--duration", duration, *LONG_TIMEOUT),
        *("--concurrency", concurrency, "--connections", connections),
    )
    return report


def sign_at_rate(daemon: Daemon, rate: float, seconds: float, *options: Argument) -> Any:
    """Returns the report of an open loop. Any failure but `overloaded` is an error."""
    load = ("--rate", rate, "--requests", max(1, round(rate * seconds)))
    report = daemon.loadgen("--op", "sign", *load, *options, check=False)
    if report["failed"] != report["overloaded"]:
        raise RuntimeError(f"requests failed: {report}")
    return report


def daemon_us(
    daemon: Daemon, duration: str, concurrency: int = CONCURRENCY, connections: int = 1
) -> float:
    """The daemon's CPU microseconds for one signature: socket, padding and system calls too."""
    before = daemon.cpu_seconds()
    signatures = sign(daemon, duration, concurrency, connections)["ok"]
    return (daemon.cpu_seconds() - before) * 1e6 / signatures


def warm_up(daemon: Daemon) -> None:
    """Lets the daemon learn what its passes cost, and draw each key's first blinding pair."""
    requests = max(2 * CONCURRENCY, 2 * daemon.status()["keys"])
    load = ("--requests", requests, "--concurrency", CONCURRENCY)
    daemon.loadgen("--op", "sign", *load, *LONG_TIMEOUT)


def arithmetic(bench: Bench, *options: Argument) -> dict[str, float]:
    """The figures of `batchrsa speed`, which takes its own turns with OpenSSL."""
    command = (BATCHRSA, "speed", "--json", "--duration", "300ms", *options)
    figures: dict[str, float] = run(*command, env=bench.setting.env).json()
    return figures
