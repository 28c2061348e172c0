"""Formatting of numbers and user text for a terminal."""

import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import PurePath

DEFAULT_EXAMPLE_COUNT = 5  # examples listed per category, unless `examples` is passed

_JOINERS = "\u200c\u200d"
_CONTEXT_CHARACTERS = 30


def _format_code_point(character: str) -> str:
    return f"<U+{ord(character):04X}>"


def escape_control_characters(text: str) -> str:
    """Replace non-printable characters, which could control a terminal, with their code points.

    The zero-width joiner and non-joiner are kept, because they are part of spelling.
    """
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char in _JOINERS else _format_code_point(char)
        for char in text
    )


def describe_character(character: str) -> str:
    """Return the code point and Unicode name, to identify an invisible or confusable character."""
    return f"U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()


def escape_invisible_characters(text: str) -> str:
    """Replace every non-printable character, including joiners, with its code point."""
    return "".join(char if char.isprintable() else _format_code_point(char) for char in text)


def format_with_context(text: str, start: int, end: int) -> str:
    """Return `text[start:end]` in brackets, with up to 30 characters of context on each side."""
    context_start, context_end = max(0, start - _CONTEXT_CHARACTERS), end + _CONTEXT_CHARACTERS
    before, after = (
        "…" * (context_start > 0) + text[context_start:start],
        text[end:context_end] + "…" * (context_end < len(text)),
    )
    return " ".join(f"{before}[{text[start:end]}]{after}".split())


def truncate_text(text: str) -> str:
    """Return `text`, or its first 60 characters and an ellipsis if it is longer."""
    return text if len(text) <= 2 * _CONTEXT_CHARACTERS else f"{text[: 2 * _CONTEXT_CHARACTERS]}…"


def shorten_paths(paths: Sequence[str]) -> list[str]:
    """Return the base names of `paths` if they are unique; otherwise the full paths."""
    names = [PurePath(path).name or path for path in paths]
    return names if len(set(names)) == len(names) else list(paths)


def format_percentage(ratio: float) -> str:
    """Format a `ratio` in [0, 1] as a percentage with two decimals and no percent sign."""
    return f"{100 * ratio:.2f}"


def pluralize(count: int, noun: str) -> str:
    """Format `count` with a singular or plural `noun`: `1 span`, `1,200 spans`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_table(rows: Iterable[Sequence[str | int]]) -> list[str]:
    """Return `rows` as lines, with the first column left-aligned and the others right-aligned."""
    formatted_rows = [
        [f"{cell:,}" if isinstance(cell, int) else escape_control_characters(cell) for cell in row]
        for row in rows
    ]
    column_widths = [max(map(len, column)) for column in zip(*formatted_rows, strict=True)]
    return [
        "  ".join(
            [
                row[0].ljust(column_widths[0]),
                *map(str.rjust, row[1:], column_widths[1:], strict=False),
            ]
        ).rstrip()
        for row in formatted_rows
    ]


def format_omitted_count(total_count: int, shown_count: int) -> list[str]:
    """Return the last line of a truncated list, or no line if every item is shown."""
    return [f"  … and {total_count - shown_count:,} more (--show N, or --json for all)"] * (
        total_count > shown_count
    )


def format_summary(lines: Iterable[str], notes: Iterable[str] = ()) -> str:
    """Join `lines` and the prefixed `notes`, and escape control characters."""
    return "\n".join(map(escape_control_characters, [*lines, *(f"note: {note}" for note in notes)]))
