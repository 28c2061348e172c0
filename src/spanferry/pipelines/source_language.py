"""Detection of swapped source and target files, before the English tagger runs on the source."""

from collections.abc import Sequence
from itertools import islice

from spanferry.core.errors import InputError
from spanferry.core.records import Record
from spanferry.encoder.model import Encoder
from spanferry.formats import Pairs
from spanferry.tagger.settings import DEFAULT_TAGGER
from spanferry.text.tokens import ensure_tokens

_SAMPLE_PAIR_COUNT = 200
_MIN_ENGLISH_WHOLE_WORD_RATIO, _MIN_RATIO_DIFFERENCE = 0.75, 0.25


def check_source_is_english(pairs: Pairs) -> None:
    """Raise InputError if the target side of `pairs` looks like English and the source does not.

    The default tagger's tokenizer keeps most English words as one subword, and splits most words
    of other languages.
    """
    encoder = Encoder(DEFAULT_TAGGER, "cpu")
    source_ratio, target_ratio = (
        _compute_whole_word_ratio(records, encoder)
        for records in zip(*islice(pairs, _SAMPLE_PAIR_COUNT), strict=True)
    )
    if (
        target_ratio > _MIN_ENGLISH_WHOLE_WORD_RATIO
        and source_ratio < target_ratio - _MIN_RATIO_DIFFERENCE
    ):
        raise InputError(
            "does not look like English, but its translation does. Pass the English side first, "
            "or set `model` to a tagger for this language.",
            pairs.source.name,
            code="source_not_english",
        )


def _compute_whole_word_ratio(records: Sequence[Record], encoder: Encoder) -> float:
    words = [word for record in records for word in ensure_tokens(record).words if word.isalpha()]
    is_single_subword = (
        encoder.tokenize_words([word for word in words if word.isascii()]).subword_counts == 1
    )
    return float(is_single_subword.sum() / max(len(words), 1))
