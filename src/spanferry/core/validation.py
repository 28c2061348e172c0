"""Validation of parameters, with the same messages and codes for every entry point.

`parameter` is always a Python name without backticks, such as "threads" or "ReadOptions.format".
"""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, overload

import msgspec

from spanferry.core.errors import UsageError

_LABEL_ABBREVIATIONS = {
    "person": "per",
    "location": "loc",
    "organization": "org",
    "organisation": "org",
    "miscellaneous": "misc",
}


@overload
def normalize_items(value: str | Iterable[str] | None) -> Iterable[str]: ...
@overload
def normalize_items[Item](
    value: str | PathLike[str] | Sequence[Item],
) -> Iterable[str | PathLike[str] | Item]: ...
@overload
def normalize_items[Item](value: Item | Iterable[Item] | None) -> Iterable[Item]: ...
def normalize_items(value: object) -> Iterable[Any]:
    """Return the items of a parameter that accepts one item or an iterable of items.

    A string, a mapping and any non-iterable (a path, a record) are one item; None is no item.
    Any other iterable is returned unconsumed.
    """
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        return () if value is None else (value,)
    return value


def parse_names(value: str | Iterable[str] | None) -> tuple[str, ...]:
    """Return a parameter's names. A single string is split at commas, as on the command line."""
    if isinstance(value, str):
        return tuple(filter(None, map(str.strip, value.split(","))))
    return tuple(normalize_items(value))


def iterate_typed_items(
    value: object, item_types: tuple[type, ...], parameter: str
) -> Iterator[Any]:
    """Yield `normalize_items(value)`; raise UsageError for an item of none of `item_types`."""
    items: Iterable[object] = normalize_items(value)
    for item in items:
        if not isinstance(item, item_types):
            expected = " or ".join(item_type.__name__ for item_type in item_types)
            raise UsageError(
                f"`{parameter}` must contain {expected} items; got {type(item).__name__}.",
                code="invalid_type",
            )
        yield item


def find_similar_labels(label: str, candidates: Iterable[str]) -> list[str]:
    """Return the candidates that differ from `label` by case, abbreviation or one edit.

    Labels that differ in a number (ARG0, ARG1) are not similar.
    """
    from rapidfuzz.distance import OSA

    def is_similar(candidate: str) -> bool:
        label_key, candidate_key = label.casefold(), candidate.casefold()
        if _LABEL_ABBREVIATIONS.get(label_key, label_key) == _LABEL_ABBREVIATIONS.get(
            candidate_key, candidate_key
        ):
            return True
        has_same_numbers = re.findall(r"\d+", label_key) == re.findall(r"\d+", candidate_key)
        is_long_enough = max(len(label_key), len(candidate_key)) >= 3
        return has_same_numbers and is_long_enough and OSA.distance(label_key, candidate_key) == 1

    return sorted(filter(is_similar, candidates))


def check_labels(
    requested: Iterable[str], available: Collection[str], parameter: str, origin: str
) -> None:
    """Raise UsageError if a label in `requested` is not in `available`.

    The message names `parameter`, `origin` (a file or model), the available labels and the
    similar ones.
    """
    if missing_labels := sorted(set(requested).difference(available)):
        similar_labels = {
            match for label in missing_labels for match in find_similar_labels(label, available)
        }
        suggestion = f" Did you mean {', '.join(sorted(similar_labels))}?" if similar_labels else ""
        raise UsageError(
            f"`{parameter}`: {origin} has no label {', '.join(map(repr, missing_labels))}. "
            f"Available labels: {', '.join(sorted(available)) or 'none'}.{suggestion}",
            code="unknown_label",
        )


def check_observed_labels(
    requested: Collection[str], observed: Collection[str], parameter: str, origin: str
) -> None:
    """Check the `requested` labels against those `observed` in data, where some may not occur.

    Raise UsageError if keeping only `requested` removes every observed label, or removes one that
    is similar to a requested label that was not observed.
    """
    removed_labels = set(observed).difference(requested)
    removes_all = bool(removed_labels) and len(removed_labels) == len(observed)
    absent_labels = (label for label in requested if label not in observed)
    invalid_labels = [
        label
        for label in absent_labels
        if removes_all or find_similar_labels(label, removed_labels)
    ]
    check_labels(invalid_labels, observed, parameter, origin)


def check_choice(value: str | None, choices: Collection[str], parameter: str) -> None:
    """Raise UsageError unless `value` is None or in `choices`."""
    if value is not None and value not in choices:
        raise UsageError(
            f"`{parameter}` cannot be {value!r}. Choose from: {', '.join(choices)}.",
            code="invalid_choice",
        )


def check_range(
    value: float | None, parameter: str, minimum: float, maximum: float = math.inf
) -> None:
    """Raise UsageError unless `value` is None or in the closed range [`minimum`, `maximum`]."""
    if value is not None and not minimum <= value <= maximum:
        expected = f">= {minimum}" if maximum == math.inf else f"in [{minimum}, {maximum}]"
        raise UsageError(f"`{parameter}` must be {expected}; got {value}.", code="out_of_range")


def check_seed(seed: int) -> None:
    """Raise UsageError if `seed` is negative, which numpy's generators reject."""
    check_range(seed, "seed", 0)


def check_positive_fields(settings: msgspec.Struct, zero_allowed_fields: Collection[str]) -> None:
    """Raise UsageError unless each numeric field of `settings` is finite and > 0.

    The fields in `zero_allowed_fields` may also be 0.
    """
    for name, value in msgspec.structs.asdict(settings).items():
        is_allowed_zero = value == 0 and name in zero_allowed_fields
        if type(value) in (int, float) and not (is_allowed_zero or 0 < value < math.inf):
            expected = ">= 0" if name in zero_allowed_fields else "> 0"
            raise UsageError(
                f"`{name}` must be finite and {expected}; got {value}.", code="out_of_range"
            )


def validate_overrides(
    raw_overrides: Mapping[str, Any], valid_names: Collection[str]
) -> dict[str, Any]:
    """Return `raw_overrides` without None values.

    Raise UsageError for a key that is not in `valid_names`.
    """
    overrides = {name: value for name, value in raw_overrides.items() if value is not None}
    if unknown_names := ", ".join(sorted(overrides.keys() - set(valid_names))):
        raise UsageError(
            f"Unknown setting {unknown_names}. Choose from: {', '.join(valid_names)}.",
            code="unknown_parameter",
        )
    return overrides


def convert_settings[Settings: msgspec.Struct](
    values: Mapping[str, Any], settings_type: type[Settings]
) -> Settings:
    """Convert `values` to `settings_type`; raise UsageError for a value of the wrong type."""
    try:
        return msgspec.convert(values, settings_type)
    except msgspec.ValidationError as error:
        raise UsageError(f"A setting has the wrong type: {error}.", code="invalid_type") from None
