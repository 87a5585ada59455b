"""Reads the result files that the test runners write into a directory.

*.xml    JUnit XML, from pytest and cmocka
*.json   the events of `go test -json`
*.skip   the reason why a makefile skipped a whole suite
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

OUTCOMES = ("passed", "failed", "skipped")
JUNIT_OUTCOMES = {"failure": "failed", "error": "failed", "skipped": "skipped"}
GO_OUTCOMES = {"pass": "passed", "fail": "failed", "skip": "skipped"}


@dataclass(frozen=True)
class Result:
    name: str
    outcome: str
    message: str = ""


def read_junit(text: str) -> Iterator[Result]:
    # cmocka appends a root element for each group of tests.
    elements = text.partition("?>")[2]
    for case in ElementTree.fromstring(f"<all>{elements}</all>").iter("testcase"):
        name = ".".join(filter(None, (case.get("classname"), case.get("name"))))
        detail = next((child for child in case if child.tag in JUNIT_OUTCOMES), None)
        if detail is None:
            yield Result(name, "passed")
        else:
            # cmocka's messages, and pytest's reason for skipping a module, are in the text.
            message = detail.get("message") if case.get("classname") else detail.text
            yield Result(name, JUNIT_OUTCOMES[detail.tag], message or "")


def read_go_events(text: str) -> Iterator[Result]:
    outputs: dict[str | None, str] = defaultdict(str)
    has_failed_test = False
    for event in map(json.loads, text.splitlines()):
        name, outcome = event.get("Test"), GO_OUTCOMES.get(event["Action"])
        outputs[name] += event.get("Output", "")
        if name and outcome:
            has_failed_test |= outcome == "failed"
            yield Result(name, outcome, outputs[name])
        elif outcome == "failed" and not has_failed_test:
            # The package failed by a compiler error or a crash.
            yield Result(event["Package"], outcome, "".join(outputs.values()))


def read_skip(text: str) -> Iterator[Result]:
    yield Result("the whole suite", "skipped", text)


READERS = {".xml": read_junit, ".json": read_go_events, ".skip": read_skip}


def read_results(directory: Path) -> list[Result]:
    """Returns the results in `directory` and below it. A malformed file counts as a failure."""
    results: list[Result] = []
    for path in sorted(directory.rglob("*")):
        if reader := READERS.get(path.suffix):
            text = path.read_text(errors="replace")
            try:
                results.extend(reader(text))
            except (ElementTree.ParseError, json.JSONDecodeError) as error:
                results.append(Result(str(path), "failed", f"malformed results: {error}\n{text}"))
    return results
