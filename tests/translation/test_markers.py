import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanferry import Record, Span
from spanferry.text.tokens import join_words
from spanferry.translation.detokenization import detokenize_record, join_segments
from spanferry.translation.markers import (
    STYLES_BY_NAME,
    DamagedMarkersError,
    has_markable_spans,
    remove_markers,
)
from spanferry.translation.segmentation import segment_text
from support.inline_markup import parse_record

SENTENCE = detokenize_record(parse_record("Today [Ada Obi|PER] met [Bob|PER] in [Lagos|LOC]."))
SPAN_TEXTS = ["Ada Obi", "Bob", "Lagos"]


def test_insert_markers_formats_every_style():
    assert {name: style.insert_markers(SENTENCE) for name, style in STYLES_BY_NAME.items()} == {
        "tags": ["Today <x1>Ada Obi</x1> met <x2>Bob</x2> in <x3>Lagos</x3>."],
        "brackets": ["Today [Ada Obi] met [Bob] in [Lagos]."],
        "placeholders": ["Today [*1*] met [*2*] in [*3*].", *SPAN_TEXTS],
    }


@pytest.mark.parametrize(
    ("style", "translations"),
    [
        ("tags", ["En <x3>Lagos,</x3> <X1> Ada Obi </x1> vio a < x2>Bob</x2>."]),
        ("placeholders", ["En [*3*], [* 1 *] vio a [*2*].", "Ada Obi.", " Bob", "Lagos"]),
    ],
)
def test_numbered_markers_tolerate_reordering_and_extra_whitespace(style, translations):
    result = remove_markers(STYLES_BY_NAME[style], SENTENCE, translations)
    assert (result.text, result.span_texts) == ("En Lagos, Ada Obi vio a Bob.", SPAN_TEXTS)


@pytest.mark.parametrize(
    ("style", "translation", "reason"),
    [
        ("placeholders", "Hoy [*1*] vio a Bob en [*3*].", "lost"),
        ("placeholders", "Hoy [*1*] vio a [*2*] y [*2*] en [*3*].", "doubled"),
        ("placeholders", "Hoy [*1*] vio a [*1*] en [*3*].", "doubled"),
        ("placeholders", "Hoy [*1*] vio a [*4*] en [*3*].", "renumbered"),
        ("placeholders", "امروز [*۱*] با [*2*] در [*3*]", "digits in another script"),
        ("placeholders", "[*1*] [*2*], [*3*] hoy vio a en.", "moved to the start"),
        ("tags", "Hoy <x1>Ada</x1> vio a <x2></x2>Bob en <x3>Lagos</x3>.", "emptied"),
        ("tags", "Hoy <x1>Ada</x1> vio a <x2>-</x2>Bob en <x3>Lagos</x3>.", "emptied"),
        ("tags", "Hoy <x1>Ada vio a <x2>Bob</x1></x2> en <x3>Lagos</x3>.", "unpaired"),
        ("tags", "Hoy <x1>Ada</x1> vio a <x2>Bob en <x3>Lagos</x3>.", "unpaired"),
        ("tags", "Hoy <x1>«Ada</x1> vio a <x2>Bob</x2>» en <x3>Lagos</x3>.", "quote moved inside"),
        ("brackets", "Hoy [Ada] vio a Bob] en [Lagos].", "lost"),
        ("brackets", "Hoy [Ada] [vio] a [Bob] en [Lagos].", "doubled"),
        ("brackets", "Hoy [Ada vio a [Bob]] en [Lagos].", "unpaired"),
        ("brackets", "[] [] [] Hoy Ada vio a Bob en Lagos.", "emptied"),
    ],
)
def test_remove_markers_reports_damage_reason(style, translation, reason):
    with pytest.raises(DamagedMarkersError, match=reason):
        remove_markers(
            STYLES_BY_NAME[style],
            SENTENCE,
            [translation, *SPAN_TEXTS] if style == "placeholders" else [translation],
        )


def test_empty_placeholder_translation_is_reported_as_damage():
    with pytest.raises(DamagedMarkersError, match="emptied"):
        remove_markers(
            STYLES_BY_NAME["placeholders"],
            SENTENCE,
            ["Hoy [*1*] vio a [*2*] en [*3*].", "Ada", "", "L"],
        )


