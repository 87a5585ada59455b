"""Other work than nginx's: elliptic keys in the daemon, Java on PKCS #11, and files in bulk."""

import contextlib
import resource
import shutil
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from common import Bench, Table
from harness import PKCS11_MODULE, Daemon, cpu_seconds, environment, run
from load import daemon_us, warm_up

CURVES = {"P-256": "ecdsap256", "P-384": "ecdsap384", "ED25519": "ed25519"}
FILES = 2000
JAVA_ROUND = 3200


def openssl_us(algorithm: str) -> tuple[float, float]:
    """To sign, and to verify."""
    report = run("openssl", "speed", "-mr", "-seconds", 1, algorithm).text
    fields = next(line for line in report.splitlines() if line.startswith("+F")).split(":")
    return 1e6 / float(fields[-2]), 1e6 / float(fields[-1])


def elliptic_rows(bench: Bench, table: Table) -> None:
    for curve, algorithm in CURVES.items():
        with bench.daemon(keys=[bench.keys.elliptic(curve).key]) as daemon:
            warm_up(daemon)
            rounds = [
                (daemon_us(daemon, bench.duration), *openssl_us(algorithm))
                for _ in range(bench.rounds)
            ]
        ours, sign, verify = map(min, zip(*rounds, strict=True))
        table.add(f"{curve} in the daemon", ours, "OpenSSL's signature", sign, ours / sign)
        if curve == "ED25519":
            both = sign + verify
            table.add("The same", ours, "OpenSSL's signature and check", both, ours / both)


@contextlib.contextmanager
def java(key: Path, daemon: Daemon, certificates: Path) -> Iterator[Callable[[], float]]:
    env = environment({"BATCHRSA_SOCKET": daemon.socket, "BATCHRSA_CERTIFICATES": certificates})
    command = ("java", Path(__file__).with_name("Signer.java"), key)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as jvm:

        def one_round() -> float:
            assert jvm.stdin is not None
            assert jvm.stdout is not None
            before = cpu_seconds(jvm.pid) + daemon.cpu_seconds()
            jvm.stdin.write(b"%d\n" % JAVA_ROUND)
            jvm.stdin.flush()
            assert jvm.stdout.readline() == b"done\n"
            return (cpu_seconds(jvm.pid) + daemon.cpu_seconds() - before) * 1e6 / JAVA_ROUND

        for _ in range(3):  # until it has compiled its code
            one_round()
        yield one_round


def java_row(bench: Bench, table: Table) -> None:
    key, der, certificates = bench.keys.ordinary(), bench.folder / "der", bench.folder / "crt"
    run("openssl", "pkcs8", "-topk8", "-nocrypt", "-in", key.key, "-outform", "der", "-out", der)
    certificates.mkdir()
    shutil.copy(key.crt, certificates / "site.pem")
    with (
        bench.daemon(keys=[key.key]) as daemon,
        java(der, daemon, certificates) as own,
        java(PKCS11_MODULE, daemon, certificates) as module,
    ):
        ours, theirs = bench.interleaved({"ours": module, "theirs": own}, pick=min).values()
    table.add("Java, 64 threads, an ordinary key", ours, "Java's own RSA", theirs, ours / theirs)


def sign_files(daemon: Daemon, public: Path, files: list[Path]) -> float:
    def spent() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return children.ru_utime + children.ru_stime + daemon.cpu_seconds()

    for file in files:
        file.with_suffix(".sig").unlink(missing_ok=True)
    before = spent()
    daemon.cli("sign", "--key", public, "--padding", "pkcs1", *files)
    return (spent() - before) * 1e6 / len(files)


def bulk_row(bench: Bench, table: Table) -> None:
    key = bench.keys.ordinary(primes=3)
    files = [bench.folder / str(number) for number in range(FILES)]
    for file in files:
        file.write_text(file.name)
    with bench.daemon(keys=[key.key]) as daemon:
        contenders: dict[str, Callable[[], float]] = {
            "ours": partial(sign_files, daemon, key.crt, files),
            "theirs": lambda: openssl_us("rsa2048")[0],
        }
        ours, theirs = bench.interleaved(contenders, pick=min).values()
    table.add(f"{FILES:,} files, three primes", ours, "OpenSSL's RSA-2048", theirs, ours / theirs)


def measure(bench: Bench) -> list[Table]:
    columns = ["Work", "CPU, µs", "Against", "Its CPU, µs", "Ratio"]
    table = Table("programs", "CPU time for one signature under load", columns)
    elliptic_rows(bench, table)
    java_row(bench, table)
    bulk_row(bench, table)
    return [table]
