import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanferry import Labeller, Lexicon, Record
from spanferry.lexicon.entries import LexiconRow
from spanferry.text.tokens import split_at_spaces
from support.inline_markup import get_mentions


def make_lexicon(*names, label="LOC"):
    return Lexicon(LexiconRow(name, label, name, "approved") for name in names)


def list_unknown_texts(record):
    return [record.text[start:end] for start, end in record.unknown]


@pytest.mark.parametrize(
    ("form", "text", "expected"),
    [
        ("Naịjirịa", "ọ bi na Naijiria", "Naijiria"),
        ("Naijiria", "ọ bi na NAỊJIRỊA", "NAỊJIRỊA"),
        ("Ọ̀yọ́", unicodedata.normalize("NFD", "ní Ọ̀yọ́ ."), unicodedata.normalize("NFD", "Ọ̀yọ́")),
        ("Ɔbuasi", "wɔ Obuasi", "Obuasi"),
        ("Abuja", "ọ bi n'Abuja", "n'Abuja"),
        ("Abuja", "ọ bi n’Abuja", "n’Abuja"),
        ("Abuja", "ọ bi n' Abuja", "Abuja"),
        ("Abuja", "ọ bi n‘Abuja", "n‘Abuja"),
        ("ụnyaahụ", "ọ bịara n'ụnyaahụ", "n'ụnyaahụ"),
        ("Ankara", "o Ankara'da yaşıyor", "Ankara'da"),
        ("N'Djamena", "à N’Djamena", "N’Djamena"),
        ("İzmir", "ßß IZMIR ve", "IZMIR"),
        ("کرج", "در كرج است", "كرج"),
        ("منطقه 22", "در منطقه ۲۲ است", "منطقه ۲۲"),
        ("北京大学", "他在北京大学读书", "北京大学"),
        ("Akwa-Ibom", "na Akwa - Ibom", "Akwa - Ibom"),
    ],
)
def test_form_matches_spelling_variant(form, text, expected):
    assert get_mentions(Labeller(make_lexicon(form))(text)) == [(expected, "LOC")]


@pytest.mark.parametrize(
    ("form", "text"),
    [("Aba", "na Abakaliki"), ("Aba", "na A Ba"), ("राम", "यह रामू है"), ("Ibom", "na Akwa-Ibom")],
)
def test_partial_token_does_not_match(form, text):
    assert not Labeller(make_lexicon(form))(Record(text, split_at_spaces(text))).spans


def test_split_excludes_clitic():
    record = Labeller(make_lexicon("Abuja"), split=True)("ọ bi n'Abuja")
    assert get_mentions(record) == [("Abuja", "LOC")]
    assert record.words == ["ọ", "bi", "n'", "Abuja"]


def test_longest_form_takes_precedence_and_all_occurrences_match():
    lexicon = Lexicon(
        [*make_lexicon("Lagos").rows, *make_lexicon("Mahadum Lagos", label="ORG").rows]
    )
    assert get_mentions(Labeller(lexicon)("na Lagos, na Mahadum Lagos, na Lagos")) == [
        ("Lagos", "LOC"),
        ("Mahadum Lagos", "ORG"),
        ("Lagos", "LOC"),
    ]


def test_common_word_is_labelled_only_if_capitalized_mid_sentence():
    labeller = Labeller(Lexicon([LexiconRow("Ike", "PER", "Ike", count=4, unlabelled=90)]))
    assert get_mentions(labeller("ọ hụrụ Ike taa")) == [("Ike", "PER")]
    assert (labeller("o nwere ike").spans, labeller("o nwere ike").complete) == ((), True)
    record = labeller("Ike gwụrụ ya")
    assert (record.spans, list_unknown_texts(record)) == ((), ["Ike"])


def test_capitalized_common_word_is_unknown():
    row = LexiconRow("Eze", "PER", "Eze", count=2, unlabelled=30, unlabelled_with_capital=20)
    record = Labeller(Lexicon([row]))("ha hụrụ Eze taa")
    assert (record.spans, list_unknown_texts(record)) == ((), ["Eze"])


def test_lowercase_occurrence_of_name_is_unknown():
    record = Labeller(make_lexicon("Ike", label="PER"))("o nwere ike")
    assert (record.spans, list_unknown_texts(record)) == ((), ["ike"])


def test_unlisted_name_makes_record_incomplete():
    labeller = Labeller(make_lexicon("Abuja"), [Record("ha gara ahịa taa")])
    assert list_unknown_texts(labeller("Taa Chidi gara Abuja")) == ["Chidi"]
    assert list_unknown_texts(labeller("ha gara Abuja Ọhụrụ")) == ["Abuja", "Ọhụrụ"]
    assert labeller("Ha gara Abuja").complete


def test_title_is_excluded_from_following_name():
    sample = [
        Record(f"ha hụrụ Maazị {name}") for name in ["Ada", "Obi", "Eze", "Uche", "Ngozi", "Chidi"]
    ]
    labeller = Labeller(make_lexicon("Okoye", label="PER"), sample)
    assert get_mentions(labeller("ha hụrụ Maazị Okoye")) == [("Okoye", "PER")]
    assert get_mentions(labeller("ha hụrụ Ngozi Okoye")) == []


def test_rare_word_in_caseless_script_is_unknown():
    labeller = Labeller(make_lexicon("تهران"), [Record("او در تهران است")] * 2)
    assert labeller("او در تهران است").complete
    assert list_unknown_texts(labeller("او در تبریز است")) == ["تبریز"]


def test_labeller_applies_rejections_and_label_corrections():
    rows = [
        LexiconRow("Nigeria", "LOC", "Naịjirịa", count=5),
        LexiconRow("Nigeria", "LOC", "Naijiria", "rejected"),
        LexiconRow("Sowore", "PER", "Sowore", count=3, proposed_label="ORG"),
        LexiconRow("Sowore", "ORG", "Soworee", count=1, proposed_label="ORG"),
        LexiconRow("Monday", "ORG", "Mọnde", count=9, proposed_label="ORG"),
        LexiconRow("Monday", "ORG", "", "rejected", proposed_label="ORG"),
    ]
    record = Labeller(Lexicon(rows))("na Naịjirịa, Naijiria, Soworee na Mọnde")
    assert get_mentions(record) == [("Naịjirịa", "LOC"), ("Soworee", "PER")]


@given(st.text(), st.lists(st.text(min_size=1, max_size=3), max_size=5), st.booleans())
def test_text_is_preserved_and_spans_never_overlap(text, names, split_clitics):
    text += " ".join(names)
    record = Labeller(make_lexicon(*names), split=split_clitics)(text)
    assert record.text == text
    offsets = [offset for span in record.spans for offset in (span.start, span.end)]
    assert offsets == sorted(offsets)
    assert set(offsets) <= {offset for token in record.tokens for offset in token}
