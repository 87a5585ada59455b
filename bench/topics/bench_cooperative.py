"""Cooperating clients: CPU time for a TLS 1.2 handshake with RSA key exchange, in each mode.

A small machine cannot run enough of these clients to keep a server busy. So they come in bursts:
all say hello, their key exchanges pile up while nginx's worker is stopped, and then it runs. Each
client checks the server's Finished. The client's cost is that of batchrsa-loadgen, run apart.
"""

import contextlib
import os
import signal
import statistics
from dataclasses import dataclass, field

from common import Bench, Table, openssl_us
from cooperating import LOAD_MODULE, Client, aided_key, offer, one_certificate
from harness import LOADGEN, Daemon, Family, free_port, run
from nginx import OPEN_SOCKET, Nginx, batching, certificate, server

BURST = 256
BURSTS_PER_SECOND = 8  # of --seconds, in each round
CLIENT_HANDSHAKES = 256
SETTINGS = "ssl_session_tickets off; ssl_session_cache off; batchrsa_timeout 10m;"
# One handshake that waits for ever is overload, so a puzzle always has its most bits.
PUZZLES = "batchrsa_puzzles on; batchrsa_overload 1; batchrsa_puzzle_max_bits"


@dataclass
class Case:
    keys: Family
    lines: str
    cooperating: bool = True
    wrong_solution: bool = False
    port: int = field(default_factory=free_port)
    # CPU microseconds for a handshake, in each burst.
    nginx: list[float] = field(default_factory=list)
    daemon: list[float] = field(default_factory=list)
    # The powers take Python long, so clients with the same certificate and terms share them.
    models: dict[tuple[bytes, int], Client] = field(default_factory=dict)

    @property
    def both(self) -> list[float]:
        return [sum(pair) for pair in zip(self.nginx, self.daemon, strict=True)]

    def greet(self) -> Client:
        client = Client(self.port, offer() if self.cooperating else None)
        kind = (client.certificate_der, client.terms.exponent)
        if kind not in self.models:
            self.models[kind] = client.prepare()
        client.imitate(self.models[kind])
        if self.wrong_solution:
            client.solution = bytes(32)
        return client

    def burst(self, nginx: Nginx, daemon: Daemon) -> None:
        worker = nginx.worker
        before = nginx.cpu_seconds(), daemon.cpu_seconds()
        clients = [self.greet() for _ in range(BURST)]
        os.kill(worker, signal.SIGSTOP)
        try:
            for client in clients:
                client.send()
        finally:
            os.kill(worker, signal.SIGCONT)
        assert all((client.outcome() is not None) == self.wrong_solution for client in clients)
        nginx.wait_for(lambda: is_asleep(worker), "the worker to close them all")
        self.nginx.append((nginx.cpu_seconds() - before[0]) * 1e6 / BURST)
        self.daemon.append((daemon.cpu_seconds() - before[1]) * 1e6 / BURST)

    def client_us(self, bench: Bench) -> float:
        role = ("--cooperative", "all", "--min-exponent", 3)
        report = run(
            *(LOADGEN, "--tls", f"127.0.0.1:{self.port}", "--sni", "localhost", "--json"),
            *("--ca", self.keys.public, "--cipher", "AES128-GCM-SHA256", "--timeout", "60s"),
            *(role if self.cooperating else ()),
            *("--requests", CLIENT_HANDSHAKES, "--concurrency", 8),
            env=bench.setting.env,
        ).json()
        return float(report["loadgen_cpu_us"])


def is_asleep(pid: int) -> bool:
    with open(f"/proc/{pid}/stat") as stat:
        return ") S " in stat.read()


def change(samples: list[float], baseline: list[float]) -> str:
    """The median over bursts that ran side by side."""
    ratios = [ours / theirs for ours, theirs in zip(samples, baseline, strict=True)]
    return f"{statistics.median(ratios) - 1:+.1%}"


@dataclass(frozen=True)
class FamilyCases:
    name: str
    rotated: Case
    single: Case
    hinted: Case


def family_cases(daemon: Daemon, family: Family) -> FamilyCases:
    single = batching(daemon.socket, [family[0]]) + one_certificate(family)
    return FamilyCases(
        f"8 exponents from {family[0].exponent}",
        rotated=Case(family, batching(daemon.socket, family), cooperating=False),
        single=Case(family, single),
        hinted=Case(family, single + "batchrsa_sibling_powers on;"),
    )


