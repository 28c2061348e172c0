"""The result of `score` for events."""

from typing import Any

from spanferry.core.diagnostics import CommandResult
from spanferry.core.display import format_percentage
from spanferry.evaluation.metrics import MatchCounts
from spanferry.evaluation.score_result import (
    SCORE_METADATA_KEYS,
    PairedComparison,
    Score,
    format_score_html,
    format_score_summary_lines,
    format_score_text,
)


class EventScore(CommandResult, frozen=True, kw_only=True):
    """BETTER-style metrics of events and of arguments, and their products."""

    LEADING_KEYS = ("combined", "precision", "recall", "f1", "event_f1", "argument_f1")
    TRAILING_KEYS = SCORE_METADATA_KEYS

    events: MatchCounts  # matched on anchor and type
    arguments: MatchCounts  # matched on anchor, role and one mention
    anchors: MatchCounts  # matched on anchor only
    labels: dict[str, MatchCounts]  # event counts by event type
    roles: dict[str, MatchCounts]  # argument counts by role
    sentences: int
    signature: str
    interval: tuple[float, float] | None = None  # the 95% interval of the combined F1
    comparison: PairedComparison | None = None
    notes: tuple[str, ...] = ()

    def _multiply_metrics(self, metric_name: str) -> float:
        """Return the event metric times the argument metric; the latter is 1 without arguments."""
        has_arguments = self.arguments.gold or self.arguments.predicted
        return float(
            getattr(self.events, metric_name)
            * (getattr(self.arguments, metric_name) if has_arguments else 1)
        )

    @property
    def combined(self) -> float:
        """Event F1 times argument F1."""
        return self._multiply_metrics("f1")

    @property
    def f1(self) -> float:
        """The same as `combined`, under the name that all score types have."""
        return self.combined

    @property
    def precision(self) -> float:
        """Event precision times argument precision."""
        return self._multiply_metrics("precision")

    @property
    def recall(self) -> float:
        """Event recall times argument recall."""
        return self._multiply_metrics("recall")

    @property
    def event_f1(self) -> float:
        """The F1 of `events`."""
        return self.events.f1

    @property
    def argument_f1(self) -> float:
        """The F1 of `arguments`."""
        return self.arguments.f1

    def _build_table_rows(self) -> list[tuple[str | int, ...]]:
        has_multiple_types = len(self.labels) > 1
        named_counts = [
            *([("anchors, of any type", self.anchors)] if has_multiple_types else []),
            ("events", self.events),
            *(
                (f"  {event_type}", counts)
                for event_type, counts in self.labels.items()
                if has_multiple_types
            ),
            ("arguments", self.arguments),
            *((f"  {role}", counts) for role, counts in self.roles.items()),
        ]
        rows: list[tuple[str | int, ...]] = []
        for name, counts in named_counts:
            percentages = map(format_percentage, (counts.precision, counts.recall, counts.f1))
            rows.append((name, *percentages, counts.gold, counts.predicted, counts.correct))
        return [("", "precision", "recall", "F1", "gold", "predicted", "correct"), *rows]

    def format_summary_lines(self) -> list[str]:
        """Return the summary lines: the combined F1, and the paired comparison if any."""
        return format_score_summary_lines(
            self, f"BETTER-style combined F1 {format_percentage(self.combined)}"
        )

    def __str__(self) -> str:
        return format_score_text(self, self._build_table_rows())

    def _repr_html_(self) -> str:
        return format_score_html(self, self._build_table_rows())


class ScoreWithEvents(Score, frozen=True, kw_only=True):
    """An entity score, with the score of the events in `event_score`."""

    EXCLUDED_FIELDS = ("event_score",)

    event_score: EventScore

    @property
    def combined(self) -> float:
        """Event F1 times argument F1."""
        return self.event_score.combined

    def to_dict(self) -> dict[str, Any]:
        """Return the span score's keys, the main event keys, and the full "event_score"."""
        event_fields = self.event_score.to_dict()
        promoted_keys = (
            "combined",
            "event_f1",
            "argument_f1",
            "events",
            "arguments",
            "anchors",
            "roles",
        )
        return (
            Score.to_dict(self)
            | {key: event_fields[key] for key in promoted_keys}
            | {"event_score": event_fields}
        )

    def __str__(self) -> str:
        return f"{Score.__str__(self)}\n\n{self.event_score}"

    def _repr_html_(self) -> str:
        return Score._repr_html_(self) + self.event_score._repr_html_()
