"""Result serialization and diagnostic formatting."""

import msgspec

from spanferry.core.diagnostics import CommandResult, Diagnostics, remove_location_directory


class ItemResult(CommandResult, frozen=True):
    LEADING_KEYS = ("is_empty",)
    TRAILING_KEYS = ("size",)
    EXCLUDED_FIELDS = ("payload",)

    size: int
    directory: str = msgspec.field(name="folder")
    payload: object = None

    @property
    def is_empty(self):
        return self.size == 0


class BatchResult(CommandResult, frozen=True):
    groups: dict[str, list[ItemResult]]


def test_to_dict_orders_renames_and_excludes_keys():
    serialized = ItemResult(0, "out", object()).to_dict()
    assert list(serialized.items()) == [("is_empty", True), ("folder", "out"), ("size", 0)]


def test_nested_results_use_their_own_to_dict():
    item = ItemResult(2, "out")
    assert BatchResult({"a": [item]}).to_dict() == {"groups": {"a": [item.to_dict()]}}


def test_diagnostics_are_excluded_by_key_and_not_by_prefix():
    diagnostics = Diagnostics()
    diagnostics.increment_counter("skipped", 2)
    diagnostics.increment_counter("skipped twice", 1, "data/a.conll:3")
    [line] = diagnostics.format_lines(exclude=["skipped"])
    assert remove_location_directory(line) == "skipped twice: 1 (first at a.conll:3)"
