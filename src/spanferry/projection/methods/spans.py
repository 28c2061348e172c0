"""The default method: score whole candidate spans."""

from collections.abc import Sequence
from copy import copy
from typing import ClassVar

from spanferry.align.aligner import Aligner
from spanferry.align.matrices import AlignmentByPair
from spanferry.execution.batching import batch_indices
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.threads import map_in_threads
from spanferry.projection.boundary_priors import apply_boundary_priors
from spanferry.projection.consistency import apply_corpus_consistency
from spanferry.projection.decoder import CandidateDistribution, SpanAssignment, decode_jointly
from spanferry.projection.features import ProjectionInput, ShardFeatureExtractor, SpanFeatures
from spanferry.projection.lexicon_constraints import apply_lexicon_constraints
from spanferry.projection.methods.protocol import ShardContext
from spanferry.projection.options import ProjectionOptions
from spanferry.projection.repeated_names import disambiguate_repeated_names
from spanferry.projection.scorer import SpanScorer
from spanferry.projection.tokenized_pair import TokenizedPair

_SPANS_PER_BATCH = 256


class SpansMethod:
    """The method that scores candidate target spans, then decodes each pair's spans jointly."""

    origin: ClassVar[str] = "model"
    supported_options: ClassVar[frozenset[str]] = frozenset({"encoder", "layer", "lexicon"})

    def __init__(self, options: ProjectionOptions) -> None:
        self._lexicon = options.lexicon
        self._uses_default_layer = options.layer is None
        self._scorer = SpanScorer()

    def assign_spans(
        self, pairs: Sequence[TokenizedPair], context: ShardContext
    ) -> list[list[SpanAssignment]]:
        """Score each distinct input once. Pairs with events also get the boundary priors."""
        projection_inputs = [*dict.fromkeys(pair.projection_input for pair in pairs)]
        event_inputs = [
            *dict.fromkeys(pair.event_projection_input for pair in pairs if pair.source.events)
        ]
        aligner = context.load_aligner()
        if event_inputs and self._uses_default_layer:
            aligner = _create_event_aligner(aligner)
        alignments = context.compute_alignments(pairs, aligner)
        scores = score_spans(projection_inputs, alignments, self._scorer, aligner.execution)
        scores_by_input = dict(zip(projection_inputs, scores, strict=True))
        event_scores = apply_boundary_priors(
            event_inputs, [scores_by_input[item.projection_input] for item in event_inputs]
        )
        scores_by_event_input = dict(zip(event_inputs, event_scores, strict=True))
        return [
            self._decode_pair(
                pair,
                scores_by_event_input[pair.event_projection_input]
                if pair.source.events
                else scores_by_input[pair.projection_input],
            )
            for pair in pairs
        ]

    def _decode_pair(
        self, pair: TokenizedPair, distributions: Sequence[CandidateDistribution]
    ) -> list[SpanAssignment]:
        if self._lexicon is not None:
            distributions = apply_lexicon_constraints(distributions, pair, self._lexicon)
        return decode_jointly(pair.projection_input[1], distributions)


def _create_event_aligner(aligner: Aligner) -> Aligner:
    """Return a copy that uses at least two thirds of the encoder's layers.

    Unlike names, verbs and pronouns have little string similarity to their translations.
    """
    event_aligner = copy(aligner)
    event_aligner.layer = max(aligner.layer, 2 * aligner.encoder.manifest.layer_count // 3)
    return event_aligner


def score_spans(
    projection_inputs: Sequence[ProjectionInput],
    alignments: AlignmentByPair,
    scorer: SpanScorer,
    execution: ExecutionOptions,
) -> list[list[CandidateDistribution]]:
    """Return the candidate distribution of each span of each input, using shard statistics."""
    extract_features = ShardFeatureExtractor(
        disambiguate_repeated_names(alignments, projection_inputs), projection_inputs
    )

    def score_batch(batch: range) -> list[list[CandidateDistribution]]:
        return compute_distributions(
            [extract_features(projection_inputs[index]) for index in batch], scorer
        )

    batches = batch_indices([len(spans) for _, spans in projection_inputs], _SPANS_PER_BATCH)
    distributions = [
        pair_distributions
        for batch in map_in_threads(score_batch, batches, execution.threads)
        for pair_distributions in batch
    ]
    return apply_corpus_consistency(projection_inputs, distributions)


def compute_distributions(
    features: Sequence[Sequence[SpanFeatures]], scorer: SpanScorer
) -> list[list[CandidateDistribution]]:
    """Return the scorer's distribution for each span, without corpus consistency."""
    probabilities = iter(scorer([span for pair_features in features for span in pair_features]))
    return [
        [
            CandidateDistribution(
                span.candidates.starts, span.candidates.stops, next(probabilities)
            )
            for span in pair_features
        ]
        for pair_features in features
    ]
