"""An edit to a file with a sidecar affects only the edited record."""

import hashlib

import pytest
from msgspec.structs import replace

from spanferry import Record, Span, WriteOptions, read, write
from spanferry.core.events import EventSpec, add_events
from spanferry.core.records import Unplaced
from spanferry.formats import FORMATS
from support.format_samples import get_mentions_by_record, make_tokenized_record

SOURCE_RECORD = make_tokenized_record("Ada visited Kano", (0, 1, "PER"), (2, 3, "LOC"))


def make_projected_record(record_id, text, *spans, **fields):
    record = make_tokenized_record(
        text, *spans, id=record_id, source=replace(SOURCE_RECORD, id=record_id), **fields
    )
    projected_spans = [
        replace(span, confidence=0.9, origin="model", source=source)
        for span, source in zip(record.spans, SOURCE_RECORD.spans, strict=False)
    ]
    return replace(record, spans=tuple(projected_spans))


UNPLACED_SPANS = (Unplaced(SOURCE_RECORD.spans[1], "left_out"),)
RECORDS = [
    make_projected_record("a", "Ada gara Kano", (0, 1, "PER"), (2, 3, "LOC")),
    make_projected_record("b", "Obi bịara Enugu taa", (0, 1, "PER"), unplaced=UNPLACED_SPANS),
    make_projected_record("c", "Eze hụrụ Aba", (0, 1, "PER"), (2, 3, "LOC"), flags=("misaligned",)),
    make_projected_record("d", "Ada gara Kano", (0, 1, "PER"), (2, 3, "LOC")),
]


@pytest.fixture(params=["markers", "0.3.0"])
def conll_path(tmp_path, request):
    """A CoNLL file and its sidecar: either with markers, or without them as in version 0.3.0."""
    conll_path = tmp_path / "a.conll"
    if request.param == "markers":
        write(RECORDS, conll_path)
        return conll_path
    write([replace(record, flags=(), unplaced=()) for record in RECORDS], conll_path)
    write(RECORDS, sidecar := tmp_path / "a.conll.full.jsonl")
    header = f'{{"companion_sha256":"{hashlib.sha256(conll_path.read_bytes()).hexdigest()}",'
    sidecar.write_text(header + sidecar.read_text()[1:])
    return conll_path


def replace_first_occurrence(path, old_text, new_text):
    assert old_text in path.read_text()
    path.write_text(path.read_text().replace(old_text, new_text, 1))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_changing_encoding_and_line_endings_preserves_records(conll_path, encoding):
    assert list(read(conll_path)) == RECORDS
    conll_path.write_text(conll_path.read_text(), encoding=encoding, newline="\r\n")
    assert list(read(conll_path)) == list(read(conll_path).without_tokens()) == RECORDS


@pytest.mark.parametrize(
    "record_indices", [[1, 2, 3], [0, 2, 3], [0, 2, 1, 3], [0, 1, 1, 2, 3], [2]]
)
def test_records_are_matched_after_deletion_reordering_and_duplication(conll_path, record_indices):
    blocks = conll_path.read_text().split("\n\n")
    conll_path.write_text("\n\n".join(blocks[index] for index in record_indices))
    assert list(read(conll_path)) == [RECORDS[index] for index in record_indices]


def test_an_inserted_record_is_read_from_the_file(conll_path):
    replace_first_occurrence(conll_path, "Obi", "Ndewo\tO\nnu\tO\n\nObi")
    assert list(read(conll_path)) == [RECORDS[0], make_tokenized_record("Ndewo nu"), *RECORDS[1:]]


def test_a_relabelled_span_keeps_its_source(conll_path):
    replace_first_occurrence(conll_path, "B-PER", "B-ORG")
    spans = (Span(0, 3, "ORG", origin="person", source=SOURCE_RECORD.spans[0]), RECORDS[0].spans[1])
    assert list(read(conll_path)) == [replace(RECORDS[0], spans=spans), *RECORDS[1:]]


def test_deleted_span_becomes_unplaced_with_reason_rejected(conll_path):
    replace_first_occurrence(conll_path, "B-PER", "O")
    first_record, *other_records = read(conll_path)
    assert (first_record.unplaced, other_records) == (
        (Unplaced(SOURCE_RECORD.spans[0], "rejected"),),
        RECORDS[1:],
    )


