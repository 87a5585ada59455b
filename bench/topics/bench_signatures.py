"""The daemon's CPU time for a signature at saturation, against OpenSSL and peers."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import peers
from common import AVX2_ONLY, Bench, Table, openssl_us
from harness import BATCHRSA, Daemon, KeyStore, run
from load import daemon_us, warm_up
from manykeys import many_keys

OPENSSL, OURS = "openssl", "batchrsad"
KERNELS = ("avx512", "avx2", "neon", "scalar")


@dataclass(frozen=True)
class Case:
    bits: int
    exponents: int = 1
    first_exponent: int = 3
    primes: int = 2
    moduli: int = 1

    @property
    def label(self) -> str:
        size = f"RSA-{self.bits}" + (f", {self.primes} primes" if self.primes > 2 else "")
        if self.moduli > 1:
            return f"{size}, {self.moduli} ordinary keys"
        if self.exponents == 1:
            return f"{size}, one ordinary key"
        return f"{size}, {self.exponents} exponents from {self.first_exponent}"

    def keys(self, store: KeyStore) -> Path:
        if self.moduli > 1:
            return many_keys(store, self.moduli)
        if self.exponents == 1:
            return store.ordinary(self.bits, primes=self.primes).key
        return store.family(self.bits, self.exponents, self.first_exponent, self.primes).private


CASES = (
    Case(2048),
    Case(2048, moduli=100),
    Case(2048, primes=3),
    Case(2048, exponents=8, first_exponent=65537),
    Case(2048, exponents=8),
    Case(2048, exponents=16),
    Case(2048, exponents=16, primes=3),
    Case(3072),
    Case(3072, primes=3),
    Case(3072, exponents=8),
    Case(4096),
    Case(4096, exponents=8),
)


def runs_here(kernel: str) -> bool:
    trial = (BATCHRSA, "speed", "--kernel", kernel, "--batch", 1, "--duration", "1ms")
    return run(*trial, check=False).returncode == 0


def best_rounds(
    bench: Bench, daemons: Mapping[str, Daemon], others: Mapping[str, Callable[[], float]]
) -> dict[str, float]:
    """A busy neighbour only ever adds time, and short rounds are the likeliest to escape it."""
    contenders = dict(others)
    for label, daemon in daemons.items():
        warm_up(daemon)
        contenders[label] = partial(daemon_us, daemon, bench.duration)
    return bench.interleaved(contenders, pick=min)


def measure_size(bench: Bench, bits: int, table: Table) -> dict[str, float]:
    """Adds the rows of one key size, and returns the times of the peers and an ordinary key."""
    libraries = {OPENSSL: peers.INSTALLED_OPENSSL, **peers.found()}
    timers = {name: peers.timer(bench, bits, program) for name, program in libraries.items()}
    with contextlib.ExitStack() as stack:
        daemons = {
            case.label: stack.enter_context(
                bench.daemon(keys=[case.keys(bench.keys)], name=f"d{index}")
            )
            for index, case in enumerate(CASES)
            if case.bits == bits
        }
        cost = best_rounds(bench, daemons, timers)
        for label, daemon in daemons.items():
            ours, theirs = cost[label], cost[OPENSSL]
            table.add(label, theirs, ours, theirs / ours, daemon.resident_bytes(peak=True) / 1e6)
    return {**{name: cost[name] for name in libraries}, OURS: cost[Case(bits).label]}


def peers_table(bench: Bench, costs: Mapping[int, Mapping[str, float]]) -> Table:
    columns = ["Signer", "Version", *(f"RSA-{bits}, µs" for bits in costs)]
    columns += [f"RSA-{bits}, times OpenSSL" for bits in costs]
    table = Table("peers", "CPU time for one signature with an ordinary key", columns)
    programs = {OPENSSL: peers.INSTALLED_OPENSSL, **peers.found()}
    versions = {name: peers.version(bench, program) for name, program in programs.items()}
    for name, version in {**versions, OURS: ""}.items():
        times = [cost[name] for cost in costs.values()]
        table.add(name, version, *times, *(cost[OPENSSL] / cost[name] for cost in costs.values()))
    return table


def kernels_table(bench: Bench) -> Table:
    """As on a processor without IFMA, so that is hidden from OpenSSL."""
    columns = ["Kernel", "OpenSSL, µs", "Daemon, µs", "Times OpenSSL"]
    table = Table("by-kernel", "One ordinary RSA-2048 key, with no IFMA on either side", columns)
    kernels = [kernel for kernel in KERNELS if runs_here(kernel)]
    keys = [bench.keys.ordinary().key]
    with contextlib.ExitStack() as stack:
        daemons = {}
        for kernel in kernels:
            forced = replace(bench, setting=replace(AVX2_ONLY, kernel=kernel))
            daemons[kernel] = stack.enter_context(forced.daemon(keys=keys, name=kernel))
        openssl = peers.timer(replace(bench, setting=AVX2_ONLY), 2048)
        cost = best_rounds(bench, daemons, {OPENSSL: openssl})
    for kernel in kernels:
        table.add(kernel, cost[OPENSSL], cost[kernel], cost[OPENSSL] / cost[kernel])
    return table


def measure(bench: Bench) -> list[Table]:
    bench = replace(bench, rounds=2 * bench.rounds, seconds=bench.seconds / 2)
    columns = ["Key", "OpenSSL, µs", "Daemon, µs", "Times OpenSSL", "Peak resident, MB"]
    table = Table("signatures", "CPU time for one signature at saturation", columns)
    costs = {bits: measure_size(bench, bits, table) for bits in (2048, 3072, 4096)}

    ecdsa = Table("ecdsa", "For scale", ["Key", "OpenSSL, µs", "Times OpenSSL's RSA-2048"])
    ecdsa_us = openssl_us(bench.setting, "ecdsap256")
    ecdsa.add("ECDSA P-256, no socket", ecdsa_us, costs[2048][OPENSSL] / ecdsa_us)
    return [table, peers_table(bench, costs), kernels_table(bench), ecdsa]
