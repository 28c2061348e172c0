"""The objectives of Dou and Neubig (2021). Monolingual text uses only mlm.

Masked language modelling (mlm) and self-training (so) share a forward pass over the separate
sides. Translation language modelling (tlm) and parallel sentence identification (psi) share one
over the concatenated sides.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spanferry.core.arrays import BoolArray, IntArray
from spanferry.pretraining.examples import PretrainingExample
from spanferry.pretraining.link_loss import assign_predicted_links, compute_link_loss
from spanferry.pretraining.network import PretrainingNetwork
from spanferry.pretraining.settings import (
    MLM,
    PARALLEL,
    PSI,
    PUBLISHED,
    SO,
    TLM,
    PretrainingSettings,
)
from spanferry.training.batching import pad_arrays

Losses = dict[str, Tensor]

# The probabilities that a subword selected for prediction is replaced by the mask token or by a
# random token. The remaining selected subwords are unchanged.
_MASK_PROBABILITY, _RANDOM_TOKEN_PROBABILITY = 0.8, 0.1


def sample_mask_positions(
    text_mask: BoolArray, probability: float, rng: np.random.Generator
) -> BoolArray:
    """Select each true position of `text_mask` with `probability`, and always at least one."""
    samples = np.where(text_mask, rng.random(text_mask.shape), np.inf)
    prediction_mask: BoolArray = (samples < probability) | (samples == samples.min())
    return prediction_mask


class PretrainingObjectives:
    """The loss functions. All of their sampling uses the `rng` argument."""

    def __init__(
        self, network: PretrainingNetwork, settings: PretrainingSettings, layers: Sequence[int]
    ) -> None:
        """Select the forward passes for `settings.objectives`. The link loss is over `layers`."""
        self._network, self._settings, self._layers = network, settings, layers
        self._enabled_objectives = enabled_objectives = set(settings.objectives)
        tokenizer = network.sequence_tokenizer
        self._prefix_ids, self._suffix_ids = tokenizer.prefix_ids, tokenizer.suffix_ids
        self._mask_id: int = tokenizer.tokenizer.mask_token_id
        non_special_ids = np.setdiff1d(
            network.embeddings.ids.cpu().numpy(), tokenizer.tokenizer.all_special_ids
        )
        self._replacement_ids = (
            non_special_ids if len(non_special_ids) else np.array([self._mask_id])
        )
        available_passes = (
            (self.compute_separate_losses, {MLM, SO}),
            (self.compute_concatenated_losses, {TLM, PSI}),
        )
        self.forward_passes = [
            forward_pass
            for forward_pass, objectives in available_passes
            if objectives & enabled_objectives
        ]

    def compute_separate_losses(
        self, batch: Sequence[PretrainingExample], rng: np.random.Generator
    ) -> Losses:
        """Return the masked language modelling and self-training losses."""
        sides = [side for example in batch for side in example.subword_ids]
        sequences = [self._add_special_tokens(side) for side in sides]
        use_published_loss = self._settings.self_training == PUBLISHED
        if (
            SO in self._enabled_objectives
            and use_published_loss
            and self._settings.task == PARALLEL
        ):
            batch = self._predict_links(batch, sequences)
        states, losses = self._encode_with_masking(sequences, MLM, rng)
        if SO in self._enabled_objectives:
            link_losses = [
                compute_link_loss(example, source, target, use_published_loss)
                for layer in self._layers
                for example, source, target in self._split_pair_states(batch, states[layer])
            ]
            losses[SO] = torch.stack(link_losses).mean()
        return losses

    def compute_concatenated_losses(
        self, batch: Sequence[PretrainingExample], rng: np.random.Generator
    ) -> Losses:
        """Return the translation language modelling and parallel sentence identification losses."""
        sources, targets = zip(*(example.subword_ids for example in batch), strict=True)
        # A negative pair uses the target of the next example, which has a similar length.
        target_indices = np.arange(len(batch))
        if PSI in self._enabled_objectives:
            target_indices = (target_indices + (rng.permutation(len(batch)) % 2)) % len(batch)
        sequences = []
        for source, target_index in zip(sources, target_indices, strict=True):
            first_side, second_side = (source, targets[target_index])[:: rng.choice([1, -1])]
            sequences.append(
                np.array([*self._add_special_tokens(first_side), *second_side, *self._suffix_ids])
            )
        states, losses = self._encode_with_masking(sequences, TLM, rng)
        if PSI in self._enabled_objectives:
            is_parallel = [
                targets[target_index] == true_target
                for target_index, true_target in zip(target_indices, targets, strict=True)
            ]
            logits = self._network.pair_classifier(states[-1][:, 0]).squeeze(1).float()
            labels = self._network.to_tensor(is_parallel).float()
            losses[PSI] = functional.binary_cross_entropy_with_logits(logits, labels)
        return losses

    def _add_special_tokens(self, ids: Sequence[int]) -> IntArray:
        return np.array([*self._prefix_ids, *ids, *self._suffix_ids])

    def _encode_with_masking(
        self, sequences: Sequence[IntArray], objective: str, rng: np.random.Generator
    ) -> tuple[list[Tensor], Losses]:
        """Return the hidden states, and the masked subword loss if `objective` is enabled."""
        network, padded_ids = self._network, pad_arrays(sequences)
        if objective not in self._enabled_objectives:
            return network(sequences, np.zeros(padded_ids.shape, bool))[0], {}
        text_mask = pad_arrays([np.ones(len(ids), bool) for ids in sequences])
        text_mask &= ~np.isin(padded_ids, [*self._prefix_ids, *self._suffix_ids])
        prediction_mask = sample_mask_positions(text_mask, self._settings.mask_share, rng)
        original_ids, samples = padded_ids[prediction_mask], rng.random(prediction_mask.sum())
        random_ids = rng.choice(self._replacement_ids, len(original_ids))
        padded_ids[prediction_mask] = np.select(
            [samples < _MASK_PROBABILITY, samples < _MASK_PROBABILITY + _RANDOM_TOKEN_PROBABILITY],
            [self._mask_id, random_ids],
            original_ids,
        )
        masked_sequences = [row[: len(ids)] for row, ids in zip(padded_ids, sequences, strict=True)]
        states, logits = network(masked_sequences, prediction_mask)
        target_row_indices = network.embeddings.row_index_by_id[network.to_tensor(original_ids)]
        return states, {objective: functional.cross_entropy(logits.float(), target_row_indices)}

    def _split_pair_states(
        self, batch: Sequence[PretrainingExample], states: Tensor
    ) -> list[tuple[PretrainingExample, Tensor, Tensor]]:
        """Return (example, source states, target states) for each pair, without special tokens."""
        side_states = iter(states[:, len(self._prefix_ids) :].float().unbind())
        return [
            (
                example,
                next(side_states)[: len(example.subword_ids[0])],
                next(side_states)[: len(example.subword_ids[1])],
            )
            for example in batch
        ]

    def _predict_links(
        self, batch: Sequence[PretrainingExample], sequences: Sequence[IntArray]
    ) -> list[PretrainingExample]:
        """Return `batch` with the links that the encoder predicts without masking or dropout."""
        network, was_training = self._network, self._network.training
        empty_mask = np.zeros(pad_arrays(sequences).shape, bool)
        with torch.no_grad():
            states, _ = network.eval()(sequences, empty_mask)
        network.train(was_training)
        return [
            assign_predicted_links(*pair)
            for pair in self._split_pair_states(batch, states[max(self._layers)])
        ]
