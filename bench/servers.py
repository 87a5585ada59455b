"""nginx servers for the handshake benchmarks, and the CPU time that a load costs them."""

import contextlib
import functools
import os
import statistics
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from common import Bench
from delayed_link import Link
from harness import LOADGEN, NGINX_MODULE, Argument, Daemon, Family, free_port, run
from nginx import NGINX, OPEN_SOCKET, Nginx, batching, certificate, server

CONNECTION_COUNT = 128
HYBRID_GROUP = "X25519MLKEM768"
TLS_1_3 = ("--tls-version", "1.3", "--cipher", "TLS_AES_128_GCM_SHA256")
ECDHE = ("--tls-version", "1.2", "--cipher", "ECDHE-RSA-AES128-GCM-SHA256", "--group", "X25519")
KEY_EXCHANGE = ("--tls-version", "1.2", "--cipher", "AES128-GCM-SHA256", "--group", "X25519")
# A stall of the host can make the daemon shed a few requests of an open loop.
MAX_FAILED_FRACTION = 0.02


@functools.cache
def get_group() -> str:
    """The key exchange group for TLS 1.3: what browsers send, if this OpenSSL has it."""
    available = run("openssl", "list", "-tls-groups", check=False).text
    default = HYBRID_GROUP if HYBRID_GROUP in available else "X25519"
    return os.environ.get("BATCHRSA_GROUP", default)


@dataclass(frozen=True)
class Stack:
    """The programs of a measurement, and their key exchange group for TLS 1.3."""

    nginx: str | Path = NGINX
    module: Path = NGINX_MODULE
    loadgen: Path = LOADGEN
    group: str = field(default_factory=get_group)


@dataclass(frozen=True)
class Sample:
    """CPU times and the median latency of one handshake, in microseconds."""

    nginx_us: float
    daemon_us: float
    latency_us: float

    @property
    def cpu_us(self) -> float:
        return self.nginx_us + self.daemon_us


@dataclass
class Server:
    """An nginx with one worker. `protocol` holds the load generator's options for a handshake."""

    port: int
    trusted: Path
    nginx: Nginx
    daemon: Daemon | None
    protocol: Sequence[str]
    link: Link | None
    stack: Stack
    client_prefix: Sequence[Argument] = ()

    def _get_cpu_seconds(self) -> tuple[float, float]:
        return self.nginx.cpu_seconds(), self.daemon.cpu_seconds() if self.daemon else 0.0

    def measure(self, *load: Argument) -> Sample:
        host = self.link.server.address if self.link else "127.0.0.1"
        before = self._get_cpu_seconds()
        with self.link.client.enter() if self.link else contextlib.nullcontext():
            result = run(
                *(
                    *self.client_prefix,
                    self.stack.loadgen,
                    "--tls",
                    f"{host}:{self.port}",
                    "--json",
                ),
                *("--sni", "localhost", "--ca", self.trusted, "--timeout", "100s"),
                *("--group", self.stack.group, *self.protocol, *load),
                check=False,
            )
        after = self._get_cpu_seconds()
        if not result.stdout:
            raise RuntimeError(f"the load generator failed: {result.stderr}")
        report = result.json()
        if report["wrong"] or report["failed"] > MAX_FAILED_FRACTION * report["ok"]:
            raise RuntimeError(f"handshakes failed: {report}\n{self.nginx.log()[-2000:]}")
        if report["failed"]:
            print(f"Some handshakes failed: {report['errors']}", file=sys.stderr)
        nginx_us, daemon_us = (
            (end - start) * 1e6 / report["ok"] for start, end in zip(before, after, strict=True)
        )
        return Sample(nginx_us, daemon_us, report["p50_us"])

    def saturate(self) -> None:
        """Moves the server and its client to one core, where the server has the idle priority.

        A client's side of a handshake can cost more than the server's, and on equal terms it
        would not keep the server busy. Only root could undo this, so such measurements come last.
        """
        core = max(os.sched_getaffinity(0))
        self.client_prefix = ("taskset", "--cpu-list", core)
        for pid in (self.nginx.worker, *([self.daemon.pid] if self.daemon else [])):
            for thread_id in map(int, os.listdir(f"/proc/{pid}/task")):
                os.sched_setaffinity(thread_id, {core})
                os.sched_setscheduler(thread_id, os.SCHED_IDLE, os.sched_param(0))


