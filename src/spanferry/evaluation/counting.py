"""Single-pass counting of span and event matches between predictions and gold."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import astuple, replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.display import escape_control_characters
from spanferry.core.errors import InputError, SpanferryError, UsageError
from spanferry.core.events import EVENT_LABELS
from spanferry.core.records import Record
from spanferry.core.validation import check_observed_labels
from spanferry.evaluation.aligned_records import EXCLUDED_PREDICTIONS_MESSAGE, AlignedRecordIterator
from spanferry.evaluation.event_counting import EventCounter
from spanferry.evaluation.event_result import EventScore
from spanferry.evaluation.matching import (
    LabeledRange,
    find_exact_matches,
    find_overlap_matches,
    split_into_token_ranges,
)
from spanferry.evaluation.metrics import MatchCounter, MatchCounts
from spanferry.evaluation.score_result import PairedComparison, Score, format_signature
from spanferry.text.tokens import ensure_tokens

MATCHERS = {
    "exact": find_exact_matches,
    "token": find_exact_matches,
    "overlap": find_overlap_matches,
}


class ResamplingSettings(NamedTuple):
    """The settings of the bootstrap interval and the paired test."""

    resample_count: int
    seed: int


class Scorer:
    """The match counts of each system against the gold, collected in one pass."""

    def __init__(
        self, aligned_records: AlignedRecordIterator, match_mode: str, score_events: bool
    ) -> None:
        self._aligned_records, self._match_mode, self._should_score_events = (
            aligned_records,
            match_mode,
            score_events,
        )
        self._match_counters = [MatchCounter() for _ in aligned_records.inputs[1:]]
        self._count_histogram: Counter[tuple[int, ...]] = Counter()
        self._gold_digest = hashlib.sha256()
        self._resampling: ResamplingSettings | None = None
        self.event_counter = EventCounter(
            len(self._match_counters), match_mode == "overlap", aligned_records.labels
        )

    def count_records(self, resampling: ResamplingSettings | None) -> None:
        """Count the matches in all records; with `resampling`, keep per-sentence counts too."""
        aligned_records, self._resampling = self._aligned_records, resampling
        for records, ranges_by_input in aligned_records:
            reference = records[0]
            self._gold_digest.update(
                msgspec.msgpack.encode((reference.text, sorted(ranges_by_input[0])))
            )
            if reference.unplaced or reference.flags:
                note = "gold sentences that are flagged or have unplaced spans, scored unchanged"
                aligned_records.diagnostics.increment_counter(
                    note, location=aligned_records.inputs[0].format_location(reference)
                )
            if (
                reference.events or records[1].events or records[-1].events
            ) and self._should_score_events:
                self.event_counter.add_records(records)
            if resampling or any(ranges_by_input):
                question_counts = [
                    self._count_matches(reference, question_ranges)
                    for question_ranges in aligned_records.group_by_question(
                        records, ranges_by_input
                    )
                ]
                if resampling:
                    self._count_histogram[tuple(map(sum, zip(*question_counts, strict=True)))] += 1

    def _count_matches(
        self, reference: Record, ranges_by_input: list[list[LabeledRange]]
    ) -> list[int]:
        """Count matches; return the gold count, then each system's correct and predicted counts."""
        if self._match_mode == "token" and any(ranges_by_input):
            tokens = ensure_tokens(reference).tokens
            ranges_by_input = [
                split_into_token_ranges(ranges, tokens) for ranges in ranges_by_input
            ]
        match_overlaps = self._match_mode == "overlap"
        gold, *ranges_by_system = self._aligned_records.exclude_unknown_predictions(
            reference, ranges_by_input, match_overlaps=match_overlaps
        )
        counts = [len(gold)]
        for match_counter, predicted in zip(self._match_counters, ranges_by_system, strict=True):
            correct = MATCHERS[self._match_mode](predicted, gold)
            match_counter.add_sentence(correct, predicted, gold)
            counts += len(correct), len(predicted)
        return counts

    def should_score_entities(self) -> bool:
        """Return whether the gold has entities, unless every predicted span is part of an event.

        The labels decide: EVENT_LABELS mark event parts. An empty prediction is scored as entities.
        """
        counts_by_label = self._match_counters[0].get_counts_by_label()
        predicted_labels = {label for label in counts_by_label if counts_by_label[label].predicted}
        gold_has_entities = any(
            counts_by_label[label].gold for label in counts_by_label.keys() - EVENT_LABELS
        )
        return gold_has_entities and not (predicted_labels and predicted_labels <= EVENT_LABELS)

    def compute_span_score(self, notes: Sequence[str]) -> Score:
        """Return the span score, with `notes` before the scorer's own notes."""
        aligned_records, primary_counter = self._aligned_records, self._match_counters[0]
        aligned_records.check_labels(
            {
                label
                for match_counter in self._match_counters
                for label in match_counter.get_counts_by_label()
            }
        )
        _report_labels_absent_from_gold(
            primary_counter.get_counts_by_label(),
            "--labels can exclude a label",
            aligned_records.diagnostics,
        )
        f1_scores = [match_counter.get_total_counts().f1 for match_counter in self._match_counters]
        interval, comparison = self._estimate_uncertainty(self._count_histogram, f1_scores, 1)
        return Score(
            *astuple(primary_counter.get_total_counts()),
            labels=primary_counter.get_counts_by_label(),
            sentences=aligned_records.sentence_count,
            interval=interval,
            comparison=comparison,
            signature=self._format_signature(self._gold_digest.hexdigest(), repair="conlleval"),
            notes=(*notes, *aligned_records.diagnostics.format_lines()),
        )

    def compute_event_score(self, notes: Sequence[str], validate_labels: bool) -> EventScore:
        """Return the event score, with `notes` before the scorer's own notes.

        If `validate_labels`, the requested labels must be event types, and the notes about the
        inputs are included. Pass False if a span score has already covered both.
        """
        aligned_records, event_counter = self._aligned_records, self.event_counter
        if validate_labels and not (
            event_counter.gold_has_events
            and event_counter.observed_types
            & (aligned_records.labels or event_counter.observed_types)
        ):
            raise _create_no_events_error(aligned_records, event_counter)
        if validate_labels and (
            missing_types := ", ".join(
                sorted((aligned_records.labels or set()) - event_counter.observed_types)
            )
        ):
            check_observed_labels(
                aligned_records.labels or (), event_counter.observed_types, "labels", "the input"
            )
            event_counter.diagnostics.add_message(f"no event has the type {missing_types}")
        primary_counts = event_counter.systems[0]
        for match_counter in (primary_counts.events, primary_counts.arguments):
            _report_labels_absent_from_gold(
                match_counter.get_counts_by_label(),
                "convert --map can rename a label",
                event_counter.diagnostics,
            )
        if not primary_counts.events.get_total_counts().predicted:
            event_counter.diagnostics.add_message(
                f"{aligned_records.inputs[1].name} has no events; --spans scores its spans"
            )
        event_scores = [
            system.compute_score(aligned_records.sentence_count) for system in event_counter.systems
        ]
        histogram, factor_count = event_counter.build_count_histogram(
            aligned_records.sentence_count
        )
        interval, comparison = self._estimate_uncertainty(
            histogram, [event_score.combined for event_score in event_scores], factor_count
        )
        # The note about excluded span predictions does not apply to events.
        input_notes = aligned_records.diagnostics.format_lines(
            exclude=[EXCLUDED_PREDICTIONS_MESSAGE]
        )
        return replace(
            event_scores[0],
            interval=interval,
            comparison=comparison,
            signature=self._format_signature(
                event_counter.gold_digest.hexdigest(), events="better-style"
            ),
            notes=(
                *notes,
                *(input_notes if validate_labels else ()),
                *event_counter.diagnostics.format_lines(),
            ),
        )

    def _estimate_uncertainty(
        self, histogram: Mapping[tuple[int, ...], int], scores: Sequence[float], factor_count: int
    ) -> tuple[tuple[float, float] | None, PairedComparison | None]:
        if self._resampling is None:
            return None, None
        from spanferry.evaluation.resampling import (
            compute_bootstrap_intervals,
            compute_paired_p_value,
        )

        interval, *difference_intervals = compute_bootstrap_intervals(
            histogram, *self._resampling, factor_count
        )
        if not difference_intervals:
            return interval, None
        p_value = compute_paired_p_value(histogram, *self._resampling, factor_count)
        name = self._aligned_records.inputs[2].name
        return interval, PairedComparison(
            name, scores[1], scores[0] - scores[1], difference_intervals[0], p_value
        )

    def _format_signature(self, digest: str, **extra_settings: str) -> str:
        resample_count, seed = self._resampling or (None, None)
        labels = ",".join(sorted(self._aligned_records.labels or ["all"]))
        return format_signature(
            match=self._match_mode,
            **extra_settings,
            labels=labels,
            resamples=resample_count,
            seed=seed,
            gold=digest[:8],
        )


def _create_no_events_error(
    aligned_records: AlignedRecordIterator, event_counter: EventCounter
) -> SpanferryError:
    if not event_counter.gold_has_events:
        return InputError(
            "contains no events. Omit `events=True`.",
            aligned_records.inputs[0].name,
            code="no_events",
        )
    requested_types, observed_types = (
        " or ".join(sorted(aligned_records.labels or ())),
        ", ".join(sorted(event_counter.observed_types)),
    )
    error_hint = "Pass some of these as `labels`, or pass `events=False`."
    return UsageError(
        escape_control_characters(
            f"no event has the type {requested_types}; the types are {observed_types}. {error_hint}"
        ),
        code="unknown_label",
    )


def _report_labels_absent_from_gold(
    counts_by_label: dict[str, MatchCounts], error_hint: str, diagnostics: Diagnostics
) -> None:
    if absent_labels := [label for label in counts_by_label if not counts_by_label[label].gold]:
        diagnostics.add_message(f"the gold never uses {', '.join(absent_labels)}: {error_hint}")
