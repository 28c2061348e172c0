"""Streaming of records from a file, a directory or standard input."""

import re
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics, Problem
from spanferry.core.errors import InputError
from spanferry.core.records import Record
from spanferry.core.validation import check_choice
from spanferry.formats.conll.layout import ColumnLayout, detect_layout
from spanferry.formats.detect import detect_input_format
from spanferry.formats.options import ReadOptions
from spanferry.formats.read_context import OptionalRecordIterator, ReadContext
from spanferry.formats.registry import FORMATS, NATIVE_FORMAT
from spanferry.formats.sidecar import storage
from spanferry.formats.sidecar.restoration import restore_records
from spanferry.io.input import STDIO_PATH, InputFile, PathLike

_NON_DATA_FILE = re.compile(
    r"(readme|licen[cs]e|copying|changelog)(\..*)?|dataset_infos?\.json"
    r"|.*\.(md|conf|full\.jsonl|review\.sqlite)",
    re.IGNORECASE,
)
# Backup, lock, partial-download and thumbnail files of editors, tools and operating systems.
_TEMPORARY_FILE = re.compile(
    r".*~|#.*#|~\$.*|thumbs\.db|ehthumbs\.db|desktop\.ini|icon\r"
    r"|.*:zone\.identifier|.*\.(bak\d*|backup|old|orig|rej|save|sw[op]|te?mp|lock|lck|part"
    r"|partial|crdownload|(bak|save)\.\d+)(\.gz|\.bz2|\.xz|\.zst)?",
    re.IGNORECASE,
)
_DEFAULT_READ_OPTIONS = ReadOptions()


