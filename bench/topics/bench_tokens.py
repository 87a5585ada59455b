"""RS256 tokens per CPU-second in Go: through the daemon, and with crypto/rsa."""

from common import Bench, Table
from harness import ROOT, Daemon, run
from load import CONCURRENCY, warm_up


def measure(bench: Bench) -> list[Table]:
    program = bench.folder / "tokenbench"
    run("go", "build", "-o", program, "./internal/tokenbench", cwd=ROOT / "client-lib/go")
    family = bench.keys.family()
    command = (program, "-duration", bench.duration)

    def stock() -> float:
        report = run(*command, "-private", family[0].key).json()
        return float(report["tokens"] / report["cpu_seconds"])

    def batched(daemon: Daemon, goroutines: int) -> float:
        before = daemon.cpu_seconds()
        options = ("-public", family[0].crt, "-goroutines", goroutines)
        report = run(*command, *options, env={"BATCHRSA_SOCKET": daemon.socket}).json()
        return float(report["tokens"] / (report["cpu_seconds"] + daemon.cpu_seconds() - before))

    with bench.daemon(keys=[family.private]) as daemon:
        warm_up(daemon)
        rates = bench.interleaved(
            {
                "crypto/rsa": stock,
                "batchrsa, 1 goroutine": lambda: batched(daemon, 1),
                "batchrsa, 32 goroutines": lambda: batched(daemon, 32),
                f"batchrsa, {CONCURRENCY} goroutines": lambda: batched(daemon, CONCURRENCY),
            }
        )
    version = run("go", "env", "GOVERSION").text.strip()
    table = Table(
        "tokens",
        f"RS256 tokens in {version}, client and daemon together, with a default family",
        ["Signer", "Tokens per CPU-second", "Times crypto/rsa"],
    )
    for name, rate in rates.items():
        table.add(name, rate, rate / rates["crypto/rsa"])
    return [table]
