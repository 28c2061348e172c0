"""Reading of source records paired with their translations."""

from collections.abc import Iterator
from itertools import zip_longest

from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError, UsageError
from spanferry.core.records import Record
from spanferry.formats.options import ReadOptions
from spanferry.formats.reader import Reader, read
from spanferry.formats.registry import FORMATS
from spanferry.io.input import STDIO_PATH, PathLike

_DEFAULT_READ_OPTIONS = ReadOptions()
_END_SENTINEL = Record("")


class Pairs:
    """A re-iterable stream of (source, target) records. Both sides are validated on opening."""

    def __init__(self, source: Reader, target: Reader | None) -> None:
        self._diagnostics = Diagnostics()
        self.source = source
        self.target = target if target is None else _resolve_target_reader(source, target)
        self._pair_count = sum(1 for _ in self)

    def __len__(self) -> int:
        return self._pair_count

    def __iter__(self) -> Iterator[tuple[Record, Record]]:
        if self.target is None:
            return map(self._split_parallel_record, self.source)
        return self._zip_readers(self.target)

    def _split_parallel_record(self, record: Record) -> tuple[Record, Record]:
        if record.source is None:
            raise InputError(
                "contains only one side. Pass the translation as a second file, or use a parallel "
                "file: TSV, CSV, `source ||| target`, translation JSON Lines or TMX.",
                self.source.path,
                code="missing_side",
            )
        return record.source, Record(record.text, record.tokens, id=record.id, doc=record.doc)

    def _zip_readers(self, target: Reader) -> Iterator[tuple[Record, Record]]:
        is_parallel = FORMATS[self.source.format].is_parallel
        self._diagnostics = Diagnostics()
        sources, targets = self.source.iterate_with_skipped(), target.iterate_with_skipped()
        for source_record, target_record in zip_longest(sources, targets, fillvalue=_END_SENTINEL):
            if source_record is _END_SENTINEL or target_record is _END_SENTINEL:
                # Editors leave blank lines at the end of a file.
                extra_record = target_record if source_record is _END_SENTINEL else source_record
                if extra_record is None or extra_record.text.strip():
                    raise _create_length_error(self.source, target)
                self._diagnostics.increment_counter("blank lines after the last pair skipped")
            elif source_record is not None and target_record is not None:
                yield (
                    (source_record.source or source_record) if is_parallel else source_record,
                    target_record,
                )

    def notes(self) -> list[str]:
        """Return messages about what was repaired, skipped or ignored on either side."""
        sides = [self.source] if self.target is None else [self.source, self.target]
        notes = [note for side in sides for note in side.notes()]
        return list(dict.fromkeys(notes + self._diagnostics.format_lines()))


def _count_records(reader: Reader) -> int:
    return sum(1 for _ in reader.iterate_with_skipped())


def _resolve_target_reader(source: Reader, target: Reader) -> Reader:
    """Return `target`, or a CoNLL reader of it if it has one token per line.

    CoNLL is chosen if `target` was detected as plain text, no line contains a space, and only the
    CoNLL reader gives the same record count as `source`.
    """
    is_detected_as_text = target.format == "text" and not target.options.format
    if not is_detected_as_text or any(" " in record.text.strip() for record in target):
        return target
    conll_reader = target.with_options(replace(target.options, format="conll"))
    source_count = _count_records(source)
    return (
        conll_reader
        if source_count != _count_records(target) and source_count == _count_records(conll_reader)
        else target
    )


def _create_length_error(source: Reader, target: Reader) -> InputError:
    unit = "lines" if target.format == "text" else "records"
    source_count, target_count = _count_records(source), _count_records(target)
    blank_count = sum(not record.text.strip() for record in target)
    hint = (
        f" {blank_count:,} of its {unit} are empty and count as records."
        if target_count > source_count and blank_count
        else ""
    )
    return InputError(
        f"{source.name} has {source_count:,} records, but {target.name} has {target_count:,} "
        f"{unit}.{hint} Provide one translation per source record, in the same order; use an empty "
        "line for a missing translation.",
        code="record_count_mismatch",
    )


def read_pairs(
    source: PathLike,
    target: PathLike | None = None,
    options: ReadOptions = _DEFAULT_READ_OPTIONS,
    *,
    target_format: str | None = None,
    target_options: ReadOptions | None = None,
) -> Pairs:
    """Open a source file with its translation, or one parallel file if `target` is None.

    Unless `target_options` is set, the target uses the source's `encoding`, `sides` and
    `skip_bad`. If `target` is a parallel file, its second side is read. If a record is skipped on
    either side, the whole pair is skipped.
    """
    if target is None:
        return Pairs(read(source, options), None)
    if str(source) == str(target) == STDIO_PATH:
        raise UsageError(
            "`source` and `target` cannot both be standard input.", code="multiple_stdin"
        )
    target_options = target_options or ReadOptions(
        format=target_format,
        encoding=options.encoding,
        sides=options.sides,
        skip_bad=options.skip_bad,
    )
    return Pairs(read(source, options), read(target, target_options, labels=False))
