"""The result of a simulated review, and its text and SVG rendering."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from spanferry.core.diagnostics import CommandResult
from spanferry.core.display import format_percentage, format_summary, format_table, pluralize
from spanferry.evaluation.plots import PlotSeries, render_line_plot
from spanferry.review.simulation.simulator import SIMILARITY_CLASSES

# The baseline projects with the "links" method, and then reviews the whole disagreement queue.
BASELINE_CURVE_NAME = "links + disagreement"
REPORTED_PERCENTAGES = (0, 10, 25, 50, 100)

_BAR_WIDTH_CHARACTERS = 30


class CurvePoint(Struct, frozen=True):
    """F1, in [0, 1], after `percent` percent of a queue (`reviewed` spans) is answered."""

    percent: int
    reviewed: int
    f1: float


class ReviewCurve(Struct, frozen=True):
    """F1 after each number of answers, from 0 to the queue length."""

    f1: list[float]

    @property
    def points(self) -> list[CurvePoint]:
        """The points at `REPORTED_PERCENTAGES`, as in Behzad et al. (2023)."""
        answer_counts = (
            round(percentage * (len(self.f1) - 1) / 100) for percentage in REPORTED_PERCENTAGES
        )
        return [
            CurvePoint(percentage, answer_count, self.f1[answer_count])
            for percentage, answer_count in zip(REPORTED_PERCENTAGES, answer_counts, strict=True)
        ]

    def find_min_answer_count(self, f1: float) -> int | None:
        """Return the minimum number of answers that reaches `f1`, or None if none does."""
        return next(
            (answer_count for answer_count, score in enumerate(self.f1) if score >= f1 - 1e-12),
            None,
        )


class SimulationResult(CommandResult, frozen=True):
    """An F1 curve per queue, and the similarity of each method's spans to the reviewed spans."""

    curves: dict[str, ReviewCurve]
    likeness: dict[str, dict[str, Counter[str]]]  # span counts by method, label or role, and class
    plot: str | None = None
    notes: list[str] = msgspec.field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON-compatible built-in types."""
        queues = {
            name: {"points": curve.points, "f1": curve.f1} for name, curve in self.curves.items()
        }
        similarity_counts = {
            method: {
                label: {
                    similarity_class: counts[similarity_class]
                    for similarity_class in SIMILARITY_CLASSES
                }
                for label, counts in counts_by_label.items()
            }
            for method, counts_by_label in self.likeness.items()
        }
        fields = {
            "queues": queues,
            "likeness": similarity_counts,
            "plot": self.plot,
            "notes": self.notes,
        }
        return dict(msgspec.to_builtins(fields))

    def __str__(self) -> str:
        lines = [
            *self._format_chart(),
            *self._format_baseline_comparison(),
            "",
            *format_table(self._format_similarity_rows()),
        ]
        return format_summary(
            lines + ["", f"Wrote the plot to {self.plot}."] * bool(self.plot), self.notes
        )

    def _format_chart(self) -> Iterator[str]:
        points = [(name, point) for name, curve in self.curves.items() for point in curve.points]
        min_f1, max_f1 = (extremum(point.f1 for _, point in points) for extremum in (min, max))
        rows = [
            (
                "" if point.percent else name,
                f"{point.percent}%",
                point.reviewed,
                format_percentage(point.f1),
            )
            for name, point in points
        ]
        header, *lines = format_table([("queue", "percent", "spans", "F1"), *rows])
        min_label = format_percentage(min_f1).ljust(_BAR_WIDTH_CHARACTERS - 5)
        yield f"{header}  {min_label}{format_percentage(max_f1)}"
        for line, (_, point) in zip(lines, points, strict=True):
            bar_width = round(_BAR_WIDTH_CHARACTERS * (point.f1 - min_f1) / (max_f1 - min_f1 or 1))
            yield f"{line}  {'·' * bar_width}o"

    def _format_baseline_comparison(self) -> Iterator[str]:
        if BASELINE_CURVE_NAME in self.curves and "gain" in self.curves:
            final_point = self.curves[BASELINE_CURVE_NAME].points[-1]
            answer_count = self.curves["gain"].find_min_answer_count(final_point.f1)
            comparison = (
                "never reaches that F1"
                if answer_count is None
                else f"reaches that F1 after {pluralize(answer_count, 'reviewed span')}"
            )
            yield ""
            yield (
                f"The baseline ({BASELINE_CURVE_NAME}) reaches "
                f"{format_percentage(final_point.f1)} F1 after "
                f"{pluralize(final_point.reviewed, 'reviewed span')}. The gain queue {comparison}."
            )

    def _format_similarity_rows(self) -> Iterator[list[str | int]]:
        yield ["similarity to reviewed spans", *SIMILARITY_CLASSES]
        for method, counts_by_label in self.likeness.items():
            total_counts = sum(counts_by_label.values(), Counter[str]())
            yield [
                method,
                *(
                    f"{total_counts[similarity_class] / (total_counts.total() or 1):.1%}"
                    for similarity_class in SIMILARITY_CLASSES
                ),
            ]
            for label, counts in counts_by_label.items():
                yield [
                    f"  {label}",
                    *(counts[similarity_class] for similarity_class in SIMILARITY_CLASSES),
                ]


def plot_curves(curves: Mapping[str, ReviewCurve]) -> bytes:
    """Return an SVG plot with one line per curve and markers at `REPORTED_PERCENTAGES`."""
    series = [
        PlotSeries(
            name,
            [100 * f1 for f1 in curve.f1],
            marker_indices=[point.reviewed for point in curve.points],
        )
        for name, curve in curves.items()
    ]
    max_length = max(len(curve.f1) for curve in curves.values())
    return render_line_plot(
        series, range(max_length), "spans reviewed", "F1", "F1 against spans reviewed"
    )
