"""Each reviewer's progress in a queue, mirrored in memory to avoid scanning the store."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct

from spanferry.core.arrays import IntArray
from spanferry.core.records import REASON_ABSENT, REASON_REJECTED
from spanferry.review.corrections import find_orphaned_arguments
from spanferry.review.decisions import (
    CONFLICTS_QUEUE,
    RANDOM_QUEUE,
    SKIPPED,
    Answer,
    Decision,
    group_current_answers,
    has_conflict,
    has_valid_label,
    resolve_answers,
)
from spanferry.review.estimates import (
    PrecisionEstimate,
    calibrate_error_probabilities,
    estimate_precision,
)
from spanferry.review.index import IndexEntry, ReviewIndex
from spanferry.review.items import extract_items
from spanferry.review.queues import parse_budget
from spanferry.review.store import DecisionStore
from spanferry.review.unapplied import find_stale_decisions, is_stale

# The states of an item for one reviewer. A propagated answer was given for another span.
_UNANSWERED, _SKIPPED, _UNCHANGED, _CHANGED, _PROPAGATED_UNCHANGED, _PROPAGATED_CHANGED = range(6)


class ReviewProgress(Struct, frozen=True):
    """One reviewer's progress in the queue. The field names are `--json` keys."""

    answered: int  # direct answers in this queue
    carried: int  # items resolved by an answer for another span
    skipped: int
    waiting: int  # remaining items, capped by the budget
    spent: bool  # whether the budget is exhausted
    unchecked: int  # unreviewed spans in the whole file
    errors_left: float  # the expected number of errors among the unreviewed spans
    conflicts: int
    precision: PrecisionEstimate | None = None


