"""The totals of `make test`, with real runners started as the makefiles start them."""

import sys

import pytest
from harness import ROOT, run

CMOCKA_PROGRAM = """
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>
static void passing(void **state) {}
static void skipped(void **state) { skip(); }
static void failing(void **state) { assert_string_equal("planted failure", "other"); }
int main(void)
{
    const struct CMUnitTest first[] = {cmocka_unit_test(passing), cmocka_unit_test(skipped)};
    const struct CMUnitTest second[] = {cmocka_unit_test(passing), cmocka_unit_test(failing)};
    return cmocka_run_group_tests(first, NULL, NULL) + cmocka_run_group_tests(second, NULL, NULL);
}
"""
PYTEST_MODULE = """
import pytest
def test_passing(): print("9 passed in 1.0s")
def test_skipped(): pytest.skip("planted skip")
def test_failing(): assert False, "planted failure"
def test_error(missing_fixture): pass
"""
GO_PACKAGE = """
package planted
import "testing"
func TestPassing(t *testing.T) {}
func TestSkipped(t *testing.T) { t.Skip("planted skip") }
func TestFailing(t *testing.T) { t.Error("planted failure") }
"""
RUN_PYTEST = f"{sys.executable} -B -m pytest $(PYTEST_RESULTS) test_planted.py"

# The recipe; the numbers of passed, failed and skipped tests; and text that must be printed.
SUITES = {
    "cmocka": (
        "cc planted.c -lcmocka && $(CMOCKA_RESULTS) ./a.out",
        (2, 1, 1),
        ["planted failure", "SKIPPED skipped"],
    ),
    "pytest": (RUN_PYTEST, (1, 2, 1), ["planted failure", "planted skip", "missing_fixture"]),
    "go": (
        "go test -vet=off planted_test.go $(GO_TEST_RESULTS)",
        (1, 1, 1),
        ["planted failure", "planted skip"],
    ),
    "go-compiler-error": (
        "go test broken_test.go $(GO_TEST_RESULTS)",
        (0, 1, 0),
        ["undefined_name"],
    ),
    "two-runs": (f"{RUN_PYTEST} -k passing; {RUN_PYTEST} -k passing", (2, 0, 0), []),
    "failure-after-results": (f"{RUN_PYTEST} -k passing; exit 1", (1, 1, 0), []),
    "malformed-results": ("echo '<?xml?><test' > $(call new_results_file,xml)", (0, 1, 0), []),
    "skipped-suite": ("$(call skip_suite,needs root)", (0, 0, 1), ["needs root"]),
    "no-results": ("true", (1, 0, 0), []),
    "no-results-and-failure": ("echo planted failure; exit 1", (0, 1, 0), ["planted failure"]),
}


@pytest.mark.parametrize("name", SUITES)
def test_counts_and_prints_results(tmp_path, name):
    recipe, (passed, failed, skipped), expected_texts = SUITES[name]
    files = {
        "planted.c": CMOCKA_PROGRAM,
        "test_planted.py": PYTEST_MODULE,
        "planted_test.go": GO_PACKAGE,
        "broken_test.go": "package broken\nvar _ = undefined_name\n",
        "Makefile": f"include {ROOT}/tests/test.mk\nsuite:\n\t{recipe}\nother:\n\ttrue\n",
        "logs/results/suite/previous-run.skip": "must not be counted",
    }
    for filename, text in files.items():
        (tmp_path / filename).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / filename).write_text(text)
    command = (sys.executable, "-B", ROOT / "tools/suites.py", "--jobs", 2, "--logs", "logs")
    result = run(
        *command, "suite", "other", cwd=tmp_path, env={"MAKEFLAGS": ""}, check=False, timeout=300
    )
    assert result.text.endswith(f"\n{passed + 1} passed, {failed} failed, {skipped} skipped\n")
    assert result.returncode == (1 if failed else 0)
    assert [text for text in expected_texts if text not in result.text] == []
