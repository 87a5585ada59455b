"""make bench-docs: writes the docs' tables and charts from docs/results.json. Measures nothing.

A page shows a table or a chart between the lines `<!-- bench: NAME -->` and `<!-- end -->`. NAME
is the table's name, or a key of chart.CHARTS.
"""

import os
import re
from pathlib import Path

from chart import CHARTS, draw_charts
from harness import ROOT
from results import read_results

RESULTS_FILE = "docs/results.json"
BLOCK = re.compile(r"(<!-- bench: (\S+) -->).*?(<!-- end -->)", re.DOTALL)
NOT_RECORDED = "Not recorded yet: run `make bench-record`."


def list_pages(root: Path) -> list[Path]:
    return [root / "README.md", *sorted((root / "docs").glob("*.md"))]


def render_docs(root: Path) -> dict[Path, str]:
    """Maps each page, and each chart that has results, to the text that it should have."""
    result_set = read_results(root / RESULTS_FILE)
    charts = draw_charts(result_set.tables)

    def render_block(page: Path, name: str) -> str:
        if name in charts:
            return f"![{CHARTS[name].title}]({os.path.relpath(root / 'docs' / name, page.parent)})"
        if result := result_set.results.get(name):
            caption = f"<sub>{result_set.processor}; {result.origin}.</sub>"
            return f"{result.table.title}:\n\n{result.table.markdown()}\n\n{caption}"
        return NOT_RECORDED

    def render_page(page: Path) -> str:
        return BLOCK.sub(
            lambda block: "\n\n".join([block[1], render_block(page, block[2]), block[3]]),
            page.read_text(),
        )

    pages = {page: render_page(page) for page in list_pages(root)}
    return pages | {root / "docs" / name: svg for name, svg in charts.items()}


def update_docs(root: Path) -> None:
    texts = render_docs(root)
    for name in CHARTS:
        (root / "docs" / name).unlink(missing_ok=True)
    for path, text in texts.items():
        path.write_text(text)


if __name__ == "__main__":
    update_docs(ROOT)
