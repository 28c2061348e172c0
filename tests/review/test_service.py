"""Queue order, answers, and their effect on the exported records."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

import spanferry
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError
from spanferry.evaluation.matching import get_labeled_range
from spanferry.review.corrections import apply_answers
from spanferry.review.decisions import Answer, Decision
from spanferry.review.estimates import estimate_precision
from spanferry.review.items import extract_items
from spanferry.review.paths import get_store_path
from spanferry.text.offsets import has_overlap
from support.errors import raises_error
from support.inline_markup import get_mentions, parse_record
from support.projected_records import (
    export_reviewed_records,
    make_projected_record,
    write_projected_file,
)

TWO_NAME_PAIR = "[Ada|PER] met [Obi|PER]", "Ada vio a Obi"


def make_person_records(count, get_confidence=lambda index: 0.9):
    return [
        make_projected_record(
            f"[A{index}|PER] came", f"vino A{index}", (f"A{index}", get_confidence(index))
        )
        for index in range(count)
    ]


def skip_all_items(client):
    """Skip every item in the queue, and return their source forms in order."""
    source_forms = []
    while item := client.get_item_response().item:
        source_forms.append(item.span.source_form)
        client.submit_answer("skipped")
    return source_forms


def test_gain_queue_is_ordered_by_expected_gain(tmp_path, create_reviewer):
    repeated_records = [
        make_projected_record(f"[Lima|LOC] {index}", f"Lima {index}", ("Lima", 0.8))
        for index in range(9)
    ]
    path = write_projected_file(
        tmp_path,
        make_projected_record("[Sure|PER]", "Sure", ("Sure", 0.99)),
        make_projected_record("[Unsure|PER]", "Unsure", ("Unsure", 0.5)),
        make_projected_record("[Lost|PER]", "Perdido", (None, 0.2, "Perdido")),
        *[make_projected_record("[Thrice|PER]", "Thrice", ("Thrice", 0.7))] * 3,
        *repeated_records,
    )
    assert skip_all_items(create_reviewer(path)) == [
        "Thrice",
        "Lima",
        "Unsure",
        "Lost",
        *["Lima"] * 8,
        "Sure",
    ]


@pytest.mark.parametrize("budget", [2, "20%"])
def test_budget_persists_across_restarts_and_excludes_skips(tmp_path, create_reviewer, budget):
    path = write_projected_file(tmp_path, *make_person_records(10))
    first_client = create_reviewer(path, budget=budget)
    first_client.submit_answer("skipped")
    first_client.submit_answer()
    restarted_client = create_reviewer(path, budget=budget)
    assert restarted_client.get_item_response().progress.waiting == 1
    restarted_client.submit_answer()
    assert (
        restarted_client.get_item_response().item,
        restarted_client.get_item_response().progress.spent,
    ) == (
        None,
        True,
    )
    assert (
        first_client.get_item_response().item is None
    )  # it reads the other client's answer from the store


def test_precision_estimate_uses_only_random_sample(tmp_path, create_reviewer):
    path = write_projected_file(tmp_path, *make_person_records(40, lambda index: index / 40))
    shuffled_forms = skip_all_items(create_reviewer(path, "B", "random"))
    assert sorted(shuffled_forms) == sorted(f"A{index}" for index in range(40)) != shuffled_forms
    gain_client = create_reviewer(path)
    for _ in range(10):
        gain_client.submit_answer("absent")
    random_client = create_reviewer(path, queue="random")
    for _ in range(5):
        random_client.submit_answer()
    sampled_forms = shuffled_forms[
        : shuffled_forms.index(random_client.get_item_response().item.span.source_form)
    ]
    estimate = random_client.get_item_response().progress.precision
    assert (estimate.right, estimate.sample) == (5, len(sampled_forms))
    assert len(sampled_forms) < 15


@given(st.integers(1, 500).flatmap(lambda size: st.tuples(st.integers(0, size), st.just(size))))
def test_precision_interval_matches_wilson_interval(counts):
    estimate = estimate_precision(*counts)
    assert (estimate.low, estimate.high) == pytest.approx(
        proportion_confint(*counts, method="wilson"), abs=1e-9
    )


def test_remaining_error_estimate_adapts_to_answers(tmp_path, create_reviewer):
    path = write_projected_file(tmp_path, *make_person_records(100))
    lenient_client, strict_client = create_reviewer(path, "A"), create_reviewer(path, "B")
    assert lenient_client.get_item_response().progress.errors_left == pytest.approx(
        100 * (0.1 + 0.9 / 50)
    )
    for _ in range(20):
        lenient_client.submit_answer()
        strict_client.submit_answer("absent")
    assert (
        lenient_client.get_item_response().progress.errors_left
        < 8
        < 20
        < strict_client.get_item_response().progress.errors_left
    )


def test_resolving_last_unplaced_span_completes_record(tmp_path, create_reviewer):
    path = write_projected_file(
        tmp_path, make_projected_record(*TWO_NAME_PAIR, (None, 0.2, "Ada"), (None, 0.5, "Obi"))
    )
    client = create_reviewer(path)
    client.submit_answer(phrase="Ada")
    (partial_record,) = export_reviewed_records(path)
    assert (get_mentions(partial_record), partial_record.unknown) == ([("Ada", "PER")], ((3, 13),))
    client.submit_answer("absent")
    (complete_record,) = export_reviewed_records(path)
    assert complete_record.complete
    assert spanferry.convert(path.with_name("out.jsonl"), tmp_path / "out.conll").to_dict()
    assert (tmp_path / "out.conll").read_text().split()[:4] == ["Ada", "B-PER", "vio", "O"]


def test_overlapped_prediction_is_unplaced_and_queued_next(tmp_path, create_reviewer):
    path = write_projected_file(
        tmp_path,
        make_projected_record(*TWO_NAME_PAIR, ("vio", 0.1), ("Ada", 0.99)),
        *make_person_records(1, lambda index: 0.5),
    )
    client = create_reviewer(path)
    pair_key = client.get_item_response().item.pair_key
    client.submit_answer(phrase="Ada")
    assert [unplaced.reason for unplaced in export_reviewed_records(path)[0].unplaced] == [
        "overlap"
    ]
    item = client.get_item_response(pair_key=pair_key).item
    assert (item.span.source_form, item.span.labeled_range) == ("Obi", None)


def test_answering_every_span_clears_misaligned_flag(tmp_path, create_reviewer):
    path = write_projected_file(
        tmp_path,
        make_projected_record(*TWO_NAME_PAIR, ("Ada", 0.5), ("Obi", 0.6), flags=("misaligned",)),
    )
    client = create_reviewer(path)
    client.submit_answer()
    assert export_reviewed_records(path)[0].flags == ("misaligned",)
    client.submit_answer()
    assert export_reviewed_records(path)[0].complete


def test_spans_without_source_can_be_reviewed(tmp_path, create_reviewer):
    path = write_projected_file(tmp_path, parse_record("[Ada|PER] saw [Rome|PER] in [May|PER]"))
    client = create_reviewer(path)
    client.submit_answer()
    client.submit_answer(label="LOC")
    client.submit_answer("rejected")
    assert get_mentions(export_reviewed_records(path)[0]) == [("Ada", "PER"), ("Rome", "LOC")]


def test_decisions_persist_after_reprojection_and_stale_ones_are_reported(
    tmp_path, create_reviewer
):
    path = write_projected_file(tmp_path, *make_person_records(3))
    client = create_reviewer(path)
    for _ in range(3):
        client.submit_answer(phrase="vino")
    reprojected_records = [
        make_projected_record("[A2|PER] came", "vino A2", (None, 0.5)),
        make_projected_record("[A1|PER] came", "llegó A1", ("A1", 0.5)),
        make_projected_record("A0 [came|VERB]", "vino A0", ("A0", 0.5)),
    ]
    write_projected_file(tmp_path, *reprojected_records)
    assert skip_all_items(create_reviewer(path)) == ["A1", "came"]
    notes = Diagnostics()
    corrected_records = list(
        spanferry.apply_decisions(reprojected_records, get_store_path(path), notes)
    )
    assert (
        get_mentions(corrected_records[0]),
        corrected_records[0].complete,
        corrected_records[1:],
    ) == (
        [("vino", "PER")],
        True,
        reprojected_records[1:],
    )
    assert notes.format_lines()[0].endswith(': 2 (first at "A0")')
    assert (
        list(spanferry.apply_decisions(reprojected_records, tmp_path / "none"))
        == reprojected_records
    )


def test_duplicate_request_is_undone_once(tmp_path, create_reviewer):
    client = create_reviewer(write_projected_file(tmp_path, *make_person_records(2)))
    item = client.get_item_response().item
    for _ in range(2):
        client.submit_answer(item=item, action_token="same")
    undone_decisions: list[Decision] = client.undo_last_action()
    assert [decision.source_form for decision in undone_decisions] == ["A0"]
    assert (client.undo_last_action(), client.get_item_response().item) == (None, item)


def test_reviewers_are_compared_and_conflicts_are_queued(tmp_path, create_reviewer):
    path = write_projected_file(tmp_path, *make_person_records(4, lambda index: index / 10))
    first_client, second_client = create_reviewer(path, "A"), create_reviewer(path, "B")
    first_client.submit_answer()
    with raises_error("too_few_reviewers", InputError):
        spanferry.compare_reviewers(path)
    first_client.submit_answer(phrase="vino")
    first_client.submit_answer("bad_pair")
    for _ in range(4):
        assert not second_client.get_item_response().item.span.is_decided
        second_client.submit_answer()

    agreement = spanferry.compare_reviewers(path)
    assert (agreement.labellers, agreement.f1) == (["A", "B"], pytest.approx(2 / 5))
    assert {disagreement.place for disagreement in agreement.disagreements} == {
        "record 2",
        "record 3",
    }
    assert [record.complete for record in export_reviewed_records(path)] == [
        True,
        False,
        False,
        True,
    ]
    assert get_mentions(export_reviewed_records(path, reviewer="A")[1]) == [("vino", "PER")]

    adjudicator = create_reviewer(path, "C", "conflicts")
    assert adjudicator.get_item_response().item.answers_by_reviewer == {
        "A": Answer("placed", (0, 4, "PER")),
        "B": Answer("placed", (5, 7, "PER")),
    }
    adjudicator.submit_answer(phrase="vino")
    adjudicator.submit_answer(phrase="A2")
    assert adjudicator.get_item_response().item is None
    records = export_reviewed_records(path)
    assert all(record.complete for record in records)
    assert [get_mentions(record)[0][0] for record in records] == ["A0", "vino", "A2", "A3"]
    assert spanferry.compare_reviewers(path).f1 == agreement.f1


LABELED_RANGES = st.sampled_from([(0, 3, "X"), (4, 7, "X"), (0, 7, "Y"), (10, 13, "Y")])
ANSWERS = st.one_of(
    st.none(),
    LABELED_RANGES.map(lambda labeled_range: Answer("placed", labeled_range)),
    st.sampled_from(["absent", "rejected", "bad_pair", "conflict"]).map(Answer),
)


@given(st.sampled_from([None, "Ada", "vio"]), st.sampled_from([None, "Obi"]), ANSWERS, ANSWERS)
def test_apply_answers_preserves_record_invariants(
    first_phrase, second_phrase, first_answer, second_answer
):
    record = make_projected_record(*TWO_NAME_PAIR, (first_phrase, 0.5), (second_phrase, 0.5))
    answers: dict[str, Answer] = {
        item.key: item_answer
        for item, item_answer in zip(
            extract_items(record), (first_answer, second_answer), strict=True
        )
        if item_answer
    }
    corrected_record = apply_answers(record, answers)
    sources = [
        span_or_unplaced.source
        for span_or_unplaced in (*corrected_record.spans, *corrected_record.unplaced)
    ]
    assert sorted(sources, key=get_labeled_range) == list(record.source.spans)
    manual_ranges = [
        get_labeled_range(span) for span in corrected_record.spans if span.origin == "person"
    ]
    assert sorted(manual_ranges) == sorted(
        answer.labeled_range for answer in answers.values() if answer.labeled_range
    )
    predicted_ranges = [
        get_labeled_range(span) for span in corrected_record.spans if span.origin != "person"
    ]
    assert not any(
        has_overlap(manual_range, predicted_range)
        for manual_range in manual_ranges
        for predicted_range in predicted_ranges
    )
    for offset in range(len(corrected_record.text)):
        is_labelled = any(span.start <= offset < span.end for span in corrected_record.spans)
        is_unknown = any(start <= offset < end for start, end in corrected_record.unknown)
        assert is_unknown == (
            not is_labelled and bool(corrected_record.missing or corrected_record.flags)
        )
