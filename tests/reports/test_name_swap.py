"""The name-swap test, with a rule-based tagger with known errors and with the default tagger."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import spanferry
from spanferry import Record
from spanferry.core.errors import UsageError
from spanferry.reports.name_swap import ReplacementName, replace_name
from spanferry.tagger.settings import DEFAULT_TAGGER
from spanferry.text.tokens import ensure_tokens, tokenize
from support.errors import raises_error
from support.inline_markup import parse_record

GOLD = [
    parse_record("we met [Ada|PER] today", meta={"region": "west"}),
    parse_record("we met [Obi|PER] again", meta={"region": "west"}),
    parse_record("we met [Huang Yu|PER] here", meta={"region": "east"}),
    parse_record("so [Ada|PER] Road goes", meta={"region": "west"}),
]


@pytest.fixture(scope="module")
def ruler_model(tmp_path_factory):
    """A spaCy pipeline that tags three names as PER, or as LOC if "Road" follows."""
    import spacy

    names, nlp = ["Ada", "Obi", "Eze"], spacy.blank("en")
    patterns = [("PER", name) for name in names] + [("LOC", f"{name} Road") for name in names]
    nlp.add_pipe("entity_ruler").add_patterns(
        [{"label": label, "pattern": pattern} for label, pattern in patterns]
    )
    nlp.to_disk(directory := tmp_path_factory.mktemp("ruler_model"))
    return directory


def count_outcomes(model, **options):
    predicted = spanferry.Tagger(model).tag(GOLD)
    [system] = spanferry.report(predicted, gold=GOLD, model=model, **options).systems
    return {name: getattr(system.swaps, name) for name in ("name", "context", "fragile", "steady")}


def test_name_errors_are_distinguished_from_context_errors(ruler_model):
    # Obi is the only name that is always tagged correctly, so its mention has no replacement.
    assert count_outcomes(ruler_model) == {"name": 1, "context": 1, "fragile": 0, "steady": 1}


@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", "name,label\nEze,PER\n"), ("a.tsv", "Eze\tB-PER\nis\tO\n")]
)
def test_swap_names_accepts_table_or_labelled_file(ruler_model, name, content):
    Path(name).write_text(content)
    assert count_outcomes(ruler_model, swap_names=name) == {
        "name": 1,
        "context": 1,
        "fragile": 0,
        "steady": 2,
    }


def test_swap_names_accepts_metadata_slice(ruler_model):
    outcomes = count_outcomes(ruler_model, swap_names="region=east")
    assert outcomes == {"name": 0, "context": 1, "fragile": 2, "steady": 0}
    with raises_error("unknown_slice", UsageError, match="region=north"):
        count_outcomes(ruler_model, swap_names="region=north")


def test_labels_that_model_never_predicts_are_excluded(ruler_model):
    gold = [parse_record("we met [Ada|Person] today"), parse_record("we met [Obi|Person] again")]
    [system] = spanferry.report(gold, gold=gold, model=ruler_model).systems
    assert system.swaps is None
    assert any(note.startswith("Person mentions not tested") for note in system.notes)
    [system] = spanferry.report(gold, gold=gold, model=ruler_model, label_map="PER=Person").systems
    assert system.swaps.steady == 2


@pytest.mark.model
def test_default_tagger_error_on_hyphenated_name_is_name_error():
    gold = [
        parse_record(
            "She cited research by [Huang Yu - sheng|PER] , a biologist from [Taiwan|LOC] ."
        )
    ]
    Path("names.tsv").write_text("John Smith\tPER\nFrance\tLOC\n")
    predicted = spanferry.Tagger().tag(gold)
    options = {"model": DEFAULT_TAGGER, "swap_names": "names.tsv"}
    [system] = spanferry.report(predicted, gold=gold, **options).systems
    assert (system.swaps.labels["PER"].name, system.swaps.labels["LOC"].steady) == (1, 1)
    assert (system.swaps.changed, system.swaps.swaps) == (1, 2)
    gold_counts = {
        slice_score.value: slice_score.gold
        for slice_score in system.slices
        if slice_score.facet == "encoder vocabulary"
    }
    assert gold_counts == {"cut into subwords": 1, "whole words": 1}


@given(st.text("ab -é", min_size=2, max_size=12), st.text("xy ", min_size=1, max_size=5), st.data())
def test_replace_name_preserves_surrounding_text(text, name, data):
    start = data.draw(st.integers(0, len(text) - 1))
    end = data.draw(st.integers(start + 1, len(text)))
    original = ensure_tokens(Record(text))
    swapped, (name_start, name_end, _) = replace_name(
        original, (start, end, "X"), ReplacementName("X", name, tokenize(name))
    )
    assert (
        swapped.text[:name_start],
        swapped.text[name_start:name_end],
        swapped.text[name_end:],
    ) == ((text[:start], name, text[end:]))
    assert "".join(swapped.words) == swapped.text.replace(" ", "")