@dataclass
class ServerGroup:
    """Starts servers, each with a daemon of its own if it needs one. `with` stops them."""

    bench: Bench
    protocol: Sequence[str] = TLS_1_3
    link: Link | None = None
    extra_directives: str = ""
    stack: Stack = field(default_factory=Stack)
    _exit_stack: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def __enter__(self) -> ServerGroup:
        return self

    def __exit__(self, *exception: object) -> None:
        self._exit_stack.close()

    def start_daemon(self, keys: Path, *options: Argument, workers: int | None = None) -> Daemon:
        name = f"batchrsad{free_port()}"
        daemon = self.bench.daemon(*OPEN_SOCKET, *options, keys=[keys], workers=workers, name=name)
        return self._exit_stack.enter_context(daemon)

    def start(self, directives: str, trusted: Path, daemon: Daemon | None = None) -> Server:
        """Returns once the server has completed some handshakes, as a warm-up."""
        port = free_port()
        groups = ":".join(dict.fromkeys([self.stack.group, "X25519"]))
        settings = f"ssl_ecdh_curve {groups}; ssl_session_tickets off; ssl_session_cache off;"
        if self.link:
            settings += f"listen {self.link.server.address}:{port} ssl;"
        nginx = Nginx(
            self.bench.folder,
            name=f"nginx{port}",
            module="batchrsa on" in directives,
            http=server(port, settings, self.extra_directives, directives),
            log_level="warn",
            connections=4096,
            env=self.bench.setting.env,
            program=self.stack.nginx,
            module_path=self.stack.module,
        )
        with self.link.server.enter() if self.link else contextlib.nullcontext():
            self._exit_stack.enter_context(nginx)
        started = Server(port, trusted, nginx, daemon, self.protocol, self.link, self.stack)
        started.measure("--concurrency", CONNECTION_COUNT // 4, "--requests", CONNECTION_COUNT)
        return started

    def start_unmodified(self, family: Family) -> Server:
        return self.start(certificate(family[0].crt, family[0].key), family.public)

    def start_batching(
        self, family: Family, *daemon_options: Argument, workers: int | None = None
    ) -> Server:
        daemon = self.start_daemon(family.private, *daemon_options, workers=workers)
        return self.start(batching(daemon.socket, family), family.public, daemon)


def _measure_rounds[K](
    servers: Mapping[K, Server], loads: Iterable[Sequence[Argument]]
) -> dict[K, Sample]:
    """Each load is one round, in which all servers run. Returns each server's medians."""
    rounds = [{name: each.measure(*load) for name, each in servers.items()} for load in loads]
    return {
        name: Sample(
            statistics.median(samples[name].nginx_us for samples in rounds),
            statistics.median(samples[name].daemon_us for samples in rounds),
            statistics.median(samples[name].latency_us for samples in rounds),
        )
        for name in servers
    }


def measure_poisson[K](bench: Bench, servers: Mapping[K, Server], rate: float) -> dict[K, Sample]:
    """In a round, all servers get the same arrival times."""
    load = ("--rate", round(rate, 1), "--requests", max(1, round(rate * bench.seconds)))
    return _measure_rounds(servers, [(*load, "--seed", seed) for seed in range(bench.rounds)])


def measure_closed_loop[K](
    bench: Bench, servers: Mapping[K, Server], connection_count: int = CONNECTION_COUNT
) -> dict[K, Sample]:
    load = ("--concurrency", connection_count, "--duration", bench.duration)
    return _measure_rounds(servers, [load] * bench.rounds)


def measure_saturated[K](bench: Bench, servers: Mapping[K, Server]) -> dict[K, Sample]:
    """No other measurement may follow on these servers: see Server.saturate()."""
    for each in servers.values():
        each.saturate()
    return measure_closed_loop(bench, servers)
