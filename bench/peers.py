"""Times other libraries, by the programs that peers.mk builds from timers/."""

import os
from collections.abc import Callable
from pathlib import Path

from common import Bench
from harness import BUILD, run

INSTALLED_OPENSSL = BUILD / "tests/time-openssl"


def found() -> dict[str, Path]:
    """Those that `make bench-peers` has built, by name."""
    programs = Path(os.environ.get("BATCHRSA_PEERS", BUILD / "peers")).glob("time-*")
    return {program.name.removeprefix("time-"): program for program in sorted(programs)}


def version(bench: Bench, program: Path) -> str:
    return str(run(program, bench.keys.ordinary().key, 0).json()["version"])


def timer(bench: Bench, bits: int, program: Path = INSTALLED_OPENSSL) -> Callable[[], float]:
    """Gives the CPU microseconds of a signature with a two-prime key, over one round."""
    command = (program, bench.keys.ordinary(bits).key, bench.seconds)
    return lambda: float(run(*command, env=bench.setting.env).json()["us"])
