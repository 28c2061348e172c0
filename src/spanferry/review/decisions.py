"""Verdicts, stored decisions, and the resolution of answers from several reviewers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct

from spanferry.core.records import REASON_ABSENT, REASON_REJECTED
from spanferry.evaluation.matching import LabeledRange
from spanferry.text.labels import validate_label

PLACED, BAD_PAIR, SKIPPED = "placed", "bad_pair", "skipped"
VERDICTS = PLACED, REASON_ABSENT, REASON_REJECTED, BAD_PAIR, SKIPPED
CONFLICT = "conflict"  # derived when reviewers' answers differ; never submitted

GAIN_QUEUE, DISAGREEMENT_QUEUE, RANDOM_QUEUE, CONFLICTS_QUEUE = QUEUES = (
    "gain",
    "disagreement",
    "random",
    "conflicts",
)


class Answer(Struct, frozen=True):
    """A verdict on one span. Only the verdict "placed" has a range."""

    verdict: str
    labeled_range: LabeledRange | None = None


class Decision(Struct, frozen=True):
    """A stored answer for one item."""

    pair_key: str
    item_key: str
    answer: Answer
    source_form: str  # identifies the span in reports if the decision becomes stale
    is_direct: bool = True  # False if propagated from another span
    reviewer: str = ""
    queue: str = ""


AnswersByReviewer = Mapping[str, Answer]


def has_valid_label(decision: Decision) -> bool:
    """Return False if the answer has a label that `validate_label` rejects, such as `O`."""
    try:
        if decision.answer.labeled_range:
            validate_label(decision.answer.labeled_range[2])
    except ValueError:
        return False
    return True


def group_current_answers(decisions: Iterable[Decision]) -> dict[str, dict[str, Answer]]:
    """Return the current answers by item key and reviewer, from one pair's ordered `decisions`.

    A reviewer's later answer replaces their earlier one. An answer in the conflicts queue
    replaces all reviewers' answers for its item. Unless its verdict is "bad_pair", it also
    removes the "bad_pair" answers from all items of the pair.
    """
    answers_by_item: defaultdict[str, dict[str, Answer]] = defaultdict(dict)
    for decision in decisions:
        if decision.answer.verdict == SKIPPED or not has_valid_label(decision):
            continue
        if decision.queue == CONFLICTS_QUEUE:
            answers_by_item[decision.item_key].clear()
            if decision.answer.verdict != BAD_PAIR:
                for item_key, answers in answers_by_item.items():
                    answers_by_item[item_key] = {
                        reviewer: answer
                        for reviewer, answer in answers.items()
                        if answer.verdict != BAD_PAIR
                    }
        answers_by_item[decision.item_key][decision.reviewer] = decision.answer
    return {item_key: answers for item_key, answers in answers_by_item.items() if answers}


def has_conflict(answers_by_reviewer: AnswersByReviewer) -> bool:
    """Return whether the reviewers' answers differ."""
    return len(set(answers_by_reviewer.values())) > 1


def resolve_answers(decisions: Iterable[Decision]) -> dict[str, Answer]:
    """Return one answer per decided item of a pair. Any "bad_pair" verdict takes precedence."""

    def merge_answers(answers_by_reviewer: AnswersByReviewer) -> Answer:
        if Answer(BAD_PAIR) in answers_by_reviewer.values():
            return Answer(BAD_PAIR)
        return (
            Answer(CONFLICT)
            if has_conflict(answers_by_reviewer)
            else next(iter(answers_by_reviewer.values()))
        )

    return {
        item_key: merge_answers(answers_by_reviewer)
        for item_key, answers_by_reviewer in group_current_answers(decisions).items()
    }
