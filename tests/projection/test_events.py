"""Projection of events."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spanferry
from spanferry import Projector, Record, Span
from spanferry.core.errors import InputError
from spanferry.core.events import list_event_references
from spanferry.core.records import Argument, Event
from spanferry.datasets.tree_events import read_tree_events
from spanferry.projection.boundary_priors import EventProjectionInput, apply_boundary_priors
from spanferry.projection.decoder import CandidateDistribution
from spanferry.projection.event_projection import find_unplaced_events
from support.errors import raises_error
from support.event_projections import (
    ENGLISH_RECORD,
    GERMAN_RECORD,
    get_unplaced_reasons,
    make_event_projection,
    make_event_record,
    make_german_projection,
    summarize_events,
)
from support.inline_markup import parse_record


@pytest.mark.parametrize(
    ("source", "gold"),
    [
        (ENGLISH_RECORD, GERMAN_RECORD),
        (
            make_event_record(
                "The woman who bought the house painted the door.",
                bought={"patient": "the house"},
                painted={"agent": "The woman who bought the house", "patient": "the door"},
            ),
            make_event_record(
                "La mujer que compró la casa pintó la puerta.",
                compró={"patient": "la casa"},
                pintó={"agent": "La mujer que compró la casa", "patient": "la puerta"},
            ),
        ),
        (
            make_event_record(
                "Students like music.", like={"agent": "Students", "patient": "music"}
            ),
            make_event_record("学生喜欢音乐。", 喜欢={"agent": "学生", "patient": "音乐"}),
        ),
    ],
)
def test_shared_and_nested_event_spans_are_projected(projector, source, gold):
    projected = projector(source, gold.text)
    assert summarize_events(projected) == summarize_events(gold)
    assert len(projected.spans) == len(source.spans)
    assert projected.complete


def test_event_projection_does_not_affect_later_entity_projection(projector):
    pair = parse_record("[Ada Obi|PER] lives in [Lagos|LOC]."), "Ada Obi wohnt in Lagos."
    expected = projector(*pair)
    projector(ENGLISH_RECORD, GERMAN_RECORD.text)
    assert projector(*pair) == expected


def test_event_with_unplaced_anchor_is_dropped_with_its_arguments():
    projected = make_german_projection({"sold": None})
    assert summarize_events(projected) == {"schrieb": {"agent": "Ada", "patient": "ein Buch"}}
    assert get_unplaced_reasons(projected) == {"sold": "not_found", "the rights": "no_anchor"}
    assert find_unplaced_events(projected) == [ENGLISH_RECORD.events[1]]
    assert projected.text[slice(*projected.unknown[-1])] == " und verkaufte die Rechte"


def test_unplaced_argument_is_removed_and_record_is_incomplete():
    projected = make_german_projection({"Ada": None})
    assert summarize_events(projected) == {
        "schrieb": {"patient": "ein Buch"},
        "verkaufte": {"patient": "die Rechte"},
    }
    assert not projected.complete


def test_mentions_entities_and_nested_events_are_pruned_independently():
    labels = ["PER", "anchor", "argument", "anchor"]
    source = Record(
        "a b c d",
        spans=tuple(
            Span(2 * index, 2 * index + 1, label, "ABCD"[index])
            for index, label in enumerate(labels)
        ),
        events=(
            Event(
                "E1", "say", ("B",), (Argument("agent", ("A", "C")), Argument("patient", ("E2",)))
            ),
            Event("E2", "go", ("D",), (Argument("agent", ("A",)),), {"tense": "past"}),
        ),
    )

    def project_without(omitted_word):
        return make_event_projection(
            source, "A B C D", {word: word.upper() for word in "abcd" if word != omitted_word}
        )

    assert project_without("").events == source.events
    assert summarize_events(project_without("a")) == {"B": {"agent": "C", "patient": "D"}, "D": {}}
    assert summarize_events(project_without("d")) == {"B": {"agent": "A / C"}}
    assert summarize_events(project_without("b")) == {"D": {"agent": "A"}}
    without_anchors = make_event_projection(source, "A B C D", {"a": "A", "c": "C"})
    assert [span.label for span in without_anchors.spans] == ["PER"]


WORDS = "abcdef"
ANCHOR_IDS = st.lists(st.sampled_from(WORDS), min_size=1, max_size=2, unique=True).map(tuple)
ARGUMENT_IDS = st.lists(st.sampled_from([*WORDS, "E0"]), min_size=1, max_size=3, unique=True).map(
    tuple
)


@given(
    st.lists(st.tuples(ANCHOR_IDS, st.lists(ARGUMENT_IDS, max_size=3)), min_size=1, max_size=4),
    st.sets(st.sampled_from(WORDS)),
)
def test_each_span_is_counted_once_without_dangling_references(event_specs, placed_words):
    events = tuple(
        Event(
            f"E{index}",
            "act",
            anchors,
            tuple(Argument("agent", references) for references in arguments),
        )
        for index, (anchors, arguments) in enumerate(event_specs)
    )
    anchors = {reference for event in events for reference in event.anchors}
    spans = [
        Span(2 * index, 2 * index + 1, "anchor" if word in anchors else "argument", word)
        for index, word in enumerate(WORDS)
    ]
    source = Record(" ".join(WORDS), spans=tuple(spans), events=events)
    projected = make_event_projection(source, source.text, {word: word for word in placed_words})
    placed_ids = [span.id for span in projected.spans]
    assert sorted([*placed_ids, *get_unplaced_reasons(projected)]) == [*WORDS]
    expected_events = [event for event in events if placed_words.intersection(event.anchors)]
    valid_ids = placed_words | {event.id for event in expected_events}
    assert [(event.id, list_event_references(event)) for event in projected.events] == [
        (
            event.id,
            [reference for reference in list_event_references(event) if reference in valid_ids],
        )
        for event in expected_events
    ]
    referenced_ids = {reference for event in events for reference in list_event_references(event)}
    assert not referenced_ids.difference(*map(list_event_references, expected_events)).intersection(
        placed_ids
    )


def test_project_counts_events_with_links_method(tmp_path):
    source, target, links = (tmp_path / name for name in ("en.jsonl", "de.txt", "links"))
    spanferry.write([ENGLISH_RECORD] * 2, source)
    target.write_text(f"{GERMAN_RECORD.text}\n" * 2)
    links.write_text("0-0 1-1 2-2 3-3 5-5 6-6 7-7\n0-0 2-2 3-3 5-5 6-6 7-7\n")
    result = spanferry.project(source, target, tmp_path / "de.jsonl", links=links)
    assert "4 source events: 3 placed, 1 unplaced" in str(result)
    assert result.to_dict()["reasons"] == {"not_found": 1, "no_anchor": 1}
    complete_record, partial_record = spanferry.read(tmp_path / "de.jsonl")
    assert (summarize_events(complete_record), [*summarize_events(partial_record)]) == (
        summarize_events(GERMAN_RECORD),
        ["verkaufte"],
    )
    assert not next(Projector("links").project([(ENGLISH_RECORD, "")], [[]])).events


def test_boundary_priors_learn_to_include_article():
    def make_input(noun, role):
        return EventProjectionInput(
            ((("sees", noun), ("sieht", "die", noun, "an")), ((1, 2),)), (role,)
        )

    def make_distributions(article_probability):
        return [
            CandidateDistribution(
                np.array([1, 2]),
                np.array([3, 3]),
                0.9 * np.array([article_probability, 1 - article_probability]),
            )
        ]

    def compute_last_distribution(example_count, role):
        event_inputs = [make_input(f"n{index}", "argument") for index in range(example_count)] + [
            make_input("x", role)
        ]
        return apply_boundary_priors(
            event_inputs, [make_distributions(0.99)] * example_count + [make_distributions(0.1)]
        )[-1][0]

    with_examples, without_examples = (
        compute_last_distribution(20, "argument").probabilities,
        compute_last_distribution(0, "argument").probabilities,
    )
    assert with_examples[0] > with_examples[1] and without_examples[0] < without_examples[1]
    assert with_examples.sum() == pytest.approx(0.9)  # P(span is absent) is unchanged
    assert (
        compute_last_distribution(20, None).probabilities.tolist()
        == make_distributions(0.1)[0].probabilities.tolist()
    )


def test_tree_events_use_verb_subjects_and_objects(tmp_path):
    token_specs = (
        "Men NOUN 6 nsubj|, PUNCT 4 punct|who PRON 4 nsubj:pass|asked VERB 1 acl|, PUNCT 4 punct"
    )
    token_specs += "|eat VERB 0 root|warm ADJ 8 amod|bread NOUN 6 obj|resting VERB 6 advcl"
    rows = [
        f"{token_id}\t{word}\t_\t{tag}\t_\t_\t{head}\t{relation}\t_\t_\n"
        for token_id, (word, tag, head, relation) in enumerate(
            map(str.split, token_specs.split("|")), 1
        )
    ]
    path = tmp_path / "trees.conllu"
    path.write_text("".join(rows))
    [record] = read_tree_events(path)
    assert summarize_events(record) == {
        "asked": {"patient": "who"},
        "eat": {"agent": "Men , who asked", "patient": "warm bread"},
    }
    path.write_text("".join(rows).replace("\t8\t", "\t80\t"))
    with raises_error("invalid_tree", InputError, match=r"trees\.conllu:1: .*'80'"):
        list(read_tree_events(path))