def test_an_edited_record_stays_incomplete(conll_path):
    replace_first_occurrence(conll_path, "O\ntaa", "B-LOC\ntaa")
    spans = (*RECORDS[1].spans, Span(10, 15, "LOC", origin="person"))
    assert list(read(conll_path)) == [RECORDS[0], replace(RECORDS[1], spans=spans), *RECORDS[2:]]


def test_a_corrected_token_shifts_the_spans(conll_path):
    replace_first_occurrence(conll_path, "hụrụ", "hụrụla")
    expected = make_projected_record(
        "c", "Eze hụrụla Aba", (0, 1, "PER"), (2, 3, "LOC"), flags=("misaligned",)
    )
    assert list(read(conll_path)) == [*RECORDS[:2], expected, RECORDS[3]]


def test_a_rewritten_record_stays_incomplete(conll_path):
    for old_word, new_word in [("Obi", "X"), ("bịara", "Y"), ("Enugu", "Z"), ("taa", "W")]:
        replace_first_occurrence(conll_path, old_word, new_word)
    assert [record.complete for record in read(conll_path)] == [True, False, False, True]


def test_removing_a_marker_makes_the_record_complete(tmp_path):
    write(RECORDS, path := tmp_path / "a.conll")
    path.write_text(path.read_text().replace("=unplaced", "=no"))
    reader = read(path)
    expected = replace(RECORDS[1], unplaced=(Unplaced(SOURCE_RECORD.spans[1], "absent"),))
    assert list(reader) == [RECORDS[0], expected, *RECORDS[2:]]
    assert "records that are now complete because their marker was removed: 1" in reader.notes()


def test_edit_preserves_fields_that_format_cannot_store(tmp_path):
    spans = (Span(0, 12, "ORG"), Span(8, 12, "LOC"), Span(16, 19, "LOC", confidence=0.5))
    tokens = ((0, 4), (5, 7), (8, 12), (14, 19), (19, 20))
    record = Record("Bank of Kano  n'Aba.", tokens, spans, meta={"key": 1})
    write([record], path := tmp_path / "a.conll")
    replace_first_occurrence(path, ".\tO", ".\tB-X")
    assert list(read(path)) == [replace(record, spans=(*spans, Span(19, 20, "X", origin="person")))]


@pytest.mark.parametrize(
    "format_name", ["conllu", "token-csv", "doccano", "prodigy", "label-studio", "brat"]
)
def test_other_formats_are_matched_by_record(tmp_path, format_name):
    path = tmp_path / f"a{FORMATS[format_name].extension}"
    write(RECORDS, path, WriteOptions(format=format_name))
    replace_first_occurrence(
        next(path.glob("*.ann")) if format_name == "brat" else path, "PER", "ORG"
    )
    first_record, *other_records = read(path)
    assert other_records == RECORDS[1:]
    assert get_mentions_by_record([first_record]) == [[("Ada", "ORG"), ("Kano", "LOC")]]
    assert (first_record.id, first_record.source, first_record.spans[1]) == (
        "a",
        RECORDS[0].source,
        RECORDS[0].spans[1],
    )


@pytest.mark.parametrize("format_name", ["squad", "better", "propbank", "text", "tsv", "tmx"])
def test_sidecar_restores_labels_that_format_drops(tmp_path, format_name):
    path = tmp_path / f"a{FORMATS[format_name].extension}"
    write(RECORDS, path, WriteOptions(format=format_name, languages=("en", "ig")))
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert list(read(path)) == RECORDS


def test_a_line_added_to_plain_text_is_unlabelled(tmp_path):
    write(RECORDS, path := tmp_path / "a.txt", WriteOptions(format="text"))
    path.write_text(path.read_text() + "Ndewo nu\n")
    assert list(read(path)) == [*RECORDS, Record("Ndewo nu", unknown=((0, 8),))]


def test_an_edited_event_keeps_its_spans(tmp_path):
    anchor = Span(4, 8, "anchor", confidence=0.7)
    event_spec = EventSpec("Move", anchor, [("agent", Span(0, 3, "argument", confidence=0.6))])
    record = add_events(Record("Ada gara Kano"), [event_spec])
    write([record], path := tmp_path / "a.bp.json")
    replace_first_occurrence(path, "Move", "Travel")
    [edited_record] = read(path)
    assert edited_record.spans == record.spans
    assert replace(edited_record.events[0], meta=None) == replace(record.events[0], type="Travel")
