"""Simulated reviews and the gold oracle."""

from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

import spanferry
from spanferry import Record, Span
from spanferry.core.errors import InputError
from spanferry.evaluation.matching import get_labeled_range
from spanferry.review.simulation.oracle import find_overlapping_gold, select_gold_answer
from spanferry.review.simulation.simulator import ReviewSimulator, classify_similarity
from support.cli import run_cli
from support.errors import raises_error
from support.inline_markup import parse_record
from support.projected_records import make_projected_record, write_projected_file

GOLD_RANGES = [(0, 4, "PER"), (5, 12, "LOC"), (20, 25, "PER")]


@pytest.mark.parametrize(
    ("labeled_range", "label", "used_ranges", "expected"),
    [
        ((3, 9, "PER"), "PER", [], GOLD_RANGES[1]),  # overlap takes precedence over the label
        ((3, 9, "PER"), "PER", [GOLD_RANGES[1]], GOLD_RANGES[0]),
        ((14, 16, "PER"), "PER", [GOLD_RANGES[0]], GOLD_RANGES[2]),
        (None, "LOC", [], GOLD_RANGES[1]),
        ((14, 16, "LOC"), "LOC", [GOLD_RANGES[1]], None),
    ],
)
def test_oracle_selects_unused_gold_span(labeled_range, label, used_ranges, expected):
    same_label_ranges = [gold_range for gold_range in GOLD_RANGES if gold_range[2] == label]
    assert (
        select_gold_answer(
            find_overlapping_gold(labeled_range, label, GOLD_RANGES), same_label_ranges, used_ranges
        )
        == expected
    )


def test_overlapping_class_requires_over_30_percent_of_longer_span():
    text = "abcdefghij abc"
    similarity_classes = [
        classify_similarity(text, (0, 10, "X"), other_range)
        for other_range in [(0, 4, "X"), (0, 3, "X"), None]
    ]
    assert similarity_classes == ["overlapping", "different", "different"]
    assert classify_similarity(text, (0, 3, "X"), (11, 14, "X")) == "overlapping"
    assert (
        classify_similarity(text, None, None)
        == classify_similarity(text, (0, 3, "X"), (0, 3, "X"))
        == "identical"
    )


SPAN_LISTS = st.lists(
    st.builds(
        lambda start, length, label: Span(start, start + length, label),
        st.integers(0, 6),
        st.integers(1, 3),
        st.sampled_from("XY"),
    ),
    min_size=1,
    max_size=4,
    unique_by=get_labeled_range,
)


@given(SPAN_LISTS, SPAN_LISTS, st.integers(0, 4))
def test_incremental_f1_matches_score_and_never_decreases(
    predicted_spans, gold_spans, answer_count
):
    text, answer_count = "abcdefghi", min(answer_count, len(predicted_spans))
    simulator = ReviewSimulator(
        [Record(text, spans=tuple(predicted_spans))], [[*map(get_labeled_range, gold_spans)]]
    )
    f1_scores, labeled_ranges = simulator.simulate_answers(range(answer_count))
    reviewed_record = Record(
        text, spans=tuple(Span(*labeled_range) for labeled_range in labeled_ranges if labeled_range)
    )
    assert (
        f1_scores[-1]
        == spanferry.score([reviewed_record], [Record(text, spans=tuple(gold_spans))]).f1
    )
    assert f1_scores == sorted(f1_scores)
    assert labeled_ranges[answer_count:] == [
        *map(get_labeled_range, predicted_spans[answer_count:])
    ]


@pytest.fixture
def projected_path(tmp_path):
    incorrect_record = make_projected_record(
        "[Red Sea|LOC] is warm", "el mar Rojo arde", ("Rojo", 0.2)
    )
    correct_records = [
        make_projected_record(f"[A{index}|PER] came", f"vino A{index}", (f"A{index}", 0.9))
        for index in range(3)
    ]
    return write_projected_file(tmp_path, *correct_records, incorrect_record)


def test_gold_labels_and_gold_links_give_equal_curves(projected_path, tmp_path):
    gold = [
        *(parse_record(f"vino [A{index}|PER]") for index in range(3)),
        parse_record("el [mar Rojo|LOC] arde"),
    ]
    links_path = tmp_path / "gold.links"
    links_path.write_text("1-2 2-1\n" * 3 + "1-3 2-2 4-4\n")
    queues = ["gain", "random"]
    result = spanferry.simulate_review(projected_path, gold, queues=queues)
    assert result.curves["gain"].f1 == [0.75, 1, 1, 1, 1]
    assert 0.75 < result.curves["random"].f1[2] < 1  # a mean over samples
    assert result.likeness == {"projected": {"LOC": {"overlapping": 1}, "PER": {"identical": 3}}}
    assert (
        spanferry.simulate_review(projected_path, links_path, queues=queues, links_base=1) == result
    )
    with raises_error("link_out_of_range", InputError, match=r"gold\.links:1: .*links_base=1"):
        spanferry.simulate_review(projected_path, links_path, queues=queues)
    budgeted_result = spanferry.simulate_review(projected_path, gold, queues=queues, budget="50%")
    assert budgeted_result.curves["gain"].f1 == [0.75, 1, 1]


def test_cli_simulates_all_queues_and_baseline_with_default_encoder(
    projector, examples_directory, tmp_path
):
    pairs = spanferry.read_pairs(
        examples_directory / "english.conll", examples_directory / "spanish.txt"
    )
    projected_path, gold = (
        write_projected_file(tmp_path, *projector.project(pairs)),
        examples_directory / "spanish-gold.conll",
    )
    plot_path = tmp_path / "curves.svg"
    result = run_cli("review simulate --json", projected_path, "--gold", gold, "-o", plot_path)
    queues = result.json["queues"]
    assert list(queues) == ["gain", "disagreement", "random", "links + disagreement"]
    assert [point["percent"] for point in queues["gain"]["points"]] == [0, 10, 25, 50, 100]
    assert queues["gain"]["f1"][0] == spanferry.score(projected_path, gold).f1
    assert 1 < len(queues["disagreement"]["f1"]) < len(queues["gain"]["f1"])
    assert {text.text for text in ElementTree.parse(plot_path).findall(".//{*}text")} > set(queues)
