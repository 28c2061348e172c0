"""Reading input files: pipes, decompression, decoding and line splitting."""

import codecs
import os
import shutil
import stat
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

import webencodings
from xopen import xopen

from spanferry.core.errors import InputError
from spanferry.core.progress import track_progress
from spanferry.io import limits

PathLike = str | os.PathLike[str]

STDIO_PATH = "-"
_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_CHUNK_BYTES = 1 << 17
_MIN_PROGRESS_BYTES = 1 << 20  # smaller files get no progress bar, because importing tqdm is slow


def get_format_extension(path: PathLike) -> str:
    """Return the lower-case extension before any compression suffix: `.conll` for `a.conll.gz`."""
    name = Path(Path(path).name.lower())
    return (name.with_suffix("") if name.suffix in _COMPRESSION_SUFFIXES else name).suffix


class InputFile:
    """A file that can be read many times. A pipe is first copied to a temporary file."""

    def __init__(self, path: PathLike, encoding: str = "utf-8") -> None:
        self.path = Path(path)
        self.encoding = encoding
        self.name = "standard input" if str(path) == STDIO_PATH else str(path)
        with self._convert_read_errors():
            if str(path) == STDIO_PATH:
                self._copy_to_temporary_file(sys.stdin.buffer)
            elif not stat.S_ISREG(self.path.stat().st_mode):
                with self.path.open("rb") as pipe:
                    self._copy_to_temporary_file(pipe)

    def _copy_to_temporary_file(self, pipe: IO[bytes]) -> None:
        descriptor, temporary_path = tempfile.mkstemp(prefix="spanferry-")
        self.path = Path(temporary_path)
        weakref.finalize(self, self.path.unlink, missing_ok=True)
        with os.fdopen(descriptor, "wb") as temporary_file:
            shutil.copyfileobj(pipe, temporary_file)

    @contextmanager
    def _convert_read_errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise InputError(
                "no such file. Check the path.", self.name, code="file_not_found"
            ) from None
        except OSError as error:
            raise InputError(
                f"cannot be read: {error.strerror or error}.", self.name, code="read_failed"
            ) from None

    def iterate_chunks(self) -> Iterator[bytes]:
        """Yield the decompressed content in chunks of bytes."""
        with self._convert_read_errors():
            file_size = self.path.stat().st_size
            try:
                with (
                    self.path.open("rb") as raw_stream,
                    xopen(raw_stream, "rb", threads=0) as stream,
                    track_progress(
                        f"Reading {self.path.name}",
                        file_size,
                        unit="B",
                        minor=True,
                        enabled=file_size >= _MIN_PROGRESS_BYTES,
                    ) as advance,
                ):
                    previous_offset = 0
                    while chunk := stream.read(_CHUNK_BYTES):
                        advance(raw_stream.tell() - previous_offset)
                        previous_offset = raw_stream.tell()
                        yield chunk
            except OSError, MemoryError:
                raise
            except Exception as error:  # each decompressor raises a different exception type
                message = f"is corrupt or truncated ({error}). Download or compress it again."
                raise InputError(message, self.name, code="corrupt_file") from None

    def _iterate_decoded_chunks(self) -> Iterator[tuple[int, str]]:
        """Yield (number of the chunk's first line, decoded text) for each chunk."""
        codec = webencodings.Encoding(self.encoding, codecs.lookup(self.encoding))
        decoder = webencodings.IncrementalDecoder(codec, errors="strict")
        line_number = 1
        for chunk in chain(self.iterate_chunks(), [b""]):
            try:
                text = decoder.decode(chunk, final=not chunk)
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    line_number += error.object.count(b"\n", 0, error.start)
                raise self._make_decode_error(
                    f"the content is not valid {decoder.encoding.name} text", line_number
                ) from None
            if "\0" in text:
                line_number += text.count("\n", 0, text.index("\0"))
                raise self._make_decode_error(
                    "the line contains a NUL byte, so it is not text", line_number
                )
            yield line_number, text
            line_number += text.count("\n")

    def _make_decode_error(self, reason: str, line_number: int) -> InputError:
        error_hint = (
            "Save the file as UTF-8, or set `ReadOptions.encoding` (such as cp1252 or utf-16-le)."
        )
        return InputError(
            f"{reason}. {error_hint}", self.name, line_number, code="invalid_encoding"
        )

    def read_head(self) -> str:
        """Return the first chunk of the text, for format detection."""
        return next(self._iterate_decoded_chunks())[1]

    def read_text(self) -> str:
        """Return the entire text, with its line endings unchanged."""
        chunks, character_count = [], 0
        for _, chunk in self._iterate_decoded_chunks():
            chunks.append(chunk)
            if (character_count := character_count + len(chunk)) > limits.MAX_DOCUMENT_CHARACTERS:
                limit = f"the limit of {limits.MAX_DOCUMENT_CHARACTERS:,} characters"
                raise InputError(
                    f"exceeds {limit} for one document. Split it.", self.name, code="limit"
                )
        return "".join(chunks)

    def iterate_line_blocks(self) -> Iterator[str]:
        """Yield blocks of complete lines, in which every line ends in LF.

        U+2028, U+0085 and form feeds do not end a line, and a lone CR does so only in a file
        without LF. Any other rule would misalign the lines of a parallel corpus.
        """
        partial_line, line_ending = "", ""
        for line_number, text in self._iterate_decoded_chunks():
            line_ending = line_ending or (
                "\n" if "\n" in text else "\r" if "\r" in text[:-1] else ""
            )
            if line_ending == "\r":
                text = text.replace("\r", "\n")
            first_line_length = text.index("\n") if "\n" in text else len(text)
            if len(partial_line) + first_line_length > limits.MAX_LINE_CHARACTERS:
                limit = f"the limit of {limits.MAX_LINE_CHARACTERS:,} characters"
                raise InputError(
                    f"the line exceeds {limit}. Split it.",
                    self.name,
                    line_number,
                    code="limit",
                )
            if not (block_end := text.rfind("\n") + 1):
                partial_line += text
                continue
            block, partial_line = partial_line + text[:block_end], text[block_end:]
            if "\r" in block:
                block = "\n".join([line.rstrip("\r") for line in block.split("\n")])
            yield block
        if partial_line:
            yield partial_line.rstrip("\r") + "\n"

    def iterate_lines(self) -> Iterator[str]:
        """Yield the lines without their line endings."""
        return split_line_blocks(self.iterate_line_blocks())


def split_line_blocks(blocks: Iterable[str]) -> Iterator[str]:
    """Yield the lines of LF-terminated `blocks`, without their line endings."""
    return chain.from_iterable(block[:-1].split("\n") for block in blocks)


def read_lines(path: PathLike, encoding: str = "utf-8") -> Iterator[str]:
    """Yield the lines of `path` (`-` is standard input), without their line endings."""
    return InputFile(path, encoding).iterate_lines()
