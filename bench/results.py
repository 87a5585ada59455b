"""Measured tables as one JSON file. They all come from one processor, so they can be compared."""

import dataclasses
import datetime
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import nginx
from common import NATIVE, Setting, Table, cpuinfo, openssl_version, processor_model
from harness import ROOT, run

# By family and model in /proc/cpuinfo: a virtual machine's model name seldom tells them apart.
NAMES = {
    ("6", "85"): "Skylake",
    ("6", "106"): "Ice Lake",
    ("6", "143"): "Sapphire Rapids",
    ("6", "207"): "Emerald Rapids",
    ("23", "1"): "Zen 1",
    ("23", "49"): "Zen 2",
    ("25", "1"): "Zen 3",
    ("25", "17"): "Zen 4",
    ("26", "2"): "Zen 5",
}
# The widest first, by their flags in /proc/cpuinfo.
VECTOR_UNITS = {"avx512ifma": "IFMA", "avx512f": "AVX-512F", "avx2": "AVX2", "asimd": "NEON"}


@dataclass(frozen=True)
class Result:
    """`origin` names the commit that was measured, and the releases of OpenSSL and nginx."""

    table: Table
    date: str
    origin: str


@dataclass
class ResultSet:
    processor: str
    results: dict[str, Result] = field(default_factory=dict)

    @property
    def tables(self) -> dict[str, Table]:
        return {name: result.table for name, result in self.results.items()}


def read_results(path: Path) -> ResultSet:
    """A missing file is an empty set."""
    if not path.exists():
        return ResultSet("")
    saved = json.loads(path.read_text())
    results = {
        name: Result(Table(**result["table"]), result["date"], result["origin"])
        for name, result in saved["results"].items()
    }
    return ResultSet(saved["processor"], results)


def write_results(path: Path, result_set: ResultSet) -> None:
    """Writes each row of a table on one line, so that the file reads as the tables do."""
    text = json.dumps(dataclasses.asdict(result_set), indent=2, ensure_ascii=False)
    flat_list = re.compile(r"\[\n[^][{}]*\]")
    text = flat_list.sub(lambda row: json.dumps(json.loads(row[0]), ensure_ascii=False), text)
    path.write_text(f"{text}\n")


def describe_processor() -> str:
    flags = cpuinfo("flags").split() + cpuinfo("Features").split()
    vectors = next((name for flag, name in VECTOR_UNITS.items() if flag in flags), "no lanes")
    name = NAMES.get((cpuinfo("cpu family"), cpuinfo("model")), processor_model())
    return f"{name} ({vectors}), {len(os.sched_getaffinity(0))} cores"


def describe_origin() -> str:
    commit = run("git", "rev-parse", "--short", "HEAD", cwd=ROOT, check=False).text.strip()
    code = f"commit {commit}" if commit else "a source archive"
    return f"{code}, {openssl_version()}, nginx {'.'.join(map(str, nginx.version()))}"


def record_table(path: Path, table: Table, setting: Setting) -> None:
    """Stores `table` as NAME or NAME.SETTING. Results from another processor are discarded."""
    result_set = read_results(path)
    if result_set.processor != describe_processor():
        result_set = ResultSet(describe_processor())
    rows = [
        [float(f"{cell:.4g}") if isinstance(cell, float) else cell for cell in row]
        for row in table.rows
    ]
    name = table.name if setting == NATIVE else f"{table.name}.{setting.name}"
    rounded = Table(table.name, table.title, table.columns, [*rows])
    result_set.results[name] = Result(rounded, datetime.date.today().isoformat(), describe_origin())
    write_results(path, result_set)
