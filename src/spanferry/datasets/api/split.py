"""Splitting a corpus into disjoint training, development and test sets."""

import math
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import msgspec
from msgspec import structs

from spanferry import formats
from spanferry.core.diagnostics import CommandResult, Diagnostics
from spanferry.core.display import format_summary, pluralize
from spanferry.core.errors import InputError, UsageError, make_empty_input_error
from spanferry.core.records import Record
from spanferry.core.validation import check_choice
from spanferry.datasets.card import SplitStatistics, render_dataset_card
from spanferry.datasets.record_filter import RecordFilter, check_unlabelled_output
from spanferry.datasets.splitter import GroupSplitter
from spanferry.formats import FORMATS, ReadOptions, WriteOptions, json_io
from spanferry.io.input import PathLike
from spanferry.io.output_types import create_dataset_output

_DEFAULT_READ_OPTIONS, _DEFAULT_WRITE_OPTIONS = ReadOptions(), WriteOptions()
_SPLIT_NAMES_BY_COUNT = {2: ("train", "test"), 3: ("train", "dev", "test")}


class Split(CommandResult, frozen=True):
    """The result of `split`: the statistics of each split, and notes on excluded records."""

    folder: str
    format: str
    seed: int
    records_read: int
    parts: list[SplitStatistics]
    notes: list[str]

    def __str__(self) -> str:
        record_count = sum(part.records for part in self.parts)
        lines = [
            f"Read {pluralize(self.records_read, 'record')}; "
            f"wrote {record_count:,} to {self.folder}."
        ]
        lines += [
            f"  {part.file:<14}{pluralize(part.records, 'record'):>18} "
            f"{part.records / record_count:>6.1%}"
            f"{pluralize(part.labels.total(), 'span'):>16}"
            for part in self.parts
        ]
        return format_summary(lines, self.notes)


def split(
    path: PathLike,
    folder: PathLike,
    *,
    ratios: str | Sequence[float] = (75, 15, 10),
    seed: int = 0,
    by_document: bool = True,
    min_confidence: float | None = None,
    keep_incomplete: bool = False,
    title: str | None = None,
    description: str = "",
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
    writing: WriteOptions = _DEFAULT_WRITE_OPTIONS,
) -> Split:
    """Write train, dev and test files (train and test for two ratios) and a dataset card.

    A document is never divided, and no sentence is in two splits. The splits keep the input's
    order, and its format unless `writing` names another; `datasets.load_dataset` opens `hf` and
    `parquet`. No sidecar is written, because the directory is meant for publishing.
    `title` and `description` begin the card; `title` defaults to the input's name.
    Unlabelled text is marked as unlabelled in an output format that has labels.
    """
    split_ratios = _parse_ratios(ratios)
    check_choice(writing.format, FORMATS, "WriteOptions.format")
    output_directory = create_dataset_output(folder, [path])
    output_directory.check_conflicts()
    reader = formats.read(path, reading)
    output_format = writing.format or reader.format
    record_filter = RecordFilter(min_confidence, keep_incomplete)
    if not reader.labelled:
        check_unlabelled_output(reader.name, output_format, keep_incomplete)
    splitter = GroupSplitter(record_filter(reader), by_document)
    if not record_filter.input_count:
        raise make_empty_input_error("records", reader.name)
    if not splitter.record_count:
        raise InputError(
            f"Cannot create {len(split_ratios)} splits: all {record_filter.input_count:,} records "
            "are incomplete. Pass `keep_incomplete=True`.",
            reader.name,
            code="too_few_records",
        )
    split_names = splitter.assign_splits(split_ratios, seed, reader.name)
    diagnostics = Diagnostics()
    diagnostics.increment_counter(
        "records excluded because another split has the same sentence", split_names.count(None)
    )
    writing = structs.replace(
        writing,
        format=output_format,
        labels=tuple(dict.fromkeys((*writing.labels, *splitter.labels))),
        languages=writing.languages or reader.detect_languages(),
        labelled=writing.labelled and reader.labelled,
        companion=False,
    )
    splits = []
    with output_directory.stage_files() as staging_directory, ExitStack() as stack:
        spool_files = {
            name: stack.enter_context(tempfile.TemporaryFile(dir=staging_directory))
            for name in split_ratios
        }
        for split_name, record in zip(split_names, record_filter(reader), strict=True):
            if split_name is not None:
                spool_files[split_name].write(json_io.encode_line(record))
        for name, spool_file in spool_files.items():
            statistics = SplitStatistics(name, name + FORMATS[output_format].extension)
            write_result = formats.write(
                _read_and_count_records(spool_file, statistics),
                staging_directory / statistics.file,
                writing,
            )
            for note in write_result.notes:
                diagnostics.add_message(f"{name}: {note}")
            splits.append(statistics)
        _report_imbalance(splits, split_ratios, diagnostics)
        card_notes = [*record_filter.diagnostics.format_lines(), *diagnostics.format_lines()]
        card_header = title or Path(reader.name).name, description
        card = render_dataset_card(
            splits, output_format, *card_header, seed, splitter.by_document, card_notes
        )
        (staging_directory / "README.md").write_text(card, encoding="utf-8")
    all_notes = [*reader.notes(), *card_notes, *output_directory.notes]
    if FORMATS[output_format].has_labels and not reader.labelled and output_format != "native":
        all_notes.append(f"{reader.name} was read as {reader.format}, which has no labels")
    return Split(str(folder), output_format, seed, record_filter.input_count, splits, all_notes)


def _parse_ratios(ratios: str | Sequence[float]) -> dict[str, float]:
    try:
        sizes = [
            float(ratio)
            for ratio in (re.split("[/,:]", ratios) if isinstance(ratios, str) else ratios)
        ]
    except ValueError:
        sizes = []
    if (
        len(sizes) not in _SPLIT_NAMES_BY_COUNT
        or not all(0 <= size < math.inf for size in sizes)
        or not any(sizes)
    ):
        raise UsageError(
            f"`ratios` must be two or three non-negative sizes, such as 75/15/10; got {ratios!r}.",
            code="invalid_value",
        )
    return {
        name: size / sum(sizes)
        for name, size in zip(_SPLIT_NAMES_BY_COUNT[len(sizes)], sizes, strict=True)
        if size
    }


def _read_and_count_records(spool_file: IO[bytes], statistics: SplitStatistics) -> Iterator[Record]:
    spool_file.seek(0)
    for record in map(msgspec.json.Decoder(Record).decode, spool_file):
        statistics.add_record(record)
        yield record


def _report_imbalance(
    splits: list[SplitStatistics], ratios: dict[str, float], diagnostics: Diagnostics
) -> None:
    record_count = sum(statistics.records for statistics in splits)
    labels = {label for statistics in splits for label in statistics.labels}
    for statistics in splits:
        if abs(statistics.records - ratios[statistics.name] * record_count) > max(
            1, 0.05 * record_count
        ):
            diagnostics.add_message(
                f"{statistics.name} is far from its requested ratio, because documents and "
                "duplicate sentences are kept together"
            )
        if missing_labels := sorted(labels - statistics.labels.keys()):
            diagnostics.add_message(
                f"{statistics.name} has no span labelled {', '.join(missing_labels)}"
            )
