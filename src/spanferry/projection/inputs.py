"""Validation of projection and translation inputs, before any long-running work starts."""

from collections.abc import Iterator

from spanferry.align import limits
from spanferry.core.errors import InputError, make_empty_input_error
from spanferry.core.records import Record
from spanferry.formats import Pairs, Reader
from spanferry.formats.links import Link, parse_links
from spanferry.io.input import InputFile, PathLike
from spanferry.projection.job import iterate_linked_pairs
from spanferry.projection.tokenized_pair import tokenize_pair

_MIN_LINKS_TO_INFER_BASE = 30  # a file with this many links and no index 0 is probably 1-based


class LinksFile:
    """A validated file with one line of links for each pair. Yields sure and possible links."""

    def __init__(self, path: PathLike, base: int | None, encoding: str, pair_count: int) -> None:
        self._file, self._index_base = InputFile(path, encoding), base or 0
        self.name = self._file.name
        line_count = link_count = zero_index_count = 0
        for links in self:
            line_count += 1
            link_count += len(links)
            zero_index_count += sum(0 in link for link in links)
        if line_count != pair_count:
            message = f"has {line_count:,} lines, but there are {pair_count:,} pairs."
            raise InputError(
                f"{message} Write one line for each pair, empty if it has no link.",
                self.name,
                code="record_count_mismatch",
            )
        if base is None and link_count >= _MIN_LINKS_TO_INFER_BASE and not zero_index_count:
            raise InputError(
                "no link has the index 0, so the file appears to be 1-based. Pass "
                "`links_base=1`, or `links_base=0` if it is 0-based.",
                self.name,
                code="wrong_index_base",
            )

    def __iter__(self) -> Iterator[list[Link]]:
        lines = parse_links(self._file.iterate_lines(), self.name, self._index_base)
        return (sorted(line.all_links) for line in lines)


def check_projectable(pairs: Pairs, links: LinksFile | None = None) -> None:
    """Raise InputError for empty or unlabelled input, an oversized record or an invalid link."""
    if not len(pairs):
        raise make_empty_input_error("records", pairs.source.name)
    _check_labelled(pairs.source, "The labelled file comes first, and its translation second.")
    for pair_number, (source, target, pair_links) in enumerate(
        iterate_linked_pairs(pairs, links), 1
    ):
        try:
            _validate_pair(source, target, pair_links)
        except limits.RecordTooLargeError as error:
            is_target_longer = len(target.text) >= len(source.text)
            reader = pairs.target if pairs.target and is_target_longer else pairs.source
            raise InputError(
                error.message, reader.path, reader.line_number, code=error.code
            ) from None
        except InputError as error:
            raise InputError(
                error.message, links and links.name, pair_number, code=error.code
            ) from None


def count_translatable_records(records: Reader) -> int:
    """Return the record count. Raise InputError for empty, unlabelled or oversized input."""
    _check_labelled(records, "Label it first, with `spanferry tag`.")
    record_count = 0
    for record in records:
        record_count += 1
        try:
            _validate_pair(record, Record(""), None)
        except limits.RecordTooLargeError as error:
            raise InputError(
                error.message, records.path, records.line_number, code=error.code
            ) from None
    if not record_count:
        raise make_empty_input_error("records", records.name)
    return record_count


def _check_labelled(reader: Reader, error_hint: str) -> None:
    if not reader.labelled:
        message = f"was read as {reader.format}, a format without labels. {error_hint}"
        raise InputError(message, reader.name, code="unlabelled_input")


def _validate_pair(source: Record, target: Record, links: list[Link] | None) -> None:
    """Raise InputError if the pair exceeds a limit or a link is out of range.

    The character count is an upper bound on the word count, so most pairs need no tokenisation.
    """
    max_length = max(len(source.text), len(target.text))
    if (
        links is not None
        or max_length > limits.MAX_RECORD_WORDS
        or len(source.spans) > limits.MAX_RECORD_SPANS
    ):
        tokenize_pair(source, target, links)
