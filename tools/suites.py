"""Runs make targets as test suites, several at a time, and adds up their results.

Each suite gets a directory in BATCHRSA_TEST_RESULTS, where its runners write the files that
result_files.py reads. A suite that writes none counts as one test, judged by its exit status.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from result_files import OUTCOMES, Result, read_results


@dataclass(frozen=True)
class Suite:
    name: str
    log_path: Path
    results: list[Result]
    seconds: float
    cpu_seconds: float


def format_counts(results: list[Result]) -> str:
    counts = Counter(result.outcome for result in results)
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES)


def has_failure(results: list[Result]) -> bool:
    return any(result.outcome == "failed" for result in results)


def print_skips(results: list[Result]) -> None:
    """Prints one line for each reason, or for each test name if the runner gives no reason."""
    groups: dict[str, list[Result]] = {}
    for result in results:
        if result.outcome == "skipped":
            groups.setdefault(result.message or result.name, []).append(result)
    for first, *others in groups.values():
        names = f"{first.name} and {len(others)} more" if others else first.name
        print(f"     SKIPPED {names}: {' '.join(first.message.split())}".removesuffix(": "))


def print_report(suite: Suite) -> None:
    if failed := has_failure(suite.results):
        print(suite.log_path.read_text(errors="replace"))
    for result in suite.results:
        if result.outcome == "failed":
            print(f"FAILED {result.name}: {result.message}")
    status = "FAIL" if failed else "ok"
    times = f"{suite.seconds:4.0f} s, {suite.cpu_seconds:4.0f} s of CPU"
    print(f"{status:4} {suite.name:28} {times}  ({format_counts(suite.results)})")
    print_skips(suite.results)
    sys.stdout.flush()


def run_suite(name: str, log_directory: Path) -> Suite:
    log_path = log_directory / f"{name}.log"
    results_directory = log_directory / "results" / name
    results_directory.mkdir(parents=True)
    started = time.monotonic()
    with log_path.open("wb") as log:
        make = subprocess.Popen(
            ["make", "--no-print-directory", "--silent", name],
            env=os.environ | {"BATCHRSA_TEST_RESULTS": str(results_directory.resolve())},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        _, wait_status, usage = os.wait4(make.pid, 0)
        make.returncode = os.waitstatus_to_exitcode(wait_status)
    seconds = time.monotonic() - started
    results = read_results(results_directory)
    if make.returncode != 0 and not has_failure(results):
        results.append(Result(name, "failed", f"make exited with status {make.returncode}"))
    results = results or [Result(name, "passed")]
    return Suite(name, log_path, results, seconds, usage.ru_utime + usage.ru_stime)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, required=True)
    parser.add_argument("--logs", type=Path, required=True, help="the directory for all output")
    parser.add_argument("suites", nargs="+")
    options = parser.parse_args()
    if (options.logs / "results").exists():
        shutil.rmtree(options.logs / "results")
    print(f"Running {len(options.suites)} suites, with logs in {options.logs}", flush=True)
    results: list[Result] = []
    pool = ThreadPoolExecutor(options.jobs)
    try:
        futures = [pool.submit(run_suite, name, options.logs) for name in options.suites]
        for future in as_completed(futures):
            print_report(future.result())
            results += future.result().results
    finally:
        pool.shutdown(cancel_futures=True)
    print(format_counts(results))
    return 1 if has_failure(results) else 0


if __name__ == "__main__":
    sys.exit(main())
