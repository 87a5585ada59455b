"""Fails if an nginx test was skipped in every suite that collected it.

It reads the results of the last `make test`. A test that one release of nginx cannot run must run
on another.
"""

import argparse
import sys
from pathlib import Path

from result_files import Result, read_results


def find_always_skipped(results: list[Result]) -> list[str]:
    """Returns the names of the skipped tests and modules of which nothing ran."""
    skipped = {result.name for result in results if result.outcome == "skipped"}
    executed = {result.name for result in results if result.outcome != "skipped"}
    executed_modules = {name.partition("[")[0].rpartition(".")[0] for name in executed}
    return sorted(skipped - executed - executed_modules)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results_directory", type=Path)
    results_directory: Path = parser.parse_args().results_directory
    results = [result for result in read_results(results_directory) if "nginx" in result.name]
    if not results:
        sys.exit(f"{results_directory} has no result of an nginx test")
    always_skipped = find_always_skipped(results)
    for name in always_skipped:
        print(f"skipped in every suite: {name}", file=sys.stderr)
    return 1 if always_skipped else 0


if __name__ == "__main__":
    sys.exit(main())
