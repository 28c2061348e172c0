"""The trained scorer, which predicts each candidate's probability and whether a span is present.

It is an ensemble of small networks whose logits are averaged. `compute_logits` runs on numpy here
and on torch in `fitting/`, so inference and training share one implementation.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load_file

from spanferry.core.arrays import FloatArray, compute_start_offsets, softmax
from spanferry.projection.candidates import MAX_CANDIDATES
from spanferry.projection.features import SpanFeatures

DEFAULT_WEIGHTS_PATH = Path(__file__).with_name("scorer.safetensors")
_SPANS_PER_BATCH = 64
_BASE_SCORE_WEIGHT = 8  # the networks learn a residual on top of the heuristic candidate score


class ScorerBatch(NamedTuple):
    """The features of many spans; candidates are padded to [spans, MAX_CANDIDATES]."""

    span_features: Any
    word_features: Any
    word_span_indices: Any  # the span of each row of `word_features`
    candidate_features: Any
    first_row_indices: Any
    last_row_indices: Any
    padding_mask: Any  # added to the logits: 0 for a candidate, -1e4 for padding


def collate_features(spans: Sequence[SpanFeatures]) -> ScorerBatch:
    """Pad and stack the features of `spans` for `compute_logits`."""
    word_counts = np.array([len(span.word_features) for span in spans])
    candidate_features = np.zeros(
        (len(spans), MAX_CANDIDATES, spans[0].candidate_features.shape[1]), np.float32
    )
    boundary_row_indices = np.full((2, len(spans), MAX_CANDIDATES), 2)
    padding = np.full((len(spans), MAX_CANDIDATES), -1e4, np.float32)
    for index, span in enumerate(spans):
        candidate_count = len(span.first_row_indices)
        candidate_features[index, :candidate_count] = span.candidate_features
        boundary_row_indices[:, index, :candidate_count] = (
            span.first_row_indices,
            span.last_row_indices,
        )
        padding[index, :candidate_count] = 0
    boundary_row_indices += compute_start_offsets(word_counts)[:, None]
    return ScorerBatch(
        np.stack([span.span_features for span in spans]),
        np.concatenate([span.word_features for span in spans]),
        np.repeat(np.arange(len(spans)), word_counts),
        candidate_features,
        boundary_row_indices[0],
        boundary_row_indices[1],
        padding,
    )


def compute_logits(weights: Mapping[str, Any], batch: ScorerBatch, xp: Any = np) -> tuple[Any, Any]:
    """Return each candidate's logit, and the log odds that each span is among its candidates.

    `xp` is the array module: numpy or torch.
    """

    def apply_linear(name: str, values: Any) -> Any:
        return values @ weights[name] + weights[f"{name}.bias"]

    first_row_indices, last_row_indices = batch.first_row_indices, batch.last_row_indices
    span_states = apply_linear("span", batch.span_features).clip(0)
    word_states = (
        apply_linear("word", batch.word_features)
        + apply_linear("span_to_word", span_states)[batch.word_span_indices]
    ).clip(0)
    context_states = xp.concatenate(
        [xp.roll(word_states, 1, 0), word_states, xp.roll(word_states, -1, 0)], 1
    )
    word_states = word_states + apply_linear("context", context_states).clip(0)
    prefix_sums = apply_linear("inside", word_states).cumsum(0)
    range_sums = prefix_sums[last_row_indices] - prefix_sums[first_row_indices - 1]
    widths = xp.asarray(last_row_indices - first_row_indices + 1, dtype=xp.float32)
    start_context = xp.concatenate([xp.roll(word_states, 1, 0), word_states], 1)
    end_context = xp.concatenate([word_states, xp.roll(word_states, -1, 0)], 1)
    hidden = (
        apply_linear("start", start_context)[first_row_indices]
        + apply_linear("end", end_context)[last_row_indices]
        + range_sums[..., 1:] / widths[..., None]
        + apply_linear("candidate", batch.candidate_features)
        + apply_linear("span_to_candidate", span_states)[:, None]
    ).clip(0)
    scores = (
        apply_linear("score", hidden)[..., 0]
        + range_sums[..., 0]
        + batch.padding_mask
        + _BASE_SCORE_WEIGHT * batch.candidate_features[..., 0]
    )
    attention_weights = xp.exp(scores - xp.amax(scores, 1)[:, None])
    pooled_states = (attention_weights[:, None] @ hidden)[:, 0] / attention_weights.sum(1)[:, None]
    return scores, apply_linear("found", apply_linear("summary", pooled_states).clip(0))[:, 0]


class SpanScorer:
    """The ensemble in `weights`, by default the bundled one. Keys are `<network>/<weight>`."""

    def __init__(self, weights: Mapping[str, FloatArray] | None = None) -> None:
        self._weights_by_network: dict[str, dict[str, FloatArray]] = {}
        for key, value in sorted((weights or load_file(DEFAULT_WEIGHTS_PATH)).items()):
            network, name = key.split("/")
            self._weights_by_network.setdefault(network, {})[name] = value.astype(np.float32)

    def __call__(self, spans: Sequence[SpanFeatures]) -> list[FloatArray]:
        """Return each span's candidate probabilities. 1 - their sum is P(span is absent)."""
        probabilities: list[FloatArray] = []
        for batch_start in range(0, len(spans), _SPANS_PER_BATCH):
            batch_spans = spans[batch_start : batch_start + _SPANS_PER_BATCH]
            batch = collate_features(batch_spans)
            network_logits = [
                compute_logits(weights, batch) for weights in self._weights_by_network.values()
            ]
            scores, presence_log_odds = (
                np.mean(logits, axis=0) for logits in zip(*network_logits, strict=True)
            )
            batch_probabilities = (
                softmax(scores, 1) * (0.5 + 0.5 * np.tanh(presence_log_odds / 2))[:, None]
            )
            probabilities += [
                row[: len(span.first_row_indices)]
                for row, span in zip(batch_probabilities, batch_spans, strict=True)
            ]
        return probabilities
