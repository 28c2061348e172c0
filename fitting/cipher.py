"""A substitution cipher that simulates a language unknown to the encoder."""

import random

from spanferry.align.similarity import Words
from spanferry.align.string_similarity import compute_string_similarity
from spanferry.text.normalization import romanize_word

_LETTER_CLASSES = ("aeiou", "bcdfghjklmnpqrstvwxyz")


def encipher(source: Words, target: Words, seed: int = 0) -> Words:
    """Return `target` with its letters substituted, except in names and numbers.

    A name is a word similar to a capitalized, non-initial word of `source`.
    """
    rng = random.Random(seed)
    shuffled_letters = "".join(
        "".join(rng.sample(letters, len(letters))) for letters in _LETTER_CLASSES
    )
    substitutions = str.maketrans("".join(_LETTER_CLASSES), shuffled_letters)
    names = [word for word in source[1:] if word[:1].isupper()]
    is_name = compute_string_similarity(names or [""], target).max(axis=0) >= 0.55

    def encipher_word(word: str) -> str:
        letters = romanize_word(word).translate(substitutions)
        return letters.capitalize() if word[0].isupper() else letters

    return tuple(
        word if is_preserved or not any(map(str.isalpha, word)) else encipher_word(word) or word
        for word, is_preserved in zip(target, is_name, strict=True)
    )
