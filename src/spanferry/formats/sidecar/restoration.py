"""Restoring the full records of a file that was edited after its sidecar was written."""

import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec.structs import replace
from rapidfuzz.distance import Indel

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Record, sort_spans
from spanferry.formats import markers, native
from spanferry.formats.options import ReadOptions, WriteOptions
from spanferry.formats.read_context import OptionalRecordIterator, ReadContext
from spanferry.formats.registry import FORMATS, FormatSpec
from spanferry.formats.sidecar import matching, storage
from spanferry.formats.sidecar.merging import merge_edits
from spanferry.formats.tagged_tokens import split_into_layers
from spanferry.io.input import InputFile

UNMATCHED_FLAG = "unmatched"  # the flag of a record that may be a rewritten incomplete record

_decode_record = msgspec.msgpack.Decoder(Record).decode


class _DiskBackedRecordList:
    """Records in a temporary file, with their offsets and keys in memory."""

    def __init__(self, path: Path, include_marker: bool) -> None:
        self.keys: list[matching.RecordKey] = []
        self._file = path.open("w+b")
        self._offsets = array("Q", [0])
        self._include_marker = include_marker

    def extend(self, records: Iterable[Record | None]) -> None:
        for record in filter(None, records):
            byte_count = self._file.write(msgspec.msgpack.encode(record))
            self._offsets.append(self._offsets[-1] + byte_count)
            self.keys.append(matching.compute_key(record, include_marker=self._include_marker))

    def close(self) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> Record:
        start, end = self._offsets[index], self._offsets[index + 1]
        self._file.seek(start)
        return _decode_record(self._file.read(end - start))

    def __iter__(self) -> Iterator[Record]:
        return map(self.__getitem__, range(len(self)))


def _read_baseline(
    records: Iterable[Record],
    writer_format: FormatSpec,
    reader_format: FormatSpec,
    has_nested_spans: bool,
    directory: Path,
) -> OptionalRecordIterator:
    """Write `records` in `writer_format` under `directory`; read them in `reader_format`."""
    options = WriteOptions(nested=has_nested_spans, languages=("source", "target"))
    chunks = writer_format.load_encoder()(records, options, Diagnostics())
    paths = []
    if writer_format.is_directory:
        for file_name, content in chunks:
            (directory / file_name).write_bytes(content)
            paths += [directory / file_name] if file_name.endswith(".ann") else []
    else:
        paths.append(directory / f"baseline{writer_format.extension}")
        with paths[0].open("wb") as stream:
            stream.writelines(chunks)
    for path in paths:
        yield from reader_format.load_reader()(
            ReadContext(InputFile(path), ReadOptions(skip_bad=True))
        )


def _has_nested_spans(record: Record) -> bool:
    return (
        len(
            split_into_layers(
                [(span.start, span.end, span.label) for span in sort_spans(record.spans)]
            )
        )
        > 1
    )


def _match_records(
    edited_records: _DiskBackedRecordList, original_records: _DiskBackedRecordList
) -> matching.MatchIndices:
    def compute_similarity(edited_index: int, original_index: int) -> float:
        edited_record, original_record = (
            edited_records[edited_index],
            original_records[original_index],
        )
        return Indel.normalized_similarity(
            *map(matching.normalize_text, (edited_record.text, original_record.text))
        )

    matches = matching.match_by_key(edited_records.keys, original_records.keys)
    matching.match_by_similarity(matches, len(original_records), compute_similarity)
    return matches


def restore_records(
    sidecar: InputFile,
    format_name: str,
    read_file: Callable[[bool], OptionalRecordIterator],
    diagnostics: Diagnostics,
) -> OptionalRecordIterator:
    """Yield the file's records, each merged with its record in `sidecar` if it has one.

    `read_file(report_problems)` is called twice: with False to match the records, and then with
    True to yield them, so that each problem is reported once.
    """
    format_spec = FORMATS[format_name]
    written_format_name = storage.read_format_name(sidecar)
    # Detection can differ from the written format, as for propbank without predicates.
    written_format = FORMATS.get(written_format_name or "", format_spec)
    has_markers = format_spec.has_labels and written_format_name is not None
    keeps_spacing = "spacing" in format_spec.supported_fields.split()
    with (
        tempfile.TemporaryDirectory(prefix="spanferry-") as directory,
        closing(_DiskBackedRecordList(Path(directory, "full"), has_markers)) as full_records,
        closing(_DiskBackedRecordList(Path(directory, "baseline"), has_markers)) as baselines,
        closing(_DiskBackedRecordList(Path(directory, "edited"), has_markers)) as edited_records,
    ):
        edited_records.extend(read_file(False))
        full_records.extend(native.read_records(ReadContext(sidecar, ReadOptions())))
        has_nested_spans = format_spec.is_token_per_line and any(
            map(_has_nested_spans, edited_records)
        )
        baselines.extend(
            _read_baseline(
                full_records, written_format, format_spec, has_nested_spans, Path(directory)
            )
        )
        # brat omits empty records and splits records at line breaks.
        is_one_to_one = len(baselines) == len(full_records) and not format_spec.is_directory
        full_indices = (
            range(len(full_records)) if is_one_to_one else _match_records(baselines, full_records)
        )
        matches = _match_records(edited_records, baselines)
        used_indices = set(matches)
        index_pairs = zip(matches, matching.list_expected_indices(matches), strict=True)
        restored_names_by_doc: dict[str | None, str | None] = {}
        for record in read_file(True):
            if record is None:
                yield None
                continue
            match, expected_index = next(index_pairs, (None, len(baselines)))
            if match is None or (full_index := full_indices[match]) is None:
                diagnostics.increment_counter(f"records with no match in {sidecar.name}")
                if not format_spec.has_labels:
                    record = markers.mark_unlabelled(record)
                elif not has_markers and expected_index < len(baselines):
                    is_rewritten = match is not None or expected_index not in used_indices
                    if is_rewritten and not baselines[expected_index].complete:
                        record = replace(record, flags=(*record.flags, UNMATCHED_FLAG))
                yield replace(record, doc=restored_names_by_doc.get(record.doc, record.doc))
                continue
            restored_record, baseline = full_records[full_index], baselines[match]
            if record.doc is not None:
                restored_names_by_doc = {record.doc: restored_record.doc}
            if not has_markers:
                baseline = replace(baseline, flags=record.flags, unknown=record.unknown)
            if not _is_unchanged(record, baseline):
                diagnostics.increment_counter(f"edited records merged with {sidecar.name}")
                was_complete = restored_record.complete
                restored_record = merge_edits(
                    restored_record, baseline, record, keeps_spacing=keeps_spacing
                )
                if not format_spec.has_labels and record.text != baseline.text:
                    restored_record = replace(
                        restored_record, unknown=((0, len(restored_record.text)),)
                    )
                diagnostics.increment_counter(
                    "records that are now complete because their marker was removed",
                    restored_record.complete and not was_complete,
                )
            yield restored_record


def _is_unchanged(record: Record, baseline: Record) -> bool:
    """Compare after serialisation, as `baseline` has lists for the tuples in `meta`."""
    return _decode_record(msgspec.msgpack.encode(replace(record, doc=baseline.doc))) == baseline
