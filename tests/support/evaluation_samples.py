"""Small labelled records and CoNLL files for the evaluation tests."""

import re

from spanferry.core.records import Record, Span
from spanferry.text.tokens import join_words

_SPAN_PATTERN = re.compile(r"\[([^\]|]*)\|(\w+)\]")


def parse_marked_text(text, **fields):
    """Return an untokenized record from markup such as `[Ada|PER] left`."""
    spans, removed_length = [], 0
    for match in _SPAN_PATTERN.finditer(text):
        start = match.start() - removed_length
        spans.append(Span(start, start + len(match[1]), match[2]))
        removed_length += len(match[0]) - len(match[1])
    return Record(_SPAN_PATTERN.sub(r"\1", text), spans=tuple(spans), **fields)


def make_placeholder_record(word_count, *spans, **fields):
    """Return a record of `word_count` words; each span is (start word, stop word, label)."""
    text, tokens = join_words(["w"] * word_count)
    spans = tuple(
        Span(tokens[start][0], tokens[stop - 1][1], label) for start, stop, label in spans
    )
    return Record(text, tokens, spans, **fields)


def write_conll_sentences(path, *sentences):
    """Write sentences such as `Ada/B-PER left/O`; each further slash makes a further column."""
    rows = (sentence.replace(" ", "\n").replace("/", "\t") for sentence in sentences)
    path.write_text("\n\n".join(rows) + "\n", encoding="utf-8")
    return path


def write_tag_columns(path, *columns):
    """Write one or more columns, each a list of sentences of tags."""
    sentences = (
        " ".join("/".join(["word", *row]) for row in zip(*tags, strict=True))
        for tags in zip(*columns, strict=True)
    )
    return write_conll_sentences(path, *sentences)


def make_random_tags(random, lengths, prefixes="BI"):
    """Return sentences of random tags, many of which violate their scheme."""
    tags = [f"{prefix}-{label}" for prefix in prefixes for label in ("PER", "LOC", "art-work")]
    return [random.choices(["O"] * len(tags) + tags, k=length) for length in lengths]


def add_tag_noise(random, sentences, prefixes="BI"):
    """Return `sentences` with 20% of the tags replaced at random."""
    replacements = make_random_tags(random, map(len, sentences), prefixes)
    return [
        [new if random.random() < 0.2 else old for old, new in zip(*pair, strict=True)]
        for pair in zip(sentences, replacements, strict=True)
    ]
