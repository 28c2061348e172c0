"""Assignment of records to splits that have no sentence or document in common."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable

from spanferry.core.errors import InputError
from spanferry.core.records import Record
from spanferry.text.normalization import make_sentence_key


def _hash_text(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=12).digest()


class GroupSplitter:
    """A splitter that keeps groups of records together. It stores two hashes per record."""

    def __init__(self, records: Iterable[Record], by_document: bool) -> None:
        self.labels: set[str] = set()
        self._sentence_hashes: list[bytes] = []
        self._group_hashes: list[bytes] = []
        for record in records:
            self.labels.update(span.label for span in record.spans)
            self._sentence_hashes.append(
                sentence_hash := _hash_text(make_sentence_key(record.text))
            )
            # A group is a document or, for a record without one, all copies of its sentence.
            is_in_document = by_document and record.doc is not None
            self._group_hashes.append(
                _hash_text(f"\0{record.doc}") if is_in_document else sentence_hash
            )
        self.record_count = len(self._group_hashes)
        self.by_document = self._group_hashes != self._sentence_hashes

    def assign_splits(
        self, ratios: dict[str, float], seed: int, input_name: str
    ) -> list[str | None]:
        """Return each record's split name; None if another split has the same sentence."""
        group_sizes = Counter(self._group_hashes)
        if len(group_sizes) < len(ratios):
            group_type = "documents" if self.by_document else "distinct sentences"
            error_hint = (
                "Pass `by_document=False` to assign sentences individually."
                if self.by_document
                else "Add more records."
            )
            raise InputError(
                f"Cannot create {len(ratios)} splits from {len(group_sizes)} {group_type}. "
                + error_hint,
                input_name,
                code="too_few_records",
            )
        # Sorting by hash is independent of the input order and of any random number generator.
        ordered_group_hashes = sorted(
            group_sizes, key=lambda group_hash: _hash_text(f"{seed} {group_hash.hex()}")
        )
        # Assign large groups first, so that small ones can correct the imbalance. Sizes are
        # compared in steps of 2% of the records, so similar sizes stay in hash order.
        ordered_group_hashes.sort(
            key=lambda group_hash: -(group_sizes[group_hash] * 50 // self.record_count)
        )
        split_sizes = dict.fromkeys(ratios, 0)
        split_by_group = {}
        for assigned_count, group_hash in enumerate(ordered_group_hashes):
            empty_splits = [split_name for split_name in ratios if not split_sizes[split_name]]
            candidate_splits = (
                empty_splits
                if len(ordered_group_hashes) - assigned_count <= len(empty_splits)
                else list(ratios)
            )
            split_name = min(
                candidate_splits,
                key=lambda name: (split_sizes[name] + group_sizes[group_hash] / 2) / ratios[name],
            )
            split_by_group[group_hash] = split_name
            split_sizes[split_name] += group_sizes[group_hash]
        # A sentence that occurs in several splits is kept only in the one with the smallest ratio.
        splits_by_sentence: dict[bytes, set[str]] = defaultdict(set)
        for sentence_hash, group_hash in zip(
            self._sentence_hashes, self._group_hashes, strict=True
        ):
            splits_by_sentence[sentence_hash].add(split_by_group[group_hash])
        return [
            split_name
            if (split_name := split_by_group[group_hash])
            == min(splits_by_sentence[sentence_hash], key=lambda name: (ratios[name], name))
            else None
            for sentence_hash, group_hash in zip(
                self._sentence_hashes, self._group_hashes, strict=True
            )
        ]
