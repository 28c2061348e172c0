import json
from copy import deepcopy

import pytest
from msgspec.structs import replace

from spanferry import ReadOptions, Span, convert, read, write
from spanferry.core.errors import InputError
from support.errors import raises_error
from support.event_records import get_frames, make_record_from_frames
from support.format_samples import write_file


def make_span_set(set_id, *spans, **fields):
    return {set_id: {"ssid": set_id, "spans": list(spans), **fields}}


def make_event(event_id, anchors, agents=(), patients=(), **fields):
    fields = {key.replace("_", "-"): value for key, value in fields.items()}
    roles = {"agents": list(agents), "patients": list(patients)}
    return {event_id: {"eventid": event_id, "anchors": anchors, **roles, **fields}}


def make_entry(entry_id, text, task, events, span_sets, **fields):
    annotations = {task: {"events": events, "span-sets": span_sets, "checked": True}}
    id_fields = {"entry-id": entry_id, "doc-id": "doc-1"}
    return {entry_id: {**id_fields, "segment-text": text, "annotation-sets": annotations, **fields}}


BASIC_ENTRY = make_entry(
    "b",
    "The mayor resigned. She said the strike ended.",
    "basic-events",
    make_event("event1", "ss-2", ["ss-1"], event_type="Leave-Job", state_of_affairs=False)
    | make_event("event2", "ss-3", ["ss-1"], ["event1"], event_type="Say", ref_events=["event1"]),
    make_span_set(
        "ss-1",
        {"string": "The mayor", "start": 0, "end": 9, "hstring": "mayor", "synclass": "nominal"},
        {"string": "She", "start": 20, "end": 23},
        kind="person",
    )
    | make_span_set("ss-2", {"string": "resigned", "start": 10, "end": 18})
    | make_span_set("ss-3", {"string": "said", "start": 24, "end": 28})
    | make_span_set("ss-9", {"string": "the strike", "start": 29, "end": 39}),
    language="en",
)
ABSTRACT_TYPE_FIELDS = {"helpful_harmful": "harmful", "material_verbal": "verbal"}
ABSTRACT_ENTRY = make_entry(
    "a",
    "The party said art is dead, and critics said so too.",
    "abstract-events",
    make_event("event1", "ss-1", [], ["ss-2"], **ABSTRACT_TYPE_FIELDS)
    | make_event("event2", "ss-3", **ABSTRACT_TYPE_FIELDS),
    make_span_set("ss-1", {"string": "said"})
    | make_span_set("ss-2", {"string": "art"})
    | make_span_set("ss-3", {"string": "said"}),
)
CORPUS_JSON = {
    "corpus-id": "toy",
    "format-type": "bp-corpus",
    "entries": BASIC_ENTRY | ABSTRACT_ENTRY,
}


def write_json(directory, content=CORPUS_JSON, name="a.json"):
    return write_file(directory, name, json.dumps(content, indent=1))


def read_json(path):
    return json.loads(path.read_bytes())


def test_basic_event_arguments_are_mention_sets_or_events(tmp_path):
    record, _ = read(write_json(tmp_path))
    assert (record.id, record.doc) == ("b", "doc-1")
    mayor_argument = ("agent", "The mayor|She")
    assert get_frames(record) == [
        ("Leave-Job", "resigned", mayor_argument),
        ("Say", "said", mayor_argument, ("patient", "@resigned"), ("ref-event", "@resigned")),
    ]
    assert [span.label for span in record.spans] == ["argument", "anchor"] * 2 + ["argument"]


def test_string_spans_match_whole_words_and_successive_occurrences(tmp_path):
    reader = read(write_json(tmp_path))
    _, record = reader
    assert [(span.start, span.end) for span in record.spans] == [(10, 14), (15, 18), (40, 44)]
    assert {event.type for event in record.events} == {"harmful|verbal"}
    assert "whose string occurs more than once" in reader.notes()[0]


