"""Word links in Pharaoh format: a line per sentence pair, `0-0 1-2`; `3p4` is a possible link."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from spanferry.core.errors import InputError, UsageError

Link = tuple[int, int]  # 0-based source and target word indices

_LINK_PATTERN = re.compile(r"([0-9]{1,9})([-p?])([0-9]{1,9})", re.IGNORECASE)


class PairLinks(Struct, frozen=True):
    """The links of one sentence pair. No link is both sure and possible."""

    line: int
    sure: frozenset[Link]
    possible: frozenset[Link]

    @property
    def all_links(self) -> frozenset[Link]:
        """The union of the sure and the possible links."""
        return self.sure | self.possible


def parse_links(lines: Iterable[str], file_name: str, index_base: int = 0) -> Iterator[PairLinks]:
    """Yield the links of each line, including empty lines. `index_base` is 0 or 1."""
    if index_base not in (0, 1):
        raise UsageError(f"`links_base` must be 0 or 1; got {index_base}.", code="out_of_range")
    return (
        _parse_line(line, line_number, file_name, index_base)
        for line_number, line in enumerate(lines, 1)
    )


def _parse_line(line: str, line_number: int, file_name: str, index_base: int) -> PairLinks:
    sure: set[Link] = set()
    possible: set[Link] = set()
    for item in line.split():
        match = _LINK_PATTERN.fullmatch(item)
        if match is None:
            message = f"{item[:40]!r} is not a link. Write 3-4, or 3p4 for a possible one."
            raise InputError(message, file_name, line_number, code="invalid_link")
        link = int(match[1]) - index_base, int(match[3]) - index_base
        if min(link) < 0:
            message = f"the link {item} contains index 0, so the file's indices are 0-based."
            raise InputError(
                f"{message} Pass `links_base=0`.", file_name, line_number, code="wrong_index_base"
            )
        (sure if match[2] == "-" else possible).add(link)
    return PairLinks(line_number, frozenset(sure), frozenset(possible - sure))


def looks_like_links(lines: Iterable[str]) -> bool:
    """Return whether more than half of the whitespace-separated items are links."""
    items = [item for line in lines for item in line.split()]
    return sum(_LINK_PATTERN.fullmatch(item) is not None for item in items) * 2 > len(items)


def format_links(links: Iterable[Link]) -> str:
    """Return the sorted links of one pair as a line, without a line terminator."""
    return " ".join(f"{source}-{target}" for source, target in sorted(links))
