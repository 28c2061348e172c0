"""The bp.json format of the BETTER programme. Each entry is a record.

Data that Record has no field for is stored in `meta["better"]` of the record or of the event.
"""

from typing import Any

from msgspec import Struct, field

from spanferry.core.events import AGENT_ROLE, PATIENT_ROLE

META_KEY = "better"
BASIC_TASK, ABSTRACT_TASK = "basic-events", "abstract-events"
ROLES_BY_KEY = {"agents": AGENT_ROLE, "patients": PATIENT_ROLE, "ref-events": "ref-event"}
# An abstract event's type is these two values, as in "harmful|verbal".
ABSTRACT_TYPE_KEYS = ("helpful-harmful", "material-verbal")
UNKNOWN_TYPE_VALUE = "unk"

JsonObject = dict[str, Any]


class OriginalSpan(Struct):
    """A span's original JSON fields, with its span id and resolved start offset."""

    ref: str
    start: int
    json_fields: JsonObject = field(name="keys")


class OriginalSpanSet(Struct, omit_defaults=True):
    """A span set as it was read, with its unrecognised JSON fields."""

    spans: list[OriginalSpan]
    extra_fields: JsonObject = field(default_factory=dict, name="keys")


class BetterMetadata(Struct, omit_defaults=True):
    """The schema of `meta["better"]`: unrecognised keys of the file, entry, task and span sets."""

    file_fields: JsonObject = field(default_factory=dict, name="file")  # in the first record only
    entry_fields: JsonObject = field(default_factory=dict, name="entry")
    other_tasks: JsonObject = {}
    task: str | None = None
    task_fields: JsonObject = field(default_factory=dict, name="task_keys")
    span_sets: dict[str, OriginalSpanSet] = field(default_factory=dict, name="sets")

    @property
    def has_extra_fields(self) -> bool:
        """Whether this stores any data that the record's fields do not."""
        spans = (span for span_set in self.span_sets.values() for span in span_set.spans)
        return (
            any((self.file_fields, self.entry_fields, self.other_tasks, self.task_fields))
            or any(span_set.extra_fields for span_set in self.span_sets.values())
            or any(span.json_fields.keys() - {"string", "start", "end"} for span in spans)
        )


def get_abstract_type(event: JsonObject) -> str:
    """Return the type of an abstract event, such as "harmful|verbal"."""
    return "|".join(str(event.get(key) or UNKNOWN_TYPE_VALUE) for key in ABSTRACT_TYPE_KEYS)
