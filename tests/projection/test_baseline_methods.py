"""Word links, and the published projection methods "links" and "nearest"."""

import numpy as np
import pytest

from spanferry import Aligner, Nearest, Projector, Record
from spanferry.align.links import (
    LINK_RULES,
    select_argmax_links,
    select_bidirectional_links,
    select_itermax_links,
)
from spanferry.core.errors import UsageError
from support.errors import raises_error
from support.inline_markup import get_mentions, parse_record

SOURCE = parse_record("The [white house|A] is in [London|B] .")
TARGET = "La casa blanca está en Londres ."


def project_by_links(source, target, links, **options):
    return next(Projector("links", **options).project([(source, target)], [links]))


def list_true_cells(matrix):
    return np.argwhere(matrix).tolist()


def test_link_rules_select_expected_cells():
    cosines = np.array([[0.9, 0.8, 0.0], [0.1, 0.2, 0.7], [0.85, 0.1, 0.1]])
    assert list_true_cells(select_argmax_links(cosines)) == [[0, 0], [1, 2]]
    assert list_true_cells(select_itermax_links(cosines)) == [[0, 0], [0, 1], [1, 2], [2, 0]]
    assert list_true_cells(select_bidirectional_links(cosines, cosines.T, 0.5)) == [[0, 0]]


@pytest.mark.model
@pytest.mark.parametrize("rule", LINK_RULES)
def test_each_rule_aligns_simple_pair(rule):
    links = Aligner(rule=rule)(SOURCE.text.split(), TARGET.split())
    assert links == [(0, 0), (1, 2), (2, 1), (3, 3), (4, 4), (5, 5), (6, 6)]


@pytest.mark.model
def test_aligner_accepts_empty_side_and_rejects_invalid_arguments():
    aligner = Aligner()
    assert list(aligner.align([(["Yes"], []), (["Yes"], ["Sí"])])) == [[], [(0, 0)]]
    with raises_error("invalid_type", UsageError):
        aligner("Yes", "Sí")
    with raises_error("conflicting_parameters", UsageError, match="`threshold`"):
        Aligner(rule="argmax", threshold=0.5)


def test_links_method_covers_all_linked_words():
    projected = project_by_links(SOURCE, TARGET, [(1, 4), (2, 1), (2, 0)])
    assert get_mentions(projected) == [("La casa blanca está en", "A")]
    assert [span.reason for span in projected.unplaced] == ["not_found"]
    assert projected.spans[0].origin == "links"


def test_max_gap_selects_longest_run():
    links = [(1, 2), (2, 0), (2, 6)]
    assert get_mentions(project_by_links(SOURCE, TARGET, links, max_gap=1)) == [
        ("La casa blanca", "A")
    ]


def test_links_index_whitespace_words_or_existing_tokens():
    assert get_mentions(project_by_links(SOURCE, "Sí, (en) Londres.", [(5, 2)])) == [
        ("Londres.", "B")
    ]
    tokenised = Record("en  Londres", ((0, 2), (3, 3), (4, 11)))
    assert get_mentions(project_by_links(SOURCE, tokenised, [(5, 2), (1, 1)])) == [("Londres", "B")]


def test_links_method_keeps_disjoint_spans_disjoint():
    projected = project_by_links(SOURCE, TARGET, [(1, 1), (2, 6), (5, 5)])
    assert get_mentions(projected) == [("Londres", "B")]
    assert [span.reason for span in projected.unplaced] == ["overlap"]


@pytest.mark.model
@pytest.mark.parametrize(
    "options",
    [
        {"method": "links"},
        *({"method": "nearest", "nearest": preset} for preset in ("ner", "better")),
    ],
)
def test_published_methods_project_with_default_encoder(options):
    source = parse_record("[Nelson Mandela|PER] visited [New York|LOC].")
    projected = Projector(**options)(source, "Nelson Mandela visitó Nueva York.")
    assert get_mentions(projected) == [("Nelson Mandela", "PER"), ("Nueva York", "LOC")]


@pytest.mark.model
def test_nearest_respects_max_width_and_overlap():
    def project_nearest(source, **settings):
        return get_mentions(
            Projector("nearest", nearest=Nearest(**settings))(parse_record(source), "Nueva York")
        )

    assert " " not in project_nearest("[New York|A]", max_width=1)[0][0]
    repeated_source = "[New York|A] , [New York|B]"
    assert project_nearest(repeated_source) == [("Nueva York", "A"), ("Nueva York", "B")]
    assert len(project_nearest(repeated_source, overlap=False)) == 1
