"""Counting of the record fields that an output format cannot store."""

from collections.abc import Callable

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Record
from spanferry.formats import better
from spanferry.formats.read_context import get_typed_meta
from spanferry.formats.registry import FORMATS

# The format-specific keys of `meta`, each with its description in diagnostics.
FORMAT_META_KEYS = {
    "conll": "records with CoNLL comments or extra columns",
    "brat": "records with brat relations, attributes or notes",
    "better": "records with extra bp.json keys",
    "squad": "records with questions",
}


def _has_custom_spacing(record: Record) -> bool:
    """Return whether the text differs from the tokens joined with single spaces."""
    tokens = record.tokens
    if not tokens:
        return bool(record.text)
    if record.text.count(" ") == len(tokens) - 1:  # fast path for the common case
        return False
    return len(record.text) != sum([end - start for start, end in tokens]) + len(tokens) - 1


def _has_format_metadata(record: Record, key: str) -> bool:
    """Return whether `record.meta[key]` stores more than the surrounding blank lines."""
    metadata = record.meta.get(key)
    if key == better.META_KEY:
        return (
            get_typed_meta(record.meta, key, better.BetterMetadata) or better.BetterMetadata()
        ).has_extra_fields
    return bool(metadata.keys() - {"before", "after"} if isinstance(metadata, dict) else metadata)


RECORD_FIELD_COUNTERS: dict[str, tuple[str, Callable[[Record], int]]] = {
    "spans": ("spans", lambda record: len(record.spans)),
    "events": ("events", lambda record: len(record.events)),
    "source": ("source sentences", lambda record: record.source is not None),
    "id": ("record ids", lambda record: record.id is not None),
    "doc": ("records' document names", lambda record: record.doc is not None),
    "spacing": ("records' spacing between tokens", _has_custom_spacing),
    "meta": ("records' metadata", lambda record: not record.meta.keys() <= FORMAT_META_KEYS.keys()),
}


class DroppedFieldCounter:
    """Counts of the fields that are lost when records are written in one format."""

    def __init__(self, format_name: str) -> None:
        supported_fields = FORMATS[format_name].supported_fields.split()
        self._format_name = format_name
        self._unsupported_field_counters = [
            counter
            for name, counter in RECORD_FIELD_COUNTERS.items()
            if name not in supported_fields
        ]
        self._unsupported_meta_keys = [
            key for key in FORMAT_META_KEYS if key not in supported_fields
        ]
        self._keeps_comments = "conll" in supported_fields
        self._keeps_span_meta = (
            bool({"brat", "squad"} & set(supported_fields)) or format_name == "prodigy"
        )
        self._counts_by_description: dict[str, int] = {}

    def add_record(self, record: Record) -> None:
        """Count the fields of `record` that the format cannot store."""
        dropped_counts = [
            (description, amount)
            for description, count_field in self._unsupported_field_counters
            if (amount := count_field(record))
        ]
        if record.meta:
            dropped_counts += [
                (FORMAT_META_KEYS[key], 1)
                for key in self._unsupported_meta_keys
                if _has_format_metadata(record, key)
            ]
            conll_metadata = record.meta.get("conll")
            if (
                self._keeps_comments
                and isinstance(conll_metadata, dict)
                and "comments" in conll_metadata
            ):
                # The comments already contain the id and the original text.
                dropped_counts = [
                    entry
                    for entry in dropped_counts
                    if entry[0]
                    not in (RECORD_FIELD_COUNTERS["id"][0], RECORD_FIELD_COUNTERS["spacing"][0])
                ]
        for span in record.spans:
            if span.meta and not self._keeps_span_meta:
                dropped_counts.append(("spans' metadata", 1))
            if span.confidence is not None:
                dropped_counts.append(("spans' confidences", 1))
        for description, amount in dropped_counts:
            self._counts_by_description[description] = (
                self._counts_by_description.get(description, 0) + amount
            )

    def report_counts(self, diagnostics: Diagnostics) -> None:
        """Add a message that lists the dropped fields, if there are any."""
        if self._counts_by_description:
            formatted_counts = ", ".join(
                f"{description} ({count:,})"
                for description, count in self._counts_by_description.items()
            )
            diagnostics.add_message(
                f"omitted because {self._format_name} cannot store them: {formatted_counts}"
            )