class Worklist:
    """The state of a queue. The conflicts queue holds unresolved conflicts, not `queue_indices`."""

    def __init__(
        self,
        index: ReviewIndex,
        store: DecisionStore,
        queue: str,
        queue_indices: IntArray,
        budget: int | str | None,
    ) -> None:
        self.queue = queue
        self._index, self._store, self._queue_indices = index, store, queue_indices
        self._load_decisions()
        queue_size = len(queue_indices)
        if queue == CONFLICTS_QUEUE:
            queue_size = (
                sum(map(len, self._conflicts_by_pair.values())) + self._answer_counts.total()
            )
        self._budget = parse_budget(budget, queue_size)

    def _load_decisions(self) -> None:
        self._revision = self._store.revision
        self._states_by_reviewer: defaultdict[str, IntArray] = defaultdict(
            lambda: np.zeros(len(self._index.item_table.error_probabilities), np.int8)
        )
        self._answer_counts: Counter[str] = Counter()
        self._answer_counts_by_pair: dict[str, Counter[str]] = {}
        # By pair key and item key: the reviewers who skipped that conflict.
        self._conflicts_by_pair: dict[str, dict[str, set[str]]] = {}
        self.stale_decisions_by_pair: dict[str, list[Decision]] = {}
        for pair_key, decisions in self._store.read_decisions_by_pair().items():
            self._update_pair_state(pair_key, decisions)

    def sync_with_store(self, written_pair_keys: Iterable[str] | None = None) -> None:
        """Update the in-memory state from the store.

        `written_pair_keys` are the pairs of the one write that this process made since the last
        call, if any. If there was any other write, all decisions are reloaded.
        """
        if self._store.revision != self._revision + (written_pair_keys is not None):
            self._load_decisions()
        elif written_pair_keys is not None:
            self._revision += 1
            for pair_key in set(written_pair_keys):
                self._update_pair_state(pair_key, self._store.read_pair_decisions(pair_key))

    def _update_pair_state(self, pair_key: str, decisions: Sequence[Decision]) -> None:
        indexed_entries = self._index.get_entries(pair_key)
        item_keys = None if indexed_entries is None else set(indexed_entries)
        entries_by_key = indexed_entries or {}
        self.stale_decisions_by_pair[pair_key] = find_stale_decisions(decisions, item_keys)
        valid_decisions = [
            decision
            for decision in decisions
            if not is_stale(decision, item_keys) and has_valid_label(decision)
        ]
        for states in self._states_by_reviewer.values():
            for entry in entries_by_key.values():
                states[entry.item_index] = _UNANSWERED
        for decision in (
            decision for decision in valid_decisions if decision.item_key in entries_by_key
        ):
            states, entry = (
                self._states_by_reviewer[decision.reviewer],
                entries_by_key[decision.item_key],
            )
            if decision.answer.verdict != SKIPPED or states[entry.item_index] == _UNANSWERED:
                states[entry.item_index] = _compute_item_state(decision, entry)
        self._resolve_orphaned_arguments(pair_key, valid_decisions, entries_by_key)
        queue_decisions = [
            decision
            for decision in valid_decisions
            if decision.is_direct and decision.queue == self.queue
        ]
        answered_keys = {
            (decision.reviewer, decision.item_key)
            for decision in queue_decisions
            if decision.answer.verdict != SKIPPED
        }
        counts_by_reviewer = Counter(
            reviewer
            for reviewer, item_key in answered_keys
            if item_key in entries_by_key or self.queue == CONFLICTS_QUEUE
        )
        self._answer_counts.subtract(self._answer_counts_by_pair.get(pair_key, ()))
        self._answer_counts.update(counts_by_reviewer)
        self._answer_counts_by_pair[pair_key] = counts_by_reviewer
        self._conflicts_by_pair.pop(pair_key, None)
        for item_key, answers_by_reviewer in group_current_answers(valid_decisions).items():
            if has_conflict(answers_by_reviewer):
                skipping_reviewers = {
                    decision.reviewer
                    for decision in queue_decisions
                    if decision.item_key == item_key and decision.answer == Answer(SKIPPED)
                }
                self._conflicts_by_pair.setdefault(pair_key, {})[item_key] = skipping_reviewers

    def _resolve_orphaned_arguments(
        self, pair_key: str, decisions: Sequence[Decision], entries_by_key: dict[str, IndexEntry]
    ) -> None:
        """Mark an argument as answered if a reviewer marked all its anchors absent or rejected."""
        removing_reviewers = {
            decision.reviewer
            for decision in decisions
            if decision.answer.verdict in (REASON_ABSENT, REASON_REJECTED)
        }
        if removing_reviewers and (record := self._index.read_record(pair_key, "")):
            items = extract_items(record)
            for reviewer in removing_reviewers:
                states = self._states_by_reviewer[reviewer]
                for item_key in find_orphaned_arguments(
                    items,
                    resolve_answers(
                        decision for decision in decisions if decision.reviewer == reviewer
                    ),
                ):
                    if states[entries_by_key[item_key].item_index] <= _SKIPPED:
                        states[entries_by_key[item_key].item_index] = _PROPAGATED_CHANGED

    def filter_undecided(self, reviewer: str, item_indices: IntArray) -> IntArray:
        """Return the `item_indices` for which `reviewer` has no answer."""
        return item_indices[self._states_by_reviewer[reviewer][item_indices] <= _SKIPPED]

    def _list_unresolved_conflicts(self, reviewer: str) -> list[tuple[str, str]]:
        return [
            (pair_key, item_key)
            for pair_key, pair_conflicts in self._conflicts_by_pair.items()
            for item_key, skipping_reviewers in pair_conflicts.items()
            if reviewer not in skipping_reviewers
        ]

    def is_budget_exhausted(self, reviewer: str) -> bool:
        """Return whether the answer count of `reviewer` has reached the budget."""
        return self._budget is not None and self._answer_counts[reviewer] >= self._budget

    def get_next_item(self, reviewer: str) -> tuple[str, str] | None:
        """Return the pair key and item key of the next item, or None if the queue is empty."""
        if self.queue == CONFLICTS_QUEUE:
            return next(iter(self._list_unresolved_conflicts(reviewer)), None)
        unanswered_indices = self._queue_indices[
            self._states_by_reviewer[reviewer][self._queue_indices] == _UNANSWERED
        ]
        return (
            self._index.read_item(int(unanswered_indices[0]))[:2]
            if len(unanswered_indices)
            else None
        )

    def compute_progress(self, reviewer: str) -> ReviewProgress:
        """Return the counts and estimates for `reviewer`, from that reviewer's answers only."""
        table, states = self._index.item_table, self._states_by_reviewer[reviewer]
        queue_states = states[self._queue_indices]
        conflict_count = sum(map(len, self._conflicts_by_pair.values()))
        remaining_count, skipped_count = (
            int((queue_states == state).sum()) for state in (_UNANSWERED, _SKIPPED)
        )
        if self.queue == CONFLICTS_QUEUE:
            remaining_count = len(self._list_unresolved_conflicts(reviewer))
            skipped_count = conflict_count - remaining_count
        if self._budget is not None:
            remaining_count = max(
                0, min(remaining_count, self._budget - self._answer_counts[reviewer])
            )
        is_reviewed, is_unreviewed = (
            (states == _UNCHANGED) | (states == _CHANGED),
            table.is_reviewable & (states <= _SKIPPED),
        )
        error_probabilities = calibrate_error_probabilities(
            table.error_probabilities[is_unreviewed],
            table.error_probabilities[is_reviewed],
            states[is_reviewed] == _CHANGED,
        )
        return ReviewProgress(
            self._answer_counts[reviewer],
            int((states >= _PROPAGATED_UNCHANGED).sum()),
            skipped_count,
            remaining_count,
            self.is_budget_exhausted(reviewer),
            int(table.duplicate_counts[is_unreviewed].sum()),
            float((error_probabilities * table.duplicate_counts[is_unreviewed]).sum()),
            conflict_count,
            _estimate_sample_precision(queue_states) if self.queue == RANDOM_QUEUE else None,
        )


def _compute_item_state(decision: Decision, entry: IndexEntry) -> int:
    answer = decision.answer
    if answer.verdict == SKIPPED:
        return _SKIPPED
    is_unchanged = answer.labeled_range == entry.labeled_range and (
        answer.labeled_range or answer.verdict in (REASON_ABSENT, REASON_REJECTED)
    )
    if decision.is_direct:
        return _UNCHANGED if is_unchanged else _CHANGED
    return _PROPAGATED_UNCHANGED if is_unchanged else _PROPAGATED_CHANGED


def _estimate_sample_precision(states: IntArray) -> PrecisionEstimate | None:
    """Estimate precision from the `states` before the first unanswered item of the random order.

    Answers after that item were selected by another queue, so they are not a random sample.
    """
    sample = states[: np.append(states == _UNANSWERED, True).argmax()]
    correct_count = int(np.isin(sample, (_UNCHANGED, _PROPAGATED_UNCHANGED)).sum())
    return estimate_precision(correct_count, int((sample != _SKIPPED).sum()))
