"""The lexicon method: search the target for each source span's known forms."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from spanferry.core.errors import UsageError
from spanferry.lexicon.cascade import generate_lookup_steps
from spanferry.lexicon.entries import Lexicon
from spanferry.lexicon.matching import SearchableSentence
from spanferry.projection.decoder import CandidateDistribution, SpanAssignment, decode_greedily
from spanferry.projection.lexicon_constraints import list_mentions
from spanferry.projection.methods.protocol import ShardContext
from spanferry.projection.options import ProjectionOptions
from spanferry.projection.tokenized_pair import TokenizedPair


class LexiconMethod:
    """The method that assigns spans to matches of the lookup cascade. It uses no encoder."""

    origin: ClassVar[str] = "lexicon"
    supported_options: ClassVar[frozenset[str]] = frozenset({"lexicon"})

    def __init__(self, options: ProjectionOptions) -> None:
        if options.lexicon is None:
            raise UsageError('`method="lexicon"` requires `lexicon`.', code="missing_parameter")
        self._lexicon = options.lexicon

    def assign_spans(
        self, pairs: Sequence[TokenizedPair], context: ShardContext
    ) -> list[list[SpanAssignment]]:
        """Look up each pair independently of the shard."""
        return [_assign_by_lexicon(pair, self._lexicon) for pair in pairs]


def _assign_by_lexicon(pair: TokenizedPair, lexicon: Lexicon) -> list[SpanAssignment]:
    """Assign each span to the first match of its lookup steps. Longer matches win conflicts."""
    sentence = SearchableSentence(pair.target.text, pair.target_char_ranges)
    distributions = []
    for source_form, label in list_mentions(pair):
        steps = generate_lookup_steps(sentence, source_form, label, lexicon, {})
        word_ranges = dict.fromkeys(
            (match.start_token, match.end_token) for _, matches in steps for match in matches
        )
        starts, stops = np.array([*word_ranges], np.int64).reshape(-1, 2).T
        descending_scores = np.minimum.accumulate(stops - starts) - np.arange(len(word_ranges)) / (
            len(word_ranges) + 1
        )
        distributions.append(CandidateDistribution(starts, stops, descending_scores))
    # Matching is binary, so the confidence is 1 for the assignment and 0 for its alternatives.
    return [
        SpanAssignment(
            assignment.word_range,
            1,
            [(word_range, 0) for word_range, _ in assignment.alternatives],
            assignment.reason,
        )
        for assignment in decode_greedily(
            pair.projection_input[1], distributions, allow_overlap=False
        )
    ]
