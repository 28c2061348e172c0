"""Validation of label names."""

import re
from functools import lru_cache

MAX_LABEL_LENGTH = 1000

# Control characters, line separators, surrogates and the noncharacters that XML forbids.
_FORBIDDEN_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


@lru_cache
def validate_label(label: str) -> None:
    """Raise ValueError unless `label` can be written to a file and read back unchanged."""
    if len(label) > MAX_LABEL_LENGTH:
        raise ValueError(
            f"a label has at most {MAX_LABEL_LENGTH:,} characters; got {len(label):,} in "
            f"{label[:30]!r}…"
        )
    if not label.strip():
        raise ValueError(f"a label must not be empty; got {label!r}.")
    if label.strip() in ("O", "o"):
        raise ValueError(f"the label {label!r} is reserved for tokens outside any span.")
    if label != label.strip():
        raise ValueError(f"a label must not start or end with whitespace; got {label!r}.")
    if match := _FORBIDDEN_CHARACTER.search(label):
        raise ValueError(f"a label must not contain U+{ord(match[0]):04X}; got {label!r}.")
