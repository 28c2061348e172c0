import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from spanferry import ReadOptions, Record, Span, WriteOptions, read, write
from spanferry.core.errors import InputError
from spanferry.formats import FORMATS
from spanferry.formats.options import TAG_SCHEMES
from support.format_samples import EDGE_CASE_WORDS, arbitrary_records, flat_records, quick_settings

TEXTS = st.lists(st.sampled_from([*EDGE_CASE_WORDS, ",", ";", "&amp;"]), max_size=4).map(" ".join)


def write_and_read(tmp_path_factory, records, format_name, read_options=None, **options):
    path = tmp_path_factory.mktemp("round_trip") / f"a{FORMATS[format_name].extension}"
    write(records, path, WriteOptions(format=format_name, **options))
    return list(read(path, read_options or ReadOptions()))


def get_span_keys(record):
    return sorted((span.start, span.end, span.label) for span in record.spans)


@pytest.mark.parametrize(
    "format_name", ["native", "conll", "conllu", "token-csv", "hf", "parquet", "spacy", "prodigy"]
)
@quick_settings
@given(st.lists(flat_records(), min_size=1, max_size=4), st.sampled_from(TAG_SCHEMES))
def test_tokens_and_flat_spans_round_trip(tmp_path_factory, format_name, records, scheme):
    restored_records = write_and_read(tmp_path_factory, records, format_name, scheme=scheme)
    assert [(record.text, record.tokens, get_span_keys(record)) for record in restored_records] == [
        (record.text, record.tokens, get_span_keys(record)) for record in records
    ]


@pytest.mark.parametrize("format_name", ["native", "doccano", "label-studio"])
@quick_settings
@given(st.lists(arbitrary_records(), min_size=1, max_size=3))
def test_arbitrary_text_and_spans_round_trip(tmp_path_factory, format_name, records):
    restored_records = write_and_read(tmp_path_factory, records, format_name)
    assert [(record.text, get_span_keys(record)) for record in restored_records] == [
        (record.text, get_span_keys(record)) for record in records
    ]


@pytest.mark.parametrize("format_name", ["brat", "squad"])
@quick_settings
@given(st.lists(flat_records(), min_size=1, max_size=4))
def test_span_offsets_round_trip(tmp_path_factory, format_name, records):
    restored_records = write_and_read(tmp_path_factory, records, format_name)
    assert [
        (record.text, [key[:2] for key in get_span_keys(record)]) for record in restored_records
    ] == [(record.text, [key[:2] for key in get_span_keys(record)]) for record in records]


@pytest.mark.parametrize(
    "format_name", ["conll", "conllu", "token-csv", "hf", "spacy", "prodigy", "propbank", "better"]
)
@quick_settings
@given(st.lists(arbitrary_records(), min_size=1, max_size=3))
def test_round_trip_preserves_record_count(tmp_path_factory, format_name, records):
    records = [Record("No names here"), *records]
    try:
        restored_records = write_and_read(tmp_path_factory, records, format_name, nested=True)
    except InputError as error:
        if error.code != "ambiguous_tag_column":
            raise
        reject()  # see test_long_overlapping_span_round_trips_in_nested_conll
    assert len(restored_records) == len(records)


@pytest.mark.xfail(
    strict=True,
    raises=InputError,
    reason="A mostly filled nested column is detected as a second tag column.",
)
def test_long_overlapping_span_round_trips_in_nested_conll(tmp_path_factory):
    record = Record("a b c d e f", spans=(Span(0, 3, "PER"), Span(2, 11, "PER")))
    assert len(write_and_read(tmp_path_factory, [record], "conll", nested=True)) == 1


@pytest.mark.parametrize("format_name", ["tsv", "csv", "bars", "translation", "tmx"])
@quick_settings
@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=4))
def test_parallel_text_round_trips(tmp_path_factory, format_name, pairs):
    # Leading and trailing empty rows of a table are not read as pairs.
    pairs = [("first", "mbụ"), *pairs, ("last", "ikpeazụ")]
    records = [Record(target, source=Record(source)) for source, target in pairs]
    read_options = ReadOptions(format=format_name)
    restored_records = write_and_read(
        tmp_path_factory, records, format_name, read_options, languages=("en", "ig")
    )
    assert restored_records == records
