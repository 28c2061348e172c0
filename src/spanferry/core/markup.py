"""HTML rendering of annotated text and small tables, without JavaScript.

A span is drawn as a captioned line under or over its text. Overlapping spans use separate rows.
"""

import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from itertools import pairwise
from typing import NamedTuple

COLORS = (
    *("#1f6fc4", "#c8560a", "#148255", "#9a4cc0", "#c42f5b"),
    *("#0b8494", "#8a7400", "#5a5fd6", "#8d5b3f", "#66727f"),
)
_COLOR_INDEX_BY_PREFIX = {
    "PER": 0,
    "ORG": 1,
    "LOC": 2,
    "MIS": 3,
    "DAT": 4,
    "ANC": 4,
    "AGE": 0,
    "PAT": 2,
    "ARG": 5,
}
# The width of a caption character relative to a text character, by text direction.
_CAPTION_CHARACTER_WIDTH = {"ltr": 0.9, "rtl": 1.3}

STYLESHEET = """
.sf-text { --row-height: 1.05em; margin: 0; text-align: start; overflow-wrap: anywhere;
  line-height: calc(1.45em + (var(--above) + var(--below)) * var(--row-height));
  position: relative; top: calc((var(--above) - var(--below)) * var(--row-height) / 2); }
.sf-text mark { background: #ffd64266; color: inherit; padding: 0; }
.sf-text span { position: relative; --n: 0;
  --tone: color-mix(in srgb, var(--c) 85%, currentColor); }
.sf-below { border-bottom: 2px solid var(--tone);
  padding-bottom: calc(var(--n) * var(--row-height)); }
.sf-above { border-top: 2px solid var(--tone);
  padding-top: calc(var(--n) * var(--row-height)); }
.sf-text sub, .sf-text sup { position: absolute; inset: auto; inset-inline-start: 0; display: flex;
  font: inherit; line-height: normal; color: var(--tone); white-space: nowrap; user-select: none; }
.sf-text sub { top: calc(1lh + var(--n) * var(--row-height) + 3px); }
.sf-text sup { bottom: calc(100% + 3px); }
.sf-text bdi { font: 700 0.66em/1 system-ui, sans-serif; }
.sf-aside { opacity: 0.7; font-size: 0.85em; margin: 0.2em 0; }
"""


class SpanAnnotation(NamedTuple):
    """A span to render, with its half-open range of code points."""

    start: int
    end: int
    caption: str
    color_key: str = ""  # selects the colour; if it is empty, `caption` is used


class _PositionedAnnotation(NamedTuple):
    annotation: SpanAnnotation
    side: str
    row_index: int


def get_label_color(label: str) -> str:
    """Return a deterministic colour for `label`. Common labels and roles get distinct colours."""
    color_index = _COLOR_INDEX_BY_PREFIX.get(label[:3].upper(), zlib.crc32(ascii(label).encode()))
    return COLORS[color_index % len(COLORS)]


def detect_text_direction(text: str) -> str:
    """Return "rtl" or "ltr" by the majority of letters.

    The first letter is not reliable: a Persian sentence can begin with a Latin name.
    """
    class_counts = Counter(() if text.isascii() else map(unicodedata.bidirectional, text))
    return "rtl" if class_counts["R"] + class_counts["AL"] > class_counts["L"] else "ltr"


def _assign_rows(
    annotations: Iterable[SpanAnnotation], side: str, direction: str
) -> list[_PositionedAnnotation]:
    """Assign each annotation to the first row where it and its caption overlap no other."""
    row_ends: list[float] = []
    positioned = []
    for annotation in sorted(annotations):
        row_index = next(
            (index for index, row_end in enumerate(row_ends) if row_end <= annotation.start),
            len(row_ends),
        )
        caption_end = annotation.start + _CAPTION_CHARACTER_WIDTH[direction] * len(
            annotation.caption
        )
        row_ends[row_index : row_index + 1] = [max(annotation.end, caption_end)]
        positioned.append(_PositionedAnnotation(annotation, side, row_index))
    return positioned


def render_annotated_text(
    text: str,
    below: Iterable[SpanAnnotation],
    above: Iterable[SpanAnnotation] = (),
    focus: tuple[int, int] | None = None,
) -> str:
    """Return an HTML paragraph with annotations `below` and `above` the `text`.

    The character range `focus` is highlighted.
    """
    direction = detect_text_direction(text)
    positioned_by_side = (
        _assign_rows(above, "above", direction),
        _assign_rows(below, "below", direction),
    )
    pending_annotations = sorted([*positioned_by_side[0], *positioned_by_side[1]], reverse=True)
    boundaries = {
        0,
        len(text),
        *(focus or ()),
        *(boundary for positioned in pending_annotations for boundary in positioned.annotation[:2]),
    }
    fragments: list[str] = []
    open_annotations: list[_PositionedAnnotation] = []
    for start, end in pairwise(sorted(boundaries)):
        while pending_annotations and pending_annotations[-1].annotation.start <= start:
            open_annotations.append(pending_annotations.pop())
        open_annotations = [
            positioned for positioned in open_annotations if positioned.annotation.end > start
        ]
        fragment = escape(text[start:end], quote=False)
        if focus and focus[0] <= start < focus[1]:
            fragment = f"<mark>{fragment}</mark>"
        for annotation, side, row_index in open_annotations:
            if annotation.start == start:
                tag = "sup" if side == "above" else "sub"
                fragment += f"<{tag}><bdi>{escape(annotation.caption)}</bdi></{tag}>"
            style = (
                f"--c:{get_label_color(annotation.color_key or annotation.caption)}"
                + f";--n:{row_index}" * bool(row_index)
            )
            fragment = f'<span class="sf-{side}" style="{style}">{fragment}</span>'
        fragments.append(fragment)
    above_row_count, below_row_count = (
        max((positioned.row_index + 1 for positioned in side), default=0)
        for side in positioned_by_side
    )
    style = f"--above:{above_row_count};--below:{below_row_count}"
    return f'<p class="sf-text" dir="{direction}" lang="" style="{style}">{"".join(fragments)}</p>'


def render_note(text: str) -> str:
    """Return `text` as an HTML paragraph in a small font."""
    return f'<p class="sf-aside">{escape(text)}</p>'


def render_table(rows: Iterable[Sequence[str | int]]) -> str:
    """Return an HTML table whose first row and first column are headers."""

    def render_cell(value: str | int, is_header: bool) -> str:
        text = f"{value:,}" if isinstance(value, int) else escape(value)
        return f"<th>{text}</th>" if is_header else f"<td>{text}</td>"

    rendered_rows = (
        "".join(
            render_cell(value, not (row_index and column_index))
            for column_index, value in enumerate(values)
        )
        for row_index, values in enumerate(rows)
    )
    return f"<table>{''.join(f'<tr>{rendered_row}</tr>' for rendered_row in rendered_rows)}</table>"


def render_notebook_cell(*parts: str) -> str:
    """Wrap the HTML `parts` in a notebook cell's output, with the stylesheet."""
    return f"<div><style>{STYLESHEET}</style>{''.join(parts)}</div>"
