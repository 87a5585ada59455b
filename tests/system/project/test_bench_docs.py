"""The path from a benchmark's table to docs/results.json, and from there to the docs."""

import sys
from xml.etree import ElementTree

import pytest
from harness import ROOT

sys.path.extend([str(ROOT / "bench"), str(ROOT / "bench/topics")])

import report  # noqa: E402
import results  # noqa: E402
from bench_load import BATCHING, UNMODIFIED, UNMODIFIED_ECDSA, Level, build_cpu_table  # noqa: E402
from common import AVX2_ONLY, NATIVE, Table  # noqa: E402
from servers import Sample  # noqa: E402

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def project(folder):
    (folder / "docs").mkdir()
    (folder / "README.md").write_text(f"Before.\n{format_blocks('load.svg', 'load')}")
    return folder


def format_blocks(*names):
    return "".join(f"<!-- bench: {name} -->\nstale\n<!-- end -->\n" for name in names)


def record_cell(project, name, key, value, setting=NATIVE):
    table = Table(name, "Title", ["Key", "Times OpenSSL"], [(key, value)])
    results.record_table(project / report.RESULTS_FILE, table, setting)


def record_load(project):
    """Unmodified nginx takes 1,000 µs. The others take 1,100 at 10% and 500 when saturated."""

    def make_samples(daemon_us):
        unmodified = {UNMODIFIED: Sample(1000, 0, 1), UNMODIFIED_ECDSA: Sample(250, 0, 1)}
        return unmodified | dict.fromkeys(BATCHING, Sample(300, daemon_us, 1))

    levels = [Level(10, 100, make_samples(800)), Level(None, None, make_samples(200))]
    results.record_table(project / report.RESULTS_FILE, build_cpu_table(levels), NATIVE)


def read_rows(page):
    lines = page.read_text().splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def test_docs_show_the_recorded_results():
    expected = report.render_docs(ROOT)
    stale = [path.name for path, text in expected.items() if path.read_text() != text]
    assert stale == [], "run `make bench-docs`"
    if (ROOT / report.RESULTS_FILE).exists():
        incomplete = [path.name for path, text in expected.items() if report.NOT_RECORDED in text]
        assert incomplete == [], "run `make bench-record`"


def test_load_results_reach_the_readme_and_the_chart(project):
    record_load(project)
    report.update_docs(project)
    readme = project / "README.md"
    assert readme.read_text().startswith("Before.\n")
    assert "](docs/load.svg)" in readme.read_text()
    assert "stale" not in readme.read_text()
    assert ["10%", "100", "1,000", *["1,100", "-10%"] * 3, "250"] in read_rows(readme)
    assert ["Saturated", "", "1,000", *["500", "50%"] * 3, "250"] in read_rows(readme)

    lines = ElementTree.parse(project / "docs/load.svg").findall(f"{SVG}polyline")
    unmodified, ordinary, *_, ecdsa = (
        [float(point.split(",")[1]) for point in line.get("points").split()] for line in lines
    )
    pixels_per_us = (ecdsa[0] - unmodified[0]) / 750
    assert pixels_per_us > 0
    differences_us = [(y - unmodified[0]) / pixels_per_us for y in ordinary]
    assert differences_us == pytest.approx([-100, 500], abs=1)


def test_result_replaces_only_its_own_table_and_setting(project):
    page = project / "docs/page.md"
    page.write_text(format_blocks("sizes", "sizes.avx2"))
    record_cell(project, "sizes", "first", 1.0)
    record_cell(project, "sizes", "narrow [a]", 2.346, AVX2_ONLY)
    record_cell(project, "sizes", "a\\1", 1234.0)
    report.update_docs(project)
    assert ["a\\1", "1,234"] in read_rows(page)
    assert ["narrow [a]", "2.35"] in read_rows(page)
    assert "first" not in page.read_text()


def test_result_from_another_processor_discards_earlier_tables(project, monkeypatch):
    record_load(project)
    report.update_docs(project)
    monkeypatch.setattr(results, "describe_processor", lambda: "Another processor")
    record_cell(project, "sizes", "first", 1.0)
    report.update_docs(project)
    assert (project / "README.md").read_text().count(report.NOT_RECORDED) == 2
    assert not (project / "docs/load.svg").exists()
