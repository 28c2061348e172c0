"""Data access, scoring and table output that the benchmarks share."""

import sys
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from command_line import Arguments
from msgspec.structs import replace
from peers import Peers

import spanferry
from spanferry import Projector, Record

SPANFERRY_COMMAND = (sys.executable, "-m", "spanferry")
Pairs = list[tuple[Record, Record]]


class BenchmarkContext:
    """The data and work directories, and a cache of projected sets."""

    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments
        self.data_directory: Path = arguments.data
        self.work_directory: Path = arguments.work
        self.report_sets = sorted(
            f"report/{path.name}" for path in (self.data_directory / "projection/report").iterdir()
        )
        self._projected_by_key: dict[object, list[Record]] = {}

    @cached_property
    def peers(self) -> Peers:
        """The peer aligners, installed on first access."""
        return Peers(self.work_directory)

    def read_pairs(self, name: str, target_name: str = "gold.conll") -> Pairs:
        """Return the source and gold records of the set `name` under projection/."""
        directory = self.data_directory / "projection" / name
        sides = spanferry.read(directory / "source.conll"), spanferry.read(directory / target_name)
        return list(zip(*sides, strict=True))

    def project_set(self, name: str, **options: Any) -> list[Record]:
        """Return the set `name` projected with the Projector `options`."""
        key = name, *options.items()
        if key not in self._projected_by_key:
            self._projected_by_key[key] = list(
                Projector(**options).project(remove_target_spans(self.read_pairs(name)))
            )
        return self._projected_by_key[key]

    def score_set(self, name: str, **options: Any) -> float:
        """Return the exact-span F1 of the set `name`, in percent."""
        return compute_f1(self.project_set(name, **options), self.read_pairs(name))


def require_type[T](value: object, expected_type: type[T]) -> T:
    """Return `value` narrowed to `expected_type`; raise TypeError if it has another type."""
    if not isinstance(value, expected_type):
        raise TypeError(f"Expected {expected_type.__name__}; got {type(value).__name__}.")
    return value


def get_source(record: Record) -> Record:
    """Return `record.source`; raise TypeError if it is None."""
    return require_type(record.source, Record)


def remove_target_spans(pairs: Pairs) -> Pairs:
    """Return `pairs` without the target records' spans."""
    return [(source, replace(gold, spans=())) for source, gold in pairs]


def compute_f1(projected: Iterable[Record], pairs: Pairs) -> float:
    """Return the exact-span F1 of `projected` against the targets of `pairs`, in percent."""
    return 100 * spanferry.score(list(projected), [gold for _, gold in pairs]).f1


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table; floats get one decimal."""
    for row in chain([headings, ["---"] * len(headings)], rows):
        print(
            "|",
            " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row),
            "|",
            flush=True,
        )
