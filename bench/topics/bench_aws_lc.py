"""nginx on AWS-LC: as a peer of the module on OpenSSL, and with the module.

Speed-ups are over the same nginx with its own RSA-2048 key.
"""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import nginx
from common import Bench, Cell, Table
from delayed_link import LinkUnavailableError, open_link
from harness import BUILD, LOADGEN
from servers import (
    HYBRID_GROUP,
    Sample,
    Server,
    ServerGroup,
    Stack,
    get_group,
    measure_poisson,
    measure_saturated,
)

PREFIX = Path(os.environ.get("BATCHRSA_AWS_LC", BUILD / "aws-lc"))
AWS_LC_STACK = Stack(
    PREFIX / "sbin/nginx",
    PREFIX / "lib/nginx/ngx_http_batchrsa_module.so",
    Path(os.environ.get("BATCHRSA_HYBRID_LOADGEN", LOADGEN)),
    HYBRID_GROUP,
)
ROUND_TRIP_MS = 40
POISSON_LOAD = 0.5
RSA, ECDSA = "Unmodified, RSA-2048", "Unmodified, ECDSA P-256"


@dataclass(frozen=True)
class Case:
    name: str
    member_count: int
    prime_count: int


CASES = (
    Case("Ordinary key", 1, 2),
    Case("Three primes", 1, 3),
    Case("Default family", 8, 2),
)


def start_unmodified_servers(group: ServerGroup) -> dict[str, Server]:
    ecdsa = group.bench.keys.elliptic()
    return {
        RSA: group.start_unmodified(group.bench.keys.family(count=1)),
        ECDSA: group.start(nginx.certificate(ecdsa.crt, ecdsa.key), ecdsa.crt),
    }


def start_batching_servers(group: ServerGroup) -> dict[str, Server]:
    store = group.bench.keys
    return {
        case.name: group.start_batching(
            store.family(count=case.member_count, primes=case.prime_count)
        )
        for case in CASES
    }


def start_all_servers(group: ServerGroup) -> dict[str, Server]:
    return start_unmodified_servers(group) | start_batching_servers(group)


def describe_fixture() -> str:
    return f"nginx {'.'.join(map(str, nginx.version(AWS_LC_STACK.nginx)))} on AWS-LC"


def measure_peer(bench: Bench) -> Table:
    """Both libraries use the installed OpenSSL's best group, and the same client."""
    peer_stack = Stack(AWS_LC_STACK.nginx)
    with ServerGroup(bench) as openssl, ServerGroup(bench, stack=peer_stack) as aws_lc:
        groups = {"AWS-LC": start_unmodified_servers(aws_lc), "OpenSSL": start_all_servers(openssl)}
        servers = {
            (library, name): server
            for library, group in groups.items()
            for name, server in group.items()
        }
        samples = measure_saturated(bench, servers)
    table = Table(
        "aws-lc-peer",
        f"CPU time for a TLS 1.3 handshake with {get_group()} at saturation, against unmodified "
        f"{describe_fixture()}",
        ("Server", "Library", "CPU, µs", "Times AWS-LC with RSA", "Times AWS-LC with ECDSA"),
    )
    for (library, name), sample in samples.items():
        speedups = (samples["AWS-LC", peer].cpu_us / sample.cpu_us for peer in (RSA, ECDSA))
        table.add(name, library, sample.cpu_us, *speedups)
    return table


def build_module_table(name: str, load: str, samples: Mapping[str, Sample]) -> Table:
    table = Table(
        name,
        f"CPU time for a TLS 1.3 handshake with {HYBRID_GROUP} in {describe_fixture()}, {load}",
        (
            *("Server", "nginx, µs", "Daemon, µs", "Times unmodified RSA"),
            "nginx's share over unmodified ECDSA",
        ),
    )
    for server_name, sample in samples.items():
        cells: list[Cell] = ["", samples[RSA].cpu_us / sample.cpu_us, ""]
        if server_name not in (RSA, ECDSA):
            cells[0] = sample.daemon_us
            cells[2] = sample.nginx_us / samples[ECDSA].cpu_us
        table.add(server_name, sample.nginx_us, *cells)
    return table


def measure_module(bench: Bench) -> list[Table]:
    with ServerGroup(bench, stack=AWS_LC_STACK) as group:
        saturated = measure_saturated(bench, start_all_servers(group))
    tables = [build_module_table("aws-lc-saturation", "at saturation", saturated)]

    rate = round(POISSON_LOAD * 1e6 / saturated[RSA].cpu_us)
    try:
        with (
            open_link(bench.folder, ROUND_TRIP_MS) as link,
            ServerGroup(bench, link=link, stack=AWS_LC_STACK) as group,
        ):
            # An open loop needs longer rounds, since it sends fewer requests.
            open_loop_bench = replace(bench, seconds=4 * bench.seconds)
            samples = measure_poisson(open_loop_bench, start_all_servers(group), rate)
    except LinkUnavailableError as error:
        print(f"The {ROUND_TRIP_MS} ms link is skipped: it {error}", file=sys.stderr)
        return tables
    load = f"with {rate:,} Poisson arrivals a second from {ROUND_TRIP_MS} ms away"
    return [*tables, build_module_table("aws-lc-poisson", load, samples)]


def measure(bench: Bench) -> list[Table]:
    if not Path(AWS_LC_STACK.nginx).exists():
        print("The topic aws_lc is skipped: `make aws-lc` needs cargo and cmake.", file=sys.stderr)
        return []
    return [measure_peer(bench), *measure_module(bench)]
