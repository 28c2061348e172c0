"""Event scoring. Expected values are derived from the metric's definition."""

from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from spanferry import Record, Span, score, write
from spanferry.core.errors import InputError, UsageError
from spanferry.core.records import Argument, Event
from spanferry.evaluation.event_matching import find_max_weight_matching
from spanferry.evaluation.metrics import MatchCounts
from support.cli import run_cli
from support.errors import raises_error
from support.event_records import make_record_from_frames

TEXT = "Ada said Obi sold the farm and bought cars from Eze"
SAID_FRAME = ("say", "said", ("agent", "Ada"), ("patient", "@sold"))
SOLD_FRAME = ("trade", "sold", ("agent", "Obi"), ("patient", "the farm"))
BOUGHT_FRAME = ("trade", "bought", ("agent", "Obi"), ("patient", "cars"))
GOLD = [make_record_from_frames(TEXT, SAID_FRAME, SOLD_FRAME, BOUGHT_FRAME)]
PREDICTED = [
    make_record_from_frames(
        TEXT,
        ("say", "said", ("agent", "Ada")),  # lacks its patient
        ("give", "sold", ("agent", "Obi"), ("patient", "farm")),  # wrong type and boundary
        ("trade", "bought", ("patient", "Obi"), ("patient", "cars")),  # one wrong role
        ("trade", "from", ("agent", "Eze")),  # no such event
    )
]


def test_event_counts_cover_every_error_type():
    result = score(PREDICTED, GOLD)
    assert (result.anchors, result.events) == (MatchCounts(3, 4, 3), MatchCounts(2, 4, 3))
    assert result.arguments == MatchCounts(3, 6, 6)
    assert result.roles == {"agent": MatchCounts(2, 3, 3), "patient": MatchCounts(1, 3, 3)}
    assert result.labels["trade"] == MatchCounts(1, 2, 2)
    assert result.f1 == result.combined == pytest.approx(4 / 7 * 1 / 2)
    assert "BETTER-style combined F1 28.57" in str(result)


def test_overlap_match_accepts_boundary_errors():
    assert score(PREDICTED, GOLD, match="overlap").arguments == MatchCounts(4, 6, 6)


def test_labels_select_event_types():
    result = score(PREDICTED, GOLD, "trade")
    assert (result.events, result.arguments) == (MatchCounts(1, 2, 2), MatchCounts(1, 3, 4))
    with raises_error("unknown_label", UsageError, match="give, say, trade"):
        score(PREDICTED, GOLD, "PER")


def test_event_argument_matches_its_anchor_span():
    span_argument_frame = ("say", "said", ("agent", "Ada"), ("patient", "sold"))
    assert (
        score(
            [make_record_from_frames(TEXT, span_argument_frame, SOLD_FRAME, BOUGHT_FRAME)], GOLD
        ).combined
        == 1
    )


def make_letter_events(*events):
    """Return one record with events anchored on "v". An argument's letters are its mentions."""
    spans = tuple(
        Span(offset, offset + 1, "argument", letter) for offset, letter in enumerate("vabcd")
    )
    events = tuple(
        Event(
            f"E{index}",
            event_type,
            ("v",),
            tuple(Argument("agent", (*refs,)) for refs in arguments),
        )
        for index, (event_type, *arguments) in enumerate(events)
    )
    return [Record("vabcd", spans=spans, events=events)]


def test_mention_sets_match_by_any_mention_at_most_once():
    assert score(
        make_letter_events(("x", "bc")), make_letter_events(("x", "ab"))
    ).arguments == MatchCounts(1, 1, 1)
    assert score(
        make_letter_events(("x", "a", "b")), make_letter_events(("x", "ab"))
    ).arguments == MatchCounts(1, 2, 1)
    # Greedily matching "ab" to the gold set "a" would leave the predicted "a" unmatched.
    assert (
        score(make_letter_events(("x", "ab", "a")), make_letter_events(("x", "a", "b"))).combined
        == 1
    )


def test_event_matching_is_optimal_where_greedy_is_not():
    # Greedy matching yields 2 + 0 correct arguments; the crossed matching yields 2 + 1.
    gold = make_letter_events(("x", "a", "b"), ("x", "c", "d"))
    predicted = make_letter_events(("x", "a", "b", "c", "d"), ("x", "a"))
    assert score(predicted, gold).arguments == MatchCounts(3, 5, 4)


