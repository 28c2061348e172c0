"""spaCy pipelines as taggers. They use their own tokenizer and provide no confidence."""

from collections.abc import Sequence

from spanferry.core.errors import ModelError, summarize_exception
from spanferry.core.extras import require_extra
from spanferry.core.records import Record
from spanferry.encoder.model import compute_windows
from spanferry.tagger.base import TokenSpan
from spanferry.text.offsets import get_char_range, get_token_range

_WINDOW_WORDS = 1000
_BATCH_SIZE = 128


class SpacyModel:
    """An installed or saved spaCy pipeline, whose entities are expanded to token boundaries."""

    def __init__(self, name: str) -> None:
        require_extra("spacy", name)
        import spacy

        try:
            self._nlp = nlp = spacy.load(name)
        except Exception as error:  # a pipeline's components may raise anything
            raise ModelError(
                f"The spaCy pipeline {name} could not be loaded ({summarize_exception(error)}). "
                f"Pass its directory, or install it: python -m spacy download {name}",
                code="model_load_failed",
            ) from error
        entity_pipes = [
            pipe for pipe in nlp.pipe_names if "doc.ents" in nlp.get_pipe_meta(pipe).assigns
        ]
        self.labels = sorted(
            {label for pipe in entity_pipes for label in nlp.pipe_labels.get(pipe, ())}
        )

    def predict_spans(self, records: Sequence[Record]) -> list[list[TokenSpan]]:
        """Return the spans of each record. Long records are processed in overlapping windows."""
        spans_by_record: list[list[TokenSpan]] = [[] for _ in records]
        windows = [
            (record, spans, range(start_index, stop_index), *_get_window_char_range(record, start))
            for record, spans in zip(records, spans_by_record, strict=True)
            for start, start_index, stop_index in compute_windows(len(record.tokens), _WINDOW_WORDS)
        ]
        texts = (
            record.text[window_start:window_end]
            for record, _, _, window_start, window_end in windows
        )
        docs = self._nlp.pipe(texts, batch_size=_BATCH_SIZE)
        for (record, spans, output_range, window_start, _), doc in zip(windows, docs, strict=True):
            for entity in doc.ents:
                start, end = window_start + entity.start_char, window_start + entity.end_char
                start_index, stop_index = get_token_range(record.tokens, start, end)
                if (
                    start_index in output_range
                    and start_index < stop_index
                    and (not spans or spans[-1].stop <= start_index)
                ):
                    spans.append(TokenSpan(start_index, stop_index, entity.label_, None))
        return spans_by_record


def _get_window_char_range(record: Record, start_index: int) -> tuple[int, int]:
    return get_char_range(
        record.tokens, start_index, min(start_index + _WINDOW_WORDS, len(record.tokens))
    )
