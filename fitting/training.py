"""Fitting one of the scorer's networks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from pair_examples import OMITTED

from spanferry.core.arrays import FloatArray
from spanferry.core.records import Range
from spanferry.projection.features import SpanFeatures
from spanferry.projection.scorer import ScorerBatch, collate_features, compute_logits

_SPAN_SIZE, _WORD_SIZE, _HIDDEN_SIZE = 24, 48, 64
_EPOCHS, _LEARNING_RATE, _WEIGHT_DECAY, _DROPOUT = 6, 4e-3, 0.05, 0.3
_LABEL_NOISE = 0.002  # bounds the loss of a wrong gold span
_MISSED_LABEL_WEIGHT = 0.6  # probability that an unlabelled span is present anyway
_BATCH_SIZE = 96
_ABSENT_TARGET, _UNLABELLED_TARGET = -1, -2


@dataclass(frozen=True)
class SpanExample:
    """One source span with its gold target range, as in `PairExample.answers`."""

    features: SpanFeatures
    answer: Range | None
    weight: float

    def get_target_index(self) -> int:
        """Return the correct candidate's index, _ABSENT_TARGET or _UNLABELLED_TARGET."""
        if self.answer is None:
            return _UNLABELLED_TARGET
        candidates = self.features.candidates
        exact_indices = np.flatnonzero(
            (candidates.starts == self.answer[0]) & (candidates.stops == self.answer[1])
        )
        if len(exact_indices):
            return int(exact_indices[0])
        # An answer that overlaps the best candidate is present, although no candidate equals it.
        overlaps_best = (
            candidates.starts[0] < self.answer[1] and self.answer[0] < candidates.stops[0]
        )
        return _UNLABELLED_TARGET if overlaps_best and self.answer != OMITTED else _ABSENT_TARGET


def _initialize_weights(sample: ScorerBatch) -> dict[str, torch.Tensor]:
    shapes_by_name = {
        "span": (sample.span_features.shape[1], _SPAN_SIZE),
        "word": (sample.word_features.shape[1], _WORD_SIZE),
        "span_to_word": (_SPAN_SIZE, _WORD_SIZE),
        "context": (3 * _WORD_SIZE, _WORD_SIZE),
        "inside": (_WORD_SIZE, _HIDDEN_SIZE + 1),
        "start": (2 * _WORD_SIZE, _HIDDEN_SIZE),
        "end": (2 * _WORD_SIZE, _HIDDEN_SIZE),
        "candidate": (sample.candidate_features.shape[2], _HIDDEN_SIZE),
        "span_to_candidate": (_SPAN_SIZE, _HIDDEN_SIZE),
        "score": (_HIDDEN_SIZE, 1),
        "summary": (_HIDDEN_SIZE, _SPAN_SIZE),
        "found": (_SPAN_SIZE, 1),
    }
    weights = {
        name: torch.randn(shape) * 0.5 / shape[0] ** 0.5 for name, shape in shapes_by_name.items()
    }
    weights |= {f"{name}.bias": torch.zeros(shape[1]) for name, shape in shapes_by_name.items()}
    return {name: tensor.requires_grad_() for name, tensor in weights.items()}


def _compute_loss(
    scores: torch.Tensor, presence_logits: torch.Tensor, targets: torch.Tensor
) -> torch.Tensor:
    presence = torch.sigmoid(presence_logits)
    target_probability = scores.softmax(1).gather(1, targets.clamp(min=0)[:, None])[:, 0]
    likelihood = torch.where(
        targets >= 0,
        presence * (target_probability + _LABEL_NOISE),
        torch.sigmoid(-presence_logits),
    )
    # Without a gold span, either the translation omits it or the annotator missed it.
    likelihood = likelihood + _MISSED_LABEL_WEIGHT * presence * (targets == _UNLABELLED_TARGET)
    return -torch.log(likelihood + 1e-6)


def train_network(examples: Sequence[SpanExample], seed: int) -> dict[str, FloatArray]:
    """Train one network on `examples`, and return its weights."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    targets = torch.tensor([example.get_target_index() for example in examples])
    example_weights = torch.tensor([example.weight for example in examples])
    weights = _initialize_weights(collate_features([examples[0].features]))
    optimizer = torch.optim.AdamW(weights.values(), weight_decay=_WEIGHT_DECAY, fused=True)
    step_count = max(1, len(examples) // _BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, _LEARNING_RATE, _EPOCHS * step_count, pct_start=0.1
    )
    for _ in range(_EPOCHS):
        for indices in np.array_split(rng.permutation(len(examples)), step_count):
            batch_indices = indices.tolist()
            batch = ScorerBatch(
                *map(
                    torch.from_numpy,
                    collate_features([examples[i].features for i in batch_indices]),
                )
            )
            # Apply dropout only to the source span's features, which overfit most easily.
            batch = batch._replace(
                span_features=torch.dropout(batch.span_features, _DROPOUT, train=True)
            )
            losses = _compute_loss(*compute_logits(weights, batch, torch), targets[batch_indices])
            optimizer.zero_grad()
            (losses * example_weights[batch_indices]).mean().backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            schedule.step()
    return {name: tensor.detach().numpy() for name, tensor in weights.items()}
