"""The interface that all taggers implement, and conversion of their output to spans."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from spanferry.core.records import Record, Span
from spanferry.text.offsets import get_char_range

Words = tuple[str, ...]


class TokenSpan(NamedTuple):
    """A predicted span over the half-open token range [`start`, `stop`)."""

    start: int
    stop: int
    label: str
    confidence: float | None


class SpanModel(Protocol):
    """A span tagger. Each input record must have at least one token, and no blank token."""

    @property
    def labels(self) -> Sequence[str]:
        """The labels that the model can predict."""

    def predict_spans(self, records: Sequence[Record]) -> list[list[TokenSpan]]:
        """Return the spans of each record, sorted and non-overlapping."""


def remove_blank_tokens(record: Record) -> Record:
    """Return a record with only the text and the non-whitespace tokens of `record`."""
    text = record.text
    return Record(
        text, tuple(token for token in record.tokens if text[token[0] : token[1]].strip())
    )


def predict_char_spans(model: SpanModel, records: Sequence[Record]) -> list[tuple[Span, ...]]:
    """Return the spans that `model` predicts for each tokenised record, with character offsets."""
    model_inputs = [remove_blank_tokens(record) for record in records]
    predictions = iter(model.predict_spans([record for record in model_inputs if record.tokens]))
    return [
        tuple(
            convert_to_char_span(record, token_span)
            for token_span in (next(predictions) if record.tokens else ())
        )
        for record in model_inputs
    ]


def convert_to_char_span(record: Record, token_span: TokenSpan) -> Span:
    """Convert `token_span`, which indexes `record.tokens`, to a span with origin "model"."""
    start, end = get_char_range(record.tokens, token_span.start, token_span.stop)
    return Span(start, end, token_span.label, None, token_span.confidence, "model")
