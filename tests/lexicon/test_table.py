import csv
import datetime
import json

import openpyxl
import pytest
import spacy
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import spanferry
from spanferry import Lexicon, read_lexicon, write_lexicon
from spanferry.core.errors import InputError
from spanferry.lexicon.entries import LexiconRow
from support.errors import raises_error

FORMS_WITH_SPECIAL_SYNTAX = [
    "=1+1",
    "'=x",
    "@home",
    "007",
    "May 5",
    "8:30am",
    "TRUE",
    '"Ada" Obi',
    "#N/A",
    "'Yan",
]


def make_proposed_row(source, label, target, count=1):
    origin = "projector" if target else ""
    return LexiconRow(
        source,
        label,
        target,
        "proposed",
        count,
        origin,
        proposed_label=label,
        proposed_target=target,
    )


@pytest.fixture
def lexicon_path(tmp_path):
    rows = [
        make_proposed_row("Nigeria", "LOC", "Naịjirịa", 1200),
        make_proposed_row("Nigeria", "LOC", "Naija", 3),
        make_proposed_row("Egypt", "LOC", "", 2),
        make_proposed_row("Jordan", "PER", "Jọdan", 2),
        make_proposed_row("Jordan", "LOC", "Jọdan", 1),
    ]
    write_lexicon(Lexicon(rows), tmp_path / "lexicon.tsv")
    return tmp_path / "lexicon.tsv"


def read_cells(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter="\t"))


def write_cells(rows, path, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, errors="replace", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def test_rows_are_sorted_by_missing_target_then_frequency(lexicon_path):
    assert [row[2] for row in read_cells(lexicon_path)[1:]] == [
        "",
        "Naịjirịa",
        "Naija",
        "Jọdan",
        "Jọdan",
    ]


@pytest.mark.parametrize("extension", ["tsv", "csv", "xlsx"])
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.sampled_from(FORMS_WITH_SPECIAL_SYNTAX) | st.text("'=\"1a,;ọ [", min_size=1), min_size=1
    )
)
def test_forms_round_trip(tmp_path, extension, forms):
    lexicon = Lexicon(make_proposed_row(form.strip() or "a", "X", form.strip()) for form in forms)
    write_lexicon(lexicon, tmp_path / f"lexicon.{extension}")
    assert read_lexicon(tmp_path / f"lexicon.{extension}").rows == lexicon.ordered()


def test_formula_number_and_date_like_forms_are_stored_as_text(tmp_path):
    lexicon = Lexicon(make_proposed_row(form, "X", form) for form in FORMS_WITH_SPECIAL_SYNTAX[:-1])
    for name in ("lexicon.tsv", "lexicon.xlsx"):
        write_lexicon(lexicon, tmp_path / name)
    assert all(row[0].startswith("'") for row in read_cells(tmp_path / "lexicon.tsv")[1:])
    sheet = openpyxl.load_workbook(tmp_path / "lexicon.xlsx").active
    assert {(cell.data_type, cell.number_format) for cell in sheet["A"]} == {("s", "@")}


@pytest.mark.parametrize(
    "file_options",
    [
        {"delimiter": ";", "encoding": "utf-8-sig"},
        {"delimiter": ",", "quoting": csv.QUOTE_ALL},
        {"delimiter": "\t", "encoding": "utf-16"},
        {"delimiter": "\t", "lineterminator": "\r"},
    ],
)
def test_reader_accepts_spreadsheet_dialects(lexicon_path, file_options):
    headings, *rows = read_cells(lexicon_path)
    rows[1][4], rows[2][3], rows[3][1] = "1,200", " Proposed", "per"
    table = [
        ["My names"],
        [],
        [heading.upper() for heading in headings],
        *rows[:2],
        [""] * 15,
        *rows[2:],
    ]
    edited_path = write_cells(
        [row[::-1] for row in table], lexicon_path.with_name("edited.csv"), **file_options
    )
    assert read_lexicon(edited_path).rows == read_lexicon(lexicon_path).rows


def test_user_entered_target_is_approved_and_user_columns_are_preserved(lexicon_path):
    headings, *rows = read_cells(lexicon_path)
    rows[0][2] = "Ijipt"
    table = [[*headings, "My notes"], [*rows[0], "ask Ada"], *rows[1:], ["Kano", "LOC", "Kano"]]
    write_lexicon(read_lexicon(write_cells(table, lexicon_path, delimiter="\t")), lexicon_path)
    lexicon = read_lexicon(lexicon_path)
    assert lexicon.own_headings == ("My notes",)
    assert [
        (row.target, row.origin, row.own_cells) for row in lexicon.rows if row.status == "approved"
    ] == [
        ("Ijipt", "person", ("ask Ada",)),
        ("Kano", "added", ("",)),
    ]


