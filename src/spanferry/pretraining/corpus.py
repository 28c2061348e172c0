"""The monolingual or parallel text of a pretraining run, which is streamed on each pass."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

from spanferry import formats
from spanferry.align.similarity import Words
from spanferry.core.diagnostics import Diagnostics, format_file_location
from spanferry.core.errors import InputError, make_empty_input_error
from spanferry.core.records import Record
from spanferry.datasets.corpus import compute_leak_key
from spanferry.datasets.inputs import PathOrRecords, open_inputs
from spanferry.formats import FORMATS, Pairs, Reader, ReadOptions
from spanferry.formats.links import Link
from spanferry.io.input import PathLike
from spanferry.projection.inputs import LinksFile
from spanferry.projection.tokenized_pair import tokenize_pair
from spanferry.tagger.base import remove_blank_tokens
from spanferry.text.sentences import find_sentence_ranges
from spanferry.text.tokens import ensure_tokens

# Shorter sentences within a record, such as "Yes.", are ignored when matching excluded text.
_MIN_SENTENCE_CHARS = 20
_CorpusItem = tuple[Sequence[Record], tuple[Words, ...], Sequence[Link]]  # records, words and links


class Passage(NamedTuple):
    """The words of one record, or of both sides of a pair."""

    sides: tuple[Words, ...]
    links: Sequence[Link]
    file_location: str


class PretrainingCorpus:
    """A monolingual file, a parallel file, or a source file and a target file."""

    def __init__(
        self,
        path: PathLike,
        target: PathLike | None,
        reading: ReadOptions,
        target_format: str | None,
    ) -> None:
        self._encoding = reading.encoding
        self._pairs: Pairs | None = None
        self._links: LinksFile | None = None
        self._excluded_file_by_key: dict[str, str] = {}
        self._excluded_files: list[str] = []
        self._diagnostics = Diagnostics()
        if target is not None:
            self._pairs = formats.read_pairs(path, target, reading, target_format=target_format)
            self._reader: Reader = self._pairs.source
        else:
            self._reader = formats.read(path, reading, labels=False)
            if _has_two_sides(self._reader):
                self._pairs = Pairs(self._reader, None)
        self.files = [self._reader.name, *([] if target is None else [str(target)])]
        self.is_parallel = self._pairs is not None

    def add_links(self, path: PathLike, base: int | None) -> None:
        """Read the pairs' gold links from `path`, whose word indices start at `base`."""
        self._links = LinksFile(path, base, self._encoding, len(self._pairs or ()))
        if not any(self._links):
            raise make_empty_input_error("links", self._links.name)
        self.files.append(self._links.name)

    def exclude_sentences(self, excluded_inputs: Iterable[PathOrRecords]) -> None:
        """Skip each record or pair that shares a sentence with `excluded_inputs`, on any side."""
        named_inputs = [("the excluded set", data) for data in excluded_inputs]
        for excluded_input in open_inputs(named_inputs, ReadOptions(encoding=self._encoding)):
            sides = (
                side
                for record in excluded_input.records
                for side in (record, record.source)
                if side
            )
            self._excluded_file_by_key |= dict.fromkeys(
                _iterate_sentence_keys(sides), excluded_input.name
            )
            self._excluded_files.append(excluded_input.name)
        self._excluded_file_by_key.pop("", None)

    def __iter__(self) -> Iterator[Passage]:
        self._diagnostics = diagnostics = Diagnostics()
        unit, matched_files = "pairs" if self.is_parallel else "records", set()
        for records, sides, links in (
            self._iterate_parallel() if self.is_parallel else self._iterate_monolingual()
        ):
            keys = _iterate_sentence_keys(records) if self._excluded_file_by_key else ()
            if excluding_files := [
                self._excluded_file_by_key[key] for key in keys if key in self._excluded_file_by_key
            ]:
                diagnostics.increment_counter(
                    f"{unit} skipped because they occur in {excluding_files[0]}"
                )
                matched_files.update(excluding_files)
            elif all(sides):
                yield Passage(
                    sides, links, format_file_location(self._reader.path, self._reader.line_number)
                )
            elif any(sides):
                diagnostics.increment_counter("pairs skipped because a side is empty")
        for name in self._excluded_files:
            if name not in matched_files:
                diagnostics.add_message(f"the text contains no sentence of {name}")

    def _iterate_monolingual(self) -> Iterator[_CorpusItem]:
        for record in self._reader:
            yield [record], (tuple(remove_blank_tokens(ensure_tokens(record)).words),), ()

    def _iterate_parallel(self) -> Iterator[_CorpusItem]:
        pairs_with_links = zip(self._pairs or (), self._links or repeat(None), strict=False)
        for line_number, ((source, target), links) in enumerate(pairs_with_links, 1):
            try:
                pair = tokenize_pair(Record(source.text, source.tokens), target, links)
            except InputError as error:
                raise InputError(
                    error.message, self._links and self._links.name, line_number, code=error.code
                ) from None
            yield [source, target], pair.words, pair.links or ()

    def get_messages(self) -> list[str]:
        """Return the messages about what the most recent pass repaired or skipped."""
        reader = self._reader if self._pairs is None else self._pairs
        return [*reader.notes(), *self._diagnostics.format_lines()]

    def create_insufficient_text_error(self, diagnostics: Diagnostics) -> InputError:
        """Return the error for a corpus without training examples, listing what was skipped."""
        unit = "pairs" if self.is_parallel else "sentences"
        reasons = "".join(
            f"; {note}" for note in [*self.get_messages(), *diagnostics.format_lines()]
        )
        return InputError(
            f"contains too little text{reasons}. Training requires at least two distinct {unit}, "
            "and thousands for a useful model.",
            self.files[0],
            code="insufficient_training_data",
        )


def _iterate_sentence_keys(records: Iterable[Record]) -> Iterator[str]:
    """Yield the leak key of each record, and of each sentence of a multi-sentence record."""
    for record in records:
        yield compute_leak_key(record.text)
        if len(ranges := find_sentence_ranges(record.text)) > 1:
            keys = (compute_leak_key(record.text[start:end]) for start, end in ranges)
            yield from (key for key in keys if len(key) >= _MIN_SENTENCE_CHARS)


def _has_two_sides(reader: Reader) -> bool:
    """Return whether `reader` yields pairs; a table may instead have ids or one selected side."""
    if not FORMATS[reader.format].is_parallel:
        return False
    reader.include_labels = True  # otherwise records have no `source`
    return next((record.source is not None for record in reader), False)
