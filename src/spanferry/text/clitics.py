"""Removal of clitics that an apostrophe attaches to a name."""

import re

from spanferry.core.records import Range
from spanferry.text.normalization import fold_case

CLITIC_MODES = ("whole", "split")
APOSTROPHES = "'’‘ʼ"
_APOSTROPHE_TRANSLATION = str.maketrans(APOSTROPHES, "'" * len(APOSTROPHES))
_LEADING_CLITIC = re.compile(rf"[^\s{APOSTROPHES}]+[{APOSTROPHES}] ?(?=(\w))")
_TRAILING_CLITIC = re.compile(rf"(?<!\S)(\S+?)([{APOSTROPHES}][^\s{APOSTROPHES}]+)$")


def strip_clitics(text: str, start: int, end: int, source_name: str) -> Range:
    """Return the range without a clitic at either end: Abuja in n'Abuja, Ankara in Ankara'da.

    The remaining text must start with a capital or a digit. An affix that is also in
    `source_name`, the text of the source span, is not a clitic (O'Neil, Xi'an).
    """
    source_name = _normalize_name(source_name)
    leading_match = _LEADING_CLITIC.match(text, start, end)
    if (
        leading_match
        and _is_name_initial(leading_match[1])
        and not source_name.startswith(_normalize_name(leading_match[0]).rstrip())
    ):
        start = leading_match.end()
    trailing_match = _TRAILING_CLITIC.search(text[start:end])
    if trailing_match and _is_name_initial(trailing_match[1][0]) and trailing_match[2].islower():
        end -= (
            0
            if source_name.endswith(_normalize_name(trailing_match[2]))
            else len(trailing_match[2])
        )
    return start, end


def _normalize_name(text: str) -> str:
    return fold_case(text).translate(_APOSTROPHE_TRANSLATION)


def _is_name_initial(character: str) -> bool:
    return character.isupper() or character.isdigit()
