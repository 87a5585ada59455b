"""The Python client against the table of cases that the C and Go clients' tests also run."""

import errno
import itertools
import json
import sys

import pytest
from harness import ROOT

sys.path.insert(0, str(ROOT / "client-lib/python"))
import batchrsa  # noqa: E402
from batchrsa import _retry  # noqa: E402
from batchrsa._window import Window  # noqa: E402

CASES = json.loads((ROOT / "tests/support/client_policy.json").read_text())


@pytest.mark.parametrize("case", CASES["window"], ids=lambda case: case["name"])
def test_window_case(case):
    window = Window()
    events = {
        "rejection": lambda step, now: window.record_rejection(step["in_flight"], now),
        "response": lambda step, now: window.record_response(step["queued"]),
        "probe": lambda step, now: window.grow_if_probe_due(now),
        "none": lambda step, now: None,
    }
    for step in case["steps"]:
        for _ in range(step.get("count", 1)):
            events[step["event"]](step, step.get("time_ms", 0) / 1000)
        size = next(count for count in itertools.count() if not window.has_capacity(count))
        assert (size, window.overloaded) == (step["size"], step["overloaded"])


def test_probe_delays_cover_their_range():
    window, delays_ms = Window(), set()
    for _ in range(2000):
        window.record_rejection(0, 0)
        delays_ms.add(int(window.probe_at * 1000))
    assert {"min": min(delays_ms), "max": max(delays_ms) + 1} == CASES["probe_delay_ms"]


def test_retry_delays():
    for previous_ms, expected_ms in itertools.pairwise(CASES["retry_delays_ms"]):
        assert _retry.get_next_retry_delay(previous_ms / 1000) == expected_ms / 1000


@pytest.mark.parametrize("case", CASES["late_margins"])
def test_late_margin(case):
    assert _retry.get_late_margin(case["timeout_ms"] / 1000) == case["margin_ms"] / 1000


@pytest.mark.parametrize("case", CASES["timeout_errors"])
def test_timeout_error(case):
    connect_error = {
        "ok": None,
        "no_daemon": OSError(errno.ENOENT, ""),
        "no_permission": OSError(errno.EACCES, ""),
    }[case["connect"]]
    overload_message = "" if case["overloaded"] else None
    error = _retry.diagnose_timeout(1, connect_error, case["disconnect_count"], overload_message)
    assert type(error) is getattr(batchrsa, case["error"].title().replace("_", "") + "Error")
