"""What the benchmarks share.

A topic is a file bench_TOPIC.py that defines `measure(bench: Bench) -> list[Table]`.
`make bench TOPICS=TOPIC` runs it, and `make bench-record TOPICS=TOPIC` keeps its tables too.
"""

import platform
import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import Argument, Daemon, KeyStore, run

Cell = str | int | float


@dataclass(frozen=True)
class Setting:
    """The instructions that both sides may use: our kernel, and OpenSSL's environment."""

    name: str
    title: str
    kernel: str
    env: Mapping[str, str]


NATIVE = Setting("native", "native", "auto", {})
# Bit 21 of CPUID leaf 7's EBX is AVX-512 IFMA.
AVX2_ONLY = Setting("avx2", "AVX2 only", "avx2", {"OPENSSL_ia32cap": ":~0x200000"})


@dataclass
class Table:
    """`name` is the table's key in docs/results.json, and its marker in the docs."""

    name: str
    title: str
    columns: Sequence[str]
    rows: list[Sequence[Cell]] = field(default_factory=list)

    def add(self, *cells: Cell) -> None:
        assert len(cells) == len(self.columns)
        self.rows.append(cells)

    def markdown(self) -> str:
        cells = [list(self.columns), *([format_cell(cell) for cell in row] for row in self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        numeric = [
            index > 0 and all(re.fullmatch(r"[-+\d.,%]*", row[index]) for row in cells[1:])
            for index in range(len(widths))
        ]
        layout = list(zip(widths, numeric, strict=True))
        lines = [
            [
                cell.rjust(width) if right else cell.ljust(width)
                for cell, (width, right) in zip(row, layout, strict=True)
            ]
            for row in cells
        ]
        lines.insert(1, ["-" * (width - 1) + (":" if right else "-") for width, right in layout])
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_cell(cell: Cell) -> str:
    """Three significant digits: runs do not agree on more."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, int) or abs(cell) >= 100:
        return f"{cell:,.0f}"
    return f"{cell:.1f}" if abs(cell) >= 10 else f"{cell:.2f}"


def cpuinfo(name: str) -> str:
    """A field of the first processor in /proc/cpuinfo, or nothing where Linux does not give it."""
    found = re.search(rf"^{name}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else ""


def processor_model() -> str:
    if name := cpuinfo("model name"):
        return f"{name} (family {cpuinfo('cpu family')}, model {cpuinfo('model')})"
    return f"{platform.machine()} {cpuinfo('CPU part')}".strip()


def openssl_version() -> str:
    return " ".join(run("openssl", "version").text.split()[:2])


def machine() -> str:
    return f"{processor_model()} against {openssl_version()}"


def openssl_us(setting: Setting, algorithm: str = "rsa2048") -> float:
    """CPU microseconds for one signature by `openssl speed`, which divides by user time.

    It takes two seconds: one to sign and one to verify.
    """
    report = run("openssl", "speed", "-mr", "-seconds", 1, algorithm, env=setting.env).text
    summary = next(line for line in report.splitlines() if line.startswith("+F"))
    return 1e6 / float(summary.split(":")[3])


@dataclass(frozen=True)
class Bench:
    """What a topic is given. `folder` is its own temporary directory."""

    setting: Setting
    keys: KeyStore
    folder: Path
    rounds: int = 3
    seconds: float = 0.5

    @property
    def duration(self) -> str:
        """One round's length, as the load generator's --duration takes it."""
        return f"{round(self.seconds * 1000)}ms"

    def daemon(self, *options: Argument, workers: int | None = 1, **how: Any) -> Daemon:
        """A daemon in this setting, for use in `with`. With `workers=None` it has its default."""
        chosen = ("--kernel", self.setting.kernel, *(("--workers", workers) if workers else ()))
        return Daemon(self.folder, *chosen, *options, env=self.setting.env, **how)

    def interleaved[K](
        self,
        contenders: Mapping[K, Callable[[], float]],
        pick: Callable[[list[float]], float] = statistics.median,
    ) -> dict[K, float]:
        """Each one's median over the rounds, or another pick. Taking turns, all share any drift."""
        samples: dict[K, list[float]] = {name: [] for name in contenders}
        for _ in range(self.rounds):
            for name, measure in contenders.items():
                samples[name].append(measure())
        return {name: pick(values) for name, values in samples.items()}
