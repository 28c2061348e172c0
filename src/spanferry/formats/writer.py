"""Atomic writing of a stream of records."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, cast

from spanferry.core.diagnostics import CommandResult, Diagnostics
from spanferry.core.display import format_summary, pluralize
from spanferry.core.errors import UsageError
from spanferry.core.records import Record
from spanferry.core.validation import normalize_items
from spanferry.formats import json_io, markers
from spanferry.formats.detect import resolve_output_format
from spanferry.formats.dropped_fields import DroppedFieldCounter
from spanferry.formats.options import WriteOptions
from spanferry.formats.reader import Reader
from spanferry.formats.registry import FORMATS, NATIVE_FORMAT
from spanferry.formats.sidecar import storage
from spanferry.io.directory import OutputDirectory
from spanferry.io.input import STDIO_PATH, PathLike
from spanferry.io.output import (
    check_output,
    convert_write_errors,
    get_sidecar_path,
    is_persistent_path,
    open_atomic_output,
)

_DEFAULT_WRITE_OPTIONS = WriteOptions()
_BRAT_FILE_PATTERN = r".*\.ann"


class Written(CommandResult, frozen=True):
    """The result of `write`: `notes` lists changes and omissions; `companion` is the sidecar."""

    path: str
    format: str
    records: int
    notes: list[str]
    companion: str | None = None

    def __str__(self) -> str:
        heading = f"Wrote {pluralize(self.records, 'record')} to {self.path} ({self.format})."
        return format_summary([heading], self.notes)


class _WriteTracker:
    """A counter of the records passed to an encoder, which also buffers them for the sidecar."""

    def __init__(self, format_name: str, sidecar_buffer: IO[bytes] | None) -> None:
        self.record_count = self.incomplete_count = 0
        self.needs_sidecar = False
        self.dropped_field_counter = (
            None if format_name == NATIVE_FORMAT else DroppedFieldCounter(format_name)
        )
        self._sidecar_buffer = sidecar_buffer

    def track_records(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            self.record_count += 1
            if self.dropped_field_counter:
                self.dropped_field_counter.add_record(record)
                self.incomplete_count += not record.complete
            if self._sidecar_buffer:
                self._sidecar_buffer.write(json_io.encode_line(record))
                self.needs_sidecar = self.needs_sidecar or storage.needs_sidecar(record)
            yield record


def _list_paths(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    items: Iterable[object] = normalize_items(paths)
    return cast(list[PathLike], list(items))


def _check_records(records: Record | Iterable[Record]) -> Iterator[Record]:
    """Yield `records`; raise UsageError for an item that is not a Record."""
    items: Iterable[object] = normalize_items(records)
    for item in items:
        if not isinstance(item, Record):
            raise UsageError(
                f"`records` must be Record objects; got {type(item).__name__}. Wrap a text as "
                "Record(text), or open a file with read(path).",
                code="invalid_type",
            )
        yield item


def check_writable(
    path: PathLike,
    options: WriteOptions = _DEFAULT_WRITE_OPTIONS,
    *,
    inputs: PathLike | Iterable[PathLike] = (),
) -> str:
    """Validate `path` and `options` without writing, and return the output format's name."""
    format_name = resolve_output_format(path, options)
    inputs = _list_paths(inputs)
    check_output(path, inputs, is_directory=FORMATS[format_name].is_directory)
    if str(path) != STDIO_PATH and get_sidecar_path(path).exists():
        check_output(get_sidecar_path(path), inputs)
    if FORMATS[format_name].is_directory:
        OutputDirectory(path, format_name, _BRAT_FILE_PATTERN, inputs).check_conflicts()
    FORMATS[format_name].load_encoder()
    return format_name


def write(
    records: Record | Iterable[Record],
    path: PathLike,
    options: WriteOptions = _DEFAULT_WRITE_OPTIONS,
    *,
    inputs: PathLike | Iterable[PathLike] = (),
) -> Written:
    """Write records to a file, or to standard output for `-`. No path in `inputs` is overwritten.

    If the format cannot store all fields of a projected record, a sidecar in the native format is
    also written, except for training formats. Every labelled format marks incomplete records.
    """
    is_labelled = records.labelled if isinstance(records, Reader) else options.labelled
    inputs, records = _list_paths(inputs), _check_records(records)
    format_name = check_writable(path, options, inputs=inputs)
    format_spec, diagnostics = FORMATS[format_name], Diagnostics()
    encode_records = format_spec.load_encoder()
    is_persistent = is_persistent_path(path)
    # Training formats get no sidecar, because their directories are published as datasets.
    is_sidecar_enabled = options.companion and not format_spec.is_training_format
    sidecar_directory = (
        Path(path).resolve().parent if is_persistent and is_sidecar_enabled else None
    )
    if format_name == "parquet" and is_persistent:
        from spanferry.formats import parquet  # pyarrow is slow to import

        encode_records = partial(
            parquet.encode_records, class_names=parquet.read_sibling_class_names(Path(path))
        )
    if format_spec.has_labels and not is_labelled:
        records = map(markers.mark_unlabelled, records)
    with (
        convert_write_errors(path),
        tempfile.TemporaryFile(dir=sidecar_directory) as sidecar_buffer,
    ):
        tracker = _WriteTracker(
            format_name,
            sidecar_buffer if sidecar_directory and format_name != NATIVE_FORMAT else None,
        )
        chunks = encode_records(tracker.track_records(records), options, diagnostics)
        if format_spec.is_directory:
            output_directory = OutputDirectory(path, format_name, _BRAT_FILE_PATTERN, inputs)
            with output_directory.stage_files() as staging_directory:
                for file_name, content in chunks:
                    (staging_directory / file_name).write_bytes(content)
            for note in output_directory.notes:
                diagnostics.add_message(note)
            if tracker.needs_sidecar:
                storage.write_sidecar(
                    path, format_name, storage.hash_output(path), sidecar_buffer, inputs
                )
        else:
            digest = hashlib.sha256()

            def write_sidecar() -> None:
                if tracker.needs_sidecar:
                    storage.write_sidecar(
                        path, format_name, digest.hexdigest(), sidecar_buffer, inputs
                    )

            # Both files are fully written before either replaces an existing file.
            with open_atomic_output(path, before_replace=write_sidecar) as stream:
                for chunk in chunks:
                    stream.write(chunk)
                    digest.update(chunk)
        if is_persistent and not tracker.needs_sidecar:
            get_sidecar_path(path).unlink(missing_ok=True)
    sidecar_path = str(get_sidecar_path(path)) if tracker.needs_sidecar else None
    if sidecar_path:
        diagnostics.add_message(
            f"{sidecar_path} stores fields that {format_name} does not support, such as "
            f"confidences; spanferry reads it together with {path}"
        )
    if tracker.dropped_field_counter and not (sidecar_path and format_spec.has_labels):
        tracker.dropped_field_counter.report_counts(diagnostics)
    diagnostics.increment_counter(
        'incomplete records, whose missing labels other tools will read as "no entity"',
        tracker.incomplete_count if format_spec.has_labels else 0,
    )
    display_path = "standard output" if str(path) == STDIO_PATH else str(path)
    return Written(
        display_path, format_name, tracker.record_count, diagnostics.format_lines(), sidecar_path
    )
