"""A bounded cache of per-word results."""

from collections.abc import Callable

_MAX_ENTRIES = 1 << 17
_MAX_KEY_CHARACTERS = 60  # a longer key is a sentence without spaces, and is unlikely to recur


class WordCache[Value](dict[str, Value]):
    """A cache of `compute_value(word)`. In a hot loop it is twice as fast as `lru_cache`."""

    def __init__(self, compute_value: Callable[[str], Value]) -> None:
        self._compute_value = compute_value

    def __missing__(self, word: str) -> Value:
        value = self._compute_value(word)
        if len(self) >= _MAX_ENTRIES:
            self.clear()
        if len(word) <= _MAX_KEY_CHARACTERS:
            self[word] = value
        return value
