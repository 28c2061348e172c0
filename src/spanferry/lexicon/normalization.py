"""Normalisation of written forms into keys for comparison and search."""

import re
import unicodedata
from functools import lru_cache

from anyascii import anyascii

from spanferry.text.memoization import WordCache

_APOSTROPHES = "’‘ʼ`´"
_EQUIVALENT_CHARACTERS = str.maketrans(
    {"ي": "ی", "ى": "ی", "ك": "ک", "ـ": None, "ı": "i", "İ": "i"} | dict.fromkeys(_APOSTROPHES, "'")
)
# Accents, and the vowel points of Hebrew and Arabic. Indic vowel signs are never optional.
_OPTIONAL_DIACRITIC_PATTERN = re.compile(
    "[\u0300-\u036f\u1dc0-\u1dff\u0591-\u05c7\u064b-\u065f\u0670]"
)
_UNSPACED_SCRIPT_PATTERN = re.compile(  # Thai, Lao, Myanmar, Khmer, kana and Han
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]"
)
_NON_ASCII_SYMBOL_PATTERN = re.compile(r"[^ -~\w]|(?![0-9])\d")
_SPACED_PUNCTUATION_PATTERN = re.compile(r" ?([-.,'&/()]) ?")
_LAST_LATIN_CHARACTER = "\u02af"
_WORD_START, _WORD_END = "\x02", "\x03"


def normalize_form(form: str) -> str:
    """Return a key that ignores case, Unicode normal form, spacing and look-alike letters."""
    if not form.isascii():
        form = unicodedata.normalize("NFKC", form.translate(_EQUIVALENT_CHARACTERS))
        form = form.translate(_EQUIVALENT_CHARACTERS)
        form = _NON_ASCII_SYMBOL_PATTERN.sub(lambda match: _normalize_character(match[0]), form)
    return " ".join(form.casefold().split())


def _compute_source_key(form: str) -> str:
    """Return the normalised `form`, ignoring spaces around punctuation and a possessive 's."""
    return _SPACED_PUNCTUATION_PATTERN.sub(r"\1", normalize_form(form)).removesuffix("'s")


get_source_key = WordCache(_compute_source_key).__getitem__


def _normalize_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Nd":
        return str(unicodedata.digit(character))
    return "" if category == "Cf" else "-" if category == "Pd" else character


def _compute_word_pattern(word: str) -> str:
    """Return `word` normalised, without diacritics, and with each run of letters delimited.

    The concatenated patterns of a sentence's tokens do not depend on how punctuation or a script
    without spaces was tokenised.
    """
    if word.isascii() and word.isalnum():
        return f"{_WORD_START}{word.lower()}{_WORD_END}"
    base_characters = _OPTIONAL_DIACRITIC_PATTERN.sub(
        "", unicodedata.normalize("NFD", normalize_form(word))
    )
    return (
        "".join(map(_encode_character, base_characters))
        .replace(_WORD_END + _WORD_START, "")
        .replace(" ", "")
    )


@lru_cache(maxsize=1 << 12)
def _encode_character(character: str) -> str:
    if character in (_WORD_START, _WORD_END):
        return "?"
    if unicodedata.category(character)[0] not in "LMN" or _UNSPACED_SCRIPT_PATTERN.match(character):
        return character
    # Users whose keyboards lack ɛ, ɔ or ɗ type e, o and d.
    letter = anyascii(character).lower() if character <= _LAST_LATIN_CHARACTER else character
    return f"{_WORD_START}{letter}{_WORD_END}"


get_word_pattern = WordCache(_compute_word_pattern).__getitem__


def compute_search_pattern(form: str) -> str:
    """Return the string that represents `form` in a sentence's concatenated word patterns."""
    return "".join(map(get_word_pattern, form.split()))
