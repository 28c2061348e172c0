"""The alignment loss of a sentence pair, from its subword vectors and its word links."""

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional

from spanferry.align.links import select_bidirectional_links
from spanferry.align.similarity import CENTERING_DAMPING_SUBWORDS, SOFTMAX_SCALE
from spanferry.core.arrays import compute_ragged_indices
from spanferry.pretraining.examples import PretrainingExample

_PUBLISHED_LINK_THRESHOLD = 0.001


def assign_predicted_links(
    example: PretrainingExample, source: Tensor, target: Tensor
) -> PretrainingExample:
    """Return `example` with awesome-align's links: word pairs with any linked subword pair."""
    scores = (source @ target.T).float()
    forward, backward = (scores.softmax(axis).cpu().numpy() for axis in (1, 0))
    link_mask = select_bidirectional_links(forward, backward, _PUBLISHED_LINK_THRESHOLD)
    source_word_indices, target_word_indices = (
        compute_ragged_indices(np.array(counts))[0].tolist() for counts in example.subword_counts
    )
    links = {
        (source_word_indices[source_index], target_word_indices[target_index])
        for source_index, target_index in np.argwhere(link_mask)
    }
    return replace(example, links=sorted(links))


def compute_link_loss(
    example: PretrainingExample, source: Tensor, target: Tensor, published: bool
) -> Tensor:
    """Return the alignment loss for the subword vectors `source` and `target`.

    With `published`, the loss is awesome-align's: the negative dot-product attention mass on the
    links. Otherwise it is the negative log-likelihood under the aligner's similarity. The logarithm
    keeps a gradient for linked words that are still dissimilar, as in a language that the encoder
    was not trained on.
    """
    link_mask = _build_subword_link_mask(example).to(source.device)
    if published:
        scores = (source @ target.T).float()
        forward, backward = ((scores.softmax(axis) * link_mask).sum() for axis in (1, 0))
        return -(forward / len(source) + backward / len(target))
    scores = (
        SOFTMAX_SCALE * (_center_and_normalize(source) @ _center_and_normalize(target).T).float()
    )
    return (
        _compute_negative_log_likelihood(scores, link_mask)
        + _compute_negative_log_likelihood(scores.T, link_mask.T)
    ) / 2


def _build_subword_link_mask(example: PretrainingExample) -> Tensor:
    word_link_mask = np.zeros([len(counts) for counts in example.subword_counts], bool)
    source_indices = [source_index for source_index, _ in example.links]
    target_indices = [target_index for _, target_index in example.links]
    word_link_mask[source_indices, target_indices] = True
    return torch.from_numpy(
        word_link_mask.repeat(example.subword_counts[0], 0).repeat(example.subword_counts[1], 1)
    )


def _center_and_normalize(vectors: Tensor) -> Tensor:
    """Center and normalise `vectors` as `align.similarity` does, but differentiably."""
    return functional.normalize(
        vectors - vectors.sum(0) / (len(vectors) + CENTERING_DAMPING_SUBWORDS), dim=1
    )


def _compute_negative_log_likelihood(scores: Tensor, link_mask: Tensor) -> Tensor:
    """Return the negative log of the attention mass on links, averaged over rows with a link."""
    has_link = link_mask.any(dim=1)
    log_probabilities = (
        scores[has_link].log_softmax(dim=1).masked_fill(~link_mask[has_link], -torch.inf)
    )
    return -log_probabilities.logsumexp(dim=1).sum() / has_link.sum().clamp(min=1)
