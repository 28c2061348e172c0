"""Record flags for translations in which the engine omitted or hallucinated text."""

import unicodedata
from collections.abc import Sequence

from spanferry.align.limits import MAX_RECORD_WORDS
from spanferry.core.diagnostics import Diagnostics
from spanferry.text.normalization import romanize_word
from spanferry.text.tokens import tokenize
from spanferry.translation.detokenization import DetokenizedText
from spanferry.translation.engines.base import UNKNOWN_TOKEN, TranslationResponse

MARKERS_DAMAGED, UNTRANSLATED = "markers_damaged", "untranslated"
ODD_LENGTH, TOO_LONG = "odd_length", "too_long"

_MAX_LENGTH_RATIO = 2.5  # length of the longer text / the shorter text, in romanized characters
_LENGTH_SMOOTHING_CHARACTERS = 15  # added to both lengths, since short sentences vary more
# An unchanged text with fewer lowercase words is not flagged, because it may consist of names.
_MIN_LOWERCASE_WORDS = 3


def discard_if_too_long(response: TranslationResponse) -> TranslationResponse:
    """Return `response`, or an empty flagged one if it exceeds `MAX_RECORD_WORDS`.

    This prevents one repetition loop in the engine's output from aborting the run.
    """
    is_too_long = (
        len(response.text) > MAX_RECORD_WORDS and len(tokenize(response.text)) > MAX_RECORD_WORDS
    )
    return TranslationResponse("", (TOO_LONG,)) if is_too_long else response


def compute_quality_flags(
    source: DetokenizedText,
    target: str,
    responses: Sequence[TranslationResponse],
    diagnostics: Diagnostics,
) -> list[str]:
    """Return the flags of `responses`, plus those from comparing `source` and `target`."""
    flags = [flag for response in responses for flag in response.flags]
    if unknown_characters := {
        character for response in responses for character in response.unknown_characters
    }:
        # The model's tokenizer applies NFKC normalization.
        if unknown_characters.isdisjoint(unicodedata.normalize("NFKC", "".join(source.span_texts))):
            diagnostics.increment_counter(
                "records with out-of-vocabulary characters outside their spans"
            )
        else:
            flags.append(UNKNOWN_TOKEN)
    min_length, max_length = sorted(
        sum(map(len, map(romanize_word, text.split()))) for text in (source.text, target)
    )
    if target and max_length + _LENGTH_SMOOTHING_CHARACTERS > _MAX_LENGTH_RATIO * (
        min_length + _LENGTH_SMOOTHING_CHARACTERS
    ):
        flags.append(ODD_LENGTH)
    lowercase_word_count = sum(word.isalpha() and word.islower() for word in target.split())
    if target == source.text and lowercase_word_count >= _MIN_LOWERCASE_WORDS:
        flags.append(UNTRANSLATED)
    return flags
