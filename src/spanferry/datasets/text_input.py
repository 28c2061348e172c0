"""Helpers for the commands that label a text file."""

from collections.abc import Iterable, Mapping
from itertools import chain

from spanferry import formats
from spanferry.core.display import pluralize
from spanferry.core.errors import make_empty_input_error
from spanferry.core.records import Record
from spanferry.formats import Reader, ReadOptions
from spanferry.io.input import PathLike
from spanferry.text.sentences import split_sentences


def open_text_input(
    path: PathLike, reading: ReadOptions, *, sentences: bool = False, include_labels: bool = False
) -> tuple[Reader, int]:
    """Return a reader and its record count. Counting detects invalid lines before a model loads."""
    reader = formats.read(path, reading, labels=include_labels)
    if next(iter(iterate_texts(reader, sentences)), None) is None:
        raise make_empty_input_error("text", reader.name)
    return reader, sum(1 for _ in reader)


def iterate_texts(records: Iterable[Record], sentences: bool) -> Iterable[Record]:
    """Return `records`, or one record per sentence if `sentences` is True."""
    return chain.from_iterable(map(split_sentences, records)) if sentences else records


def format_label_counts(counts_by_label: Mapping[str, int], noun: str) -> str:
    """Format `counts_by_label` as in "3 spans (2 PER, 1 LOC)"."""
    breakdown = ", ".join(f"{count:,} {label}" for label, count in counts_by_label.items())
    return pluralize(sum(counts_by_label.values()), noun) + (f" ({breakdown})" if breakdown else "")
