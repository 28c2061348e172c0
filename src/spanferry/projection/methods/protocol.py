"""The interface that every projection method implements."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from spanferry.align.aligner import Aligner
from spanferry.align.matrices import AlignmentByPair
from spanferry.align.similarity import SentencePair, SubwordSequencePair
from spanferry.core.diagnostics import Diagnostics
from spanferry.projection.decoder import SpanAssignment
from spanferry.projection.options import ProjectionOptions
from spanferry.projection.tokenized_pair import TokenizedPair


@dataclass(frozen=True)
class ShardContext:
    """The state that the pairs of one shard share.

    Attributes:
        load_aligner: returns the aligner, and loads its encoder on the first call.
        subwords: the subwords of every parallel pair of the shard, including pairs without
            spans. Empty if the shard needs no encoder.
        diagnostics: receives warnings, unless it is None.
    """

    load_aligner: Callable[[], Aligner]
    subwords: Mapping[SentencePair, SubwordSequencePair]
    diagnostics: Diagnostics | None

    def compute_alignments(
        self, pairs: Sequence[TokenizedPair], aligner: Aligner
    ) -> AlignmentByPair:
        """Return the alignment matrices of `pairs`, using the statistics of the whole shard."""
        return aligner.study(self.subwords, (pair.words for pair in pairs), self.diagnostics)


class ProjectionMethod(Protocol):
    """A strategy for assigning source spans to target word ranges."""

    origin: ClassVar[str]  # the `Span.origin` of its spans
    supported_options: ClassVar[frozenset[str]]  # the method-specific parameters that it accepts

    def __init__(self, options: ProjectionOptions) -> None:
        """Raise UsageError if a supported option has an invalid value. Load no model."""

    def assign_spans(
        self, pairs: Sequence[TokenizedPair], context: ShardContext
    ) -> list[list[SpanAssignment]]:
        """Return, for each pair in order, one assignment for each projectable span.

        `pairs` is not empty, and each pair has words on both sides and at least one span.
        """
