"""Conversion of events through formats, label maps and filters."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from spanferry import Record, Span, WriteOptions, convert, read, score, split, write
from spanferry.core.events import ANCHOR_LABEL, ARGUMENT_LABEL, EventSpec, add_events
from spanferry.formats import FORMATS
from spanferry.text.offsets import get_char_range
from spanferry.text.tokens import join_words
from support.event_records import get_frames, make_record_from_frames, make_toy_event_records
from support.format_samples import EDGE_CASE_WORDS, quick_settings, write_file

BRAT_OPTIONS = WriteOptions(format="brat")
ROLES = st.sampled_from(["agent", "patient"])


@st.composite
def draw_event_record(draw, is_flat):
    """Draw a record. If `is_flat`, arguments do not overlap and are not events, as in PropBank."""
    words = draw(st.lists(st.sampled_from(EDGE_CASE_WORDS), min_size=2, max_size=7))
    text, tokens = join_words(words)
    word_indices, event_specs = st.integers(0, len(words) - 1), []
    for anchor_index in draw(st.lists(word_indices, min_size=1, max_size=3, unique=is_flat)):
        arguments, used_indices = [], {anchor_index}
        for role, first_index, second_index in draw(
            st.lists(st.tuples(ROLES, word_indices, word_indices), max_size=3)
        ):
            start_index, end_index = (
                min(first_index, second_index),
                max(first_index, second_index) + 1,
            )
            if not is_flat or used_indices.isdisjoint(range(start_index, end_index)):
                used_indices.update(range(start_index, end_index))
                label = (
                    ARGUMENT_LABEL
                    if is_flat
                    else draw(st.sampled_from([ARGUMENT_LABEL, ANCHOR_LABEL]))
                )
                arguments.append(
                    (role, Span(*get_char_range(tokens, start_index, end_index), label))
                )
        event_type = "predicate" if is_flat else draw(st.sampled_from(["Attack", "harmful|verbal"]))
        event_specs.append(
            EventSpec(event_type, Span(*tokens[anchor_index], ANCHOR_LABEL), arguments)
        )
    return add_events(Record(text, tokens), event_specs)


@pytest.mark.parametrize("format_name", ["native", "better", "brat", "propbank"])
@quick_settings
@given(st.data())
def test_events_round_trip(tmp_path_factory, format_name, data):
    records = data.draw(
        st.lists(draw_event_record(format_name == "propbank"), min_size=1, max_size=3)
    )
    path = tmp_path_factory.mktemp("round_trip") / f"a{FORMATS[format_name].extension}"
    write(records, path, WriteOptions(format=format_name))
    read_records = list(read(path))
    assert [(record.text, get_frames(record)) for record in read_records] == [
        (record.text, get_frames(record)) for record in records
    ]
    assert score(read_records, records).combined == 1


BRAT_ANNOTATIONS = """\
T1\tProtein 0 7\tInsulin
T2\tProtein 9 12\tINS
T3\tBinding 14 19\tbinds
T4\tSite 20 24\there
E1\tBinding:T3 Theme:T1
*\tEquiv T2 T1
R1\tAt Arg1:T1 Arg2:T4
#1\tAnnotatorNotes R1\tT4 is doubtful
M1\tNegation E1
"""


@pytest.fixture
def brat_directory(tmp_path):
    write_file(tmp_path, "in/a.txt", "Insulin (INS) binds here\n")
    return write_file(tmp_path, "in/a.ann", BRAT_ANNOTATIONS).parent


def test_equivalent_mentions_are_one_argument_in_every_format(brat_directory, tmp_path):
    frames = [("Binding", "binds", ("patient", "Insulin|INS"))]
    convert(brat_directory, tmp_path / "a.bp.json", label_map="Theme=patient")
    convert(tmp_path / "a.bp.json", tmp_path / "out", writing=BRAT_OPTIONS)
    for path in ("a.bp.json", "out"):
        assert [*map(get_frames, read(tmp_path / path))] == [frames]
    convert(brat_directory, tmp_path / "same", writing=BRAT_OPTIONS)
    assert (tmp_path / "same/a.ann").read_text() == BRAT_ANNOTATIONS


def test_relation_is_dropped_with_its_argument(brat_directory, tmp_path):
    result = convert(brat_directory, tmp_path / "out", label_map="Site=", writing=BRAT_OPTIONS)
    assert result.notes[-1].endswith("target was dropped: 2")
    [record] = read(tmp_path / "out")
    assert record.meta["brat"]["lines"] == ["*\tEquiv T2 T1", "M1\tNegation E1"]


def test_projected_records_inherit_relations_with_new_ids(brat_directory, tmp_path):
    [source] = read(brat_directory)
    spans = tuple(replace(span, source=span) for span in source.spans)
    target = replace(source, spans=spans, source=source, meta={})
    write([target, target], tmp_path / "out", replace(BRAT_OPTIONS, companion=False))
    _, second_record = read(tmp_path / "out")
    id_by_text = {second_record.text_of(span): span.id for span in second_record.spans}
    relation = f"At Arg1:{id_by_text['Insulin']} Arg2:{id_by_text['here']}"
    assert any(line.endswith(relation) for line in second_record.meta["brat"]["lines"])
    assert get_frames(second_record) == get_frames(source)


NESTED_EVENT_RECORD = make_record_from_frames(
    "Ada said Obi left",
    ("say", "said", ("agent", "Ada"), ("patient", "@left")),
    ("go", "left", ("agent", "Obi")),
)


def test_label_map_applies_to_types_and_roles_and_drops_unreferenced_spans(tmp_path):
    write([NESTED_EVENT_RECORD], tmp_path / "a.jsonl")
    options = {"label_map": "say=Speak,agent=Who", "labels": ["Speak"]}
    result = convert(tmp_path / "a.jsonl", tmp_path / "b.jsonl", **options)
    [record] = read(tmp_path / "b.jsonl")
    assert get_frames(record) == [("Speak", "said", ("Who", "Ada"))]
    assert [*map(record.text_of, record.spans)] == ["Ada", "said"]
    assert result.notes == [
        "go events dropped: 1",
        "say events renamed to Speak: 1",
        "agent arguments renamed to Who: 2",
    ]


def test_event_is_kept_when_low_confidence_argument_is_removed(tmp_path):
    spans = (replace(NESTED_EVENT_RECORD.spans[0], confidence=0.2), *NESTED_EVENT_RECORD.spans[1:])
    write([replace(NESTED_EVENT_RECORD, spans=spans)], tmp_path / "a.jsonl")
    convert(tmp_path / "a.jsonl", tmp_path / "b.jsonl", min_confidence=0.5)
    [record] = read(tmp_path / "b.jsonl")
    assert get_frames(record)[1] == ("say", "said", ("patient", "@left"))
    assert record.unknown == ((0, 3),)


def test_split_keeps_the_format_and_every_event(tmp_path):
    write(make_toy_event_records(), tmp_path / "all.bp.json")
    split(tmp_path / "all.bp.json", tmp_path / "parts")
    splits = [read(tmp_path / f"parts/{name}.bp.json") for name in ("train", "dev", "test")]
    assert sorted(
        get_frames(record) for split_records in splits for record in split_records
    ) == sorted(map(get_frames, make_toy_event_records()))
