"""Location of spans that a file specifies by string only, without offsets."""

import re
import unicodedata
from collections import Counter

from spanferry.core.records import Range
from spanferry.formats.read_context import InvalidRecordError, ReadContext
from spanferry.text.tokens import tokenize


class StringSpanLocator:
    """A string search in one text. Repeated lookups of a string return successive occurrences."""

    def __init__(self, context: ReadContext, text: str) -> None:
        self._context, self._text = context, text
        self._token_boundaries: set[int] | None = None
        self._lookup_counts: Counter[str] = Counter()

    def __call__(self, string: str) -> Range:
        """Return the range of `string`, preferring whole tokens; ignore spacing and NFC/NFD."""
        if self._token_boundaries is None:
            self._token_boundaries = {
                boundary for token in tokenize(self._text) for boundary in token
            }
        occurrences = self._find_occurrences(string)
        occurrences = [
            char_range
            for char_range in occurrences
            if self._token_boundaries.issuperset(char_range)
        ] or occurrences
        if not occurrences:
            raise InvalidRecordError(
                f"the text does not contain the span {string[:60]!r}.", code="bad_span"
            )
        description = (
            "spans without offsets whose string occurs more than once, matched in text order"
        )
        self._context.increment_counter(description, len(occurrences) > 1)
        self._lookup_counts[string] += 1
        return occurrences[(self._lookup_counts[string] - 1) % len(occurrences)]

    def _find_occurrences(self, string: str) -> list[Range]:
        forms = [string, unicodedata.normalize("NFC", string), unicodedata.normalize("NFD", string)]
        for form in forms if string.strip() else ():
            pattern = r"\s+".join(map(re.escape, form.split()))
            if occurrences := [
                match.span(1) for match in re.finditer(f"(?=({pattern}))", self._text)
            ]:
                return occurrences
        return []
