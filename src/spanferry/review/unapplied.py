"""Finding and reporting the stored answers that cannot be applied to the projected file."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.display import DEFAULT_EXAMPLE_COUNT, truncate_text
from spanferry.core.records import Record
from spanferry.review.decisions import BAD_PAIR, SKIPPED, Decision, has_valid_label
from spanferry.review.items import is_added_key

STALE_MESSAGE = "stale decisions, whose sentence or source span is no longer in the file"
INVALID_LABEL_MESSAGE = "decisions with an invalid label such as O, which `review serve` requeues"


class UnappliedAnswer(Struct, frozen=True):
    """A stored answer for one span that has no effect on the export."""

    name: str  # the source form
    reviewer: str
    reason: str  # "sentence_missing", "record_changed" or "invalid_label"
    record: int | None  # the 1-based number of the record with this target text
    text: str | None  # the target text, if the database has a snapshot

    def __str__(self) -> str:
        location = f" in record {self.record:,}" if self.record else ""
        text = f' ("{truncate_text(self.text)}")' if self.text else ""
        reason = self.reason.replace("_", " ")
        return f'"{truncate_text(self.name)}"{location}{text}, by {self.reviewer}: {reason}'


def is_stale(decision: Decision, item_keys: set[str] | None) -> bool:
    """Return whether the span or pair of `decision` is no longer in the file.

    `item_keys` are the pair's current item keys, or None if the pair is missing.
    """
    is_pair_level = is_added_key(decision.item_key) or decision.answer.verdict == BAD_PAIR
    return item_keys is None or not (is_pair_level or decision.item_key in item_keys)


def find_stale_decisions(
    decisions: Sequence[Decision], item_keys: set[str] | None
) -> list[Decision]:
    """Return each reviewer's latest answers on one pair that are stale or have an invalid label."""
    latest_decisions = {
        (decision.item_key, decision.reviewer): decision
        for decision in decisions
        if decision.answer.verdict != SKIPPED
    }
    return [
        decision
        for decision in latest_decisions.values()
        if is_stale(decision, item_keys) or not has_valid_label(decision)
    ]


def list_unapplied_answers(
    decisions: Iterable[Decision],
    snapshots: Mapping[str, Record],
    record_numbers: Mapping[str, int],
) -> list[UnappliedAnswer]:
    """Return one entry for each span that the stale `decisions` answer, ignoring skips."""
    latest_decisions = {
        (decision.pair_key, decision.item_key): decision
        for decision in decisions
        if decision.answer.verdict != SKIPPED
    }
    answers = []
    for (pair_key, _), decision in latest_decisions.items():
        record_number, snapshot = record_numbers.get(pair_key), snapshots.get(pair_key)
        reason = "record_changed" if record_number else "sentence_missing"
        reason = reason if has_valid_label(decision) else "invalid_label"
        text = snapshot.text if snapshot else None
        answers.append(
            UnappliedAnswer(decision.source_form, decision.reviewer, reason, record_number, text)
        )
    return answers


def report_unapplied_answers(answers: Sequence[UnappliedAnswer], notes: Diagnostics) -> None:
    """Add the counts of `answers` to `notes`, and the first `DEFAULT_EXAMPLE_COUNT` locations."""
    for answer in answers:
        description = INVALID_LABEL_MESSAGE if answer.reason == "invalid_label" else STALE_MESSAGE
        notes.increment_counter(description, location=f'"{truncate_text(answer.name)}"')
    for answer in answers[:DEFAULT_EXAMPLE_COUNT]:
        notes.add_message(f"not applied: {answer}")
    if len(answers) > DEFAULT_EXAMPLE_COUNT:
        notes.add_message(f"`review export --json` lists all {len(answers):,} unapplied answers")
