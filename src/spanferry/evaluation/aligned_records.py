"""Parallel iteration over several labellings of the same sentences, with common offsets."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import zip_longest

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.display import describe_character, escape_invisible_characters, pluralize
from spanferry.core.errors import InputError, UsageError, make_empty_input_error
from spanferry.core.records import Range, Record, Span
from spanferry.core.validation import check_labels, check_observed_labels, parse_names
from spanferry.datasets.inputs import RecordInput
from spanferry.evaluation.character_offsets import (
    OffsetMapper,
    find_first_difference,
    has_same_characters,
    trim_range,
)
from spanferry.evaluation.matching import LabeledRange, find_overlap_matches, is_within_ranges
from spanferry.formats.squad import get_question_id

EXCLUDED_PREDICTIONS_MESSAGE = "predictions excluded because the gold labels are unknown there"

_END_OF_INPUT = Record("")
_EXCERPT_CHARACTERS = 25


class AlignedRecordIterator:
    """An iterator over each sentence's records and labelled ranges, one of each per input.

    All ranges are character offsets into the text of the first input.
    """

    def __init__(self, inputs: Sequence[RecordInput], labels: str | Iterable[str] | None) -> None:
        for record_input in inputs:
            record_input.require_labels()
        self.labels = None if labels is None else frozenset(parse_names(labels))
        if self.labels is not None and not self.labels:
            raise UsageError(
                "`labels` is empty. Pass comma-separated labels, such as PER,LOC.",
                code="invalid_value",
            )
        self.inputs = inputs
        self.diagnostics = Diagnostics()
        self.sentence_count = 0
        self._excluded_labels: set[str] = set()

    def __iter__(self) -> Iterator[tuple[Sequence[Record], list[list[LabeledRange]]]]:
        streams = [record_input.iterate_with_skipped() for record_input in self.inputs]
        for row_index, row in enumerate(zip_longest(*streams, fillvalue=_END_OF_INPUT)):
            records = []
            for record in row:
                if record is _END_OF_INPUT:
                    raise InputError(
                        self._describe_length_mismatch(row_index, row, streams),
                        code="record_count_mismatch",
                    )
                if record is not None:
                    records.append(record)
            if len(records) < len(row):
                continue
            reference = records[0]
            ranges_by_input = [self._get_labeled_ranges(reference)]
            for input_index in range(1, len(records)):
                record = records[input_index]
                has_different_text = record.text != reference.text
                if has_different_text and not has_same_characters(record.text, reference.text):
                    error = self._create_text_mismatch_error(input_index, record, reference)
                    length_message = self._describe_length_mismatch(row_index, row, streams)
                    if length_message:
                        raise InputError(f"{length_message}\n{error}", code="record_count_mismatch")
                    raise error
                if has_different_text or (
                    record.tokens != reference.tokens
                    and self._has_different_tokens(input_index, record, reference)
                ):
                    self.diagnostics.increment_counter(
                        "sentences compared by characters, as only their tokens, spacing or "
                        "normal form differ",
                        location=self.inputs[input_index].format_location(record),
                    )
                has_same_spans = not has_different_text and record.spans == reference.spans
                ranges_by_input.append(
                    ranges_by_input[0]
                    if has_same_spans
                    else _map_labeled_ranges(self._get_labeled_ranges(record), record, reference)
                )
            self.sentence_count += 1
            yield records, ranges_by_input
        if not self.sentence_count:
            raise make_empty_input_error("records to compare", self.inputs[0].name)

    def _has_different_tokens(self, input_index: int, record: Record, reference: Record) -> bool:
        if not record.tokens and len(reference.tokens) == len(reference.text.split()):
            return False  # both are split at spaces, as `record` was read without tokens
        tokens, reference_tokens = (
            self.inputs[input_index].get_tokens(record),
            self.inputs[0].get_tokens(reference),
        )
        return bool(tokens and reference_tokens) and tokens != reference_tokens

    def _get_labeled_ranges(self, record: Record) -> list[LabeledRange]:
        text, selected_labels = record.text, self.labels
        ranges = []
        for span in record.spans:
            start, end = span.start, span.end
            if selected_labels is not None and span.label not in selected_labels:
                self._excluded_labels.add(span.label)
            elif text[start].isspace() or text[end - 1].isspace():
                ranges.append((*trim_range(text, start, end), span.label))
            else:
                ranges.append((start, end, span.label))
        return ranges

    def get_selected_spans(self, record: Record) -> list[Span]:
        """Return the spans of `record` with a selected label, one per labelled range."""
        return [span for span in record.spans if self.labels is None or span.label in self.labels]

    def group_by_question(
        self, records: Sequence[Record], ranges_by_input: list[list[LabeledRange]]
    ) -> Iterable[list[list[LabeledRange]]]:
        """Split `ranges_by_input` by question id, so an answer matches only its own question."""
        spans = records[0].spans
        if not (spans and (spans[0].meta or spans[0].source)):
            return [ranges_by_input]
        ranges_by_question: dict[str | None, list[list[LabeledRange]]] = {}
        for input_index, record in enumerate(records):
            for span, labeled_range in zip(
                self.get_selected_spans(record), ranges_by_input[input_index], strict=True
            ):
                ranges_by_question.setdefault(get_question_id(span), [[] for _ in records])[
                    input_index
                ].append(labeled_range)
        return (
            ranges_by_question.values()
            if ranges_by_question and None not in ranges_by_question
            else [ranges_by_input]
        )

    def exclude_unknown_predictions(
        self,
        reference: Record,
        ranges_by_input: list[list[LabeledRange]],
        *,
        match_overlaps: bool = False,
    ) -> list[list[LabeledRange]]:
        """Drop the predictions that lie in `reference.unknown` and match no gold range."""
        if not reference.unknown:
            return ranges_by_input
        gold, *ranges_by_system = ranges_by_input
        unknown_ranges, gold_ranges = merge_unknown_ranges([reference]), set(gold)

        def is_scorable(labeled_range: LabeledRange) -> bool:
            if labeled_range in gold_ranges or not is_within_ranges(
                labeled_range[0], labeled_range[1], unknown_ranges
            ):
                return True
            return match_overlaps and bool(find_overlap_matches([labeled_range], gold))

        scorable_ranges = [list(filter(is_scorable, predicted)) for predicted in ranges_by_system]
        excluded_count = len(ranges_by_system[0]) - len(scorable_ranges[0])
        self.diagnostics.increment_counter(
            EXCLUDED_PREDICTIONS_MESSAGE, excluded_count, self.inputs[0].format_location(reference)
        )
        return [gold, *scorable_ranges]

    def check_labels(self, scored_labels: Collection[str]) -> None:
        """Raise UsageError if a label is misspelled or none occurs; call after iterating."""
        if missing_labels := sorted((self.labels or frozenset()).difference(scored_labels)):
            observed_labels = {*scored_labels, *self._excluded_labels}
            validate_labels = check_observed_labels if scored_labels else check_labels
            validate_labels(self.labels or (), observed_labels, "labels", "the input")
            self.diagnostics.add_message(
                f"no span is labelled {' or '.join(missing_labels)}; "
                f"the labels in the input are {', '.join(sorted(observed_labels))}"
            )

    def _describe_length_mismatch(
        self, row_index: int, row: Sequence[Record | None], streams: Sequence[Iterator[object]]
    ) -> str:
        """Return an error message if the record counts differ, else "". Exhausts `streams`."""
        record_counts = [
            row_index + (record is not _END_OF_INPUT) + sum(1 for _ in stream)
            for record, stream in zip(row, streams, strict=True)
        ]
        for record_input, record_count in zip(self.inputs, record_counts, strict=True):
            if record_count != record_counts[0]:
                return (
                    f"{record_input.name} has {pluralize(record_count, 'sentence')}, but "
                    f"{self.inputs[0].name} has {record_counts[0]:,}. Pass the same sentences, "
                    "in the same order."
                )
        return ""

    def _create_text_mismatch_error(
        self, input_index: int, record: Record, reference: Record
    ) -> InputError:
        offset, reference_offset = find_first_difference(record.text, reference.text)
        reference_location = self.inputs[0].format_location(reference, reference_offset)
        return InputError(
            f"the text differs from {reference_location}.\n"
            f"  here:  {_format_excerpt(record.text, offset)}\n"
            f"  there: {_format_excerpt(reference.text, reference_offset)}\n"
            "Spans on different text cannot be compared. Label the same sentences in both files.",
            *self.inputs[input_index].get_location(record, offset),
            code="text_mismatch",
        )


def _format_excerpt(text: str, offset: int) -> str:
    start, end = max(0, offset - _EXCERPT_CHARACTERS), offset + _EXCERPT_CHARACTERS
    excerpt = (
        "…" * (start > 0) + escape_invisible_characters(text[start:end]) + "…" * (end < len(text))
    )
    character_description = (
        f"has {describe_character(text[offset])}" if offset < len(text) else "ends"
    )
    return f'"{excerpt}" ({character_description})'


def _map_labeled_ranges(
    ranges: list[LabeledRange], record: Record, reference: Record
) -> list[LabeledRange]:
    if not ranges or record.text == reference.text:
        return ranges
    map_range = OffsetMapper(record.text, reference.text)
    return [(*map_range(start, end), label) for start, end, label in ranges]


def merge_unknown_ranges(records: Sequence[Record]) -> list[Range]:
    """Return the union of the unknown ranges, sorted and disjoint, on the first record's text."""
    text = records[0].text
    ranges = [
        labeled_range[:2]
        for record in records
        for labeled_range in _map_labeled_ranges(
            [(*char_range, "") for char_range in record.unknown], record, records[0]
        )
    ]
    merged_ranges: list[Range] = []
    for start, end in sorted(ranges):
        if merged_ranges and not text[merged_ranges[-1][1] : start].strip():
            merged_ranges[-1] = merged_ranges[-1][0], max(end, merged_ranges[-1][1])
        else:
            merged_ranges.append((start, end))
    return merged_ranges
