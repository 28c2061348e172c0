"""Propagation of an answer to other mentions and to the lexicon."""

import pytest

import spanferry
from spanferry.core.errors import InputError
from spanferry.review.lexicon_edits import LexiconEdit
from support.errors import raises_error
from support.inline_markup import get_mentions, parse_record
from support.projected_records import (
    export_reviewed_records,
    make_projected_record,
    write_projected_file,
)

RED_SEA_SOURCE = "the [Red Sea|LOC]"


@pytest.fixture
def projected_path(tmp_path):
    return write_projected_file(
        tmp_path,
        make_projected_record(RED_SEA_SOURCE, "el mar Rojo", ("Rojo", 0.1)),
        make_projected_record(RED_SEA_SOURCE, "Rojo es el Mar Rojo", ("Rojo", 0.5)),
        make_projected_record(RED_SEA_SOURCE, "al mar Rojo", ("Rojo", 0.6)),
        make_projected_record(RED_SEA_SOURCE, "del golfo Rojo", ("Rojo", 0.7)),
        make_projected_record(RED_SEA_SOURCE, "el Bermejo", ("Bermejo", 0.8)),
    )


def read_lexicon_rows(client):
    return {(row.source, row.label, row.target, row.status) for row in client.read_lexicon().rows}


def export_mention_texts(path):
    return [text for record in export_reviewed_records(path) for text, _ in get_mentions(record)]


def test_new_boundaries_are_previewed_propagated_saved_in_lexicon_and_undone(
    projected_path, create_reviewer
):
    client = create_reviewer(projected_path)
    preview = client.submit_answer(phrase="mar Rojo")
    assert [mention.text[slice(*mention.proposed_range[:2])] for mention in preview.mentions] == [
        "Mar Rojo",
        "mar Rojo",
    ]
    assert (export_mention_texts(projected_path), read_lexicon_rows(client)) == (
        ["mar Rojo", "Rojo", "Rojo", "Rojo", "Bermejo"],
        set(),
    )

    assert client.propagate_decision() == 2
    assert export_mention_texts(projected_path) == [
        "mar Rojo",
        "Mar Rojo",
        "mar Rojo",
        "Rojo",
        "Bermejo",
    ]
    assert read_lexicon_rows(client) == {
        ("Red Sea", "LOC", "mar Rojo", "approved"),
        ("Red Sea", "LOC", "Rojo", "rejected"),
    }
    projector = spanferry.Projector("lexicon", lexicon=client.read_lexicon())
    assert get_mentions(projector(parse_record(RED_SEA_SOURCE), "en el mar Rojo")) == [
        ("mar Rojo", "LOC")
    ]

    client.undo_last_action()
    assert (export_mention_texts(projected_path), read_lexicon_rows(client)) == (
        ["Rojo"] * 4 + ["Bermejo"],
        set(),
    )


def test_excluded_mention_stays_queued_and_lexicon_is_unchanged(projected_path, create_reviewer):
    client = create_reviewer(projected_path)
    preview = client.submit_answer()
    assert client.propagate_decision(preview.mentions[0].id) == 2
    assert (client.get_item_response().item.text, read_lexicon_rows(client)) == (
        "Rojo es el Mar Rojo",
        set(),
    )


def test_relabelling_and_rejection_propagate_to_every_target_form(projected_path, create_reviewer):
    first_client, second_client = (
        create_reviewer(projected_path, "A"),
        create_reviewer(projected_path, "B"),
    )
    first_client.submit_answer(label="SEA")
    assert first_client.propagate_decision() == 4
    assert {
        label
        for record in export_reviewed_records(projected_path)
        for _, label in get_mentions(record)
    } == {"SEA"}
    assert first_client.read_lexicon().label_of("Red Sea", "LOC") == "SEA"
    second_client.submit_answer("rejected")
    assert second_client.propagate_decision() == 4
    assert second_client.read_lexicon().dismisses("Red Sea", "LOC")


def test_selecting_another_occurrence_of_same_form_is_not_propagated(tmp_path, create_reviewer):
    repeated_form_record = make_projected_record(RED_SEA_SOURCE, "Rojo y rojo", ("Rojo", 0.1))
    client = create_reviewer(
        write_projected_file(
            tmp_path,
            repeated_form_record,
            make_projected_record(RED_SEA_SOURCE, "el Rojo", ("Rojo", 0.5)),
        )
    )
    assert (client.submit_answer(phrase="rojo"), read_lexicon_rows(client)) == (None, set())


def test_preview_is_paginated_and_propagation_covers_all_pages(tmp_path, create_reviewer):
    client = create_reviewer(
        write_projected_file(
            tmp_path,
            *(
                make_projected_record(RED_SEA_SOURCE, f"Rojo {index}", ("Rojo", 0.5))
                for index in range(60)
            ),
        )
    )
    first_page = client.submit_answer()
    second_page = client.preview_propagation(first_page.next_offset)
    assert (
        len({mention.id for mention in first_page.mentions + second_page.mentions}),
        second_page.remaining_count,
    ) == (59, 0)
    assert (client.propagate_decision(), client.get_item_response().item) == (59, None)


def test_edit_fills_placeholder_row_and_is_retried_after_lexicon_error(tmp_path, create_reviewer):
    projected_path = write_projected_file(
        tmp_path, make_projected_record(RED_SEA_SOURCE, "el mar Rojo", (None, 0.5))
    )
    lexicon_path = tmp_path / "projected.jsonl.lexicon.tsv"
    valid_content = "source\tlabel\ttarget\tproposed label\tremark\nRed Sea\tLOC\t\tLOC\tmine\n"
    lexicon_path.write_text(valid_content)
    client = create_reviewer(projected_path)
    assert client.count_undecided_entries() == 1
    lexicon_path.write_text("half a file")
    client.submit_answer(phrase="mar Rojo")
    client.flush_lexicon()
    assert "not up to date" in client.get_item_response().lexicon_error

    lexicon_path.write_text(valid_content)
    (row,) = client.read_lexicon().rows
    assert (row.target, row.status, row.own_cells) == ("mar Rojo", "approved", ("mine",))
    assert client.count_undecided_entries() == 0
    client.undo_last_action()
    assert read_lexicon_rows(client) == {("Red Sea", "LOC", "", "proposed")}


def test_invalid_pending_edit_does_not_block_later_edits(tmp_path, create_reviewer):
    projected_path = write_projected_file(
        tmp_path,
        make_projected_record("the [Nile|O]", "el Nilo", ("Nilo", 0.5)),
        make_projected_record(RED_SEA_SOURCE, "el mar Rojo", ("Rojo", 0.5)),
    )
    client = create_reviewer(projected_path)
    for _ in range(2):
        client.submit_answer("rejected")
    assert {source for source, *_ in read_lexicon_rows(client)} == {"Red Sea"}


def test_edit_with_label_o_is_rejected(projected_path, create_reviewer):
    edit = LexiconEdit("Red Sea", "LOC", new_label="O")
    with raises_error("invalid_lexicon_row", InputError, match="'O'"):
        create_reviewer(projected_path).submit_lexicon_edit(edit)
