"""Extraction of word links from alignment matrices. Published rules are pure functions."""

from collections.abc import Callable

import numpy as np

from spanferry.align.matrices import AlignmentMatrices
from spanferry.core.arrays import BoolArray, FloatArray
from spanferry.core.errors import UsageError
from spanferry.core.validation import check_choice
from spanferry.formats.links import Link

LINK_RULES = ("combined", "softmax", "argmax", "itermax")
_DEFAULT_THRESHOLDS = {"combined": 0.35, "softmax": 0.2}
_ITERMAX_DISCOUNT = 0.9  # itermax's discount on a link of which one word is already linked


def select_argmax_links(scores: FloatArray) -> BoolArray:
    """Return a mask of the cells that are row and column maxima (Jalili Sabet et al. 2020)."""
    link_mask = np.zeros(scores.shape, bool)
    row_indices = np.arange(len(scores))
    column_indices = scores.argmax(axis=1)
    link_mask[row_indices, column_indices] = scores.argmax(axis=0)[column_indices] == row_indices
    return link_mask


def select_itermax_links(cosines: FloatArray) -> BoolArray:
    """Return the argmax links, plus a second argmax pass that favours unlinked words."""
    scores = (cosines + 1) / 2
    first_pass = select_argmax_links(scores)
    linked_word_counts = first_pass.max(axis=1, keepdims=True).astype(int) + first_pass.max(axis=0)
    second_pass: BoolArray = select_argmax_links(
        scores * np.array([1, _ITERMAX_DISCOUNT, 0])[linked_word_counts]
    ) & (linked_word_counts < 2)
    return first_pass | second_pass


def select_bidirectional_links(
    forward: FloatArray, backward: FloatArray, threshold: float
) -> BoolArray:
    """Return a mask of the cells above `threshold` in both directions (Dou and Neubig 2021)."""
    return (forward > threshold) & (backward > threshold)


def create_link_extractor(
    rule: str, threshold: float | None = None
) -> Callable[[AlignmentMatrices], list[Link]]:
    """Return a function that extracts a pair's links by `rule`, one of LINK_RULES."""
    check_choice(rule, LINK_RULES, "rule")
    if threshold is not None and rule not in _DEFAULT_THRESHOLDS:
        raise UsageError(
            '`threshold` is only valid with `rule="combined"` or `rule="softmax"`; '
            f"got `rule={rule!r}`.",
            code="conflicting_parameters",
        )
    if threshold is not None and not 0 < threshold < 1:
        raise UsageError(f"`threshold` must be in (0, 1); got {threshold}.", code="out_of_range")
    min_score = _DEFAULT_THRESHOLDS.get(rule, 0) if threshold is None else threshold

    def extract_links(matrices: AlignmentMatrices) -> list[Link]:
        similarity = matrices.similarity
        if rule == "combined":
            encoder_scores = np.sqrt(similarity.forward * similarity.backward)
            weight = 0.5 * matrices.encoder_weight
            link_mask = (
                weight * encoder_scores + (1 - weight) * matrices.alignment.compute_geometric_mean()
                > min_score
            )
        elif rule == "softmax":
            link_mask = select_bidirectional_links(
                similarity.forward, similarity.backward, min_score
            )
        else:
            link_mask = (
                select_argmax_links(similarity.cosine)
                if rule == "argmax"
                else select_itermax_links(similarity.cosine)
            )
        return [
            (source_index, target_index)
            for source_index, target_index in np.argwhere(link_mask).tolist()
        ]

    return extract_links
