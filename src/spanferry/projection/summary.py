"""The result of a projection, which counts every source span as placed or unplaced."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from spanferry.core.display import format_summary, pluralize
from spanferry.core.records import FLAG_DRIFT, FLAG_EMPTY, Record

_LOW_CONFIDENCE_THRESHOLD = 0.5
_MAX_DISPLAYED_DRIFT_RUNS = 10


@dataclass
class ProjectionResult:
    """The counts and notes of a `project` call. `records` is filled only if `output` is None."""

    pairs: int = 0
    source_spans: int = 0
    placed: int = 0
    doubtful: int = 0  # placed with a confidence below 0.5
    reasons: Counter[str] = field(default_factory=Counter)
    flags: Counter[str] = field(default_factory=Counter)
    drift: list[tuple[int, int]] = field(default_factory=list)  # 1-based, inclusive pair ranges
    output: str | None = None
    notes: list[str] = field(default_factory=list)
    records: list[Record] = field(default_factory=list, repr=False)
    source_events: int = 0
    placed_events: int = 0

    @property
    def unplaced(self) -> int:
        """The number of source spans that were not placed."""
        return self.reasons.total()

    @property
    def unplaced_events(self) -> int:
        """The number of source events with no placed anchor."""
        return self.source_events - self.placed_events

    def count_records(self, records: Iterable[Record]) -> Iterator[Record]:
        """Yield `records` unchanged, and add each to the counts."""
        is_in_drift_run = False
        for record in records:
            self.pairs += 1
            self.source_spans += len(record.source.spans) if record.source else 0
            self.placed += len(record.spans)
            self.source_events += len(record.source.events) if record.source else 0
            self.placed_events += len(record.events)
            confidences = (span.confidence for span in record.spans if span.confidence is not None)
            self.doubtful += sum(
                confidence < _LOW_CONFIDENCE_THRESHOLD for confidence in confidences
            )
            self.reasons.update(span.reason for span in record.unplaced)
            self.flags.update(record.flags)
            if FLAG_DRIFT in record.flags:
                self.drift.append(
                    (self.drift.pop()[0] if is_in_drift_run else self.pairs, self.pairs)
                )
            is_in_drift_run = FLAG_DRIFT in record.flags or (
                is_in_drift_run and FLAG_EMPTY in record.flags
            )
            yield record

    def to_dict(self) -> dict[str, Any]:
        """Return the counts and notes as the object that `--json` prints."""
        return {
            "pairs": self.pairs,
            "source_spans": self.source_spans,
            "placed": self.placed,
            "unplaced": self.unplaced,
            "doubtful": self.doubtful,
            "source_events": self.source_events,
            "placed_events": self.placed_events,
            "unplaced_events": self.unplaced_events,
            "reasons": dict(self.reasons),
            "flags": dict(self.flags),
            "drift": [
                {"first": first_pair_number, "last": last_pair_number}
                for first_pair_number, last_pair_number in self.drift
            ],
            "output": self.output,
            "notes": self.notes,
        }

    def __str__(self) -> str:
        span_count_text = pluralize(self.source_spans, "source span")
        lines = [
            f"{pluralize(self.pairs, 'pair')}, {span_count_text}: {self.placed:,} placed, "
            f"{self.unplaced:,} unplaced"
            + (f" ({_format_counts(self.reasons)})." if self.reasons else ".")
        ]
        if self.source_events:
            lines.append(
                f"{pluralize(self.source_events, 'source event')}: {self.placed_events:,} placed, "
                f"{self.unplaced_events:,} unplaced (no anchor was placed)."
            )
        if self.doubtful:
            lines.append(
                f"Placed {pluralize(self.doubtful, 'span')} with a confidence below "
                f"{_LOW_CONFIDENCE_THRESHOLD}."
            )
        if self.flags:
            lines.append(f"Flagged pairs: {_format_counts(self.flags)}.")
        lines += [
            f"Pairs {first_pair_number:,} to {last_pair_number:,} are not translations of each "
            "other: the files are out of sync there. Fix them and rerun, or disable this check "
            "with --no-pair-check."
            for first_pair_number, last_pair_number in self.drift[:_MAX_DISPLAYED_DRIFT_RUNS]
        ]
        if len(self.drift) > _MAX_DISPLAYED_DRIFT_RUNS:
            lines.append(f"--json lists all {len(self.drift):,} such ranges of pairs.")
        if self.output:
            lines.append(f"Wrote {self.output}.")
        return format_summary(lines, self.notes)


def _format_counts(counts_by_name: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts_by_name.most_common())
