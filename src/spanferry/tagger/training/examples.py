"""Training examples: a tag for each word, or None if the tag is unknown."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from spanferry.core.arrays import BoolArray
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Record
from spanferry.formats.tagged_tokens import snap_spans_to_tokens, split_into_layers
from spanferry.tagger.base import Words, remove_blank_tokens
from spanferry.text.offsets import get_token_range
from spanferry.text.tag_schemes import OUTSIDE_TAG, encode_tags
from spanferry.text.tokens import ensure_tokens
from spanferry.training.batching import pad_arrays

PartialTags = tuple[str | None, ...]  # None marks a word that is masked in the loss


class ArgumentFrame(NamedTuple):
    """An anchor's word range and event type, and the role tags of the words in its window."""

    start: int
    stop: int
    event_type: str
    tags: PartialTags


class TaggerExample(NamedTuple):
    """One training sentence."""

    words: Words
    tags: PartialTags
    anchor_tags: PartialTags = ()  # `anchor_tags` and `frames` are for event extractors
    frames: tuple[ArgumentFrame, ...] = ()


def create_tagger_examples(
    records: Iterable[Record], scheme: str, diagnostics: Diagnostics
) -> list[TaggerExample]:
    """Return an example for each record that has at least one known tag."""
    examples = []
    for record in records:
        tokenized_record = remove_blank_tokens(ensure_tokens(record))
        tags = encode_partial_tags(record, tokenized_record, scheme, diagnostics)
        if any(tags):
            diagnostics.increment_counter(
                "words of unknown label, masked in the loss", tags.count(None)
            )
            examples.append(TaggerExample(tuple(tokenized_record.words), tags))
        else:
            diagnostics.increment_counter("records skipped because no word has a known label")
    return examples


def encode_partial_tags(
    record: Record, tokenized_record: Record, scheme: str, diagnostics: Diagnostics
) -> PartialTags:
    """Encode the spans of `record` as tags of the tokens of `tokenized_record`.

    An unlabelled token has the tag None if it is in an `unknown` range or a skipped nested span.
    """
    tokens, snap_diagnostics = tokenized_record.tokens, Diagnostics()
    snapped_spans = snap_spans_to_tokens(record, tokens, snap_diagnostics)
    widened_count = sum(
        tokens[start][0] < span.start or tokens[stop - 1][1] > span.end
        for (start, stop, _), span in snapped_spans
    )
    diagnostics.increment_counter("spans widened to whole words", widened_count)
    diagnostics.increment_counter(
        "spans skipped because they cover no word", len(record.spans) - len(snapped_spans)
    )
    outer_layer, *inner_layers = split_into_layers(
        [labelled_range for labelled_range, _ in snapped_spans]
    )
    diagnostics.increment_counter(
        "nested or overlapping spans skipped", sum(map(len, inner_layers))
    )
    # Without `unknown` ranges, any unlabelled word may belong to an unplaced span.
    mask_all_unlabelled = record.missing and not record.unknown
    unknown_ranges = (
        [(0, len(tokens))]
        if mask_all_unlabelled
        else [get_token_range(tokens, *char_range) for char_range in record.unknown]
    )
    unknown_ranges += [(start, stop) for layer in inner_layers for start, stop, _ in layer]
    masked_indices = {index for start, stop in unknown_ranges for index in range(start, stop)}
    tags = encode_tags(outer_layer, len(tokens), scheme)
    return tuple(
        None if tag == OUTSIDE_TAG and index in masked_indices else tag
        for index, tag in enumerate(tags)
    )


def build_allowed_tag_mask(gold_tags: Sequence[PartialTags], tag_set: Sequence[str]) -> BoolArray:
    """Return a [sentences, max_length, tags] mask. Unknown tags and padding allow every tag."""
    index_by_tag = {tag: index for index, tag in enumerate((None, *tag_set))}
    tag_masks: BoolArray = np.vstack(
        [np.ones(len(tag_set), bool), np.eye(len(tag_set), dtype=bool)]
    )
    tag_indices = pad_arrays(
        [np.array([index_by_tag[tag] for tag in sequence]) for sequence in gold_tags]
    )
    return np.take(tag_masks, tag_indices, axis=0)