def test_abbreviation_keeps_final_full_stop():
    sentence = detokenize_record(parse_record("The [US|LOC] said so."))
    assert remove_markers(
        STYLES_BY_NAME["tags"], sentence, ["Los <x1>EE.UU.</x1> lo dijo."]
    ).span_texts == ["EE.UU."]


def test_placeholder_syntax_in_source_is_treated_as_text():
    sentence = detokenize_record(Record("See [*1*] by Ada.", spans=(Span(13, 16, "PER"),)))
    assert STYLES_BY_NAME["placeholders"].insert_markers(sentence) == ["See [*1*] by [*2*].", "Ada"]
    result = remove_markers(
        STYLES_BY_NAME["placeholders"], sentence, ["De [*2*], vea [*1*].", "Ada"]
    )
    assert (result.text, result.span_texts) == ("De Ada, vea [*1*].", ["Ada"])


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ("Ada 's dog ( Rex ) did n't bark , did he ?", "Ada's dog (Rex) didn't bark, did he?"),
        ('She said " go home " for $ 4 , or 5 % .', 'She said "go home" for $4, or 5%.'),
        ("the players ' union", "the players' union"),
        ("I ' m sure it ’ s Ada , is n ' t it", "I'm sure it’s Ada, isn't it"),
        ("the dogs ' bowls and the cats ' toys", "the dogs' bowls and the cats' toys"),
        (
            "the ' 90s , the ' 80s and ' Cats ' at 5 $ each",
            "the '90s, the '80s and 'Cats' at 5 $ each",
        ),
        ('a lone " stays', 'a lone " stays'),
        ("我 爱 北京 。", "我爱北京。"),
    ],
)
def test_detokenization_removes_spaces_around_punctuation(tokens, expected):
    assert detokenize_record(Record(*join_words(tokens.split()))).text == expected


def test_untokenized_text_has_only_whitespace_normalized():
    result = detokenize_record(parse_record(" Wait ,\r\n[New\u2028York|LOC]\0!  "))
    assert (result.text, result.span_texts) == ("Wait , New York !", ["New York"])


WORDS = st.sampled_from(
    [*"\"'(),.[]<>&*$", "Ada", "é", "'s", "北京", "[*1*]", "<x1>", "😀", "", "4"]
)


@st.composite
def generate_tokenized_records(draw):
    words = draw(st.lists(WORDS, min_size=1, max_size=12))
    text, tokens = join_words(words)
    span_ranges = [
        token_range
        for token_range, word in zip(tokens, words, strict=True)
        if word and draw(st.booleans())
    ]
    return Record(text, tokens, tuple(Span(*span_range, "X") for span_range in span_ranges))


@given(generate_tokenized_records())
def test_identity_translation_round_trips_text_and_spans(source):
    sentence = detokenize_record(source)
    assert sentence.text.replace(" ", "") == source.text.replace(" ", "")
    assert sentence.span_texts == [source.text_of(span) for span in source.spans]
    for style in STYLES_BY_NAME.values():
        if has_markable_spans(sentence) and style.can_mark(sentence.text):
            assert remove_markers(style, sentence, style.insert_markers(sentence)) == sentence


def test_join_segments_omits_space_only_for_cjk():
    assert (join_segments(["下雨了。", "他走了。"]), join_segments(["ฝนตก", "เขาไป"])) == (
        "下雨了。他走了。",
        "ฝนตก เขาไป",
    )


def test_sentence_segmentation_does_not_split_marked_spans():
    text = "He saw [Wham! Live] there. Then <x1>Oh! Calcutta</x1> ran. Dr. Ada left."
    assert segment_text(text, 400, by_sentence=False) == [text]
    assert segment_text(text, 400, by_sentence=True) == [
        "He saw [Wham! Live] there.",
        "Then <x1>Oh! Calcutta</x1> ran.",
        "Dr. Ada left.",
    ]


@given(st.text("ab ,.[]北。A", max_size=200), st.integers(1, 60), st.booleans())
def test_segments_respect_max_length_and_preserve_text(text, max_length, by_sentence):
    segments = segment_text(text, max_length, by_sentence)
    assert all(len(segment) <= max_length for segment in segments)
    assert join_segments(segments).replace(" ", "") == text.replace(" ", "")