def test_string_span_matches_despite_spacing_and_normal_form(tmp_path):
    span_sets = make_span_set("s", {"string": "na Legọs"})
    content = {"entries": make_entry("e", "Ọ bi na\nLego\u0323s", "basic-events", {}, span_sets)}
    [record] = read(write_json(tmp_path, content))
    assert record.text_of(record.spans[0]) == "na\nLego\u0323s"


def test_unknown_keys_round_trip_through_native_format(tmp_path):
    convert(write_json(tmp_path), tmp_path / "intermediate.jsonl")
    assert convert(tmp_path / "intermediate.jsonl", tmp_path / "out.bp.json").notes == []
    assert read_json(tmp_path / "out.bp.json") == CORPUS_JSON
    assert "extra bp.json keys (2)" in convert(write_json(tmp_path), tmp_path / "a.conll").notes[-1]


def test_span_with_changed_offsets_drops_original_head_string(tmp_path):
    record, _ = read(write_json(tmp_path))
    edited_record = replace(record, spans=(replace(record.spans[0], start=4), *record.spans[1:]))
    write([edited_record], tmp_path / "out.bp.json")
    task = read_json(tmp_path / "out.bp.json")["entries"]["b"]["annotation-sets"]["basic-events"]
    assert task["span-sets"]["ss-1"]["spans"][0] == {"string": "mayor", "start": 4, "end": 9}


def test_projection_preserves_span_set_ids(tmp_path):
    source, _ = read(write_json(tmp_path))
    spans = tuple(
        Span(index, index + 1, source_span.label, source_span.id, source=source_span)
        for index, source_span in enumerate(source.spans)
    )
    target = replace(source, text="abcde", spans=spans, source=source, meta={})
    write([target], tmp_path / "out.bp.json")
    task = read_json(tmp_path / "out.bp.json")["entries"]["b"]["annotation-sets"]["basic-events"]
    assert task["events"] == BASIC_ENTRY["b"]["annotation-sets"]["basic-events"]["events"]
    assert [span["string"] for span in task["span-sets"]["ss-1"]["spans"]] == ["a", "c"]


def test_an_entry_without_annotations_is_unknown(tmp_path):
    content = {"entries": {"e": {"entry-id": "e", "doc-id": "d", "segment-text": "Hello"}}}
    [record] = read(write_json(tmp_path, content))
    assert record.unknown == ((0, 5),)
    write([record], tmp_path / "out.bp.json")
    assert read_json(tmp_path / "out.bp.json") == content


def test_other_roles_and_repeated_ids_are_counted(tmp_path):
    record = make_record_from_frames("Ada left", ("go", "left", ("Theme", "Ada")), id="x")
    notes = "\n".join(write([record, record], tmp_path / "out.bp.json").notes)
    assert "--map Theme=patient renames it): 2" in notes and "has their id: 1" in notes
    assert [record.id for record in read(tmp_path / "out.bp.json")] == ["x", "x-2"]


@pytest.mark.parametrize(
    ("task_key", "overrides", "code", "message_pattern"),
    [
        ("span-sets", make_span_set("ss-2", {"string": "absent"}), "bad_span", "'absent'"),
        (
            "span-sets",
            make_span_set("ss-2", {"string": "art", "start": 1}),
            "bad_offsets",
            "'he '.*'art'",
        ),
        ("span-sets", make_span_set("ss-2", {"start": 1}), "bad_record", "`string`"),
        ("events", make_event("event2", "ss-1", ["ss-7"]), "dangling", "ss-7"),
    ],
)
def test_invalid_entry_is_reported_by_id_and_can_be_skipped(
    tmp_path, task_key, overrides, code, message_pattern
):
    content = deepcopy(CORPUS_JSON)
    content["entries"]["a"]["annotation-sets"]["abstract-events"][task_key] |= overrides
    path = write_json(tmp_path, content)
    with raises_error(code, InputError, match=rf"a\.json:\d+: .*entry a, .*{message_pattern}"):
        list(read(path))
    assert [record.id for record in read(path, ReadOptions(skip_bad=True))] == ["b"]
