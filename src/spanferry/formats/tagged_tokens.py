"""Conversion between records and tagged words, for the formats that label whole tokens."""

from collections.abc import Sequence

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Range, Record, Span
from spanferry.formats.options import WriteOptions
from spanferry.formats.read_context import ReadContext
from spanferry.text.offsets import get_token_range, split_tokens_at_spans
from spanferry.text.tag_schemes import Chunk, decode_tags, encode_tags
from spanferry.text.tokens import tokenize


def read_spans(
    context: ReadContext,
    tokens: Sequence[Range],
    tags: Sequence[str],
    scheme: str,
    line_numbers: Sequence[int] | None = None,
) -> list[Span]:
    """Decode `tags` to spans and report repairs. `line_numbers` has each token's line."""
    token_spans, repaired_indices = decode_tags(tags, scheme)
    for index in repaired_indices:
        context.report_repair(
            "invalid_transition",
            "tags that are invalid in their scheme, read as conlleval reads them",
            f'"{tags[index]}" opens or ends a span, which {scheme.upper()} does not allow.',
            line_numbers[index] if line_numbers else None,
        )
    spans = []
    for start_index, stop_index, label in token_spans:
        start, end = tokens[start_index][0], tokens[stop_index - 1][1]
        if start < end:
            spans.append(Span(start, end, label))
        else:
            description, message = (
                "spans on an empty token dropped",
                f"an empty token is tagged {label}.",
            )
            context.report_repair(
                "empty_span",
                description,
                message,
                line_numbers[start_index] if line_numbers else None,
            )
    return spans


def get_output_tokens(
    record: Record, options: WriteOptions, diagnostics: Diagnostics
) -> tuple[Range, ...]:
    """Return the tokens to write, tokenising the text if the record has none.

    Generated tokens are split at span boundaries; existing ones only with `options.split_tokens`.
    """
    if record.tokens and not options.split_tokens:
        return record.tokens
    tokens = record.tokens or tokenize(record.text)
    split_tokens = split_tokens_at_spans(tokens, record.spans)
    diagnostics.increment_counter(
        "tokens split at a span boundary", len(split_tokens) - len(tokens)
    )
    return split_tokens


def snap_spans_to_tokens(
    record: Record, tokens: Sequence[Range], diagnostics: Diagnostics
) -> list[tuple[Chunk, Span]]:
    """Return each span with the token range that it overlaps, outer spans before inner ones."""
    snapped_spans = []
    text = record.text
    for span in record.spans:
        start_index, stop_index = get_token_range(tokens, span.start, span.end)
        if start_index == stop_index:
            diagnostics.increment_counter("spans dropped because they cover no token")
            continue
        if tokens[start_index][0] < span.start or tokens[stop_index - 1][1] > span.end:
            diagnostics.increment_counter(
                "spans widened to whole tokens (--split-tokens splits the token instead)"
            )
        # A span that starts or ends with a space includes the empty token at that boundary.
        if text[span.start] == " ":
            start_index -= start_index > 0 and tokens[start_index - 1] == (span.start, span.start)
        if text[span.end - 1] == " ":
            stop_index += stop_index < len(tokens) and tokens[stop_index] == (span.end, span.end)
        snapped_spans.append(((start_index, stop_index, span.label), span))
    if len(snapped_spans) > 1:
        snapped_spans.sort(key=lambda item: (item[0][0], -item[0][1]))
    return snapped_spans


def split_into_layers(token_spans: Sequence[Chunk]) -> list[list[Chunk]]:
    """Partition sorted `token_spans` into non-overlapping layers, the outermost layer first."""
    layers: list[list[Chunk]] = [[]]
    for token_span in token_spans:
        for layer in layers:
            if not layer or layer[-1][1] <= token_span[0]:
                layer.append(token_span)
                break
        else:
            layers.append([token_span])
    return layers


def build_words_and_tags(
    record: Record, options: WriteOptions, diagnostics: Diagnostics, *, can_nest: bool = False
) -> tuple[list[str], list[list[str]]]:
    """Return the record's words, and a list of tags for each layer of spans to write."""
    tokens = get_output_tokens(record, options, diagnostics)
    text = record.text
    layers = split_into_layers(
        [token_span for token_span, _ in snap_spans_to_tokens(record, tokens, diagnostics)]
    )
    if len(layers) > 1 and not (can_nest and options.nested):
        hint = " (--nested keeps them in extra columns)" if can_nest else ""
        diagnostics.increment_counter(
            f"nested or overlapping spans dropped{hint}", sum(map(len, layers[1:]))
        )
        del layers[1:]
    tags = [encode_tags(layer, len(tokens), options.scheme) for layer in layers]
    return [text[start:end] for start, end in tokens], tags


def locate_words(text: str, words: Sequence[str]) -> tuple[Range, ...] | None:
    """Return the words' character ranges; None unless `text` is only `words` and whitespace."""
    tokens = []
    end = 0
    for word in words:
        start = text.find(word, end)
        if start < 0 or (start > end and not text[end:start].isspace()):
            return None
        end = start + len(word)
        tokens.append((start, end))
    return None if text[end:].strip() else tuple(tokens)
