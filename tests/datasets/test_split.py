"""Splitting a corpus into train, dev and test sets."""

import itertools

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from spanferry import Record, Span, WriteOptions, read, split, write
from spanferry.core.errors import InputError, OutputError, UsageError
from support.cli import run_cli
from support.errors import raises_error
from support.format_samples import make_tokenized_record, quick_settings, write_file

NUMBERED_RECORDS = [make_tokenized_record(f"Ada {number}", (0, 1, "PER")) for number in range(200)]


def list_visible_files(directory):
    return {path.name for path in directory.glob("[!.]*")}


def write_and_split(directory, records, name="out", **options):
    write(records, directory / "all.jsonl")
    result = split(directory / "all.jsonl", directory / name, **options)
    return [list(read(directory / name / part.file)) for part in result.parts], result


def test_split_follows_ratios_and_is_deterministic_for_a_seed(tmp_path):
    splits, _ = write_and_split(tmp_path, NUMBERED_RECORDS)
    assert [len(part) for part in splits] == [150, 30, 20]
    assert sorted(itertools.chain(*splits), key=NUMBERED_RECORDS.index) == NUMBERED_RECORDS
    assert write_and_split(tmp_path, NUMBERED_RECORDS)[0] == splits
    assert write_and_split(tmp_path, NUMBERED_RECORDS, seed=1)[0] != splits
    assert [
        len(part) for part in write_and_split(tmp_path, NUMBERED_RECORDS, "two", ratios="9/1")[0]
    ] == [180, 20]


@quick_settings
@given(st.lists(st.tuples(st.integers(0, 30), st.sampled_from([None, *"abcdefg"])), min_size=12))
def test_no_document_or_sentence_is_in_two_splits(tmp_path_factory, items):
    assume(len({doc or sentence_number for sentence_number, doc in items}) >= 3)
    records = [
        make_tokenized_record(f"s{sentence_number}", doc=doc) for sentence_number, doc in items
    ]
    splits, result = write_and_split(tmp_path_factory.mktemp("split"), records)
    for first_split, second_split in itertools.combinations(splits, 2):
        assert not {record.text for record in first_split} & {
            record.text for record in second_split
        }
        assert {record.doc for record in first_split} & {record.doc for record in second_split} <= {
            None
        }
    if dropped_count := len(records) - sum(map(len, splits)):
        assert result.notes[0].endswith(f"another split has the same sentence: {dropped_count}")


def test_duplicates_differing_in_case_spacing_or_normal_form_are_in_one_split(tmp_path):
    duplicates = [Record(text) for text in ("Legọs .", "Lego\u0323s.", "LEGỌS .")]
    for seed in range(5):
        splits, _ = write_and_split(
            tmp_path, [*duplicates, *NUMBERED_RECORDS[:6]], seed=seed, ratios=(1, 1, 1)
        )
        assert sorted(sum(record in duplicates for record in part) for part in splits) == [0, 0, 3]


def test_incomplete_records_are_excluded_and_card_lists_label_origins(tmp_path):
    span = Span(0, 1, "<script>|", origin="model", confidence=0.9, source=Span(0, 1, "X"))
    records = [*NUMBERED_RECORDS, Record("a", spans=(span,)), Record("b", flags=("misaligned",))]
    splits, result = write_and_split(tmp_path, records)
    assert sum(map(len, splits)) == 201
    assert (
        "records excluded because they have flags (--keep-incomplete keeps them): 1" in result.notes
    )
    card = (tmp_path / "out/README.md").read_text()
    assert "1 spans were model-labelled" in card
    assert "200 spans were copied from the input" in card
    assert "<script>" not in card
    assert sum(map(len, write_and_split(tmp_path, records, keep_incomplete=True)[0])) == 202


def test_too_few_documents_and_invalid_ratios_are_rejected(tmp_path):
    records = [make_tokenized_record(f"s{number}", doc="only") for number in range(20)]
    with raises_error("too_few_records", InputError, match="`by_document=False`"):
        write_and_split(tmp_path, records)
    assert [len(part) for part in write_and_split(tmp_path, records, by_document=False)[0]] == [
        15,
        3,
        2,
    ]
    with raises_error("invalid_value", UsageError, match="`ratios`"):
        write_and_split(tmp_path, records, ratios="75/-5/30")


def test_input_with_only_incomplete_records_is_rejected(tmp_path):
    records = [make_tokenized_record(f"s{index}", flags=("misaligned",)) for index in range(30)]
    with raises_error("too_few_records", InputError, match="30 .*`keep_incomplete=True`"):
        write_and_split(tmp_path, records)


