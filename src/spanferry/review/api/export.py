"""Export of the reviewed records, and agreement between reviewers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

from msgspec.structs import replace

from spanferry import formats
from spanferry.core.diagnostics import CommandResult, Diagnostics
from spanferry.core.display import DEFAULT_EXAMPLE_COUNT, format_summary, pluralize
from spanferry.core.errors import InputError, UsageError
from spanferry.core.events import EVENT_LABELS
from spanferry.core.records import Record, Span
from spanferry.core.validation import normalize_items
from spanferry.evaluation.agreement_result import Agreement
from spanferry.evaluation.api.agree import agree
from spanferry.formats import ReadOptions, WriteOptions
from spanferry.io.input import PathLike
from spanferry.review.corrections import AnswersByKey, DecisionApplier
from spanferry.review.decisions import (
    CONFLICTS_QUEUE,
    Decision,
    group_current_answers,
    has_conflict,
    resolve_answers,
)
from spanferry.review.items import ReviewItem, extract_items, is_source_key
from spanferry.review.paths import ReviewPaths
from spanferry.review.store import DecisionStore
from spanferry.review.unapplied import UnappliedAnswer

_DEFAULT_READ_OPTIONS, _DEFAULT_WRITE_OPTIONS = ReadOptions(), WriteOptions()


class ReviewExportResult(CommandResult, frozen=True):
    """The output path and record count of an export, and the counts of applied decisions."""

    path: str
    records: int
    decisions: dict[str, int]  # span counts by outcome, such as "confirmed" or "corrected"
    stale: int  # the number of answers that could not be applied
    seconds: dict[str, float]  # by reviewer
    notes: list[str]
    unapplied: list[UnappliedAnswer]  # the answers that `stale` counts

    def __str__(self) -> str:
        outcome_counts = (
            f"{count:,} {outcome.replace('_', ' ')}" for outcome, count in self.decisions.items()
        )
        reviewer_times = (
            f"{name} ({seconds / 60:.1f} minutes)" for name, seconds in self.seconds.items()
        )
        lines = [
            f"Wrote {pluralize(self.records, 'record')} to {self.path}.",
            f"Spans: {', '.join(outcome_counts)}.",
            f"Reviewed by {', '.join(reviewer_times) or 'nobody'}.",
        ]
        return format_summary(lines, self.notes)


def export_review(
    projected: PathLike,
    output: PathLike,
    *,
    store: PathLike | None = None,
    reviewer: str | None = None,
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
    writing: WriteOptions = _DEFAULT_WRITE_OPTIONS,
) -> ReviewExportResult:
    """Write every record of `projected` to `output` with the review decisions applied.

    `store` is the review database; by default, `projected` plus ".review.sqlite". If `reviewer`
    is set, only that reviewer's decisions are applied.

    Raises InputError, and leaves `output` unchanged, if there are answers and none applies.
    """
    paths, notes = ReviewPaths(projected, store), Diagnostics()
    with closing(DecisionStore(paths.store)) as decision_store:
        seconds_by_reviewer, applier = (
            decision_store.read_seconds_by_reviewer(),
            DecisionApplier(decision_store, notes, reviewer),
        )
    if reviewer is not None:
        if reviewer not in seconds_by_reviewer:
            known_reviewers = ", ".join(seconds_by_reviewer) or "none yet"
            raise UsageError(
                f"`reviewer` must be a reviewer with decisions; got {reviewer!r}. "
                f"The reviewers are: {known_reviewers}.",
                code="unknown_reviewer",
            )
        seconds_by_reviewer = {reviewer: seconds_by_reviewer[reviewer]}
    reader = formats.read(projected, reading)

    def generate_records() -> Iterator[Record]:
        yield from applier(reader)
        # Raised before the stream ends, so that the writer discards its temporary files.
        if applier.unapplied and not any(applier.counts_by_outcome.values()):
            message = _describe_mismatch(applier, paths.store, reader.notes())
            raise InputError(
                f"{message} {output} was not written.", projected, code="no_applicable_answers"
            )

    write_result = formats.write(
        generate_records(), output, writing, inputs=[projected, paths.store]
    )
    return ReviewExportResult(
        write_result.path,
        write_result.records,
        applier.counts_by_outcome,
        len(applier.unapplied),
        seconds_by_reviewer,
        [*reader.notes(), *notes.format_lines(), *write_result.notes],
        applier.unapplied,
    )


def _describe_mismatch(
    applier: DecisionApplier, store: PathLike, reader_notes: Iterable[str]
) -> str:
    """Return the error message for a file to which no stored answer applies."""
    causes = [*map(str, applier.unapplied[:DEFAULT_EXAMPLE_COUNT]), *reader_notes]
    item_keys = (
        decision.item_key
        for decisions in applier.decisions_by_pair.values()
        for decision in decisions
    )
    if not applier.has_sources and any(map(is_source_key, item_keys)):
        causes.insert(0, "the file has no source sentences, as when its sidecar is missing")
    return (
        f"0 of {pluralize(len(applier.unapplied), 'answer')} in {store} can be applied: "
        f"{'; '.join(causes)}. Restore the reviewed file and its .full.jsonl sidecar if it had "
        f"one, or project the same texts again. To start a new review, move {store} elsewhere."
    )


def compare_reviewers(
    projected: PathLike,
    *,
    store: PathLike | None = None,
    reviewers: str | Sequence[str] = (),
    examples: int = DEFAULT_EXAMPLE_COUNT,
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
) -> Agreement:
    """Return the agreement, as in `agree`, on the spans that all `reviewers` answered.

    By default, all reviewers are compared. Answers given in the conflicts queue are excluded.
    """
    paths, match_notes = ReviewPaths(projected, store), Diagnostics()
    with closing(DecisionStore(paths.store)) as decision_store:
        applier = DecisionApplier(decision_store, match_notes)
    decisions_by_pair = dict(applier.decisions_by_pair)
    known_reviewers = sorted(
        {
            decision.reviewer
            for pair_decisions in decisions_by_pair.values()
            for decision in pair_decisions
            if decision.queue != CONFLICTS_QUEUE
        }
    )
    reviewer_names = list(dict.fromkeys(normalize_items(reviewers))) or known_reviewers
    if len(reviewer_names) < 2 or not set(reviewer_names) <= set(known_reviewers):
        raise InputError(
            f"at least 2 reviewers with decisions are required; got {reviewer_names}, and there "
            f"are decisions by: {', '.join(known_reviewers) or 'nobody'}. "
            "Run `spanferry review serve` as another reviewer.",
            paths.store,
            code="too_few_reviewers",
        )
    reviewer_records_by_pair, record_numbers = [], []
    span_count = disagreement_count = conflict_count = 0
    reader = formats.read(projected, reading)
    for record_number, (pair_key, record) in enumerate(applier.match_records(reader), 1):
        pair_decisions = decisions_by_pair.pop(pair_key, [])
        items = extract_items(record)
        item_keys = {item.key for item in items}
        conflict_count += sum(map(has_conflict, group_current_answers(pair_decisions).values()))
        answers_per_reviewer = [
            resolve_answers(_select_independent_decisions(pair_decisions, name))
            for name in reviewer_names
        ]
        if common_keys := item_keys.intersection(*answers_per_reviewer):
            span_count += len(common_keys)
            disagreement_count += sum(
                len({reviewer_answers[key] for reviewer_answers in answers_per_reviewer}) > 1
                for key in common_keys
            )
            answered_items = [item for item in items if item.key in common_keys]
            reviewer_records_by_pair.append(
                [
                    _create_reviewer_record(record, answered_items, reviewer_answers)
                    for reviewer_answers in answers_per_reviewer
                ]
            )
            record_numbers.append(record_number)
    if not reviewer_records_by_pair:
        message = f"{' and '.join(reviewer_names)} have answered no span of {projected} in common"
        causes = [*reader.notes(), *match_notes.format_lines()] if applier.unapplied else []
        raise InputError(f"{'; '.join([message, *causes])}.", paths.store, code="no_common_spans")
    result = agree(*zip(*reviewer_records_by_pair, strict=True), examples=examples)
    notes = [
        f"the answers differ on {disagreement_count:,} of {pluralize(span_count, 'span')} "
        "that all reviewers answered"
    ]
    if conflict_count:
        notes.append(
            f"unresolved conflicts (run `review serve --queue conflicts`): {conflict_count:,}"
        )
    notes += [*reader.notes(), *match_notes.format_lines()]
    disagreements = [
        replace(disagreement, sentence=record_number - 1, place=f"record {record_number}")
        for disagreement in result.disagreements
        for record_number in [record_numbers[disagreement.sentence]]
    ]
    return replace(
        result, labellers=reviewer_names, disagreements=disagreements, notes=(*result.notes, *notes)
    )


def _select_independent_decisions(
    decisions: Sequence[Decision], reviewer: str
) -> Iterator[Decision]:
    return (
        decision
        for decision in decisions
        if decision.reviewer == reviewer and decision.queue != CONFLICTS_QUEUE
    )


def _create_reviewer_record(
    record: Record, items: Sequence[ReviewItem], answers: AnswersByKey
) -> Record:
    """Return `record` with one reviewer's spans. Event spans are labelled with their roles."""
    labeled_ranges = {
        (*labeled_range[:2], label)
        for item in items
        if (labeled_range := answers[item.key].labeled_range)
        for label in (
            item.categories
            if item.roles and labeled_range[2] in EVENT_LABELS
            else [labeled_range[2]]
        )
    }
    return Record(
        record.text,
        record.tokens,
        tuple(Span(*labeled_range) for labeled_range in sorted(labeled_ranges)),
    )
