"""Conversion between formats, with label maps and confidence filters."""

import json
import tracemalloc

import pytest

from spanferry import Record, Span, WriteOptions, convert, read, split, write
from spanferry.core.errors import UsageError
from spanferry.core.records import Event
from support.cli import run_cli
from support.errors import raises_error
from support.format_samples import get_mentions_by_record, make_tokenized_record, write_file

ONTONOTES = "Ada\tB-PERSON\nKano\tB-GPE\nnoon\tB-TIME\n$5\tB-MONEY\nUN\tB-ORG\n"


def convert_and_read_labels(tmp_path, content, **options):
    result = convert(write_file(tmp_path, "a.conll", content), tmp_path / "b.conll", **options)
    return [span.label for record in read(tmp_path / "b.conll") for span in record.spans], result


def test_ontonotes_preset_maps_labels(tmp_path):
    labels, result = convert_and_read_labels(
        tmp_path, ONTONOTES, label_map="ontonotes-to-masakhaner"
    )
    assert labels == ["PER", "LOC", "DATE", "ORG"]
    assert {"MONEY spans dropped: 1", "GPE spans renamed to LOC: 1"} < set(result.notes)


def test_worldwide_preset_maps_labels(tmp_path):
    names = "Person Location Facility Organization Misc NORP Money Product Date"
    content = "".join(f"x\tB-{name}\n" for name in names.split())
    labels, _ = convert_and_read_labels(tmp_path, content, label_map="worldwide-to-conll")
    assert labels == ["PER", "LOC", "LOC", "ORG", "MISC", "MISC", "MISC", "MISC"]


def test_rules_rename_merge_and_drop(tmp_path):
    rule_path = write_file(
        tmp_path, "map.txt", "# comment\nGPE\tPLACE\nORG=PLACE\nMONEY=\nTIME=O\n"
    )
    for label_map in (
        "GPE=PLACE, ORG=PLACE,MONEY=,TIME=",
        str(rule_path),
        {"GPE": "PLACE", "ORG": "PLACE", "PERSON": "PERSON", "*": None},
    ):
        labels, _ = convert_and_read_labels(tmp_path, ONTONOTES, label_map=label_map)
        assert labels == ["PERSON", "PLACE", "PLACE"]
    labels, result = convert_and_read_labels(
        tmp_path, ONTONOTES, label_map="NORP=LOC", labels=["ORG"]
    )
    assert labels == ["ORG"]
    assert result.notes[-1].startswith("no span is labelled NORP;")
    with raises_error("invalid_label_rule", UsageError, match="worldwide-to-conll"):
        convert_and_read_labels(tmp_path, ONTONOTES, label_map="worldwide")


def test_event_is_dropped_with_its_anchor(tmp_path):
    record = Record("met", spans=(Span(0, 3, "Meet", "T1"),), events=(Event("E1", "M", ("T1",)),))
    write([record], tmp_path / "a.jsonl")
    result = convert(tmp_path / "a.jsonl", tmp_path / "b.jsonl", label_map="Meet=")
    assert list(read(tmp_path / "b.jsonl")) == [Record("met")]
    assert "events dropped with their spans: 1" in result.notes


def test_low_confidence_span_becomes_unknown_and_training_formats_exclude_its_record(tmp_path):
    low_confidence_span = Span(0, 3, "PER", confidence=0.3, source=Span(0, 1, "PER"))
    path = tmp_path / "a.jsonl"
    write(
        [
            Record("Ada", spans=(low_confidence_span,)),
            make_tokenized_record("x", flags=("misaligned",)),
            make_tokenized_record("y"),
        ],
        path,
    )
    assert convert(path, tmp_path / "b.jsonl", min_confidence=0.5).records == 3
    first_record = next(iter(read(tmp_path / "b.jsonl")))
    assert (first_record.spans, first_record.unknown) == ((), ((0, 3),))
    assert [unplaced.reason for unplaced in first_record.unplaced] == ["low_confidence"]
    result = convert(path, tmp_path / "b.parquet", min_confidence=0.5)
    assert (result.records_read, result.records) == (3, 1)
    assert sum("excluded because they have" in note for note in result.notes) == 2
    assert convert(path, tmp_path / "b.conll", keep_incomplete=False).records == 2