@pytest.mark.parametrize(
    ("row_index", "column_index", "value", "code", "message_pattern"),
    [
        (2, 3, "maybe", "invalid_lexicon_row", ":3: .*status.*'maybe'"),
        (2, 1, "", "invalid_lexicon_row", ":3: .*no label"),
        (2, 1, "O", "invalid_lexicon_row", ":3: .*'O'"),
        (2, 4, "many", "invalid_lexicon_row", ":3: .*count.*'many'"),
        (0, 2, "igbo", "missing_column", None),
        (0, 5, "target", "duplicate_column", "target"),
        (0, 14, "[format 2 ✓]", "unsupported_version", "format 2"),
    ],
)
def test_invalid_cell_is_reported(
    lexicon_path, row_index, column_index, value, code, message_pattern
):
    table = read_cells(lexicon_path)
    table[row_index][column_index] = value
    with raises_error(code, InputError, match=message_pattern):
        read_lexicon(write_cells(table, lexicon_path, delimiter="\t"))


def test_corrupted_encoding_is_rejected(lexicon_path):
    with raises_error("invalid_encoding", InputError):
        read_lexicon(write_cells(read_cells(lexicon_path), lexicon_path, "ascii"))


@pytest.mark.parametrize("value", [datetime.date(2020, 5, 5), "=A2"])
def test_date_or_formula_in_form_column_is_rejected(lexicon_path, value):
    path = lexicon_path.with_suffix(".xlsx")
    write_lexicon(read_lexicon(lexicon_path), path)
    workbook = openpyxl.load_workbook(path)
    workbook.active["P2"] = value
    workbook.save(path)
    assert read_lexicon(path).rows[0].own_cells[0].startswith(str(value))
    workbook.active["C2"].number_format, workbook.active["C2"] = "d-mmm", value
    workbook.save(path)
    with raises_error("non_text_cell", InputError, match="C2"):
        read_lexicon(path)


def test_json_mapping_round_trips(tmp_path):
    mapping = {
        "Nigeria": {"ig": ["Naija", "Naịjirịa"], "tag": "LOC"},
        "Yesterday": {"ig": "Ụnyaahụ", "tag": "DATE"},
    }
    (tmp_path / "in.json").write_text(json.dumps(mapping))
    spanferry.import_lexicon(tmp_path / "in.json", tmp_path / "lexicon.xlsx")
    spanferry.export_lexicon(tmp_path / "lexicon.xlsx", tmp_path / "out.json", language="ig")
    assert json.loads((tmp_path / "out.json").read_bytes()) == mapping


@pytest.mark.parametrize(
    ("content", "label"),
    [
        ("Name\nAba\n\nWashington, D.C.\n", "LOC"),
        ("Aba\tLOC\nWashington, D.C.\tLOC\n", None),
        ("Towns\nType;Seen;Name\nLOC;1;Aba\nLOC;;Washington,\xa0D.C.\n", None),
    ],
)
def test_name_list_import_is_idempotent(tmp_path, content, label):
    (tmp_path / "names.txt").write_text(content)
    for _ in range(2):
        spanferry.import_lexicon(tmp_path / "names.txt", tmp_path / "lexicon.tsv", label=label)
    assert [
        (row.target, row.label, row.status) for row in read_lexicon(tmp_path / "lexicon.tsv").rows
    ] == [
        ("Aba", "LOC", "approved"),
        ("Washington, D.C.", "LOC", "approved"),
    ]


def test_name_equal_to_heading_is_imported(tmp_path):
    (tmp_path / "names.txt").write_text("Shell\nSource\nMTN\n")
    result = spanferry.import_lexicon(tmp_path / "names.txt", tmp_path / "a.tsv", label="ORG")
    assert result.lexicon.entries == 3


def test_import_preserves_rejection(lexicon_path):
    write_lexicon(Lexicon([LexiconRow("Aba", "LOC", "Aba", "rejected")]), lexicon_path)
    lexicon_path.with_name("names.txt").write_text("Aba\n")
    spanferry.import_lexicon(lexicon_path.with_name("names.txt"), lexicon_path, label="LOC")
    assert [row.status for row in read_lexicon(lexicon_path).rows] == ["rejected"]


def test_spacy_loads_exported_patterns(lexicon_path):
    result = spanferry.export_lexicon(lexicon_path, lexicon_path.with_name("patterns.jsonl"))
    nlp = spacy.blank("xx")
    nlp.add_pipe("entity_ruler").from_disk(lexicon_path.with_name("patterns.jsonl"))
    assert [
        (entity.text, entity.label_, entity.id_) for entity in nlp("Jọdan gara Naija").ents
    ] == [
        ("Jọdan", "PER", "Jordan"),
        ("Naija", "LOC", "Nigeria"),
    ]
    assert any(note.endswith("more frequent label): 1") for note in result.notes)
