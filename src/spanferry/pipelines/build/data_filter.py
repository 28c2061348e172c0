"""Partitioning of projected records into complete, partially labelled and excluded ones."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from spanferry import formats
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.display import format_summary, pluralize
from spanferry.core.errors import InputError
from spanferry.core.records import FLAG_EMPTY, FLAG_MISALIGNED, Record
from spanferry.datasets.corpus import LabelledCorpus, compute_leak_key
from spanferry.datasets.label_map import LabelMap
from spanferry.datasets.record_filter import RecordFilter
from spanferry.formats import json_io
from spanferry.io.output import open_atomic_output
from spanferry.tagger.consistency import NameLabelReconciler

HELD_OUT, NO_KNOWN_SPAN, NO_SPAN = "held_out", "nothing_known", "no_span"
_REASON_DESCRIPTIONS = {
    HELD_OUT: "the sentence occurs in the test or dev file",
    NO_KNOWN_SPAN: "some words are unknown, and no span is left",
    NO_SPAN: "the lexicon found no span",
    FLAG_MISALIGNED: "the sides do not seem to be translations",
    FLAG_EMPTY: "one side is empty",
}
_MIN_COMPLETE_RECORDS = 2  # one for the train split and one for the dev split


class FilterResult(Struct):
    """The counts of complete, partial and excluded records; their sum is the input size."""

    complete: int = 0
    partial: int = 0
    # Keyed by the reason for exclusion.
    excluded_counts: Counter[str] = msgspec.field(default_factory=Counter, name="set_aside")
    labels: Counter[str] = msgspec.field(default_factory=Counter)  # kept span counts by label
    notes: list[str] = []

    @property
    def kept_count(self) -> int:
        """The number of complete and partial records."""
        return self.complete + self.partial

    def to_dict(self) -> dict[str, Any]:
        """Return the counts as a JSON-serializable dict."""
        return dict(msgspec.to_builtins(self))

    def __str__(self) -> str:
        label_summary = ", ".join(
            f"{count:,} {label}" for label, count in self.labels.most_common()
        )
        lines = [
            f"Kept {pluralize(self.complete, 'complete record')}, and {self.partial:,} whose "
            f"unknown words are masked in training: {label_summary}.",
            *(
                f"Excluded {count:,}: {_REASON_DESCRIPTIONS.get(reason, f'flagged {reason}')}."
                for reason, count in self.excluded_counts.most_common()
            ),
        ]
        return format_summary(lines, self.notes)


class TrainingDataFilter:
    """A filter that excludes held-out sentences and masks spans below `min_confidence`."""

    def __init__(
        self,
        held_out_corpora: Sequence[LabelledCorpus],
        labels: Iterable[str],
        min_confidence: float,
    ) -> None:
        self._held_out_keys = set[str]().union(
            *(corpus.compute_leak_keys() for corpus in held_out_corpora)
        )
        self._labels, self._min_confidence = sorted(labels), min_confidence
        self._record_filter = RecordFilter(min_confidence, keep_incomplete=True)

    def get_settings(self) -> object:
        """Return the settings that determine the result, for a stage's fingerprint."""
        return self._held_out_keys, self._labels, self._min_confidence

    def flag_held_out(self, records: Iterable[Record]) -> Iterator[Record]:
        """Yield `records`, adding the flag `HELD_OUT` to those in a held-out corpus."""
        for record in records:
            is_held_out = compute_leak_key(record.text) in self._held_out_keys
            yield replace(record, flags=(HELD_OUT, *record.flags)) if is_held_out else record

    def write_labelled_records(self, records: Iterable[Record], output_path: Path) -> FilterResult:
        """Write the `records` that have a span and no flag to `output_path`; count the others."""
        result = FilterResult()
        with open_atomic_output(output_path) as stream:
            for record in map(LabelMap(kept_labels=self._labels), self.flag_held_out(records)):
                if record.flags or not record.spans:
                    result.excluded_counts[HELD_OUT if record.flags else NO_SPAN] += 1
                    continue
                result.complete += record.complete
                result.partial += not record.complete
                result.labels.update(span.label for span in record.spans)
                stream.write(json_io.encode_line(record))
        return result

    def partition_records(
        self, projected_path: Path, complete_path: Path, partial_path: Path, excluded_path: Path
    ) -> FilterResult:
        """Write each record of `projected_path` to the complete, partial or excluded file."""
        records = formats.read(projected_path)
        reconciler = NameLabelReconciler(
            lambda: filter(_is_entity_record, self.flag_held_out(records))
        )
        diagnostics, result, filter_labels = (
            Diagnostics(),
            FilterResult(),
            LabelMap(kept_labels=self._labels),
        )
        with (
            open_atomic_output(complete_path) as complete_stream,
            open_atomic_output(partial_path) as partial_stream,
            open_atomic_output(excluded_path) as excluded_stream,
        ):

            def iterate_unflagged_records() -> Iterator[Record]:
                for record in self.flag_held_out(records):
                    if record.flags:
                        exclude_record(record)
                    else:
                        yield filter_labels(
                            reconciler.reconcile_record(record, diagnostics)
                            if _is_entity_record(record)
                            else record
                        )

            def exclude_record(record: Record) -> None:
                result.excluded_counts[record.flags[0]] += 1
                excluded_stream.write(json_io.encode_line(record))

            for record in self._record_filter(iterate_unflagged_records()):
                if record.complete:
                    result.complete += 1
                    complete_stream.write(json_io.encode_line(record))
                elif record.spans:
                    result.partial += 1
                    partial_stream.write(json_io.encode_line(record))
                else:
                    exclude_record(replace(record, flags=(NO_KNOWN_SPAN,)))
                result.labels.update(span.label for span in record.spans)
            filter_labels.validate_and_report_labels(diagnostics)
            result.notes = [
                *diagnostics.format_lines(),
                *self._record_filter.diagnostics.format_lines(),
            ]
            if result.complete < _MIN_COMPLETE_RECORDS or not result.labels:
                raise InputError(
                    f"too little training data: at least {_MIN_COMPLETE_RECORDS} complete records "
                    "and one span are required. Check that the source has entities, and that the "
                    f"source and target are line-aligned.\n{result}",
                    projected_path,
                    code="insufficient_training_data",
                )
        return result


def _is_entity_record(record: Record) -> bool:
    """Return whether `record` has no flags or events.

    Label reconciliation applies only to entities, because event roles depend on the sentence.
    """
    return not (record.flags or (record.source or record).events)
