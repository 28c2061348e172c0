"""Filtering of records and spans by confidence and completeness."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError
from spanferry.core.events import prune_events
from spanferry.core.records import Record, Span, Unplaced
from spanferry.core.validation import check_range
from spanferry.formats import FORMATS

_REASON_LOW_CONFIDENCE = "low_confidence"


def check_unlabelled_output(input_name: str, output_format: str, keep_incomplete: bool) -> None:
    """Raise InputError if unlabelled text would enter a training format as "no entity"."""
    if FORMATS[output_format].is_training_format and not keep_incomplete:
        raise InputError(
            f"has no labels, and other tools would read its text in {output_format} as "
            '"no entity". Tag it first, or pass `keep_incomplete=True`.',
            input_name,
            code="unlabelled_input",
        )


class RecordFilter:
    """A filter by confidence and completeness, which counts the records and spans it removes."""

    def __init__(self, min_confidence: float | None, keep_incomplete: bool) -> None:
        check_range(min_confidence, "min_confidence", 0, 1)
        self._min_confidence = min_confidence
        self._keep_incomplete = keep_incomplete
        self.diagnostics = Diagnostics()
        self.input_count = 0

    def __call__(self, records: Iterable[Record]) -> Iterator[Record]:
        """Yield the records that pass the filter. Each call resets the counts."""
        self.diagnostics, self.input_count = Diagnostics(), 0
        has_confidence = False
        for record in records:
            self.input_count += 1
            if self._min_confidence is not None:
                has_confidence = has_confidence or any(
                    span.confidence is not None for span in record.spans
                )
                record = self._mask_low_confidence_spans(record, self._min_confidence)
            if self._keep_incomplete or record.complete:
                yield record
                continue
            cause = "flags" if record.flags else "unknown ranges" if record.unknown else None
            error_hint = "--keep-incomplete keeps them"
            self.diagnostics.increment_counter(
                f"records excluded because they have {cause or 'unplaced spans'} ({error_hint})"
            )
        if self._min_confidence is not None and not has_confidence:
            self.diagnostics.add_message(
                "no span has a confidence, so --min-confidence changed nothing"
            )

    def _mask_low_confidence_spans(self, record: Record, min_confidence: float) -> Record:
        """Remove spans below `min_confidence`, and mark their text as unknown.

        Such a span may still be correct, so its text must never be tagged O.
        """
        confident_spans: list[Span] = []
        masked_spans: list[Span] = []
        for span in record.spans:
            is_masked = span.confidence is not None and span.confidence < min_confidence
            (masked_spans if is_masked else confident_spans).append(span)
        if not masked_spans:
            return record
        self.diagnostics.increment_counter(
            f"spans under confidence {min_confidence:g}, now unknown", len(masked_spans)
        )
        pruned_record = prune_events(record, confident_spans, record.events)
        self.diagnostics.increment_counter(
            "events dropped with their spans", len(record.events) - len(pruned_record.events)
        )
        unplaced = [
            Unplaced(span.source, _REASON_LOW_CONFIDENCE, span.alternatives)
            for span in masked_spans
            if span.source
        ]
        return replace(
            pruned_record,
            unplaced=(*record.unplaced, *unplaced),
            unknown=tuple(
                sorted({*record.unknown, *((span.start, span.end) for span in masked_spans)})
            ),
        )
