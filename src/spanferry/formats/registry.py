"""The registry of formats by name. A format's module is imported on first use."""

from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from typing import Any

from msgspec import Struct

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.extras import require_extra
from spanferry.core.records import Record
from spanferry.formats.options import WriteOptions
from spanferry.formats.read_context import OptionalRecordIterator, ReadContext

RecordEncoder = Callable[[Iterable[Record], WriteOptions, Diagnostics], Iterator[Any]]


class FormatSpec(Struct, frozen=True):
    """A format's reader and encoder, as `module:function`, and the record fields it supports."""

    reader_name: str
    encoder_name: str
    extension: str
    supported_fields: str  # space-separated keys of RECORD_FIELD_COUNTERS and FORMAT_META_KEYS
    is_directory: bool = False  # the encoder yields (file name, content) instead of bytes
    is_training_format: bool = False  # training data, in which a missing label means "no entity"
    required_extra: str | None = None  # the package extra that the format requires

    @property
    def has_labels(self) -> bool:
        """Whether the format stores spans."""
        return "spans" in self.supported_fields.split()

    @property
    def is_parallel(self) -> bool:
        """Whether the format is parallel text, read as target records with a `source`."""
        return not self.has_labels and "source" in self.supported_fields.split()

    @property
    def is_token_per_line(self) -> bool:
        """Whether the format has one token per line."""
        return self.reader_name == _CONLL_READER

    def load_reader(self) -> Callable[[ReadContext], OptionalRecordIterator]:
        """Import and return the function that reads one file."""
        reader: Callable[[ReadContext], OptionalRecordIterator] = self._import_function(
            self.reader_name
        )
        return reader

    def load_encoder(self) -> RecordEncoder:
        """Import and return the function that encodes records as bytes."""
        encoder: RecordEncoder = self._import_function(self.encoder_name)
        return encoder

    def _import_function(self, qualified_name: str) -> Any:
        module_name, function_name = qualified_name.split(":")
        if self.required_extra:
            require_extra(self.required_extra, f"A {self.extension} file")
        return getattr(import_module(f"spanferry.formats.{module_name}"), function_name)


NATIVE_FORMAT = "native"
BETTER_EXTENSION = ".bp.json"
_CONLL_READER = "conll.reader:read_records"
_SPAN_JSON_FIELDS = "spans spacing id meta"
_CONLLU_FIELDS = "spans spacing id doc conll events"
_PARALLEL_FIELDS = "source spacing"

FORMATS = {
    NATIVE_FORMAT: FormatSpec("native:read_records", "native:encode_records", ".jsonl", "spans"),
    "conll": FormatSpec(_CONLL_READER, "conll.writer:encode_records", ".conll", "spans doc conll"),
    "conllu": FormatSpec(
        _CONLL_READER, "propbank.writer:encode_tags_or_events", ".conllu", _CONLLU_FIELDS
    ),
    "propbank": FormatSpec(
        "propbank.reader:read_records", "propbank.writer:encode_records", ".conllu", _CONLLU_FIELDS
    ),
    "token-csv": FormatSpec(_CONLL_READER, "conll.writer:encode_csv", ".csv", "spans id"),
    "text": FormatSpec("plain:read_records", "plain:encode_records", ".txt", "spacing"),
    "hf": FormatSpec(
        "hf:read_records", "hf:encode_records", ".jsonl", "spans id doc", is_training_format=True
    ),
    "parquet": FormatSpec(
        "parquet:read_records",
        "parquet:encode_records",
        ".parquet",
        "spans id doc",
        is_training_format=True,
    ),
    "spacy": FormatSpec(
        "docbin:read_records",
        "docbin:encode_records",
        ".spacy",
        f"{_SPAN_JSON_FIELDS} doc",
        is_training_format=True,
        required_extra="spacy",
    ),
    "doccano": FormatSpec(
        "span_json:read_records", "span_json:encode_doccano", ".jsonl", f"{_SPAN_JSON_FIELDS} doc"
    ),
    "prodigy": FormatSpec(
        "span_json:read_records", "span_json:encode_prodigy", ".jsonl", f"{_SPAN_JSON_FIELDS} doc"
    ),
    "label-studio": FormatSpec(
        "label_studio:read_records",
        "label_studio:encode_records",
        ".json",
        f"{_SPAN_JSON_FIELDS} doc",
    ),
    "brat": FormatSpec(
        "brat.reader:read_records",
        "brat.writer:encode_records",
        "",
        "spans spacing doc events brat",
        is_directory=True,
    ),
    "better": FormatSpec(
        "better.reader:read_records",
        "better.writer:encode_records",
        BETTER_EXTENSION,
        "spans spacing id doc events better",
    ),
    "squad": FormatSpec(
        "squad:read_records", "squad:encode_records", ".json", "spans spacing doc squad"
    ),
    "tsv": FormatSpec(
        "parallel_tables:read_tsv", "parallel_tables:encode_tsv", ".tsv", _PARALLEL_FIELDS
    ),
    "csv": FormatSpec(
        "parallel_tables:read_csv", "parallel_tables:encode_csv", ".csv", _PARALLEL_FIELDS
    ),
    "bars": FormatSpec(
        "parallel_tables:read_bars", "parallel_tables:encode_bars", ".txt", _PARALLEL_FIELDS
    ),
    "translation": FormatSpec(
        "translation:read_records", "translation:encode_records", ".jsonl", f"{_PARALLEL_FIELDS} id"
    ),
    "tmx": FormatSpec("tmx:read_records", "tmx:encode_records", ".tmx", f"{_PARALLEL_FIELDS} id"),
}
