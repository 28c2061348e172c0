"""Validation of the labels that a reviewer enters."""

import sqlite3
from contextlib import closing

import pytest

import spanferry
from spanferry.core.errors import InputError
from spanferry.review.lexicon_edits import LexiconEdit
from spanferry.review.paths import get_store_path
from support.errors import raises_error
from support.inline_markup import get_mentions
from support.projected_records import (
    export_reviewed_records,
    make_projected_record,
    write_projected_file,
)

RECORDS = [
    make_projected_record(f"[{name}|PER] came", f"vino {name}", (name, 0.5))
    for name in ("Ada", "Obi")
]


@pytest.mark.parametrize(
    "label", ["O", "o", " ", " PER", "A B", "A\tB", "A\nB", "A\u2028B", "A\u200bB", "B-PER", "I-X"]
)
def test_invalid_label_is_rejected_in_answers_and_lexicon_edits(tmp_path, create_reviewer, label):
    client = create_reviewer(write_projected_file(tmp_path, *RECORDS))
    for is_addition in (False, True):
        with raises_error("invalid_label", InputError):
            client.submit_answer(phrase="vino", label=label, is_addition=is_addition)
    edit = LexiconEdit("Ada", "PER", new_label=label)
    with pytest.raises(InputError, match="label") as exception_info:
        client.submit_lexicon_edit(edit)
    assert exception_info.value.code in ("invalid_label", "invalid_lexicon_row")
    assert client.undo_last_action() is None


@pytest.mark.parametrize("label", ["creative work", "B-cell"])
def test_label_from_projected_file_is_accepted(tmp_path, create_reviewer, label):
    path = write_projected_file(
        tmp_path, make_projected_record(f"[Ada|{label}] came", "vino Ada", ("Ada", 0.5))
    )
    create_reviewer(path).submit_answer()
    assert get_mentions(export_reviewed_records(path)[0]) == [("Ada", label)]


def test_stored_answer_with_label_o_is_not_exported_and_is_requeued(tmp_path, create_reviewer):
    path = write_projected_file(tmp_path, *RECORDS)
    client = create_reviewer(path)
    client.submit_answer()
    client.submit_answer()
    with closing(sqlite3.connect(get_store_path(path))) as db, db:
        db.execute("UPDATE decisions SET label = 'O' WHERE name = 'Ada'")
    output_path = tmp_path / "out.jsonl"
    (unapplied,) = spanferry.export_review(path, output_path).unapplied
    assert (unapplied.name, unapplied.reason, unapplied.record) == ("Ada", "invalid_label", 1)
    assert next(iter(spanferry.read(output_path))).spans == RECORDS[0].spans
    client = create_reviewer(path)
    assert client.get_item_response().item.span.source_form == "Ada"
    client.submit_answer("rejected")
    assert spanferry.export_review(path, output_path).unapplied == []
