"""Evaluation of a trained model against a gold corpus."""

from typing import cast

from msgspec.structs import replace

from spanferry.core.events import add_events
from spanferry.core.records import Record
from spanferry.datasets.corpus import LabelledCorpus
from spanferry.evaluation.api.score import score
from spanferry.evaluation.event_result import EventScore
from spanferry.evaluation.score_result import Score
from spanferry.tagger.base import SpanModel
from spanferry.tagger.extractor import EventExtractor, predict_spans_and_events


def predict_records(model: SpanModel, gold: LabelledCorpus) -> list[Record]:
    """Return the predictions for the texts of `gold`, with events only if `gold` has any."""
    include_events = gold.has_events
    return [
        add_events(
            Record(record.text, record.tokens, predictions.spans),
            predictions.events if include_events else (),
        )
        for record, predictions in zip(
            gold.records, predict_spans_and_events(model, gold.records), strict=True
        )
    ]


def score_model(model: SpanModel, gold: LabelledCorpus) -> Score | EventScore:
    """Score `model` on the labels that it shares with `gold`; a note lists the other labels.

    If `gold` has events, an event extractor is scored on all of them.
    """
    predicted_records = predict_records(model, gold)
    if isinstance(model, EventExtractor) and gold.has_events:
        return cast("Score | EventScore", score(predicted_records, gold.records))
    shared_labels = gold.labels.intersection(model.labels)
    unshared_labels = ", ".join(sorted(gold.labels.symmetric_difference(model.labels)))
    scored_labels = shared_labels if shared_labels and unshared_labels else None
    result = cast("Score", score(predicted_records, gold.records, scored_labels, events=False))
    if scored_labels:
        note = (
            f"{unshared_labels} not scored: only one of the model and {gold.name} has such labels"
        )
        return replace(result, notes=(*result.notes, note))
    return result
