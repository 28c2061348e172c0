"""Universal Propositions: CoNLL-U with a sense column, and one role column per predicate.

The English files append these to CoNLL-U's ten columns. The other languages replace the last two
columns with a `Y` flag and the sense. All columns are stored in `meta["conll"]`, so roles other
than agent and patient are written back.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from spanferry.core.events import AGENT_ROLE, PATIENT_ROLE

ROLES_BY_CELL = {"ARG0": AGENT_ROLE, "A0": AGENT_ROLE, "ARG1": PATIENT_ROLE, "A1": PATIENT_ROLE}
SENSE_KEY = "sense"  # the key of the predicate's sense in an event's `meta`
VERB_CELL, CONTINUATION_PREFIX, PREDICATE_FLAG = "V", "C-", "Y"
HEAD_COLUMN_INDEX, FLAG_COLUMN_INDEX = 6, 8
NOT_ANNOTATED_COMMENT = "# propbank = no-up"
BLANK_CELLS = ("", "_")

_CELL_PATTERN = r"\t[^\t\n]*"
_FLAGGED_ROW_PATTERN, _VERB_ROW_PATTERN = (
    rf"\tY{_CELL_PATTERN}\t",
    rf"(?:{_CELL_PATTERN}){{2}}(?!\t_\t)(?:{_CELL_PATTERN})+\tV\s",
)
_PREDICATE_ROW = re.compile(
    rf"^\d+(?:{_CELL_PATTERN}){{7}}(?:{_FLAGGED_ROW_PATTERN}|{_VERB_ROW_PATTERN})", re.MULTILINE
)

Columns = Sequence[str | list[str]]


class Predicate(NamedTuple):
    """A predicate's word index, its sense, and the role of each word."""

    word_index: int
    sense: str
    roles: Sequence[str]


def has_predicate_row(file_head: str) -> bool:
    """Return whether the start of a CoNLL-U file has a predicate row, in either layout."""
    return (
        _PREDICATE_ROW.search(file_head if "\t" in file_head else re.sub(" +", "\t", file_head))
        is not None
    )


def has_predicate_flags(columns: Columns) -> bool:
    """Return whether a sentence has the layout that marks each predicate with a `Y`."""
    return len(columns) > FLAG_COLUMN_INDEX + 1 and PREDICATE_FLAG in columns[FLAG_COLUMN_INDEX]


def parse_predicates(columns: Columns) -> list[Predicate]:
    """Return a sentence's predicates; raise ValueError unless each has a role column."""
    sense_column_index = FLAG_COLUMN_INDEX + (1 if has_predicate_flags(columns) else 2)
    senses, *role_columns = columns[sense_column_index:] or [[]]
    predicate_indices = [index for index, sense in enumerate(senses) if sense not in BLANK_CELLS]
    while len(role_columns) > len(predicate_indices) and all(
        cell in BLANK_CELLS for cell in role_columns[-1]
    ):
        role_columns.pop()
    if len(role_columns) != len(predicate_indices):
        raise ValueError(
            f"the sentence has {len(predicate_indices)} predicates but "
            f"{len(role_columns)} role columns."
        )
    if any("" in column for column in role_columns):
        raise ValueError("a row of the sentence lacks a role column.")
    return [
        Predicate(index, senses[index], column)
        for index, column in zip(predicate_indices, role_columns, strict=True)
    ]
