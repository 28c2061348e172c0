"""Disambiguation of a name that also occurs inside a longer one: Nigeria and Bank of Nigeria.

Early encoder layers align identical words in order, so they swap the two occurrences when the
translation reorders them. The occurrence closer to the longer name's other words belongs to it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from spanferry.align.matrices import AlignmentByPair, AlignmentMatrices
from spanferry.align.similarity import Words
from spanferry.align.statistical import LinkProbabilities
from spanferry.core.records import Range
from spanferry.projection.features import ProjectionInput
from spanferry.text.normalization import fold_case

_MIN_DISTANCE_MARGIN_WORDS = 1  # the reduction in mean distance that a swap requires


def disambiguate_repeated_names(
    alignments: AlignmentByPair, projection_inputs: Sequence[ProjectionInput]
) -> AlignmentByPair:
    """Return `alignments` with the rows of wrongly ordered repeated names swapped."""
    updated_alignments = dict(alignments)
    for pair, spans in projection_inputs:
        source, target = pair
        for standalone_indices, nested_indices, remaining_indices in _find_repeated_names(
            source, spans
        ):
            alignment = updated_alignments[pair].alignment
            target_indices = [
                int(alignment.forward[source_indices].sum(axis=0).argmax())
                for source_indices in (standalone_indices, nested_indices)
            ]
            # Weight by word length: long words locate the name better than words such as "of".
            links = LinkProbabilities(
                alignment.forward[remaining_indices], alignment.backward[remaining_indices]
            ).compute_geometric_mean()
            weights = (
                np.array([len(source[source_index]) ** 2 for source_index in remaining_indices])
                @ links
            )
            swapped_distance, current_distance = (
                np.abs(np.arange(len(target)) - np.c_[target_indices]) @ weights
            )
            is_same_word = fold_case(target[target_indices[0]]) == fold_case(
                target[target_indices[1]]
            )
            if (
                is_same_word
                and current_distance - swapped_distance > _MIN_DISTANCE_MARGIN_WORDS * weights.sum()
            ):
                updated_alignments[pair] = _swap_source_rows(
                    updated_alignments[pair], standalone_indices, nested_indices
                )
    return updated_alignments


def _find_repeated_names(words: Words, spans: Sequence[Range]) -> Iterator[tuple[list[int], ...]]:
    """Yield the word indices of a span, its copy in a longer span, and that span's other words."""
    spans_by_first_word: dict[str, list[Range]] = {}
    for span in spans:
        spans_by_first_word.setdefault(words[span[0]], []).append(span)
    for start, stop in spans:
        for index in range(start, stop):
            for name_start, name_stop in spans_by_first_word.get(words[index], ()):
                nested_range = range(index, index + name_stop - name_start)
                is_nested = nested_range.stop <= stop and len(nested_range) < stop - start
                is_disjoint = name_stop <= start or stop <= name_start
                if (
                    is_nested
                    and is_disjoint
                    and words[name_start:name_stop] == words[index : nested_range.stop]
                ):
                    yield (
                        [*range(name_start, name_stop)],
                        [*nested_range],
                        [*range(start, index), *range(nested_range.stop, stop)],
                    )


def _swap_source_rows(
    matrices: AlignmentMatrices, first_indices: list[int], second_indices: list[int]
) -> AlignmentMatrices:
    similarity, alignment = matrices.similarity, matrices.alignment
    row_indices = np.arange(len(similarity.cosine))
    row_indices[first_indices], row_indices[second_indices] = second_indices, first_indices
    return replace(
        matrices,
        similarity=replace(
            similarity,
            cosine=similarity.cosine[row_indices],
            forward=similarity.forward[row_indices],
            backward=similarity.backward[row_indices],
        ),
        alignment=LinkProbabilities(
            alignment.forward[row_indices], alignment.backward[row_indices]
        ),
    )