class Reader:
    """A re-iterable stream of records. Notes and `problems` describe the latest iteration."""

    def __init__(self, path: PathLike, options: ReadOptions, labels: bool, collect: bool) -> None:
        check_choice(options.format, FORMATS, "ReadOptions.format")
        self.options = options
        self.include_labels = labels
        self.problems: list[Problem] = []
        self.include_tokens = True
        self._report_unread_columns = True
        self._collect_problems = collect
        self._directory = Path(path) if str(path) != STDIO_PATH and Path(path).is_dir() else None
        paths: Sequence[PathLike] = [path]
        self._ignored_files: list[Path] = []
        if self._directory:
            paths, self._ignored_files = _list_data_files(self._directory, options)
        self._files = [InputFile(file_path, options.encoding) for file_path in paths]
        self.name = str(path) if self._directory else self._files[0].name
        self._diagnostics = Diagnostics()
        self._context = ReadContext(self._files[0], options)

    def with_options(self, options: ReadOptions) -> Reader:
        """Return a reader of the same files with other `options`; this also works for a pipe."""
        reader = copy(self)
        reader.options = options
        for property_name in ("_detected_formats", "format"):
            reader.__dict__.pop(property_name, None)
        return reader

    def without_tokens(self) -> Reader:
        """Return a reader that may omit tokens if splitting the text at spaces gives them."""
        reader = copy(self)
        reader.include_tokens = False
        return reader

    @cached_property
    def _detected_formats(self) -> list[tuple[InputFile, str | InputError]]:
        detected_formats: list[tuple[InputFile, str | InputError]] = []
        for file in self._files:
            try:
                detected_formats.append(
                    (
                        file,
                        detect_input_format(ReadContext(file, self.options, self.include_labels)),
                    )
                )
            except InputError as error:
                detected_formats.append((file, error))
        return detected_formats

    @cached_property
    def format(self) -> str:
        """The format's name; for a directory, that of its first labelled file."""
        format_names = [
            format_name for _, format_name in self._detected_formats if isinstance(format_name, str)
        ]
        if not format_names:
            raise next(
                error for _, error in self._detected_formats if isinstance(error, InputError)
            )
        return next(
            (format_name for format_name in format_names if FORMATS[format_name].has_labels),
            format_names[0],
        )

    @property
    def labelled(self) -> bool:
        """Whether the input has labels, in its format or a sidecar. Plain text has none."""
        return FORMATS[self.format].has_labels or self._find_sidecar(self.name) is not None

    @property
    def path(self) -> str:
        """The path of the file that contains the last yielded record."""
        return self._context.file.name

    @property
    def line_number(self) -> int | None:
        """The first line of the last yielded record; in CoNLL, the line of its first token."""
        return self._context.line_number

    def notes(self) -> list[str]:
        """Return messages about what was repaired, skipped or ignored, with counts."""
        return self._diagnostics.format_lines()

    def __iter__(self) -> Iterator[Record]:
        return (record for record in self.iterate_with_skipped() if record is not None)

    def iterate_with_skipped(self) -> OptionalRecordIterator:
        """Yield the records, with None for a skipped one so that parallel files stay aligned."""
        self._diagnostics, self.problems = Diagnostics(), []
        for path in self._ignored_files:
            self._diagnostics.increment_counter(
                "backup and temporary files ignored", location=str(path)
            )
        if self._directory and (sidecar := self._find_sidecar(self._directory)):
            yield from self._read_with_sidecar(
                sidecar, self._directory, self.format, Reader._read_all_files
            )
        else:
            yield from self._read_all_files()

    def _read_all_files(self) -> OptionalRecordIterator:
        has_labelled_file = any(
            isinstance(format_name, str) and FORMATS[format_name].has_labels
            for _, format_name in self._detected_formats
        )
        for file, format_name in self._detected_formats:
            try:
                if isinstance(format_name, InputError):
                    raise format_name
                if has_labelled_file and not FORMATS[format_name].has_labels:
                    self._diagnostics.increment_counter(
                        "files without labels skipped", location=file.name
                    )
                else:
                    yield from self._read_file(file, format_name, self._directory)
            except InputError as error:
                if not self._collect_problems:
                    raise
                path = error.path or file.name
                self.problems.append(Problem(path, error.line, "unreadable", error.message))

    def _read_file(
        self, file: InputFile, format_name: str, directory: Path | None
    ) -> OptionalRecordIterator:
        relative_path = Path(file.name).relative_to(directory).as_posix() if directory else None
        read_records = partial(Reader._read_records, file=file, format_name=format_name)
        if format_name != NATIVE_FORMAT and (sidecar := self._find_sidecar(file.name)):
            records = self._read_with_sidecar(sidecar, file.name, format_name, read_records)
        else:
            records = read_records(self)
        if not relative_path:
            return records
        return (
            record
            and replace(record, doc=_qualify_document_name(relative_path, record.doc, format_name))
            for record in records
        )

    def _read_with_sidecar(
        self,
        sidecar: InputFile,
        path: PathLike,
        format_name: str,
        read_records: Callable[[Reader], OptionalRecordIterator],
    ) -> OptionalRecordIterator:
        """Read `sidecar` if `path` is unchanged; otherwise merge the two record by record."""
        if storage.is_current(sidecar, path):
            return self._read_records(sidecar, NATIVE_FORMAT)

        def read_file(report_problems: bool) -> OptionalRecordIterator:
            reader = copy(self)
            reader.include_tokens = True
            if not report_problems:
                reader._diagnostics, reader.problems = Diagnostics(), []
            for record in read_records(reader):
                self._context = reader._context
                yield record

        return restore_records(sidecar, format_name, read_file, self._diagnostics)

    def _read_records(self, file: InputFile, format_name: str) -> OptionalRecordIterator:
        problems = self.problems if self._collect_problems else None
        context = self._context = ReadContext(
            file,
            self.options,
            self.include_labels,
            self._diagnostics,
            problems,
            include_tokens=self.include_tokens,
            report_unread_columns=self._report_unread_columns,
        )
        for record in FORMATS[format_name].load_reader()(context):
            if record is None:
                context.increment_counter("bad records skipped")
            elif not self.include_labels:
                record = Record(
                    record.text, record.tokens, id=record.id, doc=record.doc, meta=record.meta
                )
            yield record

    def _find_sidecar(self, path: PathLike) -> InputFile | None:
        # `sides` and `tag_columns` select columns of the file itself, so they bypass the sidecar.
        use_sidecar = self.include_labels and not (self.options.sides or self.options.tag_columns)
        return storage.find_sidecar(path) if use_sidecar else None

    def detect_languages(self) -> tuple[str, ...]:
        """Return the source and target language codes of parallel text, or () if unstated."""
        if not FORMATS[self.format].is_parallel:
            return ()
        reader = copy(self)
        next(iter(reader), None)
        return tuple(reader._context.languages) if len(reader._context.languages) == 2 else ()

    def detect_column_layout(self) -> ColumnLayout | None:
        """Return the layout of a token-per-line file, ignoring `tag_columns`; otherwise None."""
        if not FORMATS[self.format].is_token_per_line:
            return None
        file = next(
            file for file, format_name in self._detected_formats if format_name == self.format
        )
        return detect_layout(ReadContext(file, replace(self.options, tag_columns=())))

    def split_label_columns(self) -> list[Reader]:
        """Return one reader per requested or detected tag column; `[self]` if fewer than two."""
        layout = self.detect_column_layout()
        detected_column_numbers = (
            [*map(layout.get_column_number, layout.label_column_indices)] if layout else []
        )
        column_numbers = self.options.tag_columns or detected_column_numbers
        if len(column_numbers) < 2:
            return [self]
        readers = [
            self.with_options(replace(self.options, tag_columns=(column_number,)))
            for column_number in column_numbers
        ]
        for reader in readers:
            reader._report_unread_columns = False
        return readers


