"""Validation and unit conversion of spans that other tools store as character offsets."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, structs

from spanferry.core.records import Span
from spanferry.formats.read_context import InvalidRecordError, ReadContext
from spanferry.text.offsets import Utf16OffsetConverter


class RawSpan(Struct, frozen=True):
    """A span as stored in a file. Its offsets may be code points or UTF-16 units."""

    start: int
    end: int
    label: str
    text: str | None = None  # the span's text according to the file
    id: str | None = None
    confidence: float | None = None
    meta: dict[str, Any] | None = None


def convert_to_code_points(
    context: ReadContext,
    text: str,
    raw_spans: Sequence[RawSpan],
    default_unit: str = "code-points",
    declared_unit: str | None = None,
) -> Sequence[RawSpan]:
    """Return `raw_spans` with offsets in code points.

    The input unit is `ReadOptions.offsets`, else `declared_unit`, else the unit that matches
    `text` better. A tie gives `default_unit`, the unit of the tool that wrote the file.
    """
    converter = Utf16OffsetConverter(text)
    if not converter.has_surrogate_pairs:
        return raw_spans
    converted_spans = [
        structs.replace(
            span,
            start=converter.to_code_point_offset(span.start),
            end=converter.to_code_point_offset(span.end),
        )
        for span in raw_spans
    ]
    unit = context.options.offsets or declared_unit
    if unit is None and converted_spans != list(raw_spans):
        code_point_score, utf16_score = (
            _score_offsets(text, raw_spans),
            _score_offsets(text, converted_spans),
        )
        unit = "utf-16" if utf16_score > code_point_score else "code-points"
        if code_point_score == utf16_score:
            unit = default_unit
            context.increment_counter(
                f"records with an ambiguous offset unit, read as {unit} (see --offsets)"
            )
        elif unit == "utf-16":
            description = "records whose offsets count UTF-16 units"
            context.report_repair("utf16_offsets", description, "the offsets count UTF-16 units.")
    return converted_spans if unit == "utf-16" else raw_spans


def _score_offsets(text: str, raw_spans: Sequence[RawSpan]) -> tuple[int, int]:
    """Return the number of valid spans, and a score that rewards offsets at word boundaries."""
    valid_spans = [
        span
        for span in raw_spans
        if 0 <= span.start < span.end <= len(text) and matches_text(text, span)
    ]
    boundary_score = 0
    for span in valid_spans:
        for inner_index, outer_index in ((span.start, span.start - 1), (span.end - 1, span.end)):
            adjacent_character = text[outer_index : outer_index + 1] if outer_index >= 0 else ""
            boundary_score += text[inner_index].isalnum() + (
                not text[inner_index].isspace() and not adjacent_character.isalnum()
            )
    return len(valid_spans), boundary_score


def matches_text(text: str, raw_span: RawSpan) -> bool:
    """Return whether `text` contains `raw_span.text` at its offsets, ignoring whitespace."""
    actual_text = text[raw_span.start : raw_span.end]
    if raw_span.text is None or actual_text == raw_span.text:
        return True
    return actual_text.split() == raw_span.text.replace("\\n", " ").split()


def build_span(text: str, raw_span: RawSpan) -> Span:
    """Return the Span for `raw_span`, in code points; raise InvalidRecordError if invalid."""
    start, end = raw_span.start, raw_span.end
    if not 0 <= start < end <= len(text):
        message = f"the span {start}-{end} is empty or outside the text's {len(text)} characters."
        raise InvalidRecordError(message, code="bad_offsets")
    if not matches_text(text, raw_span):
        actual_text, expected_text = text[start:end][:60], (raw_span.text or "")[:60]
        raise InvalidRecordError(
            f"the span {start}-{end} covers {actual_text!r}, not {expected_text!r}.",
            code="bad_offsets",
        )
    label = raw_span.label.strip()
    return Span(start, end, label, raw_span.id, raw_span.confidence, meta=raw_span.meta)


def build_spans(context: ReadContext, text: str, raw_spans: Sequence[RawSpan]) -> tuple[Span, ...]:
    """Convert `raw_spans`, whose offsets may be in either unit, to validated spans."""
    return tuple(
        build_span(text, raw_span) for raw_span in convert_to_code_points(context, text, raw_spans)
    )
