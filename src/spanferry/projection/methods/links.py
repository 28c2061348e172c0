"""The classic method: project a span onto the range that covers its linked target words."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from spanferry.core.records import Range
from spanferry.core.validation import check_range
from spanferry.formats.links import Link
from spanferry.projection.decoder import CandidateDistribution, SpanAssignment, decode_greedily
from spanferry.projection.methods.protocol import ShardContext
from spanferry.projection.options import ProjectionOptions
from spanferry.projection.tokenized_pair import TokenizedPair


class LinksMethod:
    """The method that assigns spans by word links, from the caller or else from the aligner."""

    origin: ClassVar[str] = "links"
    supported_options: ClassVar[frozenset[str]] = frozenset(
        {"encoder", "layer", "links", "max_gap"}
    )

    def __init__(self, options: ProjectionOptions) -> None:
        check_range(options.max_gap, "max_gap", 0)
        self._max_gap = options.max_gap

    def assign_spans(
        self, pairs: Sequence[TokenizedPair], context: ShardContext
    ) -> list[list[SpanAssignment]]:
        """Assign by each pair's links. Either all `pairs` have links, or all are aligned here."""
        if pairs[0].links is None:
            aligner = context.load_aligner()
            alignments = context.compute_alignments(pairs, aligner)
            pair_links = (aligner.extract_links(alignments[pair.words]) for pair in pairs)
        else:
            pair_links = (pair.links or [] for pair in pairs)
        return [
            _assign_by_links(pair.projection_input[1], links, self._max_gap)
            for pair, links in zip(pairs, pair_links, strict=True)
        ]


def _assign_by_links(
    spans: Sequence[Range], links: Iterable[Link], max_gap: int | None
) -> list[SpanAssignment]:
    """Assign each span to the range from its first to its last linked target word.

    With `max_gap`, use the longest run of linked words that has no gap above `max_gap` words.
    The confidence is the fraction of the words in both ranges that have a link to the other range.
    """
    targets_by_source = defaultdict(set)
    for source_index, target_index in links:
        targets_by_source[source_index].add(target_index)
    distributions = []
    for start, stop in spans:
        target_indices = np.array(
            sorted({j for i in range(start, stop) for j in targets_by_source[i]}), int
        )
        if not len(target_indices):
            distributions.append(CandidateDistribution(target_indices, target_indices, np.zeros(0)))
            continue
        if max_gap is not None:
            target_indices = max(
                np.split(target_indices, np.flatnonzero(np.diff(target_indices) > max_gap + 1) + 1),
                key=len,
            )
        linked_word_count = len(target_indices) + sum(
            not targets_by_source[i].isdisjoint(target_indices) for i in range(start, stop)
        )
        confidence = linked_word_count / (stop - start + target_indices[-1] + 1 - target_indices[0])
        distributions.append(
            CandidateDistribution(
                target_indices[:1], target_indices[-1:] + 1, np.array([confidence])
            )
        )
    return decode_greedily(spans, distributions, allow_overlap=False)
