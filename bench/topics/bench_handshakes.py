"""Full handshakes in a saturated nginx: ECDSA in and out of the daemon, TLS 1.2 and RSA-4096."""

from common import Bench, Table
from nginx import certificate
from servers import ECDHE, KEY_EXCHANGE, TLS_1_3, Server, ServerGroup, get_group, measure_saturated


def add_rows(bench: Bench, table: Table, unmodified: Server, servers: dict[str, Server]) -> None:
    samples = measure_saturated(bench, {"unmodified": unmodified, **servers})
    unmodified_us = samples.pop("unmodified").cpu_us
    for name, ours in samples.items():
        table.add(name, unmodified_us, ours.nginx_us, ours.daemon_us, unmodified_us / ours.cpu_us)


def add_ecdsa_rows(bench: Bench, table: Table) -> None:
    key, reference = bench.keys.elliptic(), bench.folder / "ecdsa.ref"
    with ServerGroup(bench) as group:
        daemon = group.start_daemon(key.key)
        reference.write_bytes(daemon.cli("keyref", key.crt).stdout)
        with_key, with_reference = certificate(key.crt, key.key), certificate(key.crt, reference)
        servers = {
            "TLS 1.3, P-256 in nginx": group.start(f"batchrsa on; {with_key}", key.crt),
            "TLS 1.3, P-256 in the daemon": group.start(
                f"batchrsa on; {with_reference}", key.crt, daemon
            ),
        }
        add_rows(bench, table, group.start(with_key, key.crt), servers)


def measure(bench: Bench) -> list[Table]:
    table = Table(
        "handshakes",
        f"CPU time for a handshake in a saturated nginx, with {get_group()} in TLS 1.3",
        ("Handshake and key", "Unmodified, µs", "nginx, µs", "Daemon, µs", "Times unmodified"),
    )
    add_ecdsa_rows(bench, table)
    for name, protocol, family in (
        ("TLS 1.3, an RSA-4096 family from e=3", TLS_1_3, bench.keys.family(4096, min_exponent=3)),
        ("TLS 1.2 ECDHE, a default family", ECDHE, bench.keys.family()),
        ("TLS 1.2 RSA key exchange, a default family", KEY_EXCHANGE, bench.keys.family()),
    ):
        with ServerGroup(bench, protocol) as group:
            servers = {name: group.start_batching(family)}
            add_rows(bench, table, group.start_unmodified(family), servers)
    return [table]
