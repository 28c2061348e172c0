import errno
import gzip
import io
import json
import os
import sys

import pytest

from spanferry import ReadOptions, Record, Span, WriteOptions, read, write
from spanferry.core.errors import InputError, OutputError, UsageError
from spanferry.core.records import Unplaced
from spanferry.io import limits
from spanferry.io.input import read_lines
from support.errors import raises_error
from support.format_samples import get_mentions_by_record, make_tokenized_record, write_file

SOURCE_RECORD = make_tokenized_record("Ada left", (0, 1, "PER"))
PROJECTED_RECORD = Record(
    "Ada gara.",
    ((0, 3), (4, 8), (8, 9)),
    (Span(0, 3, "PER", confidence=0.9, origin="model", source=SOURCE_RECORD.spans[0]),),
    unplaced=(Unplaced(Span(4, 8, "ACT"), "left_out"),),
    source=SOURCE_RECORD,
)


def create_failing_iterator():
    raise AssertionError("the record iterator was consumed")
    yield


def test_only_line_feeds_end_a_line(tmp_path):
    lines = ["a\u2028b", "", "c\u0085d\x0ce\rf"]
    assert list(read_lines(write_file(tmp_path, "a.txt", "\r\n".join(lines)))) == lines


def test_lines_are_not_split_at_chunk_boundaries(tmp_path):
    lines = ["ọ" * (line_index % 97) for line_index in range(6000)]
    assert list(read_lines(write_file(tmp_path, "a.txt", "\r\n".join(lines) + "\r\n"))) == lines


def test_encoding_error_names_line_and_parameter(tmp_path):
    path = write_file(tmp_path, "a.txt", ("plain\n" * 30_000 + "café\n").encode("cp1252"))
    with raises_error(
        "invalid_encoding", InputError, match=r"a\.txt:30001: .*ReadOptions\.encoding"
    ):
        list(read(path))
    assert list(read(path, ReadOptions(encoding="cp1252")))[-1].text == "café"
    with raises_error("invalid_encoding", InputError, match=r":1: .*ReadOptions\.encoding"):
        list(read(write_file(tmp_path, "b.txt", "no BOM".encode("utf-16-le"))))
    with raises_error("unknown_encoding", UsageError, match="base64"):
        ReadOptions(encoding="base64")


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_compressed_files_round_trip_deterministically(tmp_path, suffix):
    path = tmp_path / f"a.conll.{suffix}"
    write([SOURCE_RECORD] * 50, path)
    compressed_bytes = path.read_bytes()
    assert len(compressed_bytes) < 200
    assert list(read(path)) == [SOURCE_RECORD] * 50
    write([SOURCE_RECORD] * 50, path)
    assert path.read_bytes() == compressed_bytes
    with raises_error("corrupt_file", InputError, match=path.name):
        list(read(write_file(tmp_path, path.name, compressed_bytes[:-12])))


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"Ada B-PER\n"))))
    reader = read("-")
    assert get_mentions_by_record(reader) == get_mentions_by_record(reader) == [[("Ada", "PER")]]
    assert reader.name == "standard input"


def test_directory_is_read_in_natural_order_with_one_document_per_file(tmp_path):
    for name in ("10.conll", "2.conll", "deep/1.conll", ".hidden.conll"):
        write_file(tmp_path, name, "Ada\tB-PER\n")
    write_file(tmp_path, "README.md", "About")
    write_file(tmp_path, "list.txt", "some notes\n")
    reader = read(tmp_path)
    assert [record.doc for record in reader] == ["2.conll", "10.conll", "deep/1.conll"]
    assert reader.notes() == [f"files without labels skipped: 1 (first at {tmp_path}/list.txt)"]


