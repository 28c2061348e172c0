"""The CRF loss for fully or partially labelled sentences."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from spanferry.tagger.crf_decoder import compute_allowed_transitions

_MIN_RELATIVE_SCORE = -100.0  # relative to a word's highest score; prevents underflow in exp()


class Crf(nn.Module):
    """A linear-chain CRF. `transitions` has the layout of `compute_allowed_transitions`."""

    allowed_transitions: Tensor

    def __init__(self, tags: Sequence[str], scheme: str) -> None:
        super().__init__()
        self.register_buffer(
            "allowed_transitions",
            torch.from_numpy(compute_allowed_transitions(tags, scheme)),
            persistent=False,
        )
        self.transitions = nn.Parameter(torch.zeros(self.allowed_transitions.shape))

    def forward(self, scores: Tensor, allowed_tags: Tensor, lengths: Tensor) -> Tensor:
        """Return each sentence's negative log probability of the paths within `allowed_tags`.

        With one allowed tag per word, this is the standard CRF loss. A word for which all tags
        are allowed is marginalised out.
        """
        scores = scores.double()
        stacked_scores = torch.cat([scores, scores.masked_fill(~allowed_tags, -torch.inf)])
        stacked_mask = torch.cat([torch.ones_like(allowed_tags), allowed_tags])
        max_scores = stacked_scores.detach().amax(dim=2, keepdim=True)
        emissions = (stacked_scores - max_scores).clamp(
            min=_MIN_RELATIVE_SCORE
        ).exp() * stacked_mask
        log_partition, constrained_log_partition = self._compute_log_partition(
            emissions, max_scores, lengths.repeat(2)
        ).chunk(2)
        return (log_partition - constrained_log_partition).float()

    def _compute_log_partition(
        self, emissions: Tensor, max_scores: Tensor, lengths: Tensor
    ) -> Tensor:
        """Run the forward algorithm with per-word rescaling, which is faster than log space."""
        transitions = self.transitions.double().exp() * self.allowed_transitions
        tag_transitions, incoming_mass = transitions[:-1, :-1], transitions[-1, :-1]
        forward_values, scales = [], []
        for word_emissions in emissions.unbind(dim=1):
            mass = incoming_mass * word_emissions
            scales.append(mass.detach().sum(dim=1, keepdim=True))
            forward_values.append(mass / scales[-1])
            incoming_mass = forward_values[-1] @ tag_transitions
        last_word_indices = torch.arange(len(lengths), device=lengths.device), lengths - 1
        log_scales = (torch.stack(scales, dim=1).log() + max_scores).squeeze(2).cumsum(dim=1)
        return (
            torch.stack(forward_values, dim=1)[last_word_indices] @ transitions[:-1, -1]
        ).log() + log_scales[last_word_indices]
