"""The order of items in each review queue."""

import hashlib
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from spanferry.core.arrays import BoolArray, FloatArray, IntArray
from spanferry.core.errors import UsageError
from spanferry.core.records import Record
from spanferry.core.validation import check_seed
from spanferry.lexicon.normalization import normalize_form
from spanferry.review.decisions import DISAGREEMENT_QUEUE, RANDOM_QUEUE
from spanferry.review.items import ReviewItem, get_item_form, get_target_form

NO_GROUP = -1  # the group ID of an item whose answer is never propagated


class ItemTable(NamedTuple):
    """Per-item features for ordering the queues. Each array has one element per item."""

    error_probabilities: FloatArray
    duplicate_counts: IntArray  # the number of records with the same pair and span
    is_placed: BoolArray
    is_reviewable: BoolArray
    source_group_ids: IntArray  # identifies the source form and label
    form_group_ids: IntArray  # identifies the source form, label and target form
    sample_hashes: IntArray  # content hashes, so that a sample is stable under reprojection


class ItemTableBuilder:
    """An incremental builder of an `ItemTable`."""

    def __init__(self) -> None:
        self._rows: list[tuple[float, bool, bool, int, int, int]] = []
        self._group_ids: dict[Hashable, int] = {}
        self.duplicate_counts: list[int] = []

    def add_item(self, pair_key: str, record: Record, item: ReviewItem) -> int:
        """Append `item`, and return its index."""
        source_group_key = normalize_form(get_item_form(record, item)), item.reference_span.label
        form_group_key = (
            source_group_key,
            item.label,
            normalize_form(get_target_form(record, item.labeled_range)),
        )
        group_ids = [
            self._group_ids.setdefault(key, len(self._group_ids))
            # Event spans are not grouped: translations of verbs and pronouns depend on context.
            if item.is_reviewable and not record.flags and not item.roles
            else NO_GROUP
            for key in (source_group_key, form_group_key)
        ]
        sample_hash = hashlib.blake2b(f"{pair_key}{item.key}".encode(), digest_size=7).digest()
        self._rows.append(
            (
                item.error_probability,
                bool(item.span),
                item.is_reviewable,
                group_ids[0],
                group_ids[1],
                int.from_bytes(sample_hash),
            )
        )
        self.duplicate_counts.append(1)
        return len(self._rows) - 1

    def build_table(self) -> ItemTable:
        """Return the table of all added items."""
        rows = np.array(self._rows, "f8,?,?,i4,i4,i8")
        error_probabilities, *other_columns = (
            rows[f"f{column_index}"].copy() for column_index in range(6)
        )
        return ItemTable(
            error_probabilities, np.array(self.duplicate_counts, np.int32), *other_columns
        )


def compute_expected_gain(table: ItemTable) -> FloatArray:
    """Return the expected number of errors that an answer for each item corrects.

    In each form group, the item with the highest gain is also credited with the other mentions,
    to which its answer can be propagated. Many errors are specific to one sentence, so a group
    of n mentions is weighted as sqrt(n) mentions.
    """
    gains: FloatArray = table.error_probabilities * table.duplicate_counts
    grouped_indices = np.flatnonzero(table.form_group_ids != NO_GROUP)
    grouped_indices = grouped_indices[np.argsort(-gains[grouped_indices], kind="stable")]
    _, first_indices, group_indices, group_sizes = np.unique(
        table.form_group_ids[grouped_indices], True, True, True
    )
    group_gains = np.bincount(group_indices, gains[grouped_indices]) / np.sqrt(group_sizes)
    gains[grouped_indices[first_indices]] = np.maximum(
        gains[grouped_indices[first_indices]], group_gains
    )
    return gains


def order_items(
    table: ItemTable, queue: str, seed: int = 0, disagreement_mask: BoolArray | None = None
) -> IntArray:
    """Return the item indices of `queue` in order.

    `disagreement_mask` selects the items of the disagreement queue.
    """
    if queue not in (RANDOM_QUEUE, DISAGREEMENT_QUEUE):
        item_indices = np.argsort(-compute_expected_gain(table), kind="stable")
        return item_indices[table.is_reviewable[item_indices]]
    # Multiplying by a random odd number permutes the hashes. The relative order of two items
    # does not depend on which other items exist.
    multiplier = np.random.default_rng(seed).integers(1 << 62, dtype=np.uint64) * np.uint64(2) + 1
    item_indices = np.argsort(table.sample_hashes.astype(np.uint64) * multiplier, kind="stable")
    is_included = (
        table.is_placed
        if disagreement_mask is None or queue == RANDOM_QUEUE
        else disagreement_mask & table.is_reviewable
    )
    return item_indices[is_included[item_indices]]


def parse_budget(budget: int | str | None, queue_size: int) -> int | None:
    """Convert `budget`, a count or a percentage of `queue_size` such as "10%", to a count."""
    if budget is None:
        return None
    text = str(budget).strip()
    try:
        if text.endswith("%") and 0 < (percentage := float(text[:-1])) <= 100:
            return max(1, round(percentage * queue_size / 100))
        if int(text) > 0:
            return int(text)
    except ValueError:
        pass
    raise UsageError(
        f"`budget` must be a positive span count or a percentage, such as 200 or 10%; got {text}.",
        code="invalid_value",
    )


def validate_budget_and_seed(budget: int | str | None, seed: int) -> None:
    """Raise UsageError if `budget` or `seed` is invalid."""
    parse_budget(budget, 0)
    check_seed(seed)
