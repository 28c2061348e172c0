"""The result of `score` for spans and word links."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from msgspec import Struct

from spanferry.core import markup
from spanferry.core.diagnostics import CommandResult
from spanferry.core.display import format_percentage, format_summary, format_table, pluralize
from spanferry.evaluation.metrics import MatchCounts, compute_ratio

# The trailing JSON keys of both span and event scores.
SCORE_METADATA_KEYS = ("sentences", "interval", "comparison", "signature", "notes")


class MacroAverage(Struct, frozen=True):
    """The unweighted means of the per-label metrics."""

    precision: float
    recall: float
    f1: float


class PairedComparison(Struct, frozen=True):
    """A second system's score on the same gold. `difference` is the first F1 minus this `f1`."""

    name: str
    f1: float
    difference: float
    interval: tuple[float, float]
    p_value: float

    def __str__(self) -> str:
        low, high = (f"{100 * bound:+.2f}" for bound in self.interval)
        return (
            f"against {self.name} (F1 {format_percentage(self.f1)}): {100 * self.difference:+.2f}, "
            f"95% interval {low} to {high}, p = {self.p_value:.2g}"
        )


class Score(MatchCounts, frozen=True, kw_only=True):
    """The micro-averaged metrics of a prediction, and the metrics of each label."""

    LEADING_KEYS = (*MatchCounts.LEADING_KEYS, "correct", "predicted", "gold", "labels", "macro")
    TRAILING_KEYS = SCORE_METADATA_KEYS

    labels: dict[str, MatchCounts]
    sentences: int
    signature: str
    interval: tuple[float, float] | None = None  # the 95% interval of F1
    comparison: PairedComparison | None = None
    notes: tuple[str, ...] = ()

    @property
    def macro(self) -> MacroAverage:
        """The means over the labels that the gold or the prediction uses."""
        label_counts = self.labels.values()
        metric_names = MacroAverage.__struct_fields__
        return MacroAverage(
            *(
                compute_ratio(
                    sum(getattr(counts, name) for counts in label_counts), len(label_counts)
                )
                for name in metric_names
            )
        )

    def _build_table_rows(self) -> list[tuple[str | int, ...]]:
        return [
            ("label", "precision", "recall", "F1", "gold", "predicted", "correct"),
            *(
                (name, *_format_percentages(counts), counts.gold, counts.predicted, counts.correct)
                for name, counts in [*self.labels.items(), ("all (micro)", self)]
            ),
            ("macro", *_format_percentages(self.macro), "", "", ""),
        ]

    def format_summary_lines(self) -> list[str]:
        """Return the summary lines: F1 with its interval, and the paired comparison if any."""
        return format_score_summary_lines(self, f"F1 {format_percentage(self.f1)}")

    def __str__(self) -> str:
        return format_score_text(self, self._build_table_rows())

    def _repr_html_(self) -> str:
        return format_score_html(self, self._build_table_rows())


class ScoreProtocol(Protocol):
    """The attributes common to span and event scores."""

    @property
    def sentences(self) -> int: ...
    @property
    def interval(self) -> tuple[float, float] | None: ...
    @property
    def comparison(self) -> PairedComparison | None: ...
    @property
    def signature(self) -> str: ...

    @property
    def notes(self) -> Sequence[str]: ...

    def format_summary_lines(self) -> list[str]: ...


def format_score_summary_lines(score: ScoreProtocol, metric_text: str) -> list[str]:
    """Return a line with `metric_text` and its interval, and one for any paired comparison."""
    headline = f"{metric_text} on {pluralize(score.sentences, 'sentence')}"
    if score.interval:
        headline += ", 95% interval {} to {}".format(*map(format_percentage, score.interval))
    return [headline, *([str(score.comparison)] if score.comparison else [])]


def format_score_text(score: ScoreProtocol, rows: Iterable[Sequence[str | int]]) -> str:
    """Return the table of `rows`, the summary lines, the signature and the notes, as plain text."""
    return format_summary(
        [*format_table(rows), "", *score.format_summary_lines(), score.signature], score.notes
    )


def format_score_html(score: ScoreProtocol, rows: Iterable[Sequence[str | int]]) -> str:
    """Return the content of `format_score_text` as HTML for a notebook."""
    lines = [
        *score.format_summary_lines(),
        score.signature,
        *(f"note: {note}" for note in score.notes),
    ]
    return markup.render_notebook_cell(markup.render_table(rows), *map(markup.render_note, lines))


class LinkScore(CommandResult, frozen=True, kw_only=True):
    """Precision, recall and alignment error rate (Och and Ney) of word links, in [0, 1]."""

    LEADING_KEYS = ("aer", "precision", "recall", "f1")

    predicted: int
    sure: int
    possible: int  # gold links that are not sure
    correct: int  # predicted links that are sure or possible
    correct_sure: int
    pairs: int
    signature: str
    notes: tuple[str, ...] = ()

    @property
    def precision(self) -> float:
        """The ratio of predicted links that are sure or possible in the gold."""
        return compute_ratio(self.correct, self.predicted)

    @property
    def recall(self) -> float:
        """The ratio of sure links that were predicted."""
        return compute_ratio(self.correct_sure, self.sure)

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return compute_ratio(2 * self.precision * self.recall, self.precision + self.recall)

    @property
    def aer(self) -> float:
        """The alignment error rate: lower is better."""
        total_count = self.predicted + self.sure
        return compute_ratio(total_count - self.correct - self.correct_sure, total_count)

    def __str__(self) -> str:
        precision, recall, f1 = _format_percentages(self)
        lines = [
            f"AER {format_percentage(self.aer)}  precision {precision}  recall {recall}  F1 {f1}",
            f"{pluralize(self.pairs, 'pair')}: {pluralize(self.predicted, 'link')} predicted; "
            f"{self.sure:,} sure and {self.possible:,} possible in the gold",
            self.signature,
        ]
        return format_summary(lines, self.notes)


def _format_percentages(metrics: MatchCounts | MacroAverage | LinkScore) -> tuple[str, str, str]:
    return (
        format_percentage(metrics.precision),
        format_percentage(metrics.recall),
        format_percentage(metrics.f1),
    )


def format_signature(**settings: object) -> str:
    """Return the `settings` that are not None and the package version, as "name:value|..."."""
    from importlib.metadata import version

    settings["version"] = version("spanferry")
    return "|".join(f"{name}:{value}" for name, value in settings.items() if value is not None)