def test_split_never_replaces_an_input_or_user_file(tmp_path):
    write_and_split(tmp_path, NUMBERED_RECORDS)
    original_bytes = (tmp_path / "out/train.jsonl").read_bytes()
    with raises_error("output_is_input", OutputError):
        split(tmp_path / "out/train.jsonl", tmp_path / "out")
    assert (tmp_path / "out/train.jsonl").read_bytes() == original_bytes
    user_file = write_file(tmp_path, "mine/test.jsonl", "my data")
    with raises_error("output_conflict", OutputError, match=r"test\.jsonl"):
        write_and_split(tmp_path, NUMBERED_RECORDS, "mine")
    assert list(user_file.parent.iterdir()) == [user_file]


def test_rerun_removes_obsolete_splits_and_keeps_edited_card(tmp_path):
    write_and_split(tmp_path, NUMBERED_RECORDS)
    card = write_file(tmp_path, "out/README.md", "My card")
    _, result = write_and_split(
        tmp_path, NUMBERED_RECORDS, ratios="1/1", writing=WriteOptions(format="conll")
    )
    assert list_visible_files(tmp_path / "out") == {"train.conll", "test.conll", "README.md"}
    assert card.read_text() == "My card"
    assert "README.md is your own or edited file" in result.notes[-1]


def test_directory_holds_only_published_files(tmp_path):
    span = Span(0, 1, "PER", origin="model", confidence=0.9, source=Span(0, 6, "PER"))
    source = Record("SECRET", spans=(Span(0, 6, "PER"),))
    records = [
        Record(f"a {index}", spans=(span,), source=source, meta={"key": "SECRET"}, flags=flags)
        for index, flags in enumerate([(), ("misaligned",)] * 10)
    ]
    options = {"keep_incomplete": True, "writing": WriteOptions(format="hf")}
    splits, _ = write_and_split(tmp_path, records, **options)
    assert sum(not record.complete for part in splits for record in part) == 10
    expected = {"train.jsonl", "dev.jsonl", "test.jsonl", "README.md"}
    assert list_visible_files(tmp_path / "out") == expected
    for file in (tmp_path / "out").iterdir():
        assert "SECRET" not in file.read_text()
        assert tmp_path.parent.name not in file.read_text()


def test_requested_labels_get_class_numbers_in_a_loadable_dataset(tmp_path):
    datasets = pytest.importorskip("datasets")
    write_and_split(
        tmp_path, NUMBERED_RECORDS, writing=WriteOptions(format="parquet", labels=("LOC",))
    )
    dataset = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))
    assert set(dataset) == {"train", "validation", "test"}
    assert {"B-LOC", "B-PER"} <= set(dataset["test"].features["ner_tags"].feature.names)


def test_cli_writes_splits_to_input_directory_in_input_format(tmp_path):
    write(NUMBERED_RECORDS, tmp_path / "all.conll")
    result = run_cli("split", tmp_path / "all.conll", "-o", tmp_path)
    assert "150 records" in result.stdout
    names = list_visible_files(tmp_path)
    assert names == {"all.conll", "train.conll", "dev.conll", "test.conll", "README.md"}


@pytest.mark.parametrize("output_format", ["conll", "native", "hf", "parquet"])
def test_unlabelled_text_is_marked_as_unknown(tmp_path, output_format):
    path = write_file(tmp_path, "text.txt", "".join(f"Ada {index}\n" for index in range(20)))
    directory = tmp_path / "out"
    arguments = [output_format, path, "-o", directory]
    if output_format in ("hf", "parquet"):
        assert run_cli("split --output-format", *arguments).error_code == "unlabelled_input"
        arguments.append("--keep-incomplete")
    summary = run_cli("split --json --output-format", *arguments).json
    records = [record for part in summary["parts"] for record in read(directory / part["file"])]
    assert len(records) == 20
    assert any("no labels" in note for note in summary["notes"]) == (output_format != "native")
    assert all(record.unknown == ((0, len(record.text)),) for record in records)


def test_unlabelled_text_is_unchanged_in_text_splits(tmp_path):
    lines = [f"Ada {index}\n" for index in range(20)]
    result = split(write_file(tmp_path, "text.txt", "".join(lines)), tmp_path / "out")
    output = "".join((tmp_path / "out" / part.file).read_text() for part in result.parts)
    assert sorted(output.splitlines(keepends=True)) == sorted(lines)
    assert result.notes == []
