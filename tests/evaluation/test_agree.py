from random import Random

import numpy as np
import pytest
from seqeval.metrics import f1_score
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from spanferry import agree
from spanferry.core.errors import InputError, UsageError
from support.errors import raises_error
from support.evaluation_samples import (
    add_tag_noise,
    make_placeholder_record,
    make_random_tags,
    parse_marked_text,
    write_conll_sentences,
    write_tag_columns,
)


def make_labellings(seed, labeller_count):
    random = Random(seed)
    base_tags = make_random_tags(random, [9] * 30, "B")
    return [add_tag_noise(random, base_tags) for _ in range(labeller_count)]


def get_token_labels(labellings):
    return np.array([[tag[2:] for tags in labelling for tag in tags] for labelling in labellings])


@pytest.mark.parametrize("seed", range(5))
def test_two_labellers_match_scikit_learn_and_seqeval(tmp_path, seed):
    labellings = make_labellings(seed, 2)
    result = agree(
        *(
            write_tag_columns(tmp_path / f"{index}.conll", labelling)
            for index, labelling in enumerate(labellings)
        )
    )
    first_labels, second_labels = get_token_labels(labellings)
    assert result.statistic == "cohen"
    assert result.kappa == pytest.approx(cohen_kappa_score(first_labels, second_labels))
    assert result.disagreement == pytest.approx((first_labels != second_labels).mean())
    assert result.f1 == pytest.approx(f1_score(*labellings))
    assert len(result.labels) == 3
    for label, metrics in result.labels.items():
        first_mask, second_mask = first_labels == label, second_labels == label
        assert metrics.kappa == pytest.approx(cohen_kappa_score(first_mask, second_mask))
        assert metrics.disagreement == pytest.approx(
            (first_mask ^ second_mask).sum() / (first_mask | second_mask).sum()
        )


@pytest.mark.parametrize("labeller_count", [3, 4, 6])
def test_fleiss_kappa_of_label_columns_matches_statsmodels(tmp_path, labeller_count):
    labellings = make_labellings(labeller_count, labeller_count)
    result = agree(write_tag_columns(tmp_path / "all.txt", *labellings))
    labels = get_token_labels(labellings)
    assert result.statistic == "fleiss"
    assert result.kappa == pytest.approx(fleiss_kappa(aggregate_raters(labels.T)[0]))
    person_ratings = aggregate_raters(labels.T == "PER")[0]
    assert result.labels["PER"].kappa == pytest.approx(fleiss_kappa(person_ratings))
    assert len(result.pairs) == labeller_count * (labeller_count - 1) // 2
    for pair in result.pairs:
        assert pair.kappa == pytest.approx(cohen_kappa_score(*labels[[pair.first, pair.second]]))


def test_boundary_between_adjacent_spans_affects_tag_kappa_and_f1():
    result = agree(
        [make_placeholder_record(4, (0, 2, "PER"))],
        [make_placeholder_record(4, (0, 1, "PER"), (1, 2, "PER"))],
    )
    assert (result.kappa, result.f1) == (1, 0)
    assert result.tag_kappa == pytest.approx(cohen_kappa_score(list("BIOO"), list("BBOO")))


def test_disagreements_include_line_numbers(tmp_path):
    sentence = "Ada/B-PER/B-PER left/O/O Imo/B-LOC/B-ORG State/I-LOC/O today/O/B-DATE"
    result = agree(write_conll_sentences(tmp_path / "a.conll", "Hi/O/O", sentence))
    assert [
        (
            disagreement.sentence,
            disagreement.place[-9:],
            [[(span.text, span.label) for span in spans] for spans in disagreement.spans],
        )
        for disagreement in result.disagreements
    ] == [
        (1, "a.conll:5", [[("Imo State", "LOC")], [("Imo", "ORG")]]),
        (1, "a.conll:7", [[], [("today", "DATE")]]),
    ]
    assert "Ada left [Imo State] today" in str(result)
    assert agree(tmp_path / "a.conll", labels=["PER"]).disagreements == []


def test_unknown_ranges_are_excluded_from_agreement():
    result = agree(
        [parse_marked_text("[Ada|PER] left [Aba|LOC]")],
        [parse_marked_text("[Ada|PER]  left Aba", unknown=((10, 13),))],
    )
    assert (result.kappa, result.f1, result.tokens, result.disagreements) == (1, 1, 2, [])


def test_kappa_is_undefined_without_any_label():
    result = agree([parse_marked_text("no names")], [parse_marked_text("no names")])
    assert result.kappa is None
    assert "undefined" in str(result)


def test_agree_rejects_single_labeller_and_text_mismatch():
    with raises_error("too_few_labellers", UsageError):
        agree([parse_marked_text("Ada")])
    with raises_error("text_mismatch", InputError, match="input 3:1:"):
        agree([parse_marked_text("Ada")], [parse_marked_text("Ada")], [parse_marked_text("Obi")])
