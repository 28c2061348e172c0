"""Sentences that occur more than once, in one file or in several."""

from collections.abc import Iterator
from hashlib import blake2b
from itertools import permutations

from msgspec import Struct

from spanferry.core.display import truncate_text
from spanferry.core.records import Record
from spanferry.evaluation.character_offsets import normalize_mention_text
from spanferry.text.normalization import make_sentence_key


class DuplicateSentence(Struct, frozen=True, gc=False):
    """A sentence at the file location `place` that also occurs at the location `other`."""

    place: str
    other: str
    text: str
    exact: bool  # False if the two sentences differ in case or spacing
    same_labels: bool

    def __str__(self) -> str:
        label_suffix = "" if self.same_labels else " (labelled differently)"
        return f"{self.place} {'=' if self.exact else '≈'} {self.other}{label_suffix}: {self.text}"


class FileOverlap(Struct, frozen=True):
    """The sentences of the file `path` that also occur in the file `other`."""

    path: str
    other: str
    sentences: int  # the number of exact duplicates
    near: int  # the number of duplicates that differ only in case or spacing
    repeats: list[DuplicateSentence]


class _Occurrence(Struct, frozen=True, gc=False):
    file_index: int
    location: str
    text_hash: int
    labels_hash: int


class DuplicateDetector:
    """An index of sentence digests. The text is stored only for duplicated sentences."""

    def __init__(self) -> None:
        self._occurrences_by_digest: dict[bytes, list[_Occurrence]] = {}
        self._texts_by_digest: dict[bytes, str] = {}

    def add_record(self, file_index: int, location: str, record: Record) -> None:
        """Add `record`, which is at `location` in the file with index `file_index`."""
        if not (sentence_key := make_sentence_key(record.text)):
            return
        digest = blake2b(sentence_key.encode(errors="surrogatepass"), digest_size=16).digest()
        labelled_mentions = sorted(
            (make_sentence_key(record.text_of(span)), span.label) for span in record.spans
        )
        occurrences = self._occurrences_by_digest.setdefault(digest, [])
        text_hash = hash(normalize_mention_text(record.text))
        occurrences.append(
            _Occurrence(file_index, location, text_hash, hash(tuple(labelled_mentions)))
        )
        if len(occurrences) == 2:
            self._texts_by_digest[digest] = truncate_text(record.text)

    def _iterate_duplicate_groups(self) -> Iterator[tuple[str, dict[int, list[_Occurrence]]]]:
        for digest, text in self._texts_by_digest.items():
            occurrences_by_file: dict[int, list[_Occurrence]] = {}
            for occurrence in self._occurrences_by_digest[digest]:
                occurrences_by_file.setdefault(occurrence.file_index, []).append(occurrence)
            yield text, occurrences_by_file

    def find_duplicates(self) -> dict[int, list[DuplicateSentence]]:
        """Return, by file index, the sentences that repeat an earlier one in the same file."""
        duplicates_by_file: dict[int, list[DuplicateSentence]] = {}
        for text, occurrences_by_file in self._iterate_duplicate_groups():
            for file_index, occurrences in occurrences_by_file.items():
                first_occurrence_by_hash = _find_first_occurrences(occurrences)
                for occurrence in occurrences[1:]:
                    original = first_occurrence_by_hash[occurrence.text_hash]
                    duplicate = _create_duplicate(
                        occurrence, occurrences[0] if original is occurrence else original, text
                    )
                    duplicates_by_file.setdefault(file_index, []).append(duplicate)
        return duplicates_by_file

    def find_file_overlaps(self, file_names: list[str]) -> list[FileOverlap]:
        """Return the common sentences of each ordered pair of files that has any."""
        duplicates_by_pair: dict[tuple[int, int], list[DuplicateSentence]] = {}
        for text, occurrences_by_file in self._iterate_duplicate_groups():
            for file_index, other_file_index in permutations(occurrences_by_file, 2):
                first_occurrence_by_hash, first_occurrence = (
                    _find_first_occurrences(occurrences_by_file[other_file_index]),
                    occurrences_by_file[other_file_index][0],
                )
                duplicates_by_pair.setdefault((file_index, other_file_index), []).extend(
                    _create_duplicate(
                        occurrence,
                        first_occurrence_by_hash.get(occurrence.text_hash, first_occurrence),
                        text,
                    )
                    for occurrence in occurrences_by_file[file_index]
                )
        return [
            FileOverlap(
                file_names[file_index],
                file_names[other_file_index],
                *count_exact_and_near_duplicates(duplicates),
                duplicates,
            )
            for (file_index, other_file_index), duplicates in sorted(duplicates_by_pair.items())
        ]


def count_exact_and_near_duplicates(duplicates: list[DuplicateSentence]) -> tuple[int, int]:
    """Return the counts of exact duplicates and of those that differ in case or spacing."""
    exact_count = sum(duplicate.exact for duplicate in duplicates)
    return exact_count, len(duplicates) - exact_count


def _find_first_occurrences(occurrences: list[_Occurrence]) -> dict[int, _Occurrence]:
    return {occurrence.text_hash: occurrence for occurrence in reversed(occurrences)}


def _create_duplicate(
    occurrence: _Occurrence, original: _Occurrence, text: str
) -> DuplicateSentence:
    is_exact, has_same_labels = (
        occurrence.text_hash == original.text_hash,
        occurrence.labels_hash == original.labels_hash,
    )
    return DuplicateSentence(
        occurrence.location, original.location, text, is_exact, has_same_labels
    )
