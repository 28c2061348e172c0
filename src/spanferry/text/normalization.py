"""Normalized keys for matching words and sentences. They never replace the user's text."""

import re
import unicodedata
from functools import lru_cache

from anyascii import anyascii

_NOT_ALPHANUMERIC = re.compile(r"[^a-z0-9]")


def normalize_nfc(text: str) -> str:
    """Return `text` in Unicode normal form C."""
    return unicodedata.normalize("NFC", text)


def fold_case(word: str) -> str:
    """Return a key that ignores the case and Unicode normal form of `word`."""
    return normalize_nfc(word).casefold()


def make_sentence_key(text: str) -> str:
    """Return a key that ignores the case, Unicode normal form and whitespace of `text`."""
    return "".join(fold_case(text).split())


@lru_cache(maxsize=1 << 17)
def romanize_word(word: str) -> str:
    """Transliterate `word` to lower-case ASCII letters and digits. The result may be empty."""
    return _NOT_ALPHANUMERIC.sub("", anyascii(normalize_nfc(word)).lower())
