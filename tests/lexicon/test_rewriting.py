"""A rewritten lexicon keeps the user's cells, sheets and layout."""

import datetime
from zipfile import ZipFile

import openpyxl
import pytest
from openpyxl.comments import Comment
from openpyxl.styles import PatternFill

import spanferry
from spanferry import Lexicon, read_lexicon, write_lexicon
from spanferry.core.errors import InputError, OutputError
from spanferry.lexicon.entries import LexiconRow
from support.errors import raises_error

SHEET_PART = "xl/worksheets/sheet2.xml"
EXTENSION_XML = b'<extLst><ext uri="{0}" xmlns:x14="urn:example"><x14:item /></ext></extLst>'


def import_name(path, name):
    (names_path := path.with_name("names.txt")).write_text(name)
    spanferry.import_lexicon(names_path, path, label="LOC")


def read_parts(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def workbook_path(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Total", "=COUNTA(Names!A:A)"])
    sheet = workbook.create_sheet("Names")
    sheet.append(["Place names", None, "=1+1"])
    sheet.append([])
    sheet.append(["Source", "Label", "Target", "Length", "Checked"])
    sheet.append(["Uyo", "LOC", "Uyo", "=LEN(C4)", datetime.datetime(2024, 5, 1)])
    sheet.append(["# the north"])
    sheet.append(["Kano", "LOC", "Kano", "=LEN(C6)", 1.5])
    sheet["C4"].comment = Comment("ask Ada", "Obi")
    sheet["C6"].fill = PatternFill("solid", fgColor="FFFFFF00")
    sheet.auto_filter.ref = "A3:E6"
    workbook.save(path := tmp_path / "lexicon.xlsx")
    return path


def test_cells_comments_and_styles_keep_their_positions(workbook_path):
    expected = list(openpyxl.load_workbook(workbook_path)["Names"].values)
    import_name(workbook_path, "Aba")
    sheet = openpyxl.load_workbook(workbook_path)["Names"]
    assert [row[:5] for row in sheet.values] == [*expected, ("Aba", "LOC", "Aba", None, None)]
    assert (sheet["C4"].comment.text, sheet["C6"].fill.fgColor.rgb) == ("ask Ada", "FFFFFF00")
    assert (sheet["C7"].fill.patternType, sheet.auto_filter.ref) == (None, "A3:E7")
    assert [row.source for row in read_lexicon(workbook_path).rows] == ["Uyo", "Kano", "Aba"]


def test_content_unsupported_by_openpyxl_is_preserved(workbook_path):
    parts = read_parts(workbook_path) | {"xl/threadedComments/threadedComment1.xml": b"<a/>"}
    parts[SHEET_PART] = parts[SHEET_PART].replace(b"</worksheet>", EXTENSION_XML + b"</worksheet>")
    with ZipFile(workbook_path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    import_name(workbook_path, "Aba")
    rewritten_parts = read_parts(workbook_path)
    assert {name for name in parts if parts[name] != rewritten_parts[name]} <= {
        SHEET_PART,
        "xl/workbook.xml",
    }
    assert EXTENSION_XML in rewritten_parts[SHEET_PART]


def test_row_removal_preserves_user_cells_and_row_positions(workbook_path):
    lexicon = read_lexicon(workbook_path)
    del lexicon.rows[0]
    write_lexicon(lexicon, workbook_path)
    sheet = openpyxl.load_workbook(workbook_path)["Names"]
    assert [sheet[cell].value for cell in ("A4", "D4", "A6")] == [None, "=LEN(C4)", "Kano"]
    assert read_lexicon(workbook_path).rows == lexicon.rows


def test_formula_is_never_overwritten(workbook_path):
    content, lexicon = workbook_path.read_bytes(), read_lexicon(workbook_path)
    lexicon.rows[0].own_cells = ("3", "")
    with raises_error("worksheet_update_failed", OutputError, match="D4"):
        write_lexicon(lexicon, workbook_path)
    assert workbook_path.read_bytes() == content


def test_ambiguous_worksheets_are_resolved_by_title(workbook_path):
    workbook = openpyxl.load_workbook(workbook_path)
    copied_sheet = workbook.copy_worksheet(workbook["Names"])
    copied_sheet["A4"] = "Jos"
    workbook.save(workbook_path)
    with raises_error("ambiguous_worksheet", InputError, match="'Names', 'Names Copy'"):
        read_lexicon(workbook_path)
    copied_sheet.title = "Lexicon"
    workbook.save(workbook_path)
    assert read_lexicon(workbook_path).rows[0].source == "Jos"


@pytest.mark.parametrize(("heading", "expected"), [("Name", "Aba"), ("Jos", "Uyo")])
def test_name_list_worksheet_is_selected_by_heading(tmp_path, heading, expected):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Uyo"])
    sheet = workbook.create_sheet()
    sheet["A1"], sheet["A2"] = heading, "Aba"
    workbook.save(tmp_path / "names.xlsx")
    result = spanferry.import_lexicon(tmp_path / "names.xlsx", tmp_path / "a.tsv", label="LOC")
    assert [row.source for row in read_lexicon(tmp_path / "a.tsv").rows] == [expected]
    assert ("first of 2 sheets" in str(result)) == (heading != "Name")


@pytest.mark.parametrize("terminator", ["\n", "\r\n"])
@pytest.mark.parametrize("first_line", ["sep=;", "Names, places, and more"])
def test_delimited_file_layout_is_preserved(tmp_path, terminator, first_line):
    lines = [
        first_line,
        "",
        "Note;Target;Source;Label",
        "=LEN(B4);Uyo;Uyo;LOC",
        '# the north, "mostly"',
        '"a;b";Kano;Kano;LOC',
    ]
    path = tmp_path / "lexicon.csv"
    path.write_bytes(terminator.join(lines).encode())
    import_name(path, "Aba")
    rewritten_lines = path.read_bytes().decode("utf-8-sig").split(terminator)
    assert [
        rewritten_line[: len(original_line)]
        for original_line, rewritten_line in zip(lines, rewritten_lines, strict=False)
    ] == lines
    assert (rewritten_lines[0], rewritten_lines[4]) == (lines[0], lines[4])
    assert rewritten_lines[6].startswith(";Aba;Aba;LOC;approved;")
    assert [row.source for row in read_lexicon(path).rows] == ["Uyo", "Kano", "Aba"]


def test_hashtag_is_not_parsed_as_comment(tmp_path):
    (path := tmp_path / "lexicon.tsv").write_text("source\tlabel\ttarget\n#MeToo\tORG\t#MeToo\n")
    assert [row.source for row in read_lexicon(path).rows] == ["#MeToo"]


def test_non_lexicon_file_is_not_overwritten(tmp_path):
    (path := tmp_path / "budget.csv").write_text("item,cost\n")
    with raises_error("missing_column", OutputError):
        write_lexicon(Lexicon([LexiconRow("Aba", "LOC")]), path)
    assert path.read_text() == "item,cost\n"


def test_totals_row_is_preserved(tmp_path):
    lines = ["source,label,target,count", "Uyo,LOC,Uyo,2", "Total,,,=SUM(D2:D2)"]
    (path := tmp_path / "lexicon.csv").write_text("\n".join(lines))
    import_name(path, "Aba")
    assert path.read_text("utf-8-sig").splitlines()[2] == lines[2]
    assert [row.source for row in read_lexicon(path).rows] == ["Uyo", "Aba"]
