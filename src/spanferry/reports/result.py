"""The result of `report`."""

from collections.abc import Iterator
from html import escape

from msgspec import field

from spanferry.core.diagnostics import CommandResult
from spanferry.core.display import (
    format_percentage,
    format_summary,
    format_table,
    pluralize,
    truncate_text,
)
from spanferry.reports.dataset import DatasetSummary
from spanferry.reports.page import render_report_page
from spanferry.reports.system_result import ErrorAnalysis

_MAX_TERMINAL_ROWS = 5  # per table of patterns or slices


class Report(CommandResult, frozen=True, kw_only=True):
    """A dataset summary, the error analyses of one or more systems, or both."""

    title: str
    dataset: DatasetSummary | None = None
    systems: list[ErrorAnalysis] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def html(self) -> str:
        """Return the report as a self-contained HTML page."""
        return render_report_page(self.title, self.dataset, self.systems, self.notes)

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="{escape(self.title)}" sandbox="allow-scripts allow-forms" '
            f'srcdoc="{escape(self.html())}" style="width: 100%; height: 45rem; border: 0">'
            "</iframe>"
        )

    def __str__(self) -> str:
        parts = (
            [format_summary(_format_dataset_lines(self.dataset), self.dataset.notes)]
            if self.dataset
            else []
        )
        parts += (
            format_summary(_format_system_lines(system), system.notes) for system in self.systems
        )
        output_lines = [f"Wrote {path}." for path in self.written] or [
            "Pass -o PAGE.html to write the page."
        ]
        return "\n\n".join([*parts, format_summary(output_lines, self.notes)])


def _format_dataset_lines(dataset: DatasetSummary) -> Iterator[str]:
    summary = dataset.projection_summary
    if dataset.projected:
        yield from str(summary).splitlines()
    else:
        yield f"{pluralize(summary.pairs, 'record')}, {pluralize(summary.placed, 'span')}."
    for heading, counts_by_name in (("label", dataset.labels), ("role", dataset.roles)):
        if counts_by_name:
            rows = (
                (name, counts.placed, counts.unplaced.total())
                for name, counts in counts_by_name.items()
            )
            yield from ("", *format_table([(heading, "placed", "unplaced"), *rows]))


def _format_system_lines(system: ErrorAnalysis) -> Iterator[str]:
    yield from (f"{system.name}: {line}" for line in system.score.format_summary_lines())
    yield from system.events.format_summary_lines() if system.events else ()
    if patterns := system.patterns[:_MAX_TERMINAL_ROWS]:
        rows = format_table(
            [
                ("most frequent errors", "count"),
                *((str(pattern), pattern.count) for pattern in patterns),
            ]
        )
        strings = (
            truncate_text(", ".join(string.text for string in pattern.strings[:3]))
            for pattern in patterns
        )
        yield from ("", *map("  ".join, zip(rows, ["most often on", *strings], strict=True)))
    if slices := [slice_score for slice_score in system.slices if slice_score.f1 < 1][
        :_MAX_TERMINAL_ROWS
    ]:
        slice_rows = (
            (
                f"{slice_score.facet}: {slice_score.value}",
                format_percentage(slice_score.f1),
                slice_score.gold,
            )
            for slice_score in slices
        )
        yield from ("", *format_table([("worst slices", "F1", "gold"), *slice_rows]))
    if swaps := system.swaps:
        yield ""
        yield (
            f"Replacing the name changed {format_percentage(swaps.changed_ratio)}% of "
            f"{pluralize(swaps.swaps, 'prediction')}. Of "
            f"{pluralize(swaps.name + swaps.context, 'mention')} tagged incorrectly as written, "
            f"{swaps.name:,} became correct with most replacement names."
        )
    yield ""
    yield (
        f"Possible gold errors: {pluralize(len(system.inconsistent), 'string')} labelled in more "
        f"than one way, {pluralize(len(system.disagreements), 'disagreement')} with the prediction."
    )
