import json

import pytest

from spanferry import ReadOptions, Record, Span, WriteOptions, read, write
from spanferry.core.errors import InputError
from spanferry.core.records import Unplaced
from support.errors import raises_error
from support.format_samples import get_mentions_by_record, write_file

TEXT = "😀😀 Ada left Aba"


def make_region(start, end, label="PER", text="Ada"):
    value = {"start": start, "end": end, "text": text, "labels": [label]}
    return {"from_name": "label", "to_name": "text", "type": "labels", "value": value}


def make_export_items(start, end):
    question = {"id": "q", "question": "Who?", "answers": [{"answer_start": start, "text": "Ada"}]}
    return [
        {"id": 1, "text": TEXT, "label": [[start, end, "PER"]], "Comments": []},
        {"data": TEXT, "labels": [[start, end, "PER"]]},
        {"text": TEXT, "entities": [{"label": "PER", "start_offset": start, "end_offset": end}]},
        {"text": TEXT, "spans": [{"start": start, "end": end, "label": "PER"}], "answer": "accept"},
        {"text": TEXT, "label": [make_region(start, end)["value"]]},
        {"text": TEXT, "my_labels": [make_region(start, end)["value"]]},
        {"text": TEXT, "ents": [{"start": start, "end": end, "label": "PER"}]},
        {"data": [{"context": TEXT, "answers": {"answer_start": [start], "text": ["Ada"]}}]},
        {
            "data": {"body": TEXT, "url": "x"},
            "annotations": [{"result": [make_region(start, end)]}],
        },
        {"data": [{"title": "t", "paragraphs": [{"context": TEXT, "qas": [question]}]}]},
        {"context": TEXT, "id": "q", "answers": {"answer_start": [start], "text": ["Ada"]}},
    ]


@pytest.mark.parametrize("item", [*make_export_items(3, 6), *make_export_items(5, 8)])
def test_code_point_and_utf16_offsets_give_the_same_span(tmp_path, item):
    for name, content in (("a.jsonl", [item]), ("a.json", json.dumps([item], indent=2))):
        if name == "a.jsonl" or not isinstance(item.get("data"), list):
            [record] = read(write_file(tmp_path, name, content))
            assert [(span.start, span.end) for span in record.spans] == [(3, 6)]


def test_ambiguous_offset_unit_is_reported_and_can_be_specified(tmp_path):
    path = write_file(tmp_path, "a.jsonl", [{"text": "😀我在北京大学里", "label": [[4, 6, "LOC"]]}])
    reader = read(path)
    assert get_mentions_by_record(reader) == [[("北京", "LOC")]]
    assert "--offsets" in reader.notes()[0]
    assert get_mentions_by_record(read(path, ReadOptions(offsets="code-points"))) == [
        [("京大", "LOC")]
    ]


@pytest.mark.parametrize(
    ("span", "code", "message_pattern"),
    [
        ({"start": 1, "end": 4, "label": "PER", "text": "Ada"}, "bad_offsets", "'da '.*'Ada'"),
        ({"start": 1, "end": 40, "label": "PER"}, "bad_offsets", "1-40"),
        ({"start": 1, "label": "PER"}, "bad_span", "`end`"),
        (7, "bad_span", "span 7"),
    ],
)
def test_invalid_span_is_rejected_with_line_number(tmp_path, span, code, message_pattern):
    path = write_file(tmp_path, "a.jsonl", [{"text": "a"}, {"text": "Ada left", "spans": [span]}])
    with raises_error(code, InputError, match=f"a.jsonl:2: .*{message_pattern}"):
        list(read(path))


def test_only_text_is_required_and_unknown_keys_are_stored_in_meta(tmp_path):
    items = [{"text": "a", "genre": "news"}, {"text": "b", "id": 7, "flags": ["empty"], "x": 1}]
    assert list(read(write_file(tmp_path, "a.jsonl", items))) == [
        Record("a", meta={"genre": "news"}),
        Record("b", id="7", flags=("empty",), meta={"x": 1}),
    ]


@pytest.mark.parametrize(
    "item",
    [
        {"text": "Ada left", "tokens": ["Ada", "left"], "labels": ["B-PER", "O"]},
        {"tokens": ["Ada", "left"], "gold": ["B-PER", "O"]},
        {"text": "Ada left", "label": [[0, 3, " PER "]]},
    ],
)
def test_labels_are_read_with_nonstandard_keys_and_whitespace(tmp_path, item):
    assert get_mentions_by_record(read(write_file(tmp_path, "a.jsonl", [item]))) == [
        [("Ada", "PER")]
    ]


@pytest.mark.parametrize("labels", [[[0, 1, "PER"]], ["B-PER", "O"]])
def test_unread_label_fields_are_reported(tmp_path, labels):
    reader = read(write_file(tmp_path, "a.jsonl", [{"text": "Ada left", "ner": labels}]))
    assert get_mentions_by_record(reader) == [[]]
    assert '"ner" is kept as metadata' in reader.notes()[0]


def test_unaccepted_tasks_are_incomplete(tmp_path):
    prodigy_tasks = [{"text": "a", "answer": answer} for answer in ("accept", "reject", "ignore")]
    flags = [record.flags for record in read(write_file(tmp_path, "a.jsonl", prodigy_tasks))]
    assert flags == [(), ("rejected",), ("ignored",)]
    submitted_annotation = {"result": [make_region(0, 3)]}
    tasks = [
        {"data": {"text": "Ada"}, "annotations": annotations}
        for annotations in (
            [],
            [submitted_annotation | {"was_cancelled": True}],
            [{"result": []}, submitted_annotation],
        )
    ]
    records = list(read(write_file(tmp_path, "b.json", json.dumps(tasks))))
    assert [(record.complete, len(record.spans)) for record in records] == [
        (False, 0),
        (False, 0),
        (True, 1),
    ]


def test_numeric_tags_require_class_names(tmp_path):
    path = write_file(
        tmp_path, "a.jsonl", [{"tokens": ["Ada", "left", "x"], "ner_tags": [1, 0, -100]}]
    )
    with raises_error(
        "missing_class_names", InputError, match=r"a\.jsonl:1: .*ReadOptions\.class_names"
    ):
        list(read(path))
    [record] = read(path, ReadOptions(class_names=("O", "B-PER")))
    assert (get_mentions_by_record([record]), record.unknown) == ([[("Ada", "PER")]], ((9, 10),))
    info = {"features": {"ner_tags": {"feature": {"names": ["O", "B-ORG"]}}}}
    write_file(tmp_path, "dataset_info.json", json.dumps(info))
    assert get_mentions_by_record(read(path)) == [[("Ada", "ORG")]]


def test_squad_omits_question_with_unplaced_answer(tmp_path):
    source_spans = [Span(0, 1, "ANSWER", meta={"question": question_id}) for question_id in "ab"]
    questions = [{"id": question_id, "question": "Who?"} for question_id in "ab"]
    record = Record(
        "Ada",
        spans=(Span(0, 3, "ANSWER", source=source_spans[0]),),
        unplaced=(Unplaced(source_spans[1], "left_out"),),
        meta={"squad": questions},
    )
    write([record], tmp_path / "a.json", WriteOptions(format="squad"))
    [paragraph] = json.loads((tmp_path / "a.json").read_text())["data"][0]["paragraphs"]
    assert paragraph["qas"] == [questions[0] | {"answers": [{"answer_start": 0, "text": "Ada"}]}]
