"""Pretraining examples as subword ids, stored on disk so that memory does not limit the corpus."""

import hashlib
import tempfile
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from spanferry.core.arrays import IntArray
from spanferry.formats.links import Link
from spanferry.text.normalization import make_sentence_key
from spanferry.training.batching import create_epoch_batches

_HELD_OUT_RATIO = 0.05


class PretrainingExample(Struct, frozen=True, array_like=True):
    """A tokenised sentence or sentence pair."""

    subword_ids: tuple[list[int], ...]  # one list per side
    subword_counts: tuple[list[int], ...] = ()  # pairs only: the subword count of each word
    links: Sequence[Link] = ()  # pairs only: (source word index, target word index)


class _DiskBackedList[Item]:
    """An append-only list in a temporary file, which is deleted even if the process is killed."""

    def __init__(self, item_type: type[Item], directory: Path) -> None:
        self._file: IO[bytes] = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115 (see `close`)
        self._decoder = msgspec.msgpack.Decoder(item_type)
        self._offsets = array("q", [0])

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def append(self, item: Item) -> bytes:
        """Append `item` and return its encoded bytes. All appends must precede the first read."""
        encoded_item = msgspec.msgpack.encode(item)
        self._offsets.append(self._offsets[-1] + self._file.write(encoded_item))
        return encoded_item

    def __getitem__(self, index: int) -> Item:
        self._file.seek(self._offsets[index])
        return self._decoder.decode(
            self._file.read(self._offsets[index + 1] - self._offsets[index])
        )

    def close(self) -> None:
        """Close and delete the temporary file."""
        self._file.close()


class ExampleStore:
    """The examples of a run on disk, with their lengths and text hashes in memory."""

    def __init__(self, directory: Path, vocabulary_size: int) -> None:
        self._examples, self._links = (
            _DiskBackedList(PretrainingExample, directory),
            _DiskBackedList(list[Link], directory),
        )
        self.subword_frequencies: IntArray = np.zeros(vocabulary_size, np.int64)
        self._lengths, self._text_hashes = array("q"), array("q")
        self._digest = hashlib.sha256()

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, index: int) -> PretrainingExample:
        example = self._examples[index]
        return replace(example, links=self._links[index]) if self._links else example

    def add_example(self, example: PretrainingExample, text: str) -> None:
        """Append `example`. Examples with the same `text` are never divided between the splits."""
        self._digest.update(self._examples.append(example))
        for ids in example.subword_ids:
            np.add.at(self.subword_frequencies, ids, 1)
        self._lengths.append(sum(map(len, example.subword_ids)))
        text_hash = hashlib.blake2b(make_sentence_key(text).encode(), digest_size=8).digest()
        self._text_hashes.append(int.from_bytes(text_hash, signed=True))

    def add_links(self, links: Iterable[list[Link]]) -> None:
        """Attach one list of `links` to each example, in order, after all have been added."""
        for pair_links in links:
            self._links.append(pair_links)

    def get_digest(self) -> str:
        """Return the SHA-256 of the examples, excluding the links from `add_links`."""
        return self._digest.hexdigest()

    def close(self) -> None:
        """Close and delete the temporary files."""
        self._examples.close()
        self._links.close()

    @property
    def lengths(self) -> IntArray:
        """The subword count of each example."""
        return np.frombuffer(self._lengths, np.int64)

    def split_indices(self, max_held_out_count: int) -> tuple[IntArray, IntArray]:
        """Return the training indices, and at most `max_held_out_count` held-out indices.

        The split depends only on the text, so that the losses of different runs are comparable.
        """
        text_hashes = np.array(self._text_hashes)
        distinct_hashes, first_indices = np.unique(text_hashes, return_index=True)
        held_out_count = max(
            1, min(max_held_out_count, round(_HELD_OUT_RATIO * len(distinct_hashes)))
        )
        return np.flatnonzero(
            ~np.isin(text_hashes, distinct_hashes[:held_out_count])
        ), first_indices[:held_out_count]


@dataclass(frozen=True)
class PretrainingDataset:
    """The examples of a run, split into a training set and a held-out set."""

    examples: ExampleStore
    training_indices: IntArray
    held_out_indices: IntArray

    def create_batches(
        self, indices: IntArray, batch_size: int, seed: int, epoch_index: int
    ) -> list[IntArray]:
        """Partition `indices` into shuffled batches of examples of similar length."""
        lengths = self.examples.lengths[indices].tolist()
        return [
            indices[batch] for batch in create_epoch_batches(lengths, batch_size, seed, epoch_index)
        ]
