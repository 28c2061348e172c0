"""Rendering of pivot tables as text, Markdown, CSV, LaTeX or SVG, with user text escaped."""

import csv
import io
import math
from collections.abc import Iterable, Sequence

from spanferry.core import display
from spanferry.core.diagnostics import Diagnostics
from spanferry.datasets.card import escape_markdown
from spanferry.evaluation.plots import PlotSeries, render_bar_plot, render_line_plot
from spanferry.formats.delimited import escape_formula
from spanferry.pipelines.experiment.pivot import AxisKey, PivotTable, TableEntry, TableRow
from spanferry.pipelines.experiment.recipe import Axis, AxisValue
from spanferry.pipelines.experiment.scores import METRIC_TITLES, CellScore

_PERCENT_AXIS_TITLES = {"size": "training data (%)", "reviewed": "sentences reviewed (%)"}
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # Without braces, LaTeX would parse these as arguments of the preceding `\\`.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "→": r"$\rightarrow$",
        "Δ": r"$\Delta$",
    }
)


def _format_axis_value(axis: Axis, value: AxisValue) -> str:
    if isinstance(value, str):
        return METRIC_TITLES[value] if axis == "metric" else value
    return "" if value is None else f"{value:g}%"


def _format_key(axes: Sequence[Axis], key: AxisKey) -> list[str]:
    return [_format_axis_value(axis, value) for axis, value in zip(axes, key, strict=True)]


def _format_headings(table: PivotTable) -> list[str]:
    return [", ".join(filter(None, _format_key(table.column_axes, key))) for key in table.columns]


def _format_entry(entry: TableEntry | None, include_sign: bool) -> str:
    if entry is None:
        return ""
    mean = f"{100 * entry.mean:{'+' * include_sign}z.1f}"
    return mean if entry.deviation is None else f"{mean} ± {100 * entry.deviation:.1f}"


def _format_cells(table: PivotTable) -> list[list[str]]:
    body = [
        [
            *_format_key(table.row_axes, row.key),
            *(_format_entry(entry, row.difference) for entry in row.entries),
        ]
        for row in table.rows
    ]
    return [[*table.row_axes, *_format_headings(table)], *body]


def format_caption(table: PivotTable) -> str:
    """Return the caption of `table`: its title, metric and number of seeds."""
    seed_counts = sorted({entry.seeds for row in table.rows for entry in row.entries if entry})
    seed_text = " or ".join(map(str, seed_counts))
    aggregation = (
        "one seed" if seed_counts == [1] else f"mean ± standard deviation of {seed_text} seeds"
    )
    return f"{table.title} ({', '.join(filter(None, [table.metric, aggregation]))})".lstrip()


def render_text(table: PivotTable) -> list[str]:
    """Return `table` as lines for a terminal."""
    key_column_count, cells = len(table.row_axes), _format_cells(table)
    column_widths = [
        max(len(row[column_index]) for row in cells) for column_index in range(key_column_count)
    ]
    rows = [
        ["  ".join(map(str.ljust, row, column_widths, strict=False)), *row[key_column_count:]]
        for row in cells
    ]
    return [format_caption(table), *display.format_table(rows)]


def render_markdown(table: PivotTable) -> str:
    """Return the caption and `table` as Markdown."""
    header, *body = ([*map(escape_markdown, row)] for row in _format_cells(table))
    separator_row = ["---"] * len(table.row_axes) + ["---:"] * len(table.columns)
    lines = [f"| {' | '.join(row)} |" for row in (header, separator_row, *body)]
    return "\n".join([escape_markdown(format_caption(table)), "", *lines, ""])


def render_latex(table: PivotTable) -> str:
    """Return `table` as a LaTeX float for `\\input`. It requires the booktabs package."""

    def escape_latex(text: str) -> str:
        return display.escape_control_characters(text).translate(_LATEX_ESCAPES)

    header, *body = (" & ".join(map(escape_latex, row)) + r" \\" for row in _format_cells(table))
    column_spec = "l" * len(table.row_axes) + "r" * len(table.columns)
    lines = [r"\begin{table}", r"\centering", rf"\begin{{tabular}}{{{column_spec}}}", r"\toprule"]
    lines += [header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(
        [*lines, rf"\caption{{{escape_latex(format_caption(table))}}}", r"\end{table}", ""]
    )


def _serialize_csv(rows: Iterable[Iterable[AxisValue]]) -> str:
    """Return `rows` as CSV, with formulas in strings escaped.

    The byte-order mark makes spreadsheet applications decode the file as UTF-8.
    """
    stream, diagnostics = io.StringIO(), Diagnostics()
    cells = (
        [escape_formula(cell, diagnostics) if isinstance(cell, str) else cell for cell in row]
        for row in rows
    )
    csv.writer(stream).writerows(cells)
    return f"\ufeff{stream.getvalue()}"


def _convert_to_percent(ratio: float | None) -> float | None:
    return None if ratio is None else round(100 * ratio, 4)


def render_csv(table: PivotTable) -> str:
    """Return `table` as CSV, with each entry's mean and standard deviation in percent."""

    def iterate_percentages(row: TableRow) -> Iterable[float | None]:
        for entry in row.entries:
            yield from map(
                _convert_to_percent, (entry.mean, entry.deviation) if entry else (None, None)
            )

    header = [
        f"{heading} {statistic}"
        for heading in _format_headings(table)
        for statistic in ("mean", "sd")
    ]
    body = (
        [*_format_key(table.row_axes, row.key), *iterate_percentages(row)] for row in table.rows
    )
    return _serialize_csv([[*table.row_axes, *header], *body])


def render_scores_csv(scores: Iterable[CellScore]) -> str:
    """Return a CSV with one row per cell, test set, label and metric, in percent."""
    fields = [name for name in CellScore.__struct_fields__ if name != "figures"]
    body = (
        [*(getattr(score, name) for name in fields), label, metric, _convert_to_percent(value)]
        for score in scores
        for label, metrics in score.figures.items()
        for metric, value in metrics.items()
    )
    return _serialize_csv([[*fields, "label", "metric", "value"], *body])


def render_plot(table: PivotTable) -> bytes:
    """Return an SVG plot of `table`, excluding its difference rows.

    It is a line plot if the only column axis is a percentage, and a bar plot otherwise.
    """
    is_line_plot = len(table.column_axes) == 1 and all(
        isinstance(key[0], float) for key in table.columns
    )
    column_indices = sorted(
        range(len(table.columns)),
        key=lambda index: table.columns[index] if is_line_plot else (index,),
    )

    def create_series(row: TableRow) -> PlotSeries:
        entries = [row.entries[index] for index in column_indices]
        means = [100 * entry.mean if entry else math.nan for entry in entries]
        deviations = [100 * (entry.deviation or 0) if entry else 0 for entry in entries]
        name = ", ".join(filter(None, _format_key(table.row_axes, row.key)))
        if is_line_plot and len(entries) > 1 and len(set(entries)) == 1:
            return PlotSeries(name, means, marker_indices=())
        return PlotSeries(name, means, deviations if any(deviations) else None)

    plot_series = [create_series(row) for row in table.rows if not row.difference]
    metric_title = table.metric or "score"
    if not is_line_plot:
        return render_bar_plot(
            plot_series, _format_headings(table), metric_title, format_caption(table)
        )
    percentages = [float(table.columns[index][0] or 0) for index in column_indices]
    return render_line_plot(
        plot_series,
        percentages,
        _PERCENT_AXIS_TITLES[table.column_axes[0]],
        metric_title,
        format_caption(table),
    )
