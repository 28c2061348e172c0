"""The default projection method, with the default encoder."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import spanferry
from spanferry import Projector, Record, Span
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError, UsageError
from spanferry.text.tokens import split_at_spaces
from support.errors import raises_error
from support.inline_markup import get_mentions, parse_record
from support.parallel_corpus import encipher_text, make_parallel_corpus

SOURCE_MARKUP = "[Chinua Achebe|PER] was born in [Nigeria|LOC]."


def compute_f1(projected, pairs):
    gold_records = [
        replace(gold, text=record.text) for record, (_, gold) in zip(projected, pairs, strict=True)
    ]
    return spanferry.score(projected, gold_records).f1


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (SOURCE_MARKUP, "A mụrụ [Chinua Achebe|PER] na [Naịjirịa|LOC]."),
        (SOURCE_MARKUP, "[Чинуа Ачебе|PER] родился в [Нигерии|LOC]."),
        (SOURCE_MARKUP, "😀 [Chinua Achebe|PER] nació en [Nigeria|LOC]."),
        ("I flew from [Paris|A] to [Beijing|B].", "我从[巴黎|A]飞到了[北京|B]。"),
        ("She lives in [Tokyo|LOC] now.", "彼女は今[東京|LOC]に住んでいます。"),
        ("I work in [Japan|LOC].", "ฉันทำงานที่[ญี่ปุ่น|LOC]"),
        ("I want to go to [Tehran|LOC].", "من می\u200cخواهم به [تهران|LOC] بروم."),
        ("Wake me [tomorrow|date] at [six|time].", "Weck mich [morgen|date] um [sechs|time]."),
        ("The [wine list|X] was short.", "La [carta de vinos|X] era corta."),
        (
            "[Paris|A] is large, but I prefer [Rome|B] to [Paris|C].",
            "[París|A] es grande, pero prefiero [Roma|B] a [París|C].",
        ),
        (
            "The [Bank of England|ORG] is the oldest bank in [England|LOC].",
            "El [Banco de Inglaterra|ORG] es el banco más antiguo de [Inglaterra|LOC].",
        ),
    ],
)
def test_projected_spans_have_expected_offsets(projector, source, expected):
    gold = parse_record(expected)
    projected = projector(parse_record(source), gold.text)
    assert [(span.start, span.end, span.label) for span in projected.spans] == [
        (span.start, span.end, span.label) for span in gold.spans
    ]
    assert projected.text == gold.text
    assert projected.complete


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (
            "[Nigeria|LOC] and the [Bank of Nigeria|ORG].",
            "Die [Bank von Nigeria|ORG] und [Nigeria|LOC].",
        ),
        (
            "[Nigeria|LOC] founded the [Bank of Nigeria|ORG].",
            "Die [Bank von Nigeria|ORG] wurde von [Nigeria|LOC] gegründet.",
        ),
        (
            "The [University of Lagos|ORG] is in [Lagos|LOC].",
            "En [Lagos|LOC] está la [Universidad de Lagos|ORG].",
        ),
    ],
)
def test_reordered_repeated_name_is_disambiguated(projector, source, target):
    gold = parse_record(target)
    assert compute_f1([projector(parse_record(source), gold.text)], [(None, gold)]) == 1


def test_projected_span_records_source_and_confidence(projector):
    source = parse_record(SOURCE_MARKUP, id="7", doc="lives")
    projected = projector(source, "Chinua Achebe nació en Nigeria.")
    assert (projected.source, projected.id, projected.doc) == (source, "7", "lives")
    for span, source_span in zip(projected.spans, source.spans, strict=True):
        assert (span.source, span.origin) == (source_span, "model")
        assert span.confidence > 0.8
        assert 0 < len(span.alternatives) <= 3
        assert (
            span.confidence + sum(alternative.confidence for alternative in span.alternatives)
            < 1.001
        )


def test_projection_is_independent_of_label_name(projector):
    first, second = (
        projector(parse_record(f"He left [Lagos|{label}] today."), "Hoy salió de Lagos.").spans[0]
        for label in ("LOC", "weather/attribute")
    )
    assert (first.start, first.end, first.confidence) == (
        second.start,
        second.end,
        second.confidence,
    )


def test_omitted_span_is_unplaced_and_uncovered_text_is_unknown(projector):
    source = parse_record("[Marie Curie|PER] won the prize in [Stockholm|LOC] last year.")
    projected = projector(source, "Marie Curie ganó el premio el año pasado.")
    assert get_mentions(projected) == [("Marie Curie", "PER")]
    assert [(unplaced.source, unplaced.reason) for unplaced in projected.unplaced] == [
        (source.spans[1], "not_found")
    ]
    assert projected.unknown == ((11, len(projected.text)),)


def test_nested_spans_stay_nested(projector):
    text = "She studied at the University of London."
    source = Record(text, spans=(Span(19, 39, "ORG"), Span(33, 39, "LOC"), Span(33, 39, "CITY")))
    assert get_mentions(projector(source, "Estudió en la Universidad de Londres.")) == [
        ("Universidad de Londres", "ORG"),
        ("Londres", "LOC"),
        ("Londres", "CITY"),
    ]


def test_existing_target_tokens_are_preserved(projector):
    text = "Costó $4m en total"
    target = Record(text, split_at_spaces(text), (Span(0, 5, "IGNORED"),))
    projected = projector(parse_record("It cost [$ 4 m|MONEY] in total"), target)
    assert (get_mentions(projected), projected.tokens) == ([("$4m", "MONEY")], target.tokens)


def test_second_span_in_same_token_is_unplaced(projector):
    text = "Der Zug Paris-Berlin ist voll ."
    source = parse_record("The [Paris|LOC] - [Berlin|LOC] train is full .")
    projected = projector(source, Record(text, split_at_spaces(text)))
    assert get_mentions(projected) == [("Paris-Berlin", "LOC")]
    assert [span.reason for span in projected.unplaced] == ["overlap"]


def test_unicode_normal_form_is_preserved_and_does_not_affect_confidence(projector):
    text = "A mụrụ Chinua Achebe na Naịjirịa."
    texts = [unicodedata.normalize(form, text) for form in ("NFC", "NFD")]
    first, second = (projector(parse_record(SOURCE_MARKUP), text) for text in texts)
    assert [first.text, second.text] == texts
    assert [span.confidence for span in first.spans] == [span.confidence for span in second.spans]
    assert get_mentions(second)[1] == (unicodedata.normalize("NFD", "Naịjirịa"), "LOC")


def test_split_clitics_excludes_clitic_from_span(projector):
    pair = parse_record("He lives in [Abuja|LOC] now."), "O bi n'Abuja ugbu a."
    assert get_mentions(projector(*pair)) == [("n'Abuja", "LOC")]
    split_record = Projector(clitics="split")(*pair)
    assert get_mentions(split_record) == [("Abuja", "LOC")]
    assert split_record.words[2:4] == ["n'", "Abuja"]


def test_name_after_700_words_is_placed(projector):
    pairs = make_parallel_corpus(70)
    prefixes = [" ".join(pair[side].text for pair in pairs) for side in (0, 1)]
    assert len(prefixes[0].split()) > 700
    source = parse_record(f"{prefixes[0]} Then came [Wangari Maathai|PER].")
    projected = projector(source, f"{prefixes[1]} Luego llegó Wangari Maathai.")
    assert get_mentions(projected) == [("Wangari Maathai", "PER")]


def test_projection_is_independent_of_thread_count(projector):
    pairs = make_parallel_corpus(150)
    texts = [(source, gold.text) for source, gold in pairs]
    projected = list(projector.project(texts))
    assert compute_f1(projected, pairs) > 0.9
    assert not any(record.flags for record in projected)
    assert projected == list(Projector(threads=1).project(texts))


def test_corpus_statistics_compensate_for_unknown_language(projector):
    pairs = make_parallel_corpus(150)
    texts = [(source, encipher_text(gold.text)) for source, gold in pairs]
    diagnostics = Diagnostics()
    corpus_records = list(projector.project(texts, notes=diagnostics))
    single_records = [projector(*pair) for pair in texts[:50]]
    assert (
        compute_f1(corpus_records[:50], pairs[:50]) > compute_f1(single_records, pairs[:50]) + 0.1
    )
    assert not any("drift" in record.flags for record in corpus_records)
    assert any("covers this language poorly" in note for note in diagnostics.format_lines())


def test_unknown_script_is_reported(projector):
    diagnostics = Diagnostics()
    list(
        projector.project(
            [(parse_record(SOURCE_MARKUP), "ⲁϥⲙⲓⲥⲓ ⲛϫⲉ ⲁⲭⲉⲃⲉ ϧⲉⲛ ⲛⲓⲅⲉⲣⲓⲁ")], notes=diagnostics
        )
    )
    assert "target's script" in diagnostics.format_lines()[0]


@settings(max_examples=60)
@given(st.text(min_size=1, max_size=40), st.text(max_size=40), st.data())
def test_every_source_span_is_placed_or_unplaced(projector, text, target, data):
    ranges = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(sorted)
    spans = tuple(Span(*span_range, "X") for span_range in data.draw(st.lists(ranges, max_size=4)))
    projected = projector(Record(text, spans=spans), target)
    sources = [span.source for span in (*projected.spans, *projected.unplaced)]
    assert sorted(sources, key=repr) == sorted(spans, key=repr)
    assert all(0 <= span.confidence <= 1 for span in projected.spans)
    assert projected.text == target


def test_oversized_records_and_invalid_options_are_rejected(projector):
    with raises_error("limit", InputError, match="3,001 words.*3,000"):
        projector(parse_record(SOURCE_MARKUP), "a " * 3001)
    with raises_error("limit", InputError, match="subwords.*8,000"):
        projector(parse_record(SOURCE_MARKUP), "xq9zk7vj3 " * 3000)
    with raises_error("invalid_choice", UsageError, match="spans, links, nearest"):
        Projector("magic")
    with raises_error("conflicting_parameters", UsageError, match="`max_gap`"):
        Projector(max_gap=1)
