"""The summary of a projected or otherwise labelled file, without gold."""

from array import array
from collections import Counter, defaultdict
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from spanferry.core.diagnostics import CommandResult
from spanferry.core.errors import make_empty_input_error
from spanferry.core.markup import SpanAnnotation
from spanferry.core.records import Record, Span, build_span_annotations
from spanferry.datasets.inputs import RecordInput
from spanferry.evaluation.character_offsets import normalize_mention_text
from spanferry.evaluation.metrics import compute_ratio
from spanferry.projection.event_projection import find_unplaced_events
from spanferry.projection.summary import ProjectionResult
from spanferry.reports.examples import (
    MAX_EXAMPLES_PER_COUNT,
    MAX_EXAMPLES_PER_SURFACE_FORM,
    AnnotatedText,
    ExampleKey,
    ExampleSampler,
    ReportExample,
    format_record_location,
)
from spanferry.reports.placement import PlacementCounts, iterate_role_mentions

CONFIDENCE_BIN_COUNT = 10
_MAX_SEGMENTS, _MAX_SPAN_TRANSLATIONS = 50, 25


class SegmentStatistics(Struct, frozen=True):
    """The counts of the records from `first` to `last`, 1-based and inclusive."""

    first: int
    last: int
    placed: int
    unplaced: int
    flagged: int  # the number of flagged records
    confidence: float | None  # the mean over the spans that have a confidence


class SpanTranslation(Struct, frozen=True):
    """The count of one pair of source text and projected text."""

    label: str
    source: str | None  # None if the file was not projected
    target: str | None  # None if the span is unplaced
    count: int

    @property
    def example_key(self) -> ExampleKey:
        """The key of this translation's examples in the ExampleSampler."""
        return "pair", self.label, self.source, self.target


