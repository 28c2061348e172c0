"""Conversion between formats, tag schemes and label sets."""

from collections.abc import Iterable, Iterator

from msgspec import structs

from spanferry import formats
from spanferry.core.diagnostics import CommandResult, Diagnostics
from spanferry.core.display import format_summary, pluralize
from spanferry.core.errors import InputError, make_empty_input_error
from spanferry.core.records import Record
from spanferry.core.validation import check_labels, parse_names
from spanferry.datasets.label_map import LabelMap
from spanferry.datasets.label_rules import LabelRules
from spanferry.datasets.record_filter import RecordFilter, check_unlabelled_output
from spanferry.formats import FORMATS, ReadOptions, WriteOptions
from spanferry.io.input import PathLike
from spanferry.io.output import is_persistent_path

_DEFAULT_READ_OPTIONS, _DEFAULT_WRITE_OPTIONS = ReadOptions(), WriteOptions()


class Converted(CommandResult, frozen=True):
    """The result of `convert`: the input, the output, record counts and notes."""

    input: str
    input_format: str
    output: str
    output_format: str
    records_read: int
    records: int
    notes: list[str]

    def __str__(self) -> str:
        summary = (
            f"Read {pluralize(self.records_read, 'record')} from {self.input} "
            f"({self.input_format}); "
            f"wrote {self.records:,} to {self.output} ({self.output_format})."
        )
        return format_summary([summary], self.notes)


def convert(
    path: PathLike,
    output: PathLike,
    *,
    translation: PathLike | None = None,
    label_map: LabelRules = (),
    labels: str | Iterable[str] = (),
    min_confidence: float | None = None,
    keep_incomplete: bool | None = None,
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
    writing: WriteOptions = _DEFAULT_WRITE_OPTIONS,
) -> Converted:
    """Write the records of `path` to `output`, as a stream.

    Args:
        translation: a second file, to be joined with `path` as parallel text.
        label_map: a preset's name, rules such as `"GPE=LOC,MISC="`, a file of rules, or a mapping
            in which None drops a label.
        labels: the labels to keep, after mapping; all if empty. A label or rule that is
            misspelled, or that would remove every span, raises UsageError.
        min_confidence: spans with a lower confidence are removed, and their ranges become unknown.
        keep_incomplete: whether to write records with unplaced spans, unknown ranges or flags. By
            default only the formats meant for training (hf, parquet, spacy) exclude them.
    """
    labels = parse_names(labels)
    label_mapper = LabelMap(label_map, labels)
    inputs = [path, *filter(None, [translation]), *label_mapper.rule_files]
    stream: formats.Reader | formats.Pairs
    records: Iterable[Record]
    if translation is None:
        records = stream = reader = formats.read(path, reading)
        if not reader.labelled:
            languages = writing.languages or reader.detect_languages()
            writing = structs.replace(writing, labelled=False, languages=languages)
    else:
        stream = formats.read_pairs(path, translation, reading)
        reader, writing = stream.source, structs.replace(writing, labelled=False)
        records = (structs.replace(target, source=source) for source, target in stream)
    output_format = formats.check_writable(output, writing, inputs=inputs)
    if keep_incomplete is None:
        keep_incomplete = not FORMATS[output_format].is_training_format
    record_filter = RecordFilter(min_confidence, keep_incomplete)
    if not writing.labelled:
        check_unlabelled_output(reader.name, output_format, keep_incomplete)
    if not reader.labelled:
        check_labels(labels, (), "labels", f"{reader.name} (read as {reader.format})")
    # Output to a pipe cannot be discarded after an error, so check the labels first.
    if label_mapper and not is_persistent_path(output):
        label_mapper.check_records(reader, reader.name)
    if label_mapper:
        records = label_mapper.map_records(records, reader.name)
    selected_records = _select_records(records, record_filter, reader.name)
    write_result = formats.write(selected_records, output, writing, inputs=inputs)
    diagnostics = Diagnostics()
    label_mapper.validate_and_report_labels(diagnostics)
    if FORMATS[output_format].has_labels and not reader.labelled and output_format != "native":
        diagnostics.add_message(f"{reader.name} was read as {reader.format}, which has no labels")
    return Converted(
        reader.name,
        reader.format,
        write_result.path,
        write_result.format,
        record_filter.input_count,
        write_result.records,
        [
            *stream.notes(),
            *diagnostics.format_lines(),
            *record_filter.diagnostics.format_lines(),
            *write_result.notes,
        ],
    )


def _select_records(
    records: Iterable[Record], record_filter: RecordFilter, input_name: str
) -> Iterator[Record]:
    """Yield the records that pass `record_filter`; raise InputError if there are none.

    An empty result, such as that of a failed export, must not replace an existing output.
    """
    record = None
    for record in record_filter(records):
        yield record
    if not record_filter.input_count:
        raise make_empty_input_error("readable records", input_name)
    if record is None:
        raise InputError(
            f"all {record_filter.input_count:,} records are incomplete, so the output would be "
            "empty. Pass `keep_incomplete=True` to write them.",
            input_name,
            code="too_few_records",
        )
