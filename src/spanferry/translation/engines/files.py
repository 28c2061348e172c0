"""The file engine, which exports source lines and imports their external translations."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from spanferry.core.errors import InputError, OutputError, UsageError
from spanferry.io import limits
from spanferry.io.input import PathLike, read_lines
from spanferry.io.output import check_output, open_atomic_output
from spanferry.translation.engines.base import EngineProfile, TranslationEngine, TranslationResponse
from spanferry.translation.settings import EngineOptions


class FileEngine:
    """An engine that looks up each text in a lines file and a line-aligned translations file."""

    def __init__(self, options: EngineOptions) -> None:
        if options.lines is None:
            raise UsageError(
                '`engine="file"` requires `engine_options["lines"]`, the path of the source lines.',
                code="missing_parameter",
            )
        self.lines_path, self.translations_path = options.lines, options.translations
        self._encoding = options.encoding
        self.profile = EngineProfile(
            name="a file of translations",
            identity=None,
            max_batch_texts=limits.MAX_LINE_CHARACTERS,
            max_batch_characters=limits.MAX_LINE_CHARACTERS,
            max_text_characters=limits.MAX_LINE_CHARACTERS,
        )

    def write_lines(self, texts: Sequence[str], input_paths: Iterable[PathLike]) -> None:
        """Write `texts` to `lines_path`; raise OutputError if it has other content.

        Existing lines are never replaced, because someone may be translating them.
        """
        check_output(self.lines_path, input_paths)
        if Path(self.lines_path).is_file() and [
            *map(_normalize_line, read_lines(self.lines_path))
        ] not in (
            [],
            [*map(_normalize_line, texts)],
        ):
            raise OutputError(
                f"{self.lines_path}: already contains different lines. "
                'Set `engine_options["lines"]` to another path.',
                code="lines_file_conflict",
            )
        with open_atomic_output(self.lines_path) as stream:
            for text in texts:
                stream.write(f"{text}\n".encode())

    @cached_property
    def translations_by_line(self) -> dict[str, str]:
        """The translation of each source line. Cached, because either file may be a pipe."""
        if self.translations_path is None:
            raise UsageError(
                f'Set `engine_options["translations"]` to the translation of {self.lines_path}.',
                code="missing_parameter",
            )
        source_lines = [_normalize_line(line) for line in read_lines(self.lines_path)]
        translated_lines = [
            line.strip() for line in read_lines(self.translations_path, self._encoding)
        ]
        for lines, min_line_count in ((source_lines, 0), (translated_lines, len(source_lines))):
            while len(lines) > min_line_count and not lines[-1]:
                lines.pop()
        if len(source_lines) != len(translated_lines):
            raise InputError(
                f"has {len(translated_lines):,} lines, but {self.lines_path} has "
                f"{len(source_lines):,}. Provide one line per source line, empty if it has no "
                "translation.",
                self.translations_path,
                code="translation_count_mismatch",
            )
        return dict(zip(source_lines, translated_lines, strict=True))

    def translate(self, texts: Sequence[str]) -> list[TranslationResponse]:
        """Return the translated line for each of `texts`; raise InputError if one is absent."""
        for text in texts:
            if _normalize_line(text) not in self.translations_by_line:
                raise InputError(
                    f"has no line {text[:60]!r}, so it was written for another source or strategy. "
                    'Write a new `engine_options["lines"]` file by running without '
                    '`engine_options["translations"]`.',
                    self.lines_path,
                    code="stale_lines_file",
                )
        return [
            TranslationResponse(self.translations_by_line[_normalize_line(text)]) for text in texts
        ]


def add_default_encoding(
    engine: str | None, options: Mapping[str, Any] | None, encoding: str
) -> dict[str, Any]:
    """Return a copy of `options`; for the engine "file", its encoding defaults to `encoding`."""
    return ({"encoding": encoding} if engine == "file" else {}) | dict(options or {})


def get_file_engine(engine: TranslationEngine) -> FileEngine | None:
    """Return `engine` if it translates through files, otherwise None."""
    return engine if isinstance(engine, FileEngine) else None


def get_engine_paths(engine: TranslationEngine) -> list[str]:
    """Return the paths that `engine` reads or writes, which no output may overwrite."""
    if not isinstance(engine, FileEngine):
        return []
    return [*filter(None, (engine.lines_path, engine.translations_path))]


def _normalize_line(line: str) -> str:
    """Strip `line` and remove U+FEFF, which is read as a byte-order mark on the first line."""
    return line.replace("\ufeff", "").strip()
