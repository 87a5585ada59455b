"""Exceptions from signal handlers during the Python client's calls.

`make test-free-threaded` sets BATCHRSA_FREE_THREADED_PYTHON to an interpreter without the GIL.
"""

import os
import sys
from pathlib import Path

import pytest
from harness import PATIENCE, ROOT, run

FREE_THREADED_PYTHON = os.environ.get("BATCHRSA_FREE_THREADED_PYTHON")


@pytest.mark.parametrize(
    "scenario",
    ["first_call", "connected", "reconnect", "error", "tokens", "queued", "asyncio", "signals"],
)
def test_client_works_after_an_interruption_at_any_line(daemon, family, scenario):
    program = Path(__file__).with_name("interrupt_calls.py")
    env = {"PYTHONPATH": ROOT / "client-lib/python"}
    if FREE_THREADED_PYTHON:
        env["PYTHON_GIL"] = 0  # otherwise an extension module may enable it
    python = FREE_THREADED_PYTHON or sys.executable
    command = (python, "-B", program, scenario, daemon.socket, family[0].ref)
    result = run(*command, env=env, timeout=5 * PATIENCE)
    interruption_count, mode = result.text.split()
    assert int(interruption_count) > 100
    assert mode == "free-threaded" or not FREE_THREADED_PYTHON
    assert not result.stderr
