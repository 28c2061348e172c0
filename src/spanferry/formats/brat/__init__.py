"""brat's standoff format: a `.txt` file and an `.ann` file with the same stem.

A record is one line of the text, or several lines if an annotation connects them. Data that Record
has no field for is stored in `meta["brat"]`, so that it can be written back.
"""

import re
from collections.abc import Iterable

from msgspec import Struct, field

META_KEY = "brat"
FRAGMENTS_KEY = "fragments"  # in the `meta` of a discontinuous span; relative to its start
EQUIV_TYPE = "Equiv"
MARKER_TYPE = "Incomplete_record"  # covers an incomplete record; its note is the marker
# A relation, an attribute, a normalisation or a note: its id, its type, and its arguments.
AUXILIARY_LINE = re.compile(r"([RAMN#]\S*|\*)\s+(\S+) ([^\t]+).*")
_ID_REFERENCE = re.compile(r"[^\s:]+(?!\S)")


class BratMetadata(Struct, omit_defaults=True):
    """The schema of `meta["brat"]`."""

    leading_text: str = field(default="", name="before")  # blank lines at the top of the document
    trailing_text: str = field(default="\n", name="after")  # line terminator and blank lines
    lines: list[str] = []  # relations, attributes, normalisations and notes, verbatim


def find_refs(line_match: re.Match[str]) -> list[re.Match[str]]:
    """Return a match for each id that `line_match`, a match of AUXILIARY_LINE, refers to."""
    refs = list(_ID_REFERENCE.finditer(line_match.string, *line_match.span(3)))
    return refs if line_match.string[0] in "R*" else refs[:1]


def parse_equivalence_sets(lines: Iterable[str]) -> list[list[str]]:
    """Return the ids of each set of coreferent mentions that `lines` declare with Equiv."""
    matches = filter(None, map(AUXILIARY_LINE.fullmatch, lines))
    return [match[3].split() for match in matches if match.group(1, 2) == ("*", EQUIV_TYPE)]
