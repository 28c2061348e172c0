"""Example sentences for the report: a random sample for each statistic that the page displays."""

import random
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from pathlib import PurePath
from typing import NamedTuple

from spanferry.core import markup
from spanferry.core.diagnostics import format_file_location
from spanferry.core.markup import SpanAnnotation
from spanferry.core.records import Range, Record
from spanferry.datasets.inputs import RecordInput
from spanferry.evaluation.matching import LabeledRange
from spanferry.text.offsets import has_overlap

ExampleKey = tuple[Hashable, ...]  # identifies a statistic, such as ("spans", "LOC", "ORG")

MAX_EXAMPLES_PER_COUNT = 12
MAX_EXAMPLES_PER_SURFACE_FORM = 3

_CONTEXT_CHARACTERS, _MAX_FOCUS_CHARACTERS = 100, 500
_MAX_ANNOTATIONS_PER_SIDE = 40  # above or below the text of one example


class AnnotatedText(NamedTuple):
    """A text with span annotations to draw below and above it."""

    text: str
    annotations_below: Sequence[LabeledRange | SpanAnnotation]
    annotations_above: Sequence[LabeledRange] = ()
    focus_range: Range | None = None

    def render_html(self) -> str:
        """Return the HTML of the text around `focus_range`, with its annotations."""
        start, end = self._compute_visible_range()
        prefix, suffix = "…\xa0" * (start > 0), "\xa0…" * (end < len(self.text))

        def shift_range(range_start: int, range_end: int) -> Range:
            return max(range_start, start) - start + len(prefix), min(range_end, end) - start + len(
                prefix
            )

        def select_annotations(
            annotations: Sequence[LabeledRange | SpanAnnotation],
        ) -> list[SpanAnnotation]:
            visible_annotations = [
                annotation
                for annotation in annotations
                if has_overlap(annotation[:2], (start, end))
            ]
            if len(visible_annotations) > _MAX_ANNOTATIONS_PER_SIDE:
                visible_annotations.sort(
                    key=lambda annotation: abs(annotation[0] - (self.focus_range or (0, 0))[0])
                )
            return [
                SpanAnnotation(*shift_range(*annotation[:2]), *annotation[2:])
                for annotation in visible_annotations[:_MAX_ANNOTATIONS_PER_SIDE]
            ]

        text, focus_range = (
            prefix + self.text[start:end] + suffix,
            self.focus_range and shift_range(*self.focus_range),
        )
        return markup.render_annotated_text(
            text,
            select_annotations(self.annotations_below),
            select_annotations(self.annotations_above),
            focus_range,
        )

    def _compute_visible_range(self) -> Range:
        text = self.text
        focus_start, focus_end = self.focus_range or (0, 2 * _CONTEXT_CHARACTERS)
        focus_end = min(focus_end, focus_start + _MAX_FOCUS_CHARACTERS)
        start, end = (
            max(0, focus_start - _CONTEXT_CHARACTERS),
            min(len(text), focus_end + _CONTEXT_CHARACTERS),
        )
        if start:
            start = text.find(" ", start, focus_start) + 1 or start
        if end < len(text) and (space_offset := text.rfind(" ", focus_end, end)) > 0:
            end = space_offset
        return start, end


class ReportExample(NamedTuple):
    """A sentence or sentence pair to display, with its file location."""

    location: str
    annotated_texts: Sequence[AnnotatedText]
    caption: str = ""


def format_record_location(record_input: RecordInput, record: Record) -> str:
    """Return the location of the last-read `record`, omitting the directory for privacy."""
    path, line_number = record_input.get_location(record)
    return (
        format_file_location(get_file_name(path), line_number)
        if record_input.reader
        else f"{get_file_name(path)}, record {line_number}"
    )


@lru_cache
def get_file_name(path: str) -> str:
    """Return the last component of `path`."""
    return PurePath(path).name or path


class ExampleSampler:
    """A bottom-k sample: each key keeps the sentences with the lowest random priorities."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._priority = 0.0
        self._examples_by_key: dict[ExampleKey, dict[float, ReportExample]] = {}
        # For each key with a full sample, the priority that a new example must be below.
        self._priority_thresholds: dict[ExampleKey, float] = {}

    def start_sentence(self) -> None:
        """Draw the priority of the examples that are added next."""
        self._priority = self._random.random()

    def should_sample(self, key: ExampleKey) -> bool:
        """Return whether an example of the current sentence would be kept under `key`."""
        return self._priority < self._priority_thresholds.get(key, 1)

    def add_example(
        self, key: ExampleKey, example: ReportExample, max_examples: int = MAX_EXAMPLES_PER_COUNT
    ) -> None:
        """Add `example` to the sample of `key`, which keeps at most one example per sentence."""
        examples_by_priority = self._examples_by_key.setdefault(key, {})
        examples_by_priority.setdefault(self._priority, example)
        if len(examples_by_priority) > max_examples:
            del examples_by_priority[max(examples_by_priority)]
        if len(examples_by_priority) == max_examples:
            self._priority_thresholds[key] = max(examples_by_priority)

    def __getitem__(self, key: ExampleKey) -> list[ReportExample]:
        """Return the examples of `key` in random order, so any prefix is a uniform sample too."""
        examples_by_priority = self._examples_by_key.get(key, {})
        return [examples_by_priority[priority] for priority in sorted(examples_by_priority)]


class ScoredSentence(NamedTuple):
    """A tokenised gold sentence with the gold and predicted ranges that `score` compares."""

    record: Record
    gold: list[LabeledRange]
    predicted: list[LabeledRange]
    token_ranges: Mapping[LabeledRange, Range]  # the token indices of each labelled range
    gold_input: RecordInput
    sampler: ExampleSampler

    def sample_example(
        self, key: ExampleKey, focus_range: Range, max_examples: int = MAX_EXAMPLES_PER_COUNT
    ) -> None:
        """Sample the sentence under `key`, with the gold above and the prediction below."""
        if self.sampler.should_sample(key):
            annotated_text = AnnotatedText(self.record.text, self.predicted, self.gold, focus_range)
            self.sampler.add_example(
                key,
                ReportExample(
                    format_record_location(self.gold_input, self.record), (annotated_text,)
                ),
                max_examples,
            )
