"""Mutations that preserve a file's outer syntax, so that inputs pass the first parsing stage."""

import json
import re
from collections.abc import Iterator
from random import Random
from typing import Any

_VALUES: list[Any] = [None, True, -1, 0, 3, 99, 1.5, 1e308, 10**30, "", " ", "T1", "E1", "\n", "²"]
_VALUES += [[], {}, [[]], [None], [{}], [0, 0], [3, 1], [[0, 99]], [""], {"": None}, "\ud83d"]
_FIELDS = [b"", b"_", b"0", b"-1", b"1-2", b"1.1", b"9" * 5000, b"B-", b"I-X", "²".encode(), b"T9"]


def mutate_json(data: bytes, rng: Random) -> bytes:
    """Replace or remove one value in a JSON document, or in one line of JSON Lines."""
    lines = data.split(b"\n") if data.startswith(b"{") and b"}\n{" in data else [data]
    line_index = rng.randrange(len(lines))
    root = [json.loads(lines[line_index])]
    slots = [*_iterate_slots(root)]
    container, key = rng.choice(slots)
    other_container, other_key = rng.choice(slots)
    value = rng.choice([rng.choice(_VALUES), json.loads(json.dumps(other_container[other_key]))])
    if container is not root and rng.random() < 0.2:
        del container[key]
    else:
        container[key] = value
    lines[line_index] = json.dumps(root[0]).encode()
    return b"\n".join(lines)


def _iterate_slots(container: Any) -> Iterator[tuple[Any, Any]]:
    for key in container if isinstance(container, dict) else range(len(container)):
        yield container, key
        if isinstance(container[key], dict | list):
            yield from _iterate_slots(container[key])


def mutate_text(data: bytes, rng: Random) -> bytes:
    """Replace one field or line by another from the file, or by an edge-case value."""
    parts = re.split(rng.choice([rb"(\n)", rb"([\s,:;=])"]), data)
    field_indices = range(0, len(parts), 2)
    parts[rng.choice(field_indices)] = rng.choice([parts[rng.choice(field_indices)]] * 9 + _FIELDS)
    return b"".join(parts)