class DatasetSummary(CommandResult, frozen=True, kw_only=True):
    """Placement, flag and confidence statistics, overall and per segment of the file."""

    EXCLUDED_FIELDS = ("projection_summary", "sampler")

    name: str
    projected: bool
    projection_summary: ProjectionResult
    flagged: int  # the number of records with any flag
    complete: int  # the number of records with nothing unplaced, unknown or flagged
    events: int
    labels: dict[str, PlacementCounts]
    roles: dict[str, PlacementCounts]
    origins: dict[str, int]
    confidence: list[int]  # the span count of each confidence bin, in ascending order
    stretches: list[SegmentStatistics]
    commonest: list[SpanTranslation]
    commonest_unplaced: list[SpanTranslation]
    notes: list[str]
    sampler: ExampleSampler

    def compute_segment_series(self) -> dict[str, list[float | None]]:
        """Return each plotted series, with one ratio per segment. All-None series are omitted."""
        segments = self.stretches
        ratios_by_name: dict[str, list[float | None]] = {
            "mean confidence": [segment.confidence for segment in segments],
            "spans unplaced": [
                compute_ratio(segment.unplaced, segment.placed + segment.unplaced)
                for segment in segments
            ],
            "records flagged": [
                segment.flagged / (segment.last - segment.first + 1) for segment in segments
            ],
        }
        return {
            name: ratios
            for name, ratios in ratios_by_name.items()
            if ratios.count(None) < len(ratios)
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the projection summary's keys except "output", followed by the fields."""
        summary = self.projection_summary.to_dict()
        del summary["output"]
        return summary | CommandResult.to_dict(self)


class _ExampleCandidate:
    """A record that can be sampled as an example for several keys."""

    def __init__(self, record: Record, record_input: RecordInput, sampler: ExampleSampler) -> None:
        self._record, self._input, self._sampler = record, record_input, sampler
        sampler.start_sentence()

    @cached_property
    def _annotated_texts(self) -> list[tuple[str, list[SpanAnnotation]]]:
        sides = self._record.source, self._record
        return [(side.text, build_span_annotations(side)) for side in sides if side]

    def sample_example(
        self,
        key: ExampleKey,
        source: Span | None = None,
        target: Span | None = None,
        max_examples: int = MAX_EXAMPLES_PER_COUNT,
    ) -> None:
        if not self._sampler.should_sample(key):
            return
        record = self._record
        focus_ranges = [(span.start, span.end) if span else None for span in (source, target)]
        focused_texts = zip(
            self._annotated_texts, focus_ranges if record.source else focus_ranges[1:], strict=True
        )
        annotated_texts = [
            AnnotatedText(*side, (), focus_range) for side, focus_range in focused_texts
        ]
        caption_parts = [f"flagged {flag}" for flag in record.flags]
        if target and target.confidence is not None:
            caption_parts.append(f"confidence {target.confidence:.2f}")
        caption_parts += (
            f"unplaced: {unplaced_span.reason}"
            for unplaced_span in record.unplaced
            if unplaced_span.source == source
        )
        example = ReportExample(
            format_record_location(self._input, record), annotated_texts, ", ".join(caption_parts)
        )
        self._sampler.add_example(key, example, max_examples)


class _DatasetCounter:
    """The counts accumulated in one pass over a dataset."""

    def __init__(self) -> None:
        self.counts_by_label: defaultdict[str, PlacementCounts] = defaultdict(PlacementCounts)
        self.counts_by_role: defaultdict[str, PlacementCounts] = defaultdict(PlacementCounts)
        self.counts_by_origin: Counter[str] = Counter()
        self.confidence_histogram = [0] * CONFIDENCE_BIN_COUNT
        self.translation_counts: Counter[tuple[str, str | None, str | None]] = Counter()
        # Per record: placed count, unplaced count, is flagged, confidence count, confidence sum.
        self.record_statistics = array("d")
        self.is_projected = False
        self.complete_count = self.flagged_count = self.event_count = 0

    def add_record(self, record: Record, candidate: _ExampleCandidate) -> None:
        self.is_projected |= record.source is not None
        self.complete_count += record.complete
        self.flagged_count += bool(record.flags)
        self.event_count += len(record.events)
        confidences = [span.confidence for span in record.spans if span.confidence is not None]
        statistics = (
            len(record.spans),
            len(record.unplaced),
            bool(record.flags),
            len(confidences),
            sum(confidences),
        )
        self.record_statistics.extend(statistics)
        if record.spans:
            candidate.sample_example(("records",))
        for flag in record.flags:
            candidate.sample_example(("flag", flag))
        for span in record.spans:
            self._add_span(record, candidate, span.source, span, None)
        for unplaced_span in record.unplaced:
            self._add_span(record, candidate, unplaced_span.source, None, unplaced_span.reason)
        for mention in iterate_role_mentions(record):
            self.counts_by_role[mention.role].count_span(mention.reason)
            candidate.sample_example(
                ("role", mention.role, mention.reason), mention.source, mention.target
            )
        for event in find_unplaced_events(record) if record.source and record.source.events else ():
            anchors = (span for span in (record.source or record).spans if span.id in event.anchors)
            candidate.sample_example(("unplaced_events",), next(anchors, None))

    def _add_span(
        self,
        record: Record,
        candidate: _ExampleCandidate,
        source: Span | None,
        target: Span | None,
        reason: str | None,
    ) -> None:
        label = target.label if target else source.label if source else ""
        translation = label, _get_span_text(record.source, source), _get_span_text(record, target)
        self.counts_by_label[label].count_span(reason)
        self.translation_counts[translation] += 1
        candidate.sample_example(("label", label, reason), source, target)
        candidate.sample_example(
            ("pair", *translation), source, target, MAX_EXAMPLES_PER_SURFACE_FORM
        )
        if target and target.origin:
            self.counts_by_origin[target.origin] += 1
        if target and target.confidence is not None:
            bin_index = int(
                max(0, min(target.confidence * CONFIDENCE_BIN_COUNT, CONFIDENCE_BIN_COUNT - 1))
            )
            self.confidence_histogram[bin_index] += 1
            candidate.sample_example(("confidence", bin_index), source, target)

    def compute_segment_statistics(self) -> list[SegmentStatistics]:
        statistics, segments, record_count = np.array(self.record_statistics).reshape(-1, 5), [], 0
        for rows in np.array_split(statistics, min(_MAX_SEGMENTS, len(statistics))):
            placed_count, unplaced_count, flagged_count, confidence_count, confidence_sum = (
                rows.sum(axis=0).tolist()
            )
            mean_confidence = confidence_sum / confidence_count if confidence_count else None
            counts = int(placed_count), int(unplaced_count), int(flagged_count)
            segments.append(
                SegmentStatistics(
                    record_count + 1,
                    record_count := record_count + len(rows),
                    *counts,
                    mean_confidence,
                )
            )
        return segments

    def get_most_common_translations(self, *, is_placed: bool) -> list[SpanTranslation]:
        counts = {
            key: count
            for key, count in self.translation_counts.items()
            if (key[2] is not None) == is_placed
        }
        return [
            SpanTranslation(*key, count)
            for key, count in Counter(counts).most_common(_MAX_SPAN_TRANSLATIONS)
        ]


def _get_span_text(record: Record | None, span: Span | None) -> str | None:
    return normalize_mention_text(record.text_of(span)) if record and span else None


def summarize_dataset(record_input: RecordInput, name: str, seed: int) -> DatasetSummary:
    """Summarise the labelled `record_input` in one pass. `seed` selects the examples."""
    record_input.require_labels()
    projection_summary, counter, sampler = (
        ProjectionResult(),
        _DatasetCounter(),
        ExampleSampler(seed),
    )
    for record in projection_summary.count_records(record_input):
        counter.add_record(record, _ExampleCandidate(record, record_input, sampler))
    if not projection_summary.pairs:
        raise make_empty_input_error("records", record_input.name)
    return DatasetSummary(
        name=name,
        projected=counter.is_projected,
        projection_summary=projection_summary,
        flagged=counter.flagged_count,
        complete=counter.complete_count,
        events=counter.event_count,
        labels=dict(
            sorted(counter.counts_by_label.items(), key=lambda item: (-item[1].span_count, item[0]))
        ),
        roles=dict(counter.counts_by_role),
        origins=dict(counter.counts_by_origin.most_common()),
        confidence=counter.confidence_histogram,
        stretches=counter.compute_segment_statistics(),
        commonest=counter.get_most_common_translations(is_placed=True),
        commonest_unplaced=counter.get_most_common_translations(is_placed=False),
        notes=record_input.get_notes(),
        sampler=sampler,
    )
