"""Records written as inline markup, such as `[Lagos|LOC] is large`."""

import re

from spanferry import Record, Span

_SPAN_PATTERN = re.compile(r"\[([^][|]+)\|([^]]+)\]")


def parse_record(markup, **fields):
    text, spans, end = "", [], 0
    for match in _SPAN_PATTERN.finditer(markup):
        text += markup[end : match.start()]
        spans.append(Span(len(text), len(text) + len(match[1]), match[2]))
        text, end = text + match[1], match.end()
    return Record(text + markup[end:], spans=tuple(spans), **fields)


def get_mentions(record):
    return [(record.text_of(span), span.label) for span in record.spans]
