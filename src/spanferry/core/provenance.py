"""Translation provenance, stored in a record's `meta` for the dataset card."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from spanferry.core.records import Record

_META_KEY = "translated"


class TranslationProvenance(Struct, frozen=True, omit_defaults=True):
    """The engine that translated a record's text, and the strategy that projected its spans."""

    engine: str
    source: str
    target: str
    strategy: str
    licence: str | None = None

    def __str__(self) -> str:
        description = f"translated from {self.source} to {self.target} with {self.engine}"
        return f"{description}. {self.licence}" if self.licence else description

    def attach_to_record(self, record: Record) -> Record:
        """Return `record` with this provenance in its `meta`."""
        return replace(record, meta=record.meta | {_META_KEY: msgspec.to_builtins(self)})


def get_provenance(record: Record) -> TranslationProvenance | None:
    """Return the provenance in `record.meta`, or None if it is absent or invalid."""
    if _META_KEY not in record.meta:
        return None
    try:
        return msgspec.convert(record.meta[_META_KEY], TranslationProvenance)
    except msgspec.ValidationError:  # `meta` is free-form, so the key may hold user data
        return None
