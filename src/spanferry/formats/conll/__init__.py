"""Token-per-line formats: CoNLL-2003, Universal NER, CoNLL-U and their variants.

Data that Record has no field for is stored in `meta["conll"]`, so that it can be written back.
"""

from msgspec import Struct, field

META_KEY = "conll"
DOCUMENT_START = "-DOCSTART-"
# The only token of an empty record, which would be lost if it were written as blank lines.
EMPTY_RECORD_TOKEN = "-EMPTY-"
TOKEN_ROLE, TAG_ROLE = "token", "tag"
MISC_COLUMN_INDEX = 9


class ConllMetadata(Struct):
    """The schema of `meta["conll"]`."""

    comments: list[str] = []
    columns: list[str | list[str]] = []  # TOKEN_ROLE, TAG_ROLE, or another column's cells
    misc_key: str = "NER"  # the key of the tags in MISC, if there is no tag column
    # Multiword and empty-node rows, each with the index of the token that it precedes.
    non_token_rows: list[tuple[int, str]] = field(default_factory=list, name="between")
