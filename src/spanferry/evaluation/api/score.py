"""Scoring of a prediction against gold."""

from collections.abc import Iterable

from msgspec.structs import asdict

from spanferry.core.errors import InputError, UsageError
from spanferry.core.validation import check_choice, check_range, check_seed
from spanferry.datasets.inputs import PathOrRecords, RecordInput, collect_notes, open_inputs
from spanferry.evaluation.aligned_records import AlignedRecordIterator
from spanferry.evaluation.counting import MATCHERS, ResamplingSettings, Scorer
from spanferry.evaluation.event_result import EventScore, ScoreWithEvents
from spanferry.evaluation.link_scoring import is_link_file, score_links
from spanferry.evaluation.score_result import LinkScore, Score
from spanferry.formats import ReadOptions


def score(
    predicted: PathOrRecords,
    gold: PathOrRecords | None = None,
    labels: str | Iterable[str] | None = None,
    *,
    match: str = "exact",
    interval: bool = False,
    against: PathOrRecords | None = None,
    resamples: int = 10_000,
    seed: int = 0,
    links_base: int | None = None,
    events: bool | None = None,
    options: ReadOptions | None = None,
) -> Score | EventScore | LinkScore:
    """Compute precision, recall and F1 of spans or events; for word links, also the error rate.

    If the gold has events, they are scored. If both inputs also have entities, the result is the
    span score, with the event score in its `event_score` field.

    Args:
        predicted: a path or an iterable of records.
        gold: a path or an iterable of records. If None, `predicted` must be in conlleval's
            layout, with a gold and then a predicted label column.
        labels: the span labels, or event types, to score. None scores all.
        match: "exact", "token" or "overlap".
        interval: whether to add a 95% bootstrap interval of F1.
        against: a second prediction, to compare with `predicted` in a paired test.
        resamples: the number of resamples for the interval and the paired test.
        links_base: the index of the first word in gold word links, 0 or 1.
        events: True scores only events, and False only spans.
    """
    check_choice(match, MATCHERS, "match")
    check_seed(seed)
    check_range(resamples, "resamples", 1)
    data_by_name = {"gold": gold, "predicted": predicted, "against": against}
    inputs = open_inputs(
        [(name, data) for name, data in data_by_name.items() if data is not None], options
    )
    if gold is None:
        inputs[:1] = _split_conlleval_columns(inputs[0])
    elif any(map(is_link_file, inputs)):
        if labels is not None or match != "exact" or interval or against is not None or events:
            raise UsageError(
                "`labels`, `match`, `interval`, `against` and `events` do not apply to word "
                "links. Omit them.",
                code="conflicting_parameters",
            )
        return _score_links(inputs[1], inputs[0], links_base)
    if links_base is not None:
        raise UsageError(
            f"`links_base={links_base}` applies only to two word-link files. Omit it.",
            code="conflicting_parameters",
        )

    if match != "token" and all(record_input.is_token_per_line for record_input in inputs):
        inputs = [record_input.without_tokens() for record_input in inputs]
    scorer = Scorer(
        AlignedRecordIterator(reorder_by_gold_ids(inputs), labels), match, events is not False
    )
    scorer.count_records(
        ResamplingSettings(resamples, seed) if interval or against is not None else None
    )
    notes = collect_notes(inputs)
    event_counter = scorer.event_counter
    if events is None and event_counter.gold_has_events and scorer.should_score_entities():
        span_score = scorer.compute_span_score(notes)
        if match == "token" or not event_counter.systems[0].events.get_total_counts().gold:
            return span_score
        return ScoreWithEvents(
            **asdict(span_score), event_score=scorer.compute_event_score([], validate_labels=False)
        )
    if not (events or event_counter.gold_has_events):
        return scorer.compute_span_score(notes)
    if match == "token":
        raise UsageError(
            '`match="token"` applies only to spans, not events. Pass `events=False`, '
            '`match="exact"` or `match="overlap"`.',
            code="conflicting_parameters",
        )
    return scorer.compute_event_score(notes, validate_labels=True)


def reorder_by_gold_ids(inputs: list[RecordInput]) -> list[RecordInput]:
    """Reorder each BETTER (bp.json) prediction to match the ids of the gold, `inputs[0]`.

    Entries in that format are keyed by id, so a system may write them in any order.
    """
    if not all(
        record_input.reader and record_input.reader.format == "better" for record_input in inputs
    ):
        return inputs
    gold_by_id, *predictions_by_id = (
        {record.id: record for record in record_input} for record_input in inputs
    )
    return inputs[:1] + [
        RecordInput([records_by_id[record_id] for record_id in gold_by_id], record_input.name)
        if records_by_id.keys() == gold_by_id.keys() and list(records_by_id) != list(gold_by_id)
        else record_input
        for record_input, records_by_id in zip(inputs[1:], predictions_by_id, strict=True)
    ]


def _split_conlleval_columns(record_input: RecordInput) -> list[RecordInput]:
    columns = record_input.split_label_columns()
    if len(columns) < 2:
        raise UsageError(
            f"{record_input.name} does not contain both a gold and a predicted tag column. "
            "Pass the gold file as `gold`.",
            code="missing_parameter",
        )
    if len(columns) > 2:
        raise InputError(
            f"has {len(columns)} label columns; expected 2. Select the gold column, then the "
            "predicted column, with `ReadOptions.tag_columns`.",
            record_input.name,
            code="ambiguous_tag_column",
        )
    return columns


def _score_links(predicted: RecordInput, gold: RecordInput, index_base: int | None) -> LinkScore:
    if predicted.reader and gold.reader and not (predicted.reader.labelled or gold.reader.labelled):
        return score_links(predicted.reader, gold.reader, index_base)
    raise InputError(
        f"cannot compare {predicted.name} with {gold.name}: one contains word links and the "
        "other labels. Pass two word-link files or two labelled files.",
        code="input_type_mismatch",
    )
