"""The results of `translate`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec import to_builtins

from spanferry.core.diagnostics import CommandResult
from spanferry.core.display import (
    format_percentage,
    format_summary,
    format_table,
    pluralize,
    truncate_text,
)
from spanferry.core.errors import ModelError
from spanferry.core.records import Record
from spanferry.projection.summary import ProjectionResult
from spanferry.text.tokens import ensure_tokens

_MAX_DROPPED_RECORDS_SHOWN = 10


class DroppedRecord(CommandResult, frozen=True):
    """A source record that was dropped because of `strict`."""

    number: int  # 1-based record number in the source file
    id: str | None
    reason: str
    text: str


@dataclass
class Translation:
    """The statistics of a `translate` run. `records` is filled only if `output` is None."""

    engine: str
    strategy: str
    strict: bool = False
    sentences_in: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    spans_in: Counter[str] = field(default_factory=Counter)  # span counts by label
    spans_out: Counter[str] = field(default_factory=Counter)
    trainable: int = 0  # records without flags; their unknown words are masked in training
    complete: int = 0
    # The projection statistics of the records that were not dropped.
    projection: ProjectionResult = field(default_factory=ProjectionResult)
    dropped: list[DroppedRecord] = field(default_factory=list)
    output: str | None = None
    notes: list[str] = field(default_factory=list)
    records: list[Record] = field(default_factory=list, repr=False)

    @property
    def sentences_out(self) -> int:
        """The number of output records: `sentences_in` minus the dropped records."""
        return self.projection.pairs

    def count_records(self, records: Iterable[Record]) -> Iterator[Record]:
        """Add each of `records` to the statistics, and yield those that are not dropped."""
        yield from self.projection.count_records(filter(self._accept_record, records))
        if self.dropped and not self.sentences_out:
            reason_counts = Counter(record.reason for record in self.dropped).most_common()
            reason_summary = ", ".join(f"{count:,} {reason}" for reason, count in reason_counts)
            raise ModelError(
                f"`strict=True` would drop every record ({reason_summary}), so nothing was "
                "written. Omit it, or choose another `strategy`.",
                code="all_records_dropped",
            )

    def _accept_record(self, record: Record) -> bool:
        source = record.source or Record("")
        self.sentences_in += 1
        self.tokens_in += len(ensure_tokens(source).tokens)
        self.spans_in.update(span.label for span in source.spans)
        drop_reasons = [flag for flag in record.flags if flag not in source.flags]
        drop_reasons += [span.reason for span in record.missing]
        if self.strict and drop_reasons:
            self.dropped.append(
                DroppedRecord(self.sentences_in, source.id, drop_reasons[0], source.text)
            )
            return False
        self.tokens_out += len(record.tokens)
        self.spans_out.update(span.label for span in record.spans)
        self.trainable += not record.flags
        self.complete += record.complete
        return True

    def _compute_mean_lengths(self) -> tuple[float, float]:
        sides = (self.tokens_in, self.sentences_in), (self.tokens_out, self.sentences_out)
        input_mean, output_mean = (
            round(token_count / (sentence_count or 1), 2) for token_count, sentence_count in sides
        )
        return input_mean, output_mean

    def to_dict(self) -> dict[str, Any]:
        """Return the statistics as a JSON-serializable dict."""
        input_mean, output_mean = self._compute_mean_lengths()
        return self.projection.to_dict() | {
            "engine": self.engine,
            "strategy": self.strategy,
            "sentences": {"in": self.sentences_in, "out": self.sentences_out},
            "mean_length": {"in": input_mean, "out": output_mean},
            "spans": {"in": self.spans_in.total(), "out": self.spans_out.total()},
            "labels": {
                label: {"in": count, "out": self.spans_out[label]}
                for label, count in sorted(self.spans_in.items())
            },
            "trainable": self.trainable,
            "complete": self.complete,
            "dropped": to_builtins(self.dropped),
            "output": self.output,
            "notes": self.notes,
        }

    def __str__(self) -> str:
        def format_row(name: str, input_count: int, output_count: int) -> tuple[str, int, int, str]:
            return (
                name,
                input_count,
                output_count,
                format_percentage(output_count / input_count) if input_count else "",
            )

        label_counts = sorted(self.spans_in.items())
        lines = [
            f"Translated with {self.engine} (strategy: {self.strategy}).",
            *format_table(
                [
                    ("", "in", "out", "% kept"),
                    format_row("sentences", self.sentences_in, self.sentences_out),
                    ("mean length", *(f"{mean:.1f}" for mean in self._compute_mean_lengths()), ""),
                    format_row("spans", self.spans_in.total(), self.spans_out.total()),
                    *(
                        format_row(f"  {label}", count, self.spans_out[label])
                        for label, count in label_counts
                    ),
                ]
            ),
            *str(self.projection).split("\n"),
            f"Usable for training: {pluralize(self.trainable, 'sentence')} "
            f"({self.complete:,} fully labelled).",
            *(
                f"Dropped record {record.number:,} ({record.reason}): {truncate_text(record.text)}"
                for record in self.dropped[:_MAX_DROPPED_RECORDS_SHOWN]
            ),
        ]
        if len(self.dropped) > _MAX_DROPPED_RECORDS_SHOWN:
            lines.append(f"--json lists all {len(self.dropped):,} dropped records.")
        if self.output:
            lines.append(f"Wrote {self.output}.")
        return format_summary(lines, self.notes)


class Estimate(CommandResult, frozen=True):
    """The amount of uncached text that a translation would send to its engine."""

    engine: str
    texts: int
    characters: int
    characters_at_most: int  # the character count if every marker were damaged
    lines: str | None  # the file to which the texts were written
    notes: list[str]

    def __str__(self) -> str:
        size_text = (
            f"{pluralize(self.texts, 'text')} of {pluralize(self.characters, 'character')} in all"
        )
        if self.lines:
            instruction = (
                "Translate it line by line, keeping any markers, then add --translations FILE."
            )
            return format_summary([f"Wrote {size_text} to {self.lines}.", instruction], self.notes)
        lines = [f"Nothing was sent. {self.engine} would receive {size_text}."]
        if self.characters_at_most > self.characters:
            max_size_text = pluralize(self.characters_at_most, "character")
            lines.append(f"Retries for damaged markers could raise that to {max_size_text}.")
        return format_summary(lines, self.notes)