def family_table(bench: Bench, families: list[FamilyCases]) -> Table:
    table = Table(
        "cooperative-family",
        "One certificate and sibling powers, RSA-2048",
        (
            *("Keys", "Mode", "nginx, µs", "Daemon, µs"),
            *("Both, against the row above", "Daemon, against the row above", "Client, µs"),
        ),
    )
    for family in families:
        for mode, case, above in (
            ("Rotated certificates", family.rotated, None),
            ("One certificate", family.single, family.rotated),
            ("and sibling powers", family.hinted, family.single),
        ):
            table.add(
                *(family.name, mode, statistics.median(case.nginx), statistics.median(case.daemon)),
                change(case.both, above.both) if above else "",
                change(case.daemon, above.daemon) if above else "",
                case.client_us(bench),
            )
    return table


def aided_table(bench: Bench, rsa_us: float, plain: Case, aided: Case) -> Table:
    table = Table(
        "cooperative-aided",
        "Client-aided RSA-2048",
        ("Client", "OpenSSL's RSA, µs", "Daemon, µs", "Times OpenSSL", "nginx, µs", "Client, µs"),
    )
    for name, case in ("Ordinary", plain), ("Aiding", aided):
        ours, nginx = statistics.median(case.daemon), statistics.median(case.nginx)
        table.add(name, rsa_us, ours, rsa_us / ours, nginx, case.client_us(bench))
    return table


def puzzle_table(bench: Bench, stock: Case, right: Case, wrong: Case, hard: Case) -> Table:
    table = Table(
        "cooperative-puzzles",
        "Puzzles, RSA-2048 with 8 exponents from 65537",
        ("Handshake", "nginx, µs", "Daemon, µs", "Client, µs"),
    )
    for name, case, client in (
        ("No puzzle, and nginx holds the key", stock, stock.client_us(bench)),
        ("Right solution (the client's time is for 16 bits)", right, hard.client_us(bench)),
        ("Wrong solution", wrong, ""),
    ):
        assert isinstance(client, str | float)
        table.add(name, statistics.median(case.nginx), statistics.median(case.daemon), client)
    return table


def measure(bench: Bench) -> list[Table]:
    usual, small = bench.keys.family(), bench.keys.family(min_exponent=3)
    split = aided_key(bench.folder / "aided")
    keys = [usual.private, small.private, split.private]
    daemon = bench.daemon(*OPEN_SOCKET, "--cooperative", keys=keys)

    families = [family_cases(daemon, usual), family_cases(daemon, small)]
    aiding = batching(daemon.socket, split) + "batchrsa_client_aided always;"
    plain, aided = Case(split, aiding, cooperating=False), Case(split, aiding)
    stock = Case(usual, certificate(usual[0].crt, usual[0].key), cooperating=False)
    # The server's work is the same for any number of bits, and Python is quick with one.
    right = Case(usual, f"{families[0].single.lines} {PUZZLES} 1;")
    wrong = Case(usual, right.lines, wrong_solution=True)
    hard = Case(usual, f"{families[0].single.lines} {PUZZLES} 16;")
    stuck = Case(usual, batching(bench.folder / "absent.sock", usual), cooperating=False)

    cases = [case for each in families for case in (each.rotated, each.single, each.hinted)]
    cases += [plain, aided, stock, right, wrong]
    servers = "".join(server(case.port, SETTINGS, case.lines) for case in (*cases, hard, stuck))
    env = bench.setting.env
    with (
        daemon,
        Nginx(bench.folder, log_level="crit", env=env, main=LOAD_MODULE, http=servers) as nginx,
        contextlib.closing(stuck.greet()) as waiting,
    ):
        waiting.send()
        rsa_samples = []
        for _ in range(bench.rounds):
            rsa_samples.append(openssl_us(bench.setting))
            for _ in range(max(1, round(BURSTS_PER_SECOND * bench.seconds))):
                for case in cases:
                    case.burst(nginx, daemon)
        hinted = [family["hinted_passes"] for family in daemon.status()["families"]]
        assert sum(count > 0 for count in hinted) == len(families), "the hints went unused"
        return [
            family_table(bench, families),
            aided_table(bench, statistics.median(rsa_samples), plain, aided),
            puzzle_table(bench, stock, right, wrong, hard),
        ]
