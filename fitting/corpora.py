"""Reading labelled parallel text for fitting and development."""

import random
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from spanferry.align.similarity import Words
from spanferry.core.records import Record
from spanferry.formats import read
from spanferry.text.offsets import get_token_range
from spanferry.text.tokens import ensure_tokens

LabeledWordRange = tuple[int, int, str]  # a word range and its label


@dataclass(frozen=True)
class Pair:
    """A sentence and its translation, each with its own gold spans."""

    source: Words
    target: Words
    source_spans: tuple[LabeledWordRange, ...]
    target_spans: tuple[LabeledWordRange, ...]

    def get_fold(self, fold_count: int) -> int:
        """Return the fold index. Pairs with the same English sentence get the same one."""
        return zlib.crc32("".join(self.source).lower().encode()) % fold_count


def swap_sides(pair: Pair) -> Pair:
    """Return `pair` with source and target exchanged."""
    return Pair(pair.target, pair.source, pair.target_spans, pair.source_spans)


def _build_pairs(sources: Iterable[Record], targets: Iterable[Record]) -> list[Pair]:
    def get_word_ranges(record: Record) -> tuple[LabeledWordRange, ...]:
        # Answers share one label, so the question in `meta` identifies each.
        return tuple(
            (*get_token_range(record.tokens, span.start, span.end), str(span.meta or span.label))
            for span in record.spans
        )

    sides = zip(map(ensure_tokens, sources), map(ensure_tokens, targets), strict=True)
    return [
        Pair(
            tuple(source.words),
            tuple(target.words),
            get_word_ranges(source),
            get_word_ranges(target),
        )
        for source, target in sides
    ]


def read_labelled_directory(directory: Path) -> list[Pair]:
    """Return the pairs in source.conll and gold.conll of `directory`."""
    return _build_pairs(read(directory / "source.conll"), read(directory / "gold.conll"))


def read_xquad_first_half(directory: Path, language: str) -> list[Pair]:
    """Return the paragraph pairs of the first half of the articles, with their answers."""
    sides = [list(read(directory / f"xquad.{code}.json")) for code in ("en", language)]
    articles = list(dict.fromkeys(record.doc for record in sides[0]))
    paragraph_count = sum(record.doc in articles[: len(articles) // 2] for record in sides[0])
    return _build_pairs(sides[0][:paragraph_count], sides[1][:paragraph_count])


def extract_linked_phrases(directory: Path, name: str) -> list[Pair]:
    """Return pairs with spans derived from the first half of a file of gold word links.

    A span is one to four English words whose sure links cover a target range that links to no
    other source word.
    """
    texts = (directory / f"{name}.src-tgt").read_text("utf-8").splitlines()
    gold_lines = (directory / f"{name}.gold").read_text("utf-8").splitlines()
    side_step = 1 if name.startswith("en") else -1
    rng = random.Random(0)
    pairs = []
    for text, gold_line in zip(texts[: len(texts) // 2], gold_lines, strict=False):
        source, target = [tuple(side.split()) for side in text.split("|||")][::side_step]
        links = [
            [int(word_number) - 1 for word_number in link.split("-")][::side_step]
            for link in gold_line.split()
            if "-" in link
        ]
        source_spans, target_spans = [], []
        start = rng.randrange(3)
        while start < len(source):
            stop = start + rng.randint(1, 4)
            target_indices = [j for i, j in links if start <= i < stop]
            source_indices = [
                i
                for i, j in links
                if target_indices and min(target_indices) <= j <= max(target_indices)
            ]
            is_consistent = source_indices and (min(source_indices), max(source_indices)) == (
                start,
                stop - 1,
            )
            if is_consistent and source[start].isalnum() and len(source[stop - 1]) > 3:
                source_spans.append((start, stop, str(start)))
                target_spans.append((min(target_indices), max(target_indices) + 1, str(start)))
            start = stop + rng.randint(1, 4)
        pairs.append(Pair(source, target, tuple(source_spans), tuple(target_spans)))
    return pairs
