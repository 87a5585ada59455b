"""Line charts of measured tables, as SVG. The same table gives the same bytes on any machine."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape

from common import Table

WIDTH, HEIGHT = 880, 440
PLOT_TOP, PLOT_BOTTOM = 72, 350
LEFT_MARGIN, RIGHT_MARGIN = 60, 20
CHARACTER_WIDTH = 7
# Okabe and Ito's palette, for readers with any color vision.
COLORS = ("#333333", "#0072b2", "#e69f00", "#009e73", "#cc79a7")
CENTERED = 'text-anchor="middle"'


@dataclass(frozen=True)
class Chart:
    """A table's first column is the x axis. `panels` maps a suffix of columns to their heading."""

    table_name: str
    title: str
    x_label: str
    panels: Mapping[str, str]


CHARTS = {
    "load.svg": Chart(
        "load",
        "nginx with batchrsa and without: CPU time against load",
        "Poisson load, as a share of what unmodified nginx with RSA-2048 serves on one core",
        {", µs": "CPU time for a TLS 1.3 handshake, µs (lower is better)"},
    ),
    "policies.svg": Chart(
        "scheduler-policies",
        "The three policies with a default family and one worker",
        "Poisson load, as a share of the capacity",
        {
            ", p50 ms": "Median latency, ms",
            ", p99 ms": "99th percentile, ms",
            ", CPU µs": "CPU time for a request, µs",
        },
    ),
}


def format_text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(text)}</text>'


def select_series(table: Table, suffix: str) -> dict[str, list[float]]:
    return {
        column.removesuffix(suffix): [float(row[index]) for row in table.rows]
        for index, column in enumerate(table.columns)
        if column.endswith(suffix)
    }


def choose_tick_step(maximum: float) -> float:
    """The least step of 1, 2 or 5 times a power of ten that gives at most 7 intervals."""
    magnitude = 10.0 ** math.floor(math.log10(maximum / 7))
    return next(step for factor in (1, 2, 5, 10) if (step := factor * magnitude) * 7 >= maximum)


def draw_panel(table: Table, suffix: str, left: float, right: float) -> Iterator[str]:
    series = select_series(table, suffix)
    maximum = max(max(values) for values in series.values())
    step = choose_tick_step(maximum)
    interval_count = math.ceil(maximum / step)
    spacing = (right - left) / len(table.rows)
    x_positions = [left + spacing * (index + 0.5) for index in range(len(table.rows))]

    def get_y(value: float) -> float:
        return PLOT_BOTTOM - (PLOT_BOTTOM - PLOT_TOP) * value / (interval_count * step)

    for index in range(interval_count + 1):
        y, color = get_y(index * step), "#e4e4e4" if index else "#444444"
        yield f'<path d="M{left:.0f} {y:.0f}H{right:.0f}" stroke="{color}"/>'
        yield format_text(left - 8, y + 4, f"{index * step:,g}", 'text-anchor="end"')
    for x, row in zip(x_positions, table.rows, strict=True):
        yield format_text(x, PLOT_BOTTOM + 18, str(row[0]), CENTERED)
    for index, values in enumerate(series.values()):
        points = [(x, get_y(value)) for x, value in zip(x_positions, values, strict=True)]
        coordinates = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        color = COLORS[index]
        yield f'<polyline points="{coordinates}" fill="none" stroke="{color}" stroke-width="2.5"/>'
        for x, y in points:
            yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{color}"/>'


def draw_legend(names: list[str]) -> Iterator[str]:
    widths = [56 + CHARACTER_WIDTH * len(name) for name in names]
    x, y = (WIDTH - sum(widths)) // 2, HEIGHT - 18
    for index, name in enumerate(names):
        yield f'<path d="M{x} {y - 4}h22" stroke="{COLORS[index]}" stroke-width="4"/>'
        yield format_text(x + 28, y, name)
        x += widths[index]


def draw_chart(chart: Chart, table: Table) -> str:
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        format_text(WIDTH / 2, 28, chart.title, f'{CENTERED} font-size="16"'),
        format_text(WIDTH / 2, PLOT_BOTTOM + 42, chart.x_label, CENTERED),
        *draw_legend(list(select_series(table, next(iter(chart.panels))))),
    ]
    panel_width = (WIDTH - RIGHT_MARGIN) / len(chart.panels)
    for index, (suffix, heading) in enumerate(chart.panels.items()):
        left, right = index * panel_width + LEFT_MARGIN, (index + 1) * panel_width
        elements.append(format_text(left, PLOT_TOP - 14, heading, 'font-weight="bold"'))
        elements += draw_panel(table, suffix, left, right)
    return "\n".join([*elements, "</svg>\n"])


def draw_charts(tables: Mapping[str, Table]) -> dict[str, str]:
    """Maps file names to SVG, for each chart whose table is in `tables`."""
    return {
        file_name: draw_chart(chart, tables[chart.table_name])
        for file_name, chart in CHARTS.items()
        if chart.table_name in tables
    }
