"""Conversion between tag sequences and spans. Ranges here are half-open and count tokens."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

Chunk = tuple[int, int, str]  # (start token index, exclusive end token index, label)

OUTSIDE_TAG = "O"
_TAG = re.compile(r"([BIESLUM])-(\S(?:[^\t\n]*\S)?)")
_CANONICAL_PREFIXES = {"L": "E", "U": "S", "M": "I"}
# The prefixes of a span of one token, and of the first and last tokens of a longer one.
_PREFIXES_BY_SCHEME = {"bio": "BBI", "iob1": "III", "bioes": "SBE", "bilou": "UBL"}


@lru_cache(maxsize=1 << 14)
def parse_tag(tag: str) -> tuple[str, str] | None:
    """Return the canonical prefix (B, I, E, S or O) and label of `tag`; None if it is invalid."""
    if tag == OUTSIDE_TAG:
        return OUTSIDE_TAG, ""
    match = _TAG.fullmatch(tag)
    return (_CANONICAL_PREFIXES.get(match[1], match[1]), match[2]) if match else None


def decode_tags(tags: Sequence[str], scheme: str = "bio") -> tuple[list[Chunk], list[int]]:
    """Return the chunks as conlleval decodes them, and the indices of tags that violate `scheme`.

    A chunk is a labelled token range. `scheme` affects only the indices, not the chunks.
    """
    chunks: list[Chunk] = []
    repaired_indices: list[int] = []
    has_end_tags = scheme in ("bioes", "bilou")
    start_index, current_label = 0, ""
    for index, tag in enumerate([*tags, OUTSIDE_TAG]):
        if not current_label and tag == OUTSIDE_TAG:
            continue
        parsed = parse_tag(tag)
        if parsed is None:
            raise ValueError(f'"{tag}" is not a tag such as O, B-PER or I-PER')
        prefix, label = parsed
        if label != current_label or prefix in "BS":
            if current_label:
                chunks.append((start_index, index, current_label))
                if has_end_tags:
                    repaired_indices.append(index - 1)
            if prefix in "IE" and scheme != "iob1":
                repaired_indices.append(index)
            start_index, current_label = index, label
        if prefix in "ES":
            chunks.append((start_index, index + 1, label))
            current_label = ""
    return chunks, sorted(set(repaired_indices)) if repaired_indices else repaired_indices


def encode_tags(chunks: Iterable[Chunk], token_count: int, scheme: str = "bio") -> list[str]:
    """Return the tags for `token_count` tokens. `chunks` must be sorted and must not overlap."""
    single_prefix, first_prefix, last_prefix = tuple(_PREFIXES_BY_SCHEME[scheme])
    tags = [OUTSIDE_TAG] * token_count
    for start_index, end_index, label in chunks:
        inside_tag = f"I-{label}"
        if end_index - start_index == 1:
            tags[start_index] = f"{single_prefix}-{label}"
        else:
            tags[start_index:end_index] = [inside_tag] * (end_index - start_index)
            tags[start_index], tags[end_index - 1] = (
                f"{first_prefix}-{label}",
                f"{last_prefix}-{label}",
            )
        if scheme == "iob1" and start_index and tags[start_index - 1][2:] == label:
            tags[start_index] = f"B-{label}"
    return tags


def list_tags(labels: Iterable[str], scheme: str = "bio") -> list[str]:
    """Return every tag of `labels` in `scheme`, in a fixed order with O first."""
    prefixes = dict.fromkeys("BI" + _PREFIXES_BY_SCHEME[scheme][::-1])
    return [OUTSIDE_TAG, *(f"{prefix}-{label}" for label in sorted(labels) for prefix in prefixes)]


def detect_scheme(tags: Sequence[str]) -> str:
    """Return the scheme that a sample of valid `tags` follows."""
    prefixes = {tag[0] for tag in set(tags)}
    if prefixes & set("SE"):
        return "bioes"
    if prefixes & set("UL"):
        return "bilou"
    first_prefixes = {
        tag[0]
        for previous_tag, tag in zip([OUTSIDE_TAG, *tags], tags, strict=False)
        if tag != OUTSIDE_TAG and previous_tag[2:] != tag[2:]
    }
    return "iob1" if first_prefixes == {"I"} else "bio"
