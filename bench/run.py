"""Runs the benchmarks, prints their tables, and saves them in build/bench or in the docs."""

import argparse
import importlib
import shutil
import sys
import time
import traceback
from pathlib import Path

import chart
import report
import results
from common import AVX2_ONLY, NATIVE, Bench, machine
from harness import BUILD, ROOT, KeyStore, short_folder

SETTINGS = {setting.name: setting for setting in (AVX2_ONLY, NATIVE)}
TOPICS = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("topics/bench_*.py")
)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"any of {', '.join(TOPICS)}; all by default")
    parser.add_argument("--setting", choices=SETTINGS, default=NATIVE.name)
    parser.add_argument("--record", action="store_true", help="keep the results in the docs")
    parser.add_argument("--rounds", type=int, default=Bench.rounds)
    parser.add_argument("--seconds", type=float, default=Bench.seconds, help="of load in a round")
    options = parser.parse_args()
    for topic in set(options.topics) - set(TOPICS):
        parser.error(f"no topic {topic}; there are {', '.join(TOPICS)}")
    return options


def run_topic(topic: str, bench: Bench, results_path: Path) -> bool:
    """A topic that fails is reported, and does not cost the results of the others."""
    started = time.monotonic()
    try:
        tables = importlib.import_module(f"bench_{topic}").measure(bench)
    except Exception:
        traceback.print_exc()
        return False
    for table in tables:
        print(f"\n{table.title}:\n\n{table.markdown()}", flush=True)
        results.record_table(results_path, table, bench.setting)
    print(f"\n[{topic}: {time.monotonic() - started:.0f} s]", file=sys.stderr)
    return True


def main() -> None:
    options = parse_options()
    setting, output = SETTINGS[options.setting], BUILD / "bench"
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir()
    results_path = ROOT / report.RESULTS_FILE if options.record else output / "results.json"
    print(f"Measuring on {machine()} ({setting.title}).", flush=True)
    failed = []
    with short_folder() as key_folder:
        keys = KeyStore(key_folder)
        for topic in options.topics or TOPICS:
            with short_folder() as folder:
                bench = Bench(setting, keys, folder, options.rounds, options.seconds)
                if not run_topic(topic, bench, results_path):
                    failed.append(topic)
    if options.record:
        report.update_docs(ROOT)
    for name, svg in chart.draw_charts(results.read_results(results_path).tables).items():
        (output / name).write_text(svg)
    print(f"The results are in {results_path}, and any charts in {output}.")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
