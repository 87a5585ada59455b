"""Each kernel and tree method alone: full passes with blinding and check, but no socket."""

from common import Bench, Table
from load import arithmetic

TREES = ("inversion-free", "delayed-division")
BATCHES = (1, 4, 8, 16)


def measure(bench: Bench) -> list[Table]:
    columns = ["Kernel", "Tree", "Lone request", *(f"b={batch}" for batch in BATCHES)]
    table = Table("kernels", "RSA-2048 with exponents from 3, times OpenSSL's speed", columns)
    for kernel, tree in [(bench.setting.kernel, TREES[0]), *(("gmp", tree) for tree in TREES)]:
        runs = [
            arithmetic(
                *(bench, "--kernel", kernel, "--tree", tree, "--batch", batch),
                *("--min-exponent", 3 if batch > 1 else 65537),
            )
            for batch in BATCHES
        ]
        lone = runs[0]["openssl_us_per_op"] / runs[0]["lone_us_per_op"]
        table.add(str(runs[0]["kernel"]), tree, lone, *(figures["ratio"] for figures in runs))
    return [table]
