"""Encoding, decoding and detection of tag schemes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from spanferry.text.tag_schemes import decode_tags, detect_scheme, encode_tags, list_tags
from support.format_samples import quick_settings

CHUNKS = [(0, 2, "PER"), (2, 3, "PER"), (4, 7, "creative-work")]
TAGS = st.lists(
    st.sampled_from(["O", *(f"{prefix}-{label}" for prefix in "BIES" for label in ("A", "b-c"))])
)


@pytest.mark.parametrize(
    ("scheme", "prefixes"),
    [("bio", "BIBOBII"), ("iob1", "IIBOIII"), ("bioes", "BESOBIE"), ("bilou", "BLUOBIL")],
)
def test_every_scheme_round_trips_chunks(scheme, prefixes):
    tags = encode_tags(CHUNKS, 7, scheme)
    assert "".join(tag[0] for tag in tags) == prefixes
    assert detect_scheme(tags) == scheme
    assert decode_tags(tags, scheme) == (CHUNKS, [])
    assert set(tags) <= set(list_tags({"PER", "creative-work"}, scheme))


@settings(quick_settings, max_examples=300)
@given(TAGS)
def test_decode_tags_matches_seqeval(tags):
    expected = [
        (first_index, last_index + 1, label)
        for label, first_index, last_index in get_entities(tags)
    ]
    assert decode_tags(tags)[0] == expected


def test_decode_tags_returns_indices_of_invalid_transitions():
    assert decode_tags(["O", "I-A", "I-A", "I-B"])[1] == [1, 3]
    assert decode_tags(["B-A", "I-A", "O", "E-A"], "bioes")[1] == [1, 3]
