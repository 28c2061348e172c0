"""Stored answers after the projected file or its sidecar has changed."""

import os
import sqlite3
from contextlib import closing

import pytest

import spanferry
from spanferry.core.errors import InputError, UsageError
from spanferry.io.output import get_sidecar_path
from spanferry.review.paths import get_index_path, get_store_path
from support.cli import run_cli
from support.errors import raises_error
from support.inline_markup import get_mentions
from support.projected_records import (
    export_reviewed_records,
    make_projected_record,
    write_projected_file,
)

NAMES = ["Ada", "Obi", "Eze"]


def make_records(names=(*NAMES, "Uju")):
    """Return records whose text differs from their tokens joined by spaces."""
    return [
        make_projected_record(
            f"[{name}|PER] came.", f"Hoy, vino {name}.", (name, 0.1 * record_number)
        )
        for record_number, name in enumerate(names, 1)
    ]


def relabel_all_names(client):
    for _ in NAMES:
        client.submit_answer(label="LOC")
    client.flush_lexicon()


@pytest.fixture
def reviewed_path(tmp_path, create_reviewer):
    """Return a CoNLL file in which reviewer A has relabelled the three NAMES as LOC."""
    path = write_projected_file(tmp_path, *make_records(), name="projected.conll")
    relabel_all_names(create_reviewer(path))
    return path


def list_relabelled_names(records):
    return sorted(
        text for record in records for text, label in get_mentions(record) if label == "LOC"
    )


def edit_sentences(path, transform_sentences):
    path.write_text(
        "\n\n".join(transform_sentences(path.read_text().strip().split("\n\n"))) + "\n\n"
    )


def edit_tag(path, sentence_index):
    def replace_tag(sentences):
        sentences[sentence_index] = sentences[sentence_index].replace("B-PER", "B-ORG")
        return sentences

    edit_sentences(path, replace_tag)


def remove_sidecar(path):
    get_sidecar_path(path).unlink()


def remove_snapshots(path):
    with closing(sqlite3.connect(get_store_path(path))) as db:
        db.execute("DROP TABLE snapshots")


EDITS_BY_NAME = {
    "tag": lambda path: edit_tag(path, 3),
    "crlf": lambda path: path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n")),
    "no_sidecar": remove_sidecar,
    "delete": lambda path: edit_sentences(path, lambda sentences: sentences[:3]),
    "insert": lambda path: edit_sentences(path, lambda sentences: ["Hola\tO", *sentences]),
    "reorder": lambda path: edit_sentences(path, reversed),
    "project": lambda path: spanferry.write(reversed(make_records()), path),
}


@pytest.mark.parametrize("edit_name", EDITS_BY_NAME)
def test_answers_on_unchanged_sentences_apply_after_edit(reviewed_path, create_reviewer, edit_name):
    relabel_all_names(create_reviewer(reviewed_path, "B"))
    EDITS_BY_NAME[edit_name](reviewed_path)
    assert list_relabelled_names(export_reviewed_records(reviewed_path)) == sorted(NAMES)
    corrected_records = spanferry.apply_decisions(
        spanferry.read(reviewed_path), get_store_path(reviewed_path)
    )
    assert list_relabelled_names(corrected_records) == sorted(NAMES)
    assert "of 3 spans that all reviewers answered" in str(
        spanferry.compare_reviewers(reviewed_path)
    )
    assert create_reviewer(reviewed_path).get_item_response().progress.answered == 3


def test_server_applies_answers_without_sidecar(reviewed_path, start_review_server):
    remove_sidecar(reviewed_path)
    get_index_path(get_store_path(reviewed_path)).unlink()
    server = start_review_server(reviewed_path)
    assert server.call_api("get_item")["item"]["span"]["source_form"] == "Uju"
    assert server.stop()["reviewers"]["A"]["answered"] == 3


def test_answers_saved_without_sidecar_apply_after_it_is_restored(tmp_path, create_reviewer):
    path = write_projected_file(tmp_path, *make_records(NAMES), name="projected.conll")
    remove_sidecar(path)
    relabel_all_names(create_reviewer(path))
    spanferry.write(make_records(NAMES), path)
    assert list_relabelled_names(export_reviewed_records(path)) == sorted(NAMES)


def test_snapshot_preserves_unknown_ranges(tmp_path, create_reviewer):
    record = make_projected_record(
        "[Ada|PER] met [Obi|PER]", "Ada, con él", ("Ada", 0.1), (None, 0.9)
    )
    path = write_projected_file(tmp_path, record, name="projected.conll")
    create_reviewer(path).submit_answer()
    expected = export_reviewed_records(path)
    remove_sidecar(path)
    assert export_reviewed_records(path) == expected
    assert not expected[0].complete


def test_database_without_snapshots_loads_them_from_index(reviewed_path, create_reviewer):
    remove_snapshots(reviewed_path)
    remove_sidecar(reviewed_path)
    original_bytes = get_store_path(reviewed_path).read_bytes()
    assert list_relabelled_names(export_reviewed_records(reviewed_path)) == sorted(NAMES)
    assert get_store_path(reviewed_path).read_bytes() == original_bytes
    create_reviewer(reviewed_path)
    get_index_path(get_store_path(reviewed_path)).unlink()
    assert list_relabelled_names(export_reviewed_records(reviewed_path)) == sorted(NAMES)


