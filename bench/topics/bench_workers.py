"""Scaling with workers: the most that one event loop can feed, and the share that is serial."""

import os
import re
import statistics
from dataclasses import replace
from pathlib import Path

from common import Bench, Table
from harness import BUILD, Daemon
from load import CONCURRENCY, daemon_us, sign, warm_up

CONNECTIONS = 16


def loop_seconds(daemon: Daemon) -> float:
    """CPU time of the main thread, which runs the one event loop."""
    return int(Path(f"/proc/{daemon.pid}/schedstat").read_text().split()[0]) / 1e9


def one_round(daemon: Daemon, duration: str, workers: int) -> tuple[float, float, float]:
    """Signatures a second, and the CPU microseconds for each in the loop and in the workers."""
    loop_before, all_before = loop_seconds(daemon), daemon.cpu_seconds()
    report = sign(daemon, duration, CONCURRENCY * workers, CONNECTIONS)
    loop, everything = loop_seconds(daemon) - loop_before, daemon.cpu_seconds() - all_before
    return report["per_second"], loop * 1e6 / report["ok"], (everything - loop) * 1e6 / report["ok"]


def serial_row(bench: Bench, keys: Path) -> tuple[float, float, int]:
    """The timer slows the daemon, so the whole is measured without it."""
    options, load = ("--loops", 2), (bench.duration, 2 * CONCURRENCY, CONNECTIONS)
    with bench.daemon(*options, keys=[keys], workers=2) as daemon:
        warm_up(daemon)
        whole = min(daemon_us(daemon, *load) for _ in range(bench.rounds))
    env = {**bench.setting.env, "LD_PRELOAD": str(BUILD / "tests/time-locks.so")}
    timed = replace(bench, setting=replace(bench.setting, env=env))
    with timed.daemon(*options, keys=[keys], workers=2) as daemon:
        signatures = sum(sign(daemon, *load)["ok"] for _ in range(4 * bench.rounds))
    serial = int(re.findall(r"held for (\d+)", daemon.log())[-1]) / 1e3 / signatures
    return whole, serial, int(whole / serial)


def measure(bench: Bench) -> list[Table]:
    columns = ["RSA-2048 key", "Workers", "Signatures/s", "Loop, µs", "Workers, µs"]
    columns += ["Loop's limit, /s", "Workers it can feed"]
    table = Table("workers", f"Workers and the event loop, over {CONNECTIONS} connections", columns)
    columns = ["RSA-2048 key", "A request, µs", "Under any lock, µs", "Cores it allows"]
    serial = Table("serial", "The serial share, with two loops and two workers", columns)
    cores = len(os.sched_getaffinity(0))
    for label, keys in (
        ("one ordinary key", bench.keys.ordinary().key),
        ("8 exponents from 65537", bench.keys.family().private),
        ("16 exponents from 3", bench.keys.family(count=16, min_exponent=3).private),
    ):
        for workers in (2**power for power in range(cores.bit_length())):
            with bench.daemon("--loops", 1, keys=[keys], workers=workers) as daemon:
                warm_up(daemon)
                rounds = [one_round(daemon, bench.duration, workers) for _ in range(bench.rounds)]
            rate, loop_us, workers_us = map(statistics.median, zip(*rounds, strict=True))
            limits = (round(1e6 / loop_us, -3), int(workers_us / loop_us))
            table.add(label, workers, rate, loop_us, workers_us, *limits)
        serial.add(label, *serial_row(bench, keys))
    return [table, serial]
