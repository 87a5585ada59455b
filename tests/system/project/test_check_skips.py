"""CI's check that no nginx test is skipped in every suite."""

import sys

import pytest
from harness import ROOT, run

TESTS = """
import os, pytest

RELEASE = os.environ["RELEASE"]
if RELEASE == "unsupported":
    pytest.skip(allow_module_level=True)

def test_every_release():
    pass

@pytest.mark.skipif(RELEASE != "old", reason="")
def test_old_release():
    pass

def test_new_release():
    if RELEASE != "new":
        pytest.skip()
"""


def check_skips(directory, releases, filename="test_nginx.py"):
    (directory / filename).write_text(TESTS)
    (directory / "test_other.py").write_text("import pytest\ndef test_other(): pytest.skip()\n")
    results_directory = directory / "results"
    for release in releases:
        run(
            *(sys.executable, "-B", "-m", "pytest", "-c", ROOT / "tests/pytest.ini"),
            *("--rootdir", directory, f"--junit-xml={results_directory}/{release}.xml", directory),
            env={"RELEASE": release},
        )
    return run(sys.executable, "-B", ROOT / "tools/check_skips.py", results_directory, check=False)


@pytest.mark.parametrize(
    ("releases", "expected"),
    [
        (["old", "new", "unsupported"], []),
        (["old"], ["test_nginx.test_new_release"]),
        (["new"], ["test_nginx.test_old_release"]),
        (["unsupported"], ["test_nginx"]),
    ],
)
def test_reports_tests_that_no_suite_ran(tmp_path, releases, expected):
    result = check_skips(tmp_path, releases)
    assert [line.split()[-1] for line in result.stderr.splitlines()] == expected
    assert result.returncode == (1 if expected else 0)


def test_fails_if_no_suite_collected_an_nginx_test(tmp_path):
    result = check_skips(tmp_path, ["new"], filename="test_daemon.py")
    assert result.returncode == 1
    assert str(tmp_path / "results") in result.stderr