def test_unapplied_answers_are_counted_and_located(reviewed_path):
    remove_sidecar(reviewed_path)
    edit_tag(reviewed_path, 1)
    edit_sentences(reviewed_path, lambda sentences: sentences[1:])
    output_path = reviewed_path.with_name("out.jsonl")
    result = spanferry.export_review(reviewed_path, output_path)
    assert [get_mentions(record)[0] for record in spanferry.read(output_path)][:2] == [
        ("Obi", "ORG"),
        ("Eze", "LOC"),
    ]
    assert result.stale == 2
    assert [
        (answer["name"], answer["reason"], answer["record"])
        for answer in result.to_dict()["unapplied"]
    ] == [
        ("Ada", "sentence_missing", None),
        ("Obi", "record_changed", 1),
    ]
    assert '"Obi" in record 1 ("Hoy, vino Obi."), by A' in str(result)


@pytest.mark.parametrize("name", ["out.conll", "out.jsonl", "out.parquet"])
def test_export_without_applicable_answers_fails_and_changes_no_file(reviewed_path, name):
    output_path = reviewed_path.with_name(name)
    spanferry.export_review(reviewed_path, output_path)
    spanferry.write(make_records(["Ngozi"]), reviewed_path)
    original_contents = {file: file.read_bytes() for file in reviewed_path.parent.iterdir()}
    result = run_cli("review export", reviewed_path, "-o", output_path)
    assert (result.exit_status, result.error_code) == (1, "no_applicable_answers")
    assert "0 of 3 answers" in result.stderr
    assert {file: file.read_bytes() for file in reviewed_path.parent.iterdir()} == original_contents
    spanferry.write(make_records(), reviewed_path)
    assert list_relabelled_names(export_reviewed_records(reviewed_path)) == sorted(NAMES)


def test_answer_overriding_edited_tag_is_reported(reviewed_path):
    edit_tag(reviewed_path, 1)
    result = spanferry.export_review(reviewed_path, reviewed_path.with_name("out.jsonl"))
    assert result.decisions["corrected"] == 3
    assert "a different stored answer overrides: 1 (first at record 2)" in str(result)


def test_export_error_names_missing_sidecar(reviewed_path):
    remove_snapshots(reviewed_path)
    remove_sidecar(reviewed_path)
    get_index_path(get_store_path(reviewed_path)).unlink()
    with raises_error("no_applicable_answers", InputError, match="0 of 3 .* sidecar is missing"):
        export_reviewed_records(reviewed_path)


def test_export_with_only_skips_succeeds(tmp_path, create_reviewer):
    path = write_projected_file(tmp_path, *make_records())
    create_reviewer(path).submit_answer("skipped")
    write_projected_file(tmp_path, *make_records(["Ngozi"]))
    assert len(export_reviewed_records(path)) == 1


def test_index_is_rebuilt_after_edit_with_same_size_and_mtime(reviewed_path, create_reviewer):
    file_stat = reviewed_path.stat()
    edit_tag(reviewed_path, 3)
    os.utime(reviewed_path, ns=(file_stat.st_atime_ns, file_stat.st_mtime_ns))
    assert create_reviewer(reviewed_path).get_item_response().item.span.label == "ORG"


def test_index_is_rebuilt_after_sidecar_changes(reviewed_path, create_reviewer):
    sidecar_path = get_sidecar_path(reviewed_path)
    original_bytes = sidecar_path.read_bytes()
    sidecar_path.unlink()
    assert create_reviewer(reviewed_path).get_item_response().item.source_text is None
    sidecar_path.write_bytes(original_bytes)
    assert create_reviewer(reviewed_path).get_item_response().item.source_text == "Uju came."


def test_index_is_rebuilt_after_database_is_replaced(reviewed_path, create_reviewer):
    backup_path = get_store_path(reviewed_path).rename(reviewed_path.with_name("backup"))
    remove_sidecar(reviewed_path)
    assert create_reviewer(reviewed_path).get_item_response().progress.answered == 0
    backup_path.replace(get_store_path(reviewed_path))
    assert create_reviewer(reviewed_path).get_item_response().progress.answered == 3


def test_string_arguments_are_not_iterated_by_character(reviewed_path, create_reviewer):
    relabel_all_names(create_reviewer(reviewed_path, "B"))
    with raises_error("too_few_reviewers", InputError):
        spanferry.compare_reviewers(reviewed_path, reviewers="AB")
    with raises_error("invalid_type", UsageError, match=r"spanferry\.read"):
        spanferry.apply_decisions(str(reviewed_path), get_store_path(reviewed_path))
    (record,) = spanferry.apply_decisions(make_records()[0], get_store_path(reviewed_path))
    assert get_mentions(record) == [("Ada", "LOC")]
    assert list(spanferry.simulate_review(reviewed_path, reviewed_path, queues="gain").curves) == [
        "gain"
    ]
