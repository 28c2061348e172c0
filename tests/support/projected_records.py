"""Projected records with specified errors, for the review tests."""

import spanferry
from spanferry.core.records import Alternative, Record, Span, Unplaced
from spanferry.text.offsets import find_uncovered_ranges, split_tokens_at_spans
from spanferry.text.tokens import tokenize
from support.inline_markup import parse_record


def make_projected_record(source, text, *predictions, **fields):
    """Return a projection; each prediction is (words or None, confidence, alternatives...)."""
    source = parse_record(source)

    def find_range(words):
        return text.index(words), text.index(words) + len(words)

    spans, unplaced = [], []
    for span, (words, confidence, *alternatives) in zip(source.spans, predictions, strict=True):
        alternatives = tuple(
            Alternative(*find_range(phrase), (1 - confidence) / 2) for phrase in alternatives
        )
        if words:
            spans.append(
                Span(*find_range(words), span.label, None, confidence, "model", span, alternatives)
            )
        else:
            unplaced.append(Unplaced(span, "not_found", alternatives))
    spans.sort(key=lambda span: span.start)
    return Record(
        text,
        split_tokens_at_spans(tokenize(text), spans),
        tuple(spans),
        unplaced=tuple(unplaced),
        unknown=find_uncovered_ranges(spans, len(text)) if unplaced else (),
        source=source,
        **fields,
    )


def write_projected_file(directory, *records, name="projected.jsonl"):
    spanferry.write(records, directory / name)
    return directory / name


def export_reviewed_records(path, **options):
    spanferry.export_review(path, path.with_name("out.jsonl"), **options)
    return list(spanferry.read(path.with_name("out.jsonl")))
