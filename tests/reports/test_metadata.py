"""Slices by a sentence's own metadata, and by a table of documents."""

from pathlib import Path

import pytest

import spanferry
from spanferry.core.errors import InputError
from support.errors import raises_error
from support.inline_markup import parse_record

MARKUP_BY_FILE_NAME = {
    "a.conll": "[Kano|LOC]",
    "b.conll": "[Seoul|LOC]",
    "c.conll": "[Lomé|LOC] [Ada|PER]",
}
COUNTS_BY_REGION = {"Africa": (3, 1), "Asia": (1, 1)}


def get_slice_counts(facet, **options):
    """Return (gold, correct) counts by value of `facet`, and the notes.

    The prediction has every span except those of c.conll.
    """
    Path("gold").mkdir(exist_ok=True)
    for name, markup in MARKUP_BY_FILE_NAME.items():
        spanferry.write([parse_record(markup)], f"gold/{name}")
    predicted = [parse_record("[Kano|LOC]"), parse_record("[Seoul|LOC]"), parse_record("Lomé Ada")]
    [system] = spanferry.report(predicted, gold="gold", **options).systems
    return {
        slice_score.value: (slice_score.gold, slice_score.correct)
        for slice_score in system.slices
        if slice_score.facet == facet
    }, system.notes


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ("file\tregion\na.conll\tAfrica\nb.conll\tAsia\nc.conll\tAfrica\n", "utf-8"),
        ("file;region\r\na.conll;Africa\r\n\r\nb.conll; Asia\r\nc.conll;Africa", "utf-16"),
        ('Regions,\nfile,region\nb,Asia\n"a",Africa\nc,Africa\nz,Asia\n', "utf-8-sig"),
    ],
)
def test_table_accepts_common_delimiters_and_encodings(content, encoding):
    Path("table.csv").write_bytes(content.encode(encoding))
    assert get_slice_counts("region", meta="table.csv")[0] == COUNTS_BY_REGION


def test_table_without_headings_keeps_first_row():
    Path("table.csv").write_text("a,Africa\nb,Asia\nc,Africa\n")
    assert get_slice_counts("column 2", meta="table.csv")[0] == COUNTS_BY_REGION
    assert (
        get_slice_counts("region", meta="table.csv", meta_columns=["region"])[0] == COUNTS_BY_REGION
    )


def test_sentences_missing_from_table_form_separate_slice():
    Path("table.csv").write_text("file,region\na,Africa\nb,Asia\n")
    slice_counts, notes = get_slice_counts("region", meta="table.csv")
    assert slice_counts == {"Africa": (1, 1), "Asia": (1, 1), "(not in the table)": (2, 0)}
    assert "sentences that have no row in table.csv: 1" in notes


@pytest.mark.parametrize(
    ("content", "error_code", "expected_text"),
    [
        ("file,region\nx,Asia\n", "metadata_not_matched", "a.conll"),
        ("file,region\na,Asia\na,Africa\n", "duplicate_metadata_key", r"table.csv:3: .*key a\b"),
        ("b,Asia\na,Africa\n", "missing_header", "of b, .*`meta_columns`"),
        ("a\nb\n", "invalid_metadata_table", "table.csv"),
    ],
)
def test_invalid_table_is_rejected(content, error_code, expected_text):
    Path("table.csv").write_text(content)
    with raises_error(error_code, InputError, match=expected_text):
        get_slice_counts("region", meta="table.csv")


def test_conll_comments_become_slices_unless_values_are_unique():
    rows = [("news", "Ada"), ("chat", "Obi"), ("chat", "Eze")]
    blocks = (f"# genre = {genre}\n# url = {word}.ng\n{word}\tB-PER\n" for genre, word in rows)
    Path("gold.conll").write_text("\n".join(blocks))
    [system] = spanferry.report("gold.conll", gold="gold.conll").systems
    assert {
        (slice_score.facet, slice_score.value, slice_score.gold) for slice_score in system.slices
    } == {
        ("genre", "news", 1),
        ("genre", "chat", 2),
    }


def count_gold_by_region(gold, table):
    Path("table.csv").write_text(table)
    [system] = spanferry.report(gold, gold=gold, meta="table.csv").systems
    return {
        slice_score.value: slice_score.gold
        for slice_score in system.slices
        if slice_score.facet == "region"
    }


def test_key_heading_selects_document_or_sentence_ids():
    gold = [
        parse_record("[Kano|LOC] [Jos|LOC]", id="1", doc="2"),
        parse_record("[Seoul|LOC]", id="2", doc="1"),
    ]
    assert count_gold_by_region(gold, "doc_id,region\n1,Asia\n2,Africa\n") == {
        "Asia": 1,
        "Africa": 2,
    }
    assert count_gold_by_region(gold, "id,region\n1,Africa\n2,Asia\n") == {"Asia": 1, "Africa": 2}


def test_numeric_id_suffix_is_not_treated_as_extension():
    gold = [parse_record("[Kano|LOC]", id="1"), parse_record("[Seoul|LOC]", id="1.2")]
    assert count_gold_by_region(gold, "id,region\n1,Africa\n") == {
        "Africa": 1,
        "(not in the table)": 1,
    }


def test_meta_columns_and_names_accept_single_string():
    Path("table.csv").write_text("a,Africa\nb,Asia\nc,Africa\n")
    assert (
        get_slice_counts("region", meta="table.csv", meta_columns="region", names="tagger")[0]
        == COUNTS_BY_REGION
    )
