"""Counts of correct, predicted and gold events and arguments."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Range, Record
from spanferry.evaluation.aligned_records import merge_unknown_ranges
from spanferry.evaluation.event_matching import (
    MentionRanges,
    ResolvedEvent,
    match_events,
    match_identical_mentions,
    match_overlapping_mentions,
    resolve_events,
)
from spanferry.evaluation.event_result import EventScore
from spanferry.evaluation.matching import LabeledRange, is_within_ranges
from spanferry.evaluation.metrics import MatchCounter, MatchCounts

_EXCLUDED_EVENTS_MESSAGE = (
    "predicted events and arguments excluded because the gold labels are unknown there"
)


class SystemEventCounts:
    """The counts of one prediction: events by type, and arguments by role."""

    def __init__(self) -> None:
        self.events, self.arguments = MatchCounter(), MatchCounter()
        self.correct_anchor_count = 0

    def compute_score(self, sentence_count: int) -> EventScore:
        """Return the score, with an empty signature."""
        events = self.events.get_total_counts()
        return EventScore(
            events=events,
            arguments=self.arguments.get_total_counts(),
            anchors=MatchCounts(self.correct_anchor_count, events.predicted, events.gold),
            labels=self.events.get_counts_by_label(),
            roles=self.arguments.get_counts_by_label(),
            sentences=sentence_count,
            signature="",
        )


class EventCounter:
    """Event match counts of each system, over the sentences in which any input has events."""

    def __init__(
        self, system_count: int, match_overlaps: bool, requested_types: frozenset[str] | None
    ) -> None:
        self.systems = [SystemEventCounts() for _ in range(system_count)]
        self._count_histogram: Counter[tuple[int, ...]] = Counter()
        self.gold_digest = hashlib.sha256()
        self.diagnostics = Diagnostics()
        self.observed_types: set[str] = set()  # including types that were not requested
        self.gold_has_events = False
        self._match_mentions, self._requested_types = (
            match_overlapping_mentions if match_overlaps else match_identical_mentions,
            requested_types,
        )

    def add_records(self, records: Sequence[Record]) -> None:
        """Count one sentence. `records` has the gold record, then one record per system."""
        reference = records[0]
        self.gold_has_events = self.gold_has_events or bool(reference.events)
        gold, *events_by_system = (
            self._select_events(record, reference.text) for record in records
        )
        gold_tuples = [(event.type, sorted(event.anchor), _sort_arguments(event)) for event in gold]
        self.gold_digest.update(
            msgspec.msgpack.encode((reference.text, sorted(gold_tuples))) * bool(gold)
        )
        unknown_ranges = merge_unknown_ranges([reference]) if reference.unknown else []
        event_counts, argument_counts = [len(gold)], [sum(len(event.roles) for event in gold)]
        for system, predicted in zip(self.systems, events_by_system, strict=True):
            counts = self._count_matches(system, predicted, gold, unknown_ranges)
            event_counts += counts[:2]
            argument_counts += counts[2:]
        self._count_histogram[(*event_counts, *argument_counts)] += 1

    def build_count_histogram(self, sentence_count: int) -> tuple[Counter[tuple[int, ...]], int]:
        """Return the CountHistogram of all sentences, and its number of F1 factors (1 or 2)."""
        columns_per_factor = 1 + 2 * len(self.systems)
        factor_count = 1 + any(any(row[columns_per_factor:]) for row in self._count_histogram)
        histogram = Counter(
            {
                row[: factor_count * columns_per_factor]: frequency
                for row, frequency in self._count_histogram.items()
            }
        )
        return histogram + Counter(
            {(0,) * factor_count * columns_per_factor: sentence_count - histogram.total()}
        ), factor_count

    def _select_events(self, record: Record, text: str) -> list[ResolvedEvent]:
        events = resolve_events(record, text)
        self.observed_types.update(event.type for event in events)
        return [
            event
            for event in events
            if self._requested_types is None or event.type in self._requested_types
        ]

    def _count_matches(
        self,
        system: SystemEventCounts,
        predicted: list[ResolvedEvent],
        gold: list[ResolvedEvent],
        unknown_ranges: list[Range],
    ) -> list[int]:
        """Return the correct and predicted event counts, then the same for arguments."""

        def is_scorable(mention_ranges: MentionRanges) -> bool:
            if not (
                unknown_ranges
                and mention_ranges
                and all(
                    is_within_ranges(*char_range, unknown_ranges) for char_range in mention_ranges
                )
            ):
                return True
            self.diagnostics.increment_counter(_EXCLUDED_EVENTS_MESSAGE, system is self.systems[0])
            return False

        matches_by_index = {
            match.predicted_index: match
            for match in match_events(predicted, gold, self._match_mentions)
        }
        correct_types, predicted_types, correct_roles, predicted_roles = (
            list[str](),
            list[str](),
            list[str](),
            list[str](),
        )
        for predicted_index, event in enumerate(predicted):
            match = matches_by_index.get(predicted_index)
            if not match and not is_scorable(event.anchor):
                continue
            correct_indices = match.correct_argument_indices if match else []
            predicted_types.append(event.type)
            correct_types += (
                [event.type] if match and gold[match.gold_index].type == event.type else []
            )
            correct_roles += [event.roles[argument_index] for argument_index in correct_indices]
            predicted_roles += [
                role
                for argument_index, role in enumerate(event.roles)
                if argument_index in correct_indices
                or not match
                or is_scorable(event.arguments[argument_index])
            ]
        system.correct_anchor_count += len(matches_by_index)
        system.events.add_sentence(
            *map(
                _create_label_only_ranges,
                (correct_types, predicted_types, (event.type for event in gold)),
            )
        )
        gold_roles = (role for event in gold for role in event.roles)
        system.arguments.add_sentence(
            *map(_create_label_only_ranges, (correct_roles, predicted_roles, gold_roles))
        )
        return [len(correct_types), len(predicted_types), len(correct_roles), len(predicted_roles)]


def _sort_arguments(event: ResolvedEvent) -> list[tuple[str, list[Range]]]:
    return sorted(zip(event.roles, map(sorted, event.arguments), strict=True))


def _create_label_only_ranges(labels: Iterable[str]) -> list[LabeledRange]:
    """Return an empty range per label; MatchCounter reads only the labels."""
    return [(0, 0, label) for label in labels]