def _qualify_document_name(relative_path: str, doc: str | None, format_name: str) -> str:
    """Return a document name that is unique across files, which may each number from 1."""
    if format_name == "brat":
        return relative_path.removesuffix(".ann")
    return relative_path if doc is None else f"{relative_path}/{doc}" if doc.isdecimal() else doc


def _list_data_files(directory: Path, options: ReadOptions) -> tuple[list[Path], list[Path]]:
    """Return the data files in natural order, and the ignored backup and temporary files."""

    def get_natural_sort_key(path: Path) -> list[tuple[str, int]]:
        return [
            (text, int(digits or 0)) for text, digits in re.findall(r"(\D*)(\d*)", path.as_posix())
        ]

    files = [
        path
        for path in directory.rglob("*")
        if path.is_file()
        and not _NON_DATA_FILE.fullmatch(path.name)
        and not any(part.startswith((".", "__")) for part in path.relative_to(directory).parts)
        and not (path.suffix == ".txt" and path.with_suffix(".ann").exists())
        and (options.format != "brat" or path.suffix == ".ann")
    ]
    files.sort(key=lambda path: (get_natural_sort_key(path), path))
    ignored_files = [path for path in files if _TEMPORARY_FILE.fullmatch(path.name)]
    if len(ignored_files) == len(files):
        ignored_files_hint = f" Backup and temporary files are ignored: {len(ignored_files):,}."
        raise InputError(
            f"the directory contains no data files.{ignored_files_hint if ignored_files else ''}",
            directory,
            code="no_data_files",
        )
    return [path for path in files if not _TEMPORARY_FILE.fullmatch(path.name)], ignored_files


def read(
    path: PathLike,
    options: ReadOptions = _DEFAULT_READ_OPTIONS,
    *,
    labels: bool = True,
    collect: bool = False,
) -> Reader:
    """Open a file, a directory of files, or `-` for standard input.

    With `labels=False`, only text, tokens and metadata are read, as for a translation that is to
    be labelled. With `collect=True`, invalid input is appended to the reader's `problems` instead
    of raising InputError.
    """
    return Reader(path, options, labels, collect)
