import pytest

from spanferry import ReadOptions, WriteOptions, read, write
from spanferry.core.errors import InputError, OutputError
from spanferry.core.records import Argument, Event
from support.errors import raises_error
from support.format_samples import get_mentions_by_record, write_file

TEXT = "\nAda met Obi.\n\nObi lives in Aba.\nHe left it.\n"
ANNOTATIONS = """\
T1\tPerson 1 4\tAda
T2\tMeet 5 8\tmet
E1\tMeet:T2 Agent:T1
A1\tNegated E1
#1\tAnnotatorNotes T1\tWhich one?
T3\tPerson 15 18\tObi
T4\tPerson 33 35\tHe
T5\tAct 36 40;41 43\tleft it
R1\tSame Arg1:T3 Arg2:T4
"""


def write_brat_directory(directory, text=TEXT, annotations=ANNOTATIONS):
    write_file(directory, "in/a.txt", text)
    return write_file(directory, "in/a.ann", annotations).parent


@pytest.mark.parametrize("text", [TEXT, TEXT.replace("\n", "\r\n")])
def test_lines_are_separate_records_unless_an_annotation_connects_them(tmp_path, text):
    first_record, second_record = read(write_brat_directory(tmp_path, text))
    assert (first_record.text, second_record.text) == (
        "Ada met Obi.",
        "Obi lives in Aba.\nHe left it.",
    )
    assert get_mentions_by_record([second_record]) == [
        [("Obi", "Person"), ("He", "Person"), ("left it", "Act")]
    ]
    assert first_record.events == (Event("E1", "Meet", ("T2",), (Argument("Agent", ("T1",)),)),)


def test_text_and_annotations_round_trip(tmp_path):
    write(read(write_brat_directory(tmp_path)), tmp_path / "intermediate.jsonl")
    write(read(tmp_path / "intermediate.jsonl"), tmp_path / "out", WriteOptions(format="brat"))
    assert (tmp_path / "out/a.txt").read_text() == TEXT
    assert (tmp_path / "out/a.ann").read_text() == ANNOTATIONS


def test_conll_output_reports_dropped_brat_fields(tmp_path):
    result = write(read(write_brat_directory(tmp_path)), tmp_path / "a.conll")
    assert "events (1)" in result.notes[-1]
    assert "records with brat relations, attributes or notes (2)" in result.notes[-1]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("T9\tPerson 2 5\tAda", "bad_offsets"),
        ("R9\tSame Arg1:T1 Arg2:T77", "dangling"),
        ("T1\tPerson 1 4\tAda", "repeated_id"),
        ("junk", "bad_annotation"),
    ],
)
def test_invalid_annotation_is_rejected_with_line_number(tmp_path, line, code):
    directory = write_brat_directory(tmp_path, annotations=f"{ANNOTATIONS}{line}\n")
    with raises_error(code, InputError, match=r"a\.ann:10: "):
        list(read(directory))
    reader = read(directory, ReadOptions(skip_bad=True))
    assert sum(len(record.spans) for record in reader) == 5
    assert any("skipped: 1" in note for note in reader.notes())


def test_output_directory_with_unrelated_document_is_rejected(tmp_path):
    write_file(tmp_path, "out/old.ann", "")
    with raises_error("output_conflict", OutputError, match=r"old\.ann: "):
        write(read(write_brat_directory(tmp_path)), tmp_path / "out", WriteOptions(format="brat"))
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["old.ann"]
