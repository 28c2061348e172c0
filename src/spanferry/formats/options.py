"""Options for reading and writing files. All have defaults."""

import codecs

from msgspec import Struct
from msgspec.structs import force_setattr

from spanferry.core.errors import UsageError
from spanferry.core.validation import check_choice, iterate_typed_items, parse_names

TAG_SCHEMES = ("bio", "iob1", "bioes", "bilou")
OFFSET_UNITS = ("code-points", "utf-16")


def _normalize_name_fields(options: Struct, *field_names: str) -> None:
    """Store each field as a tuple; a string holds comma-separated names."""
    for field_name in field_names:
        force_setattr(options, field_name, parse_names(getattr(options, field_name)))


class ReadOptions(Struct, frozen=True, kw_only=True):
    """Options for reading a file. Omitted values are detected from its name and content."""

    format: str | None = None
    encoding: str = "utf-8"  # a byte-order mark overrides it
    token_column: int | None = None  # column numbers are 1-based
    tag_columns: tuple[int, ...] = ()  # columns after the first contain nested spans
    class_names: tuple[str, ...] = ()  # the tag for each class number
    sides: tuple[str, ...] = ()  # parallel text: source and target, or a single side to read
    offsets: str | None = None  # the unit of character offsets; one of OFFSET_UNITS
    skip_bad: bool = False

    def __post_init__(self) -> None:
        _normalize_name_fields(self, "class_names", "sides")
        tag_columns = iterate_typed_items(self.tag_columns, (int,), "tag_columns")
        force_setattr(self, "tag_columns", tuple(tag_columns))
        try:
            codecs.lookup(self.encoding)
            "".encode(self.encoding)  # rejects non-text codecs such as base64
        except LookupError, ValueError:
            raise UsageError(
                "`ReadOptions.encoding` must be a text encoding such as cp1252 or utf-16-le; "
                f"got {self.encoding!r}.",
                code="unknown_encoding",
            ) from None
        column_numbers = [
            *self.tag_columns,
            *([] if self.token_column is None else [self.token_column]),
        ]
        if min(column_numbers, default=1) < 1 or len(set(column_numbers)) < len(column_numbers):
            raise UsageError(
                "`ReadOptions.token_column` and `ReadOptions.tag_columns` must be distinct "
                f"numbers >= 1; got {column_numbers}.",
                code="invalid_value",
            )
        if len(self.sides) > 2 or len(set(self.sides)) < len(self.sides):
            raise UsageError(
                "`ReadOptions.sides` must be one name, or two distinct names (source,target); "
                f"got {','.join(self.sides)}.",
                code="invalid_value",
            )
        check_choice(self.offsets, OFFSET_UNITS, "ReadOptions.offsets")


class WriteOptions(Struct, frozen=True, kw_only=True):
    """Options for writing a file."""

    format: str | None = None
    scheme: str = "bio"
    nested: bool = False  # CoNLL: write nested spans in extra columns instead of dropping them
    split_tokens: bool = False  # split a token at a span boundary instead of widening the span
    labelled: bool = True  # if true, .txt, .tsv and .csv have one token per line; else text only
    labels: tuple[str, ...] = ()  # Parquet: labels that get class numbers even if they never occur
    languages: tuple[str, ...] = ()  # parallel text: source and target
    companion: bool = True  # write a sidecar file if the format cannot store the full records

    def __post_init__(self) -> None:
        _normalize_name_fields(self, "labels", "languages")
        check_choice(self.scheme, TAG_SCHEMES, "WriteOptions.scheme")
        if self.languages and not len(self.languages) == len(set(self.languages)) == 2:
            raise UsageError(
                "`WriteOptions.languages` must be two distinct codes, such as en,ig; "
                f"got {','.join(self.languages)}.",
                code="invalid_value",
            )
