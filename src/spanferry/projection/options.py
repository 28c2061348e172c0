"""The options of a projection. Importing this module loads no model library."""

from dataclasses import dataclass, fields
from os import PathLike
from typing import Any

from msgspec import Struct

from spanferry.core.validation import check_choice, check_range
from spanferry.lexicon.entries import Lexicon
from spanferry.lexicon.table.reader import read_lexicon
from spanferry.text.clitics import CLITIC_MODES

REPRESENTATIONS = ("diff-sum", "endpoint")


class Nearest(Struct, frozen=True, kw_only=True):
    """Settings of the unsupervised span aligner of Behzad et al. (2023)."""

    representation: str = "diff-sum"
    max_width: int = 5  # target words
    overlap: bool = True
    together: bool = False  # encode the two sides as one sequence

    def __post_init__(self) -> None:
        check_choice(self.representation, REPRESENTATIONS, "Nearest.representation")
        check_range(self.max_width, "Nearest.max_width", 1)


_NEAREST_PRESETS = {
    "ner": Nearest(),
    "better": Nearest(representation="endpoint", max_width=4, together=True),
}


def get_nearest_preset(name: str | None) -> Nearest:
    """Return the settings of Behzad et al. for the task `name`: "ner" (default) or "better"."""
    check_choice(name, _NEAREST_PRESETS, "nearest")
    return _NEAREST_PRESETS[name or "ner"]


@dataclass(frozen=True)
class ProjectionOptions:
    """Every option that affects a projection's result. `Projector` documents the fields.

    `methods.registry.create_method` validates the fields that depend on `method`.
    """

    method: str = "spans"
    encoder: str | PathLike[str] | None = None
    layer: int | None = None
    lexicon: Lexicon | None = None
    clitics: str = "whole"
    pair_check: bool = True
    max_gap: int | None = None
    nearest: Nearest | str | None = None

    def __post_init__(self) -> None:
        check_choice(self.clitics, CLITIC_MODES, "clitics")

    def to_keywords(self) -> dict[str, Any]:
        """Return the fields as keyword arguments for `project` or `Projector`."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def load_lexicon(
    lexicon: Lexicon | str | PathLike[str] | None, encoding: str = "utf-8"
) -> Lexicon | None:
    """Read `lexicon` if it is a path; otherwise return it unchanged."""
    return read_lexicon(lexicon, encoding) if isinstance(lexicon, str | PathLike) else lexicon