@pytest.mark.parametrize(
    ("name", "content", "code", "message_pattern"),
    [
        ("a.txt", "a\n" + "x" * (limits.MAX_LINE_CHARACTERS + 1), "limit", ":2: "),
        ("a.conll", "a\tO\n" * (limits.MAX_RECORD_TOKENS + 1), "limit", ":1: "),
        ("a.jsonl", '{"text":"a","x":' + "[" * 201 + "]" * 201 + "}", "limit", ":1: "),
        ("a.json", "[" * 100_000 + "]" * 100_000, "limit", ":1: "),
        ("a.jsonl", '{"text":"a"}\n{"text":', "bad_json", ":2: "),
        ("a.jsonl", '{"text":"a"}\n{"text":"\\ud83d"}', "bad_json", ":2: "),
        ("a.json", '[\n{"text":"a"},\n{"txt":"b"}]', "missing_text", ':3: .*"text"'),
        ("a.jsonl", '{"version":2,"text":"a"}', "unsupported_version", ":1: .*version 2"),
        ("a.parquet", "junk", "corrupt_file", r"a\.parquet"),
        ("a.xlsx", b"PK\x03\x04\0", "unsupported_format", r"a\.xlsx"),
    ],
    ids=range(10),
)
def test_invalid_input_error_has_code_and_location(tmp_path, name, content, code, message_pattern):
    with raises_error(code, InputError, match=message_pattern):
        list(read(write_file(tmp_path, name, content)))


def test_invalid_output_is_rejected_before_records_are_consumed(tmp_path):
    input_path = write_file(tmp_path, "in.conll", "a\tO\n")
    os.link(input_path, tmp_path / "link.conll")
    (tmp_path / "directory.conll").mkdir()
    for name, code in (
        ("in.conll", "output_is_input"),
        ("link.conll", "output_is_input"),
        ("missing/a.conll", "directory_not_found"),
        ("directory.conll", "invalid_output_path"),
    ):
        with raises_error(code, OutputError, match=name):
            write(create_failing_iterator(), tmp_path / name, inputs=[input_path])
    with raises_error("output_is_input", OutputError):
        write(create_failing_iterator(), tmp_path / "b.conll", inputs=[tmp_path])
    for name, code, parameter in (
        ("a.json", "unknown_output_format", "WriteOptions.format"),
        ("a.tmx", "missing_parameter", "WriteOptions.languages"),
    ):
        with raises_error(code, UsageError, match=parameter):
            write(create_failing_iterator(), tmp_path / name)


@pytest.mark.parametrize(
    ("name", "format_name"), [("a.conll", None), ("a.jsonl", None), ("a", "brat")]
)
def test_failed_write_preserves_existing_output(tmp_path, name, format_name):
    def yield_records_then_raise_enospc():
        yield from [SOURCE_RECORD] * 300
        raise OSError(errno.ENOSPC, "No space left on device")

    def read_directory_contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    write([PROJECTED_RECORD], tmp_path / name, WriteOptions(format=format_name))
    original_contents = read_directory_contents()
    with raises_error("write_failed", OutputError, match="No space left"):
        write(yield_records_then_raise_enospc(), tmp_path / name, WriteOptions(format=format_name))
    assert read_directory_contents() == original_contents


@pytest.mark.parametrize(
    ("name", "format_name"), [("a.conll", None), ("a.conll.gz", None), ("a", "brat")]
)
def test_sidecar_restores_full_records(tmp_path, name, format_name):
    result = write(
        [SOURCE_RECORD, PROJECTED_RECORD], tmp_path / name, WriteOptions(format=format_name)
    )
    assert result.companion == f"{tmp_path / name}.full.jsonl"
    assert (
        list(read(tmp_path / name))
        == list(read(result.companion))
        == [SOURCE_RECORD, PROJECTED_RECORD]
    )
    lines = (tmp_path / f"{name}.full.jsonl").read_text().splitlines()
    assert [json.loads(line)["text"] for line in lines] == [
        SOURCE_RECORD.text,
        PROJECTED_RECORD.text,
    ]


def test_an_edit_overrides_the_sidecar(tmp_path):
    path = tmp_path / "a.conll"
    write([PROJECTED_RECORD], path)
    path.write_text(path.read_text().replace("B-PER", "B-ORG"))
    reader = read(path)
    assert get_mentions_by_record(reader) == [[("Ada", "ORG")]]
    assert "edited records merged with" in reader.notes()[0]
    write([SOURCE_RECORD], path)
    assert list(tmp_path.iterdir()) == [path]
