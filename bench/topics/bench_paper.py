"""Tables 1 and 2 of Shacham and Boneh, "Improving SSL Handshake Performance via Batching" (2001).

Each cell is our speed-up from batching, then the paper's in brackets.
"""

from collections.abc import Sequence
from dataclasses import replace

from common import Bench, Table
from load import arithmetic
from servers import ServerGroup, measure_closed_loop

# Table 1: milliseconds for a decryption, by batch size and then key size.
KEY_SIZES = (512, 768, 1024, 1536, 2048)
DECRYPTION_MS = {
    1: (1.53, 4.67, 8.38, 26.10, 52.96),
    2: (1.22, 3.09, 5.27, 15.02, 29.43),
    4: (0.81, 1.93, 3.18, 8.63, 16.41),
    8: (0.70, 1.55, 2.42, 6.03, 10.81),
}

# Table 2: handshakes a second with 1024-bit keys, by b of k and then concurrent connections.
LOADS = (16, 32, 48)
UNBATCHED_RATES = (105, 98, 98)
HANDSHAKE_RATES = {
    (2, 2): (149, 141, 134),
    (4, 4): (218, 201, 187),
    (4, 6): (215, 198, 185),
    (8, 8): (274, 248, 227),
}

# Debian's OpenSSL refuses 1024-bit keys at its default security level.
CIPHER = "AES128-GCM-SHA256:@SECLEVEL=0"
PROTOCOL = ("--tls-version", "1.2", "--cipher", CIPHER, "--group", "X25519")


def beside(ours: float, papers: float) -> str:
    return f"{ours:.2f} ({papers:.2f})"


def table_1(bench: Bench) -> Table:
    """The paper's method on GMP, against the same code without a batch."""

    def cost(bits: int, batch: int) -> float:
        method = ("--kernel", "gmp", "--tree", "delayed-division", "--min-exponent", 3)
        figures = arithmetic(bench, *method, "--bits", bits, "--batch", batch)
        # In units of the OpenSSL time that it took turns with, so that drift cancels.
        return 1 / figures["ratio"]

    columns = ["Batch", *(f"{bits} bits" for bits in KEY_SIZES)]
    table = Table("paper-1", "Table 1, the speed-up of a decryption", columns)
    unbatched = [cost(bits, 1) for bits in KEY_SIZES]
    for batch in (2, 4, 8):
        cells = zip(KEY_SIZES, unbatched, DECRYPTION_MS[1], DECRYPTION_MS[batch], strict=True)
        table.add(batch, *(beside(ours / cost(bits, batch), a / b) for bits, ours, a, b in cells))
    return table


def handshake_gains(bench: Bench, bits: int, b: int, k: int, loads: Sequence[int]) -> list[float]:
    """For each load, unmodified nginx's CPU time for a handshake over ours, with the daemon's."""
    family = bench.keys.family(bits, k, min_exponent=3)
    options = ("--allow-small-keys", "--policy", "fixed", "--batch", b)
    with ServerGroup(bench, PROTOCOL, extra_directives=f"ssl_ciphers {CIPHER};") as group:
        servers = {
            "unmodified": group.start_unmodified(family),
            "batchrsa": group.start_batching(family, *options, workers=1),
        }
        by_load = [measure_closed_loop(bench, servers, load) for load in loads]
    return [samples["unmodified"].cpu_us / samples["batchrsa"].cpu_us for samples in by_load]


def table_2(bench: Bench) -> Table:
    columns = ["Batch", *(f"1024 bits, load {load}" for load in LOADS), "2048 bits, load 48"]
    table = Table("paper-2", "Table 2, the speed-up of a handshake", columns)
    for (b, k), rates in HANDSHAKE_RATES.items():
        cells = zip(handshake_gains(bench, 1024, b, k, LOADS), rates, UNBATCHED_RATES, strict=True)
        table.add(
            f"{b} of {k}",
            *(beside(ours, rate / unbatched) for ours, rate, unbatched in cells),
            *handshake_gains(bench, 2048, b, k, LOADS[-1:]),
        )
    return table


def measure(bench: Bench) -> list[Table]:
    return [table_1(bench), table_2(replace(bench, seconds=bench.seconds / 2))]
