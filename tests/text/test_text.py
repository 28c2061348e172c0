"""Tokenization, normalization, offsets and clitics."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanferry import Record, Span
from spanferry.text.clitics import strip_clitics
from spanferry.text.normalization import fold_case, romanize_word
from spanferry.text.offsets import get_token_range, split_tokens_at_spans
from spanferry.text.tokens import tokenize


def tokenize_words(text):
    return Record(text, tokenize(text)).words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ada gara Legọs.", ["Ada", "gara", "Legọs", "."]),
        ("n'Abuja n’Abuja Obama's", ["n'Abuja", "n’Abuja", "Obama's"]),
        ("می\u200cخواهم ශ්\u200dරී a\ufeffb", ["می\u200cخواهم", "ශ්\u200dරී", "a\ufeffb"]),
        ("😀 Lagos", ["😀", "Lagos"]),
        ("我爱北京。", ["我", "爱", "北京", "。"]),
        ("ภาษาไทยง่าย", ["ภาษา", "ไทย", "ง่าย"]),
        ("one\u2028two\x85three\u200b \u200ffour", ["one", "two", "three", "four"]),
        ("ሰላም።", ["ሰላም", "።"]),
        ("  ", []),
    ],
)
def test_tokenize_splits_words_in_any_script(text, expected):
    assert tokenize_words(text) == expected


@given(st.text())
def test_tokenize_preserves_alphanumeric_characters(text):
    joined_tokens = "".join(tokenize_words(text))
    assert [*filter(str.isalnum, joined_tokens)] == [*filter(str.isalnum, text)]


def test_nfc_and_nfd_text_have_equal_keys():
    composed = "Ọ gara Naịjirịa n'ụtụtụ, Ìbàdàn"
    decomposed_words = tokenize_words(unicodedata.normalize("NFD", composed))
    assert decomposed_words != tokenize_words(composed)
    assert [*map(fold_case, decomposed_words)] == [*map(fold_case, tokenize_words(composed))]
    assert romanize_word(decomposed_words[2]) == "naijiria"


@given(st.integers(0, 11), st.integers(1, 12))
def test_split_tokens_match_span_boundaries(start, length):
    text = "Paris-Londres"
    span = Span(start, min(start + length, len(text)), "X")
    tokens = split_tokens_at_spans(((0, 5), (5, 13)), [span])
    start_index, end_index = get_token_range(tokens, span.start, span.end)
    assert (tokens[start_index][0], tokens[end_index - 1][1]) == (span.start, span.end)
    assert "".join(Record(text, tokens).words) == text


@pytest.mark.parametrize(
    ("target_name", "source_name", "expected"),
    [
        ("n'Abuja", "Abuja", "Abuja"),
        ("N’Abuja", "Abuja", "Abuja"),
        ("n' Abuja", "Abuja", "Abuja"),
        ("Obama's", "Obama", "Obama"),
        ("New York'ta", "New York", "New York"),
        ("dell'Unione europea", "European Union", "Unione europea"),
        ("O'Neil'e", "O’Neil", "O'Neil"),
        ("Xi'an", "Xi'an", "Xi'an"),
        ("Côte d'Ivoire", "Ivory Coast", "Côte d'Ivoire"),
        ("aujourd'hui", "today", "aujourd'hui"),
    ],
)
def test_strip_clitics_keeps_only_the_name(target_name, source_name, expected):
    text = f"- {target_name} -"
    start, end = strip_clitics(text, 2, len(text) - 2, source_name)
    assert text[start:end] == expected


@pytest.mark.parametrize(
    "fields",
    [{"spans": (Span(0, 9, "X"),)}, {"tokens": ((2, 3), (0, 1))}, {"unknown": ((0, 9),)}],
)
def test_record_rejects_invalid_offsets(fields):
    with pytest.raises(ValueError, match=r"outside|past"):
        Record("Ada", **fields)