def test_two_files_round_trip_through_parallel_formats(tmp_path):
    english_path, igbo_path = (
        write_file(tmp_path, "a.en", "Yes\nNo & no\n"),
        write_file(tmp_path, "a.ig", "Ee\nMba\n"),
    )
    writing = WriteOptions(languages=("en", "ig"))
    convert(english_path, tmp_path / "a.tmx", translation=igbo_path, writing=writing)
    convert(tmp_path / "a.tmx", tmp_path / "a.tsv")
    assert (tmp_path / "a.tsv").read_text() == "Yes\tEe\nNo & no\tMba\n"
    result = run_cli("convert", tmp_path / "a.tmx", "-o", tmp_path / "b.txt", "--sides", "en")
    assert (result.exit_status, (tmp_path / "b.txt").read_text()) == (0, english_path.read_text())


def test_peak_memory_is_independent_of_file_size(tmp_path):
    def measure_peak_memory(sentence_count):
        path = write_file(
            tmp_path, "a.conll", f"{'Adaeze' * 30}\tB-PER\nleft\tO\n\n" * sentence_count
        )
        tracemalloc.start()
        try:
            convert(path, tmp_path / "b.conll")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    small_file_peak = measure_peak_memory(2500)
    assert measure_peak_memory(10_000) < small_file_peak * 1.2


def test_cli_converts_stdin_to_stdout():
    options = ["--output-format", "conll", "--scheme", "BIOES", "--labels", "PER", "--json"]
    result = run_cli("convert - -o -", *options, stdin="Ada B-PER\nAba B-LOC\n")
    assert result.stdout == "Ada\tS-PER\nAba\tO\n\n"
    assert json.loads(result.stderr)["notes"] == ["LOC spans dropped: 1"]


def test_invalid_input_is_rejected_and_existing_output_is_kept(tmp_path):
    path, output = (
        write_file(tmp_path, "a.conll", "Ada\tB-PER\n\nx\tO\nBenki\n"),
        tmp_path / "b.jsonl",
    )
    output.write_text("previous")
    result = run_cli("convert", path, "-o", output)
    assert (result.exit_status, result.error_code) == (1, "missing_tag")
    assert output.read_text() == "previous"
    assert result.stderr.startswith(f'error: {path}:4: "Benki"')
    assert run_cli("convert - -o", output, stdin="").error_code == "empty_input"
    assert run_cli("convert", path, "-o", output, "--scheme", "xyz").exit_status == 2
    assert run_cli("convert", path, "-o", output, "--skip-bad").exit_status == 0
    assert get_mentions_by_record(read(output)) == [[("Ada", "PER")]]


def test_parallel_text_keeps_its_language_codes(tmp_path):
    input_path = tmp_path / "a.jsonl"
    input_path.write_text(
        '{"translation":{"ig":"Ee","en":"Yes"}}\n{"translation":{"ig":"Mba","en":"No"}}\n'
    )
    convert(input_path, tmp_path / "b.tmx")
    options = WriteOptions(format="translation")
    split(tmp_path / "b.tmx", tmp_path / "parts", ratios="1/1", writing=options)
    split_contents = [
        (tmp_path / "parts" / name).read_text() for name in ("train.jsonl", "test.jsonl")
    ]
    assert sorted(split_contents) == input_path.read_text().splitlines(keepends=True)


@pytest.mark.parametrize(
    ("input_name", "expected_code"),
    [("raw.txt", "unlabelled_input"), ("raw.conll", "too_few_records")],
)
def test_unlabelled_text_does_not_replace_a_dataset(working_directory, input_name, expected_code):
    (working_directory / "raw.txt").write_text("Ada left\nObi came\n")
    (working_directory / "gold.conll").write_text("Ada\tB-PER\nleft\tO\n")
    assert run_cli("convert raw.txt -o raw.conll").exit_status == 0
    assert run_cli("convert gold.conll -o train.parquet").exit_status == 0
    expected = (working_directory / "train.parquet").read_bytes()
    assert run_cli("convert -o train.parquet", input_name).error_code == expected_code
    assert (working_directory / "train.parquet").read_bytes() == expected
