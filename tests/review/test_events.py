"""Review of event anchors and arguments."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import spanferry
from spanferry.evaluation.roles import relabel_spans_by_role
from spanferry.review.api.simulate import apply_gold_answers
from spanferry.review.corrections import apply_answers
from spanferry.review.simulation.simulator import ReviewSimulator
from support.event_projections import (
    ENGLISH_RECORD,
    GERMAN_RECORD,
    TARGET_PHRASES,
    get_unplaced_reasons,
    make_event_record,
    make_german_projection,
    summarize_events,
)
from support.projected_records import export_reviewed_records, write_projected_file


def get_item_by_form(client, source_form):
    item = client.get_item_response().item
    key = next(
        span.key for span in (item.span, *item.other_spans) if span.source_form == source_form
    )
    return client.get_item_response(pair_key=item.pair_key, item_key=key).item


def test_shared_span_is_queued_once_and_corrected_in_all_events(tmp_path, create_reviewer):
    path = write_projected_file(
        tmp_path, make_german_projection({"Ada": "und"}, low_confidence=["Ada"])
    )
    client = create_reviewer(path)
    response = client.get_item_response()
    assert response.progress.waiting == 5
    forms_by_key = {span.key: span.source_form for span in response.item.other_spans}
    roles = [
        (event_role.role, forms_by_key[event_role.anchor_keys[0]])
        for event_role in response.item.span.event_roles
    ]
    assert roles == [("agent", "wrote"), ("agent", "sold")]
    client.submit_answer(phrase="Ada")
    [result] = export_reviewed_records(path)
    assert summarize_events(result) == summarize_events(GERMAN_RECORD)


def test_placing_anchor_restores_event(tmp_path, create_reviewer):
    path = write_projected_file(
        tmp_path, make_german_projection({"sold": None}, low_confidence=["the rights"])
    )
    client = create_reviewer(path)
    # The anchor precedes its argument, regardless of the argument's confidence.
    assert client.get_item_response().item.span.source_form == "sold"
    client.submit_answer(phrase="verkaufte")
    assert client.get_item_response().item.span.source_form == "the rights"
    [result] = export_reviewed_records(path)
    assert summarize_events(result) == summarize_events(GERMAN_RECORD) and result.complete
    assert [span.origin for span in result.spans[-2:]] == ["person", "model"]
    client.undo_last_action()
    assert export_reviewed_records(path) == list(spanferry.read(path))


@pytest.mark.parametrize("verdict", ["absent", "rejected"])
@pytest.mark.parametrize("changes", [{}, {"the rights": None}])
def test_removing_anchor_resolves_its_exclusive_arguments(
    tmp_path, create_reviewer, verdict, changes
):
    path = write_projected_file(tmp_path, make_german_projection(changes, low_confidence=["sold"]))
    client = create_reviewer(path)
    client.submit_answer(verdict)
    assert client.get_item_response().progress.waiting == 3
    assert create_reviewer(path, "B").get_item_response().progress.waiting == 5
    [result] = export_reviewed_records(path)
    assert summarize_events(result) == {"schrieb": {"agent": "Ada", "patient": "ein Buch"}}
    assert (
        get_unplaced_reasons(result) == {"sold": verdict, "the rights": "rejected"}
        and result.complete
    )
    client.undo_last_action()
    assert client.get_item_response().progress.waiting == 5


@pytest.mark.parametrize(
    "record", [make_german_projection(), GERMAN_RECORD], ids=["projected", "tagged"]
)
def test_rejecting_argument_keeps_event(tmp_path, create_reviewer, record):
    path = write_projected_file(tmp_path, record)
    client = create_reviewer(path)
    client.submit_answer("rejected", item=get_item_by_form(client, "Ada"))
    [result] = export_reviewed_records(path)
    assert summarize_events(result) == {
        "schrieb": {"patient": "ein Buch"},
        "verkaufte": {"patient": "die Rechte"},
    }
    assert result.complete


def test_event_span_is_displaced_only_by_identical_range(tmp_path, create_reviewer):
    path = write_projected_file(tmp_path, make_german_projection(low_confidence=["a book"]))
    client = create_reviewer(path)
    item = client.get_item_response().item
    client.submit_answer(phrase="ein Buch und verkaufte die", item=item)
    assert not export_reviewed_records(path)[0].unplaced
    client.submit_answer(phrase="die Rechte", item=item)
    assert get_unplaced_reasons(export_reviewed_records(path)[0]) == {"the rights": "overlap"}


def test_event_spans_are_not_added_to_lexicon(tmp_path, create_reviewer):
    record = make_german_projection(low_confidence=["sold"])
    client = create_reviewer(
        write_projected_file(tmp_path, record, replace(record, text=f"{record.text}!"))
    )
    assert client.submit_answer() is None
    assert not client.read_lexicon().rows


def test_agreement_is_computed_per_role(tmp_path, create_reviewer):
    path = write_projected_file(tmp_path, make_german_projection())
    for reviewer, patient in ("A", "ein Buch"), ("B", "Buch"):
        client = create_reviewer(path, reviewer)
        items_by_form = {form: get_item_by_form(client, form) for form in TARGET_PHRASES}
        for form, phrase in (TARGET_PHRASES | {"a book": patient}).items():
            client.submit_answer(phrase=phrase, item=items_by_form[form])
    reviewer_agreement = spanferry.compare_reviewers(path)
    file_agreement = spanferry.agree(
        *(export_reviewed_records(path, reviewer=name) for name in "AB")
    )
    for result in (reviewer_agreement, file_agreement):
        f1_by_label = {label: metrics.f1 for label, metrics in result.labels.items()}
        assert f1_by_label == {"anchor": 1, "agent": 1, "patient": 0.5}


def test_simulation_scores_and_tabulates_by_role():
    projected = make_german_projection({"sold": None, "a book": "Buch"}, low_confidence=["a book"])
    result = spanferry.simulate_review([projected], [GERMAN_RECORD], queues=["gain"])
    # With 5 gold spans: 2 of 3 predictions are correct, then 3 of 3, then the event is restored.
    assert result.curves["gain"].f1 == [0.5, 0.75, 1, 1, 1, 1]
    assert result.likeness["projected"] == {
        "anchor": {"identical": 1, "different": 1},
        "agent": {"identical": 1},
        "patient": {"identical": 1, "overlapping": 1},
    }


def test_gold_answers_are_matched_per_event():
    # Both anchors are wrong, so the events can be matched only by their arguments.
    projected = make_german_projection({"wrote": "und", "sold": None})
    reversed_gold = replace(GERMAN_RECORD, events=GERMAN_RECORD.events[::-1])
    assert summarize_events(
        apply_gold_answers([projected], [reversed_gold])[0]
    ) == summarize_events(GERMAN_RECORD)
    single_event_gold = make_event_record(GERMAN_RECORD.text, verkaufte={"patient": "Rechte"})
    [result] = apply_gold_answers([make_german_projection()], [single_event_gold])
    assert summarize_events(result) == summarize_events(single_event_gold) and result.complete


def test_comparison_projection_limits_answers_to_disagreements():
    projected, comparison = (
        make_german_projection({"a book": "Buch", "Ada": "und"}),
        make_german_projection({"Ada": "und"}),
    )
    [result] = apply_gold_answers([projected], [GERMAN_RECORD], [comparison])
    assert summarize_events(result)["schrieb"] == {"agent": "und", "patient": "ein Buch"}
    assert apply_gold_answers([projected], [GERMAN_RECORD], [projected]) == [projected]


@given(st.sets(st.sampled_from([*TARGET_PHRASES])), st.permutations(range(5)), st.integers(0, 5))
def test_incremental_f1_matches_exported_records(unplaced_phrases, item_indices, answer_count):
    projected = make_german_projection(dict.fromkeys(unplaced_phrases))
    assert summarize_events(apply_answers(projected, {})) == summarize_events(projected)
    simulator = ReviewSimulator([projected], [GERMAN_RECORD])
    [result] = simulator.correct_records(item_indices[:answer_count])
    assert len(result.spans) + len(result.unplaced) == len(ENGLISH_RECORD.spans)
    f1 = spanferry.score([relabel_spans_by_role(result)], [relabel_spans_by_role(GERMAN_RECORD)]).f1
    assert simulator.simulate_answers(item_indices[:answer_count])[0][-1] == f1
    assert answer_count < 5 or f1 == 1