def test_type_match_takes_priority_over_argument_match():
    result = score(
        make_letter_events(("x", "b"), ("y", "a")), make_letter_events(("x", "a"), ("y", "b"))
    )
    assert (result.events, result.arguments) == (MatchCounts(2, 2, 2), MatchCounts(0, 2, 2))


def test_duplicate_event_is_correct_only_once():
    result = score(make_letter_events(("x", "a"), ("x", "a")), make_letter_events(("x", "a")))
    assert result.combined == pytest.approx(2 / 3 * 2 / 3)


@given(st.dictionaries(st.tuples(st.integers(0, 3), st.integers(0, 3)), st.integers(1, 9)))
def test_matching_has_maximum_weight(weights):
    pairs = find_max_weight_matching(weights)
    assert (
        len({row_index for row_index, _ in pairs})
        == len({column_index for _, column_index in pairs})
        == len(pairs)
    )
    max_weight = max(
        sum(weights.get(pair, 0) for pair in enumerate(permutation))
        for permutation in permutations(range(4))
    )
    assert sum(weights[pair] for pair in pairs) == max_weight


def test_combined_score_equals_event_f1_without_arguments():
    result = score(
        make_letter_events(("x",), ("y",)), make_letter_events(("x",)), interval=True, resamples=9
    )
    assert (result.combined, *result.interval) == pytest.approx([2 / 3] * 3)


def test_predictions_in_unknown_ranges_are_excluded():
    gold = [
        make_record_from_frames(
            TEXT, ("trade", "sold", ("agent", "Obi")), unknown=((18, len(TEXT)),)
        )
    ]
    result = score([make_record_from_frames(TEXT, SOLD_FRAME, BOUGHT_FRAME, ("say", "said"))], gold)
    assert (result.events, result.arguments) == (MatchCounts(1, 2, 1), MatchCounts(1, 1, 1))
    assert any(note.endswith("unknown there: 2") for note in result.notes)


def test_different_spacing_does_not_change_event_score():
    assert (
        score(
            [
                make_record_from_frames(
                    TEXT.replace("d ", "d   "), SAID_FRAME, SOLD_FRAME, BOUGHT_FRAME
                )
            ],
            GOLD,
        ).f1
        == 1
    )


def test_interval_and_paired_test_use_combined_score():
    result = score(GOLD * 12, GOLD * 12, against=PREDICTED * 12, resamples=2000)
    assert result.comparison.interval == pytest.approx((5 / 7, 5 / 7))
    assert result.comparison.p_value < 0.005
    empty_records = [Record("Nothing")] * 30
    low, high = score(
        PREDICTED + GOLD + empty_records, GOLD * 2 + empty_records, interval=True
    ).interval
    assert (low, high) == (0, 1)  # about one resample in eight has no events


def test_entity_score_includes_event_score():
    [gold] = GOLD
    gold = replace(gold, spans=(*gold.spans, Span(48, 51, "PER")))
    result = score([replace(gold, events=gold.events[1:])], [gold])
    assert (result.f1, result.labels["PER"].f1) == (1, 1)
    assert result.to_dict()["combined"] == pytest.approx(4 / 5 * 8 / 10)
    assert "combined" not in score([gold], [gold], "PER").to_dict()
    assert score([Record(TEXT)], [gold]).labels["PER"] == MatchCounts(0, 0, 1)
    assert score([gold], [gold], events=True).events == MatchCounts(3, 3, 3)
    assert "anchor" in score(GOLD, GOLD, events=False).labels


def test_score_rejects_invalid_inputs_and_options():
    with raises_error("no_events", InputError):
        score(GOLD, [Record(TEXT)], events=True)
    with raises_error("conflicting_parameters", UsageError, match="events=False"):
        score(GOLD, GOLD, match="token")


def test_cli_matches_better_entries_by_id(tmp_path):
    empty_record = Record("Nothing", id="b")
    write([replace(GOLD[0], id="a"), empty_record], tmp_path / "gold.bp.json")
    write([empty_record, replace(PREDICTED[0], id="a")], tmp_path / "predicted.bp.json")
    summary = run_cli("score predicted.bp.json --gold gold.bp.json --json", cwd=tmp_path).json
    metrics = [summary[key] for key in ("event_f1", "argument_f1", "combined", "f1")]
    assert metrics == pytest.approx([4 / 7, 1 / 2, 2 / 7, 2 / 7])
