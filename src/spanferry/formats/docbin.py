"""spaCy's DocBin. The format is one compressed block, so the whole file is held in memory."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from spacy.tokens import Doc, DocBin
from spacy.tokens import Span as SpacySpan
from spacy.vocab import Vocab

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Range, Record, Span
from spanferry.formats import markers
from spanferry.formats.options import WriteOptions
from spanferry.formats.read_context import OptionalRecordIterator, ReadContext
from spanferry.formats.span_json import get_id_fields, get_user_meta
from spanferry.formats.tagged_tokens import (
    get_output_tokens,
    snap_spans_to_tokens,
    split_into_layers,
)
from spanferry.text.offsets import get_token_range

_SPAN_GROUP = "sc"  # the default group of spaCy's span categoriser; its spans may overlap
_USER_DATA_KEY = "spanferry"


def read_records(context: ReadContext) -> OptionalRecordIterator:
    """Yield records with the entities and the `sc` spans. Untagged tokens are unknown."""
    data = b"".join(context.file.iterate_chunks())
    try:
        docs = list(DocBin(store_user_data=True).from_bytes(data).get_docs(Vocab()))
    except Exception as error:  # zlib, msgpack, numpy and spaCy raise different types
        raise context.create_error(
            f"cannot be read as a DocBin ({error}). Export it again.", code="corrupt_file"
        ) from None
    for doc_number, doc in enumerate(docs, 1):
        context.line_number = doc_number
        yield _build_record(context, doc)


def _build_record(context: ReadContext, doc: Doc) -> Record:
    spacy_spans = [*doc.ents, *doc.spans.get(_SPAN_GROUP, ())]
    span_keys = {
        (span.start_char, span.end_char, span.label_)
        for span in spacy_spans
        if span.label_ and len(span)
    }
    for group_name in doc.spans.keys() - {_SPAN_GROUP}:
        context.increment_counter(
            f'spans of the group "{group_name}" skipped', len(doc.spans[group_name])
        )
    if doc.cats or doc.has_annotation("TAG") or doc.has_annotation("DEP"):
        context.increment_counter(
            "documents whose categories, parts of speech or parses were skipped"
        )
    word_tokens = [token for token in doc if not token.is_space and token.text.strip()]
    has_entity_tags = _SPAN_GROUP not in doc.spans or doc.has_annotation("ENT_IOB")
    user_data = doc.user_data.get(_USER_DATA_KEY, {})
    marker = markers.pop_marker(user_data)
    unknown_ranges = [
        (token.idx, token.idx + len(token))
        for token in word_tokens
        if has_entity_tags and not token.ent_iob
    ]
    record = Record(
        doc.text,
        tuple((token.idx, token.idx + len(token)) for token in word_tokens),
        tuple(
            Span(*span_key)
            for span_key in sorted(span_keys, key=lambda key: (key[0], -key[1], key[2]))
        ),
        user_data.get("id"),
        user_data.get("doc"),
        unknown=() if marker else tuple(unknown_ranges),
        meta=user_data.get("meta", {}),
    )
    return markers.apply_marker(record, marker)


def encode_records(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield a DocBin with outer spans as entities, all spans in `sc`, unknown tokens untagged."""
    vocab = Vocab()
    doc_bin = DocBin(attrs=["ENT_IOB", "ENT_TYPE"], store_user_data=True)
    for record in records:
        word_tokens = [
            token
            for token in get_output_tokens(record, options, diagnostics)
            if token[0] < token[1]
        ]
        tokens, trailing_space_flags = _add_whitespace_tokens(record.text, word_tokens)
        doc = Doc(vocab, [record.text[start:end] for start, end in tokens], trailing_space_flags)
        token_spans = [
            token_span for token_span, _ in snap_spans_to_tokens(record, tokens, diagnostics)
        ]
        outer_token_spans = split_into_layers(token_spans)[0]
        diagnostics.increment_counter(
            f'nested spans that are only in doc.spans["{_SPAN_GROUP}"]',
            len(token_spans) - len(outer_token_spans),
        )
        unknown_ranges = (
            [(0, len(record.text))] if record.flags or record.missing else record.unknown
        )
        masked_indices = {
            i
            for unknown_range in unknown_ranges
            for i in range(*get_token_range(tokens, *unknown_range))
        }
        masked_indices -= {
            i
            for start_index, stop_index, _ in outer_token_spans
            for i in range(start_index, stop_index)
        }
        missing_spans = [doc[i : i + 1] for i in sorted(masked_indices)]
        doc.set_ents(
            [SpacySpan(doc, *token_span) for token_span in outer_token_spans], missing=missing_spans
        )
        doc.spans[_SPAN_GROUP] = [SpacySpan(doc, *token_span) for token_span in token_spans]
        doc.user_data[_USER_DATA_KEY] = (
            get_id_fields(record)
            | {"meta": get_user_meta(record)}
            | markers.format_marker_field(record)
        )
        doc_bin.add(doc)
    yield doc_bin.to_bytes()


def _add_whitespace_tokens(text: str, word_tokens: list[Range]) -> tuple[list[Range], list[bool]]:
    """Return spaCy's tokens and trailing-space flags; any other gap becomes a token."""
    tokens: list[Range] = []
    trailing_space_flags: list[bool] = []
    for (_, previous_end), (start, end) in pairwise([(0, 0), *word_tokens, (len(text), len(text))]):
        if tokens and previous_end < start and text[previous_end] == " ":
            trailing_space_flags[-1], previous_end = True, previous_end + 1
        for token in ((previous_end, start), (start, end)):
            if token[0] < token[1]:
                tokens.append(token)
                trailing_space_flags.append(False)
    return tokens, trailing_space_flags
