"""Markers preserve which records are incomplete when a file is read without its sidecar."""

import json

import datasets
import pytest
from label_studio_sdk.label_interface import LabelInterface
from msgspec.structs import replace
from spacy.training.converters import conll_ner_to_docs

from spanferry import ReadOptions, Record, Span, WriteOptions, convert, read, write
from spanferry.core.errors import InputError, UsageError
from spanferry.core.records import Unplaced
from spanferry.formats import FORMATS
from support.errors import raises_error
from support.format_samples import (
    LABEL_STUDIO_CONFIG,
    get_mentions_by_record,
    make_tokenized_record,
    write_file,
)
from support.seqscore_reader import read_seqscore_mentions

LABELLED_FORMATS = [name for name, spec in FORMATS.items() if spec.has_labels]
SOURCE_RECORD = make_tokenized_record(
    "Obi visited Kano", (0, 1, "PER"), (2, 3, "LOC"), meta={"owner": "private"}
)
COMPLETE_RECORD = make_tokenized_record("Ada gara Aba", (0, 1, "PER"), (2, 3, "LOC"))
RECORDS = [
    COMPLETE_RECORD,
    make_tokenized_record(
        "Obi gara Kano",
        (0, 1, "PER"),
        source=SOURCE_RECORD,
        unplaced=(Unplaced(SOURCE_RECORD.spans[1], "left_out"),),
    ),
    make_tokenized_record("# Eze bịara taa", (1, 2, "PER"), flags=("misaligned", "a b+c")),
    make_tokenized_record("Uche hụrụ Ngozi Eze taa", (0, 1, "PER"), unknown=((10, 19),)),
    make_tokenized_record("Ndewo nu"),
]


def write_without_sidecar(directory, records, format_name):
    path = directory / f"a{FORMATS[format_name].extension}"
    write(records, path, WriteOptions(format=format_name, companion=False))
    return path


@pytest.mark.parametrize("format_name", [name for name in LABELLED_FORMATS if name != "native"])
def test_every_format_marks_incomplete_records(tmp_path, format_name):
    records = list(read(write_without_sidecar(tmp_path, RECORDS, format_name)))
    assert [record.text for record in records] == [record.text for record in RECORDS]
    assert [record.flags for record in records] == [
        (),
        ("unplaced",),
        ("misaligned", "a b+c"),
        (),
        (),
    ]
    assert [record.unknown for record in records] == [(), (), (), ((10, 19),), ()]
    assert "incomplete" not in repr(records).lower()


@pytest.mark.parametrize("format_name", [name for name in LABELLED_FORMATS if name != "brat"])
def test_markers_are_written_to_standard_output(tmp_path, capsysbinary, format_name):
    records = [*RECORDS, Record("", flags=("empty",))]
    write(records, "-", WriteOptions(format=format_name))
    path = write_file(tmp_path, f"a{FORMATS[format_name].extension}", capsysbinary.readouterr().out)
    assert [record.complete for record in read(path)] == [record.complete for record in records]


@pytest.mark.parametrize("format_name", LABELLED_FORMATS)
def test_unlabelled_text_is_not_complete(tmp_path, format_name):
    text_path = write_file(tmp_path, "text.txt", "Ada gara Aba\nNdewo nu\n")
    path, options = (
        tmp_path / f"a{FORMATS[format_name].extension}",
        WriteOptions(format=format_name),
    )
    convert(text_path, path, writing=options, keep_incomplete=True)
    assert [record.unknown for record in read(path)] == [((0, 12),), ((0, 8),)]
    assert write(read(text_path), path, options).companion is None
    assert [record.complete for record in read(path)] == [False, False]


def test_complete_records_have_no_marker_column(tmp_path):
    path = write_without_sidecar(tmp_path, [COMPLETE_RECORD], "conll")
    assert path.read_text() == "Ada\tB-PER\ngara\tO\nAba\tB-LOC\n\n"


def test_marker_in_last_record_adds_column_to_every_row(tmp_path):
    path = write_without_sidecar(tmp_path, [COMPLETE_RECORD] * 9000 + RECORDS[1:2], "conll")
    assert {line.count("\t") for line in path.read_text().splitlines() if line} == {2}
    assert [record.complete for record in read(path).without_tokens()] == [True] * 9000 + [False]


@pytest.mark.parametrize("copy_count", [1, 2000])
def test_files_with_and_without_the_column_can_be_concatenated(tmp_path, copy_count):
    unmarked_text = write_without_sidecar(
        tmp_path, [COMPLETE_RECORD] * copy_count, "conll"
    ).read_text()
    marked_text = write_without_sidecar(tmp_path, RECORDS, "conll").read_text()
    records = list(
        read(write_file(tmp_path, "b.conll", unmarked_text + marked_text + unmarked_text))
    )
    assert sum(not record.complete for record in records) == 3
    assert get_mentions_by_record(records[-1:]) == get_mentions_by_record([COMPLETE_RECORD])


@pytest.mark.parametrize("cell", ["Incomplete=no\t", "_\t", "\t", ""])
def test_a_cleared_marker_makes_one_record_complete(tmp_path, cell):
    path = write_without_sidecar(tmp_path, RECORDS, "conll")
    path.write_text(path.read_text().replace("Incomplete=unplaced\t", cell))
    assert [record.complete for record in read(path)] == [True, True, False, False, True]
    assert get_mentions_by_record(read(path)) == get_mentions_by_record(RECORDS)


@pytest.mark.parametrize("column_indices", [(3, 2, 1, 0), (2, 0, 1, 3), (0, 1, 3, 2), (1, 2, 3, 0)])
def test_the_marker_column_can_be_moved_in_a_spreadsheet(tmp_path, column_indices):
    path = write_without_sidecar(tmp_path, [*RECORDS[:2], *RECORDS[3:]], "token-csv")
    expected = list(read(path))
    rows = [line.split(",") for line in path.read_text("utf-8-sig").splitlines()]
    path.write_text("\n".join(",".join(row[i] for i in column_indices if row[0]) for row in rows))
    assert list(read(path)) == expected


def test_marker_column_round_trips_with_documents_nesting_and_extra_columns(tmp_path):
    content = "-DOCSTART- -X- O\n\nBank NN B-ORG\nof IN I-ORG\nKano NNP I-ORG B-LOC\n\nYes UH O\n"
    first_record, second_record = read(write_file(tmp_path, "in.conll", content))
    records = [replace(first_record, flags=("drift",)), second_record]
    write(records, path := tmp_path / "a.conll", WriteOptions(nested=True, companion=False))
    assert "Kano\tNNP\tIncomplete=drift\tI-ORG\tB-LOC\n" in path.read_text()
    assert list(read(path)) == records


def test_column_options_count_the_marker_column(tmp_path):
    path = write_without_sidecar(tmp_path, RECORDS, "conll")
    assert list(read(path, ReadOptions(token_column=1, tag_columns=(3,)))) == list(read(path))
    with raises_error("marker_column_selected", InputError, match="column 2"):
        list(read(path, ReadOptions(tag_columns=(2,))))


def test_seqscore_and_spacy_read_the_marker_column(tmp_path):
    records = [*RECORDS[:2], *RECORDS[3:]]  # seqscore reads a first token "#" as a comment
    path = write_without_sidecar(tmp_path, records, "conll")
    [actual_mentions] = read_seqscore_mentions(path, "BIO")
    assert actual_mentions == get_mentions_by_record(records)
    docs = conll_ner_to_docs(path.read_text(), n_sents=1, no_print=True)
    assert [
        [(entity.text, entity.label_) for entity in doc.ents] for doc in docs
    ] == get_mentions_by_record(records)


def test_model_labels_are_written_as_label_studio_predictions(tmp_path):
    predicted_record = replace(
        COMPLETE_RECORD, spans=(Span(0, 3, "PER", confidence=0.9, origin="model"),)
    )
    path = write_without_sidecar(
        tmp_path, [RECORDS[4], predicted_record, RECORDS[1]], "label-studio"
    )
    tasks = json.loads(path.read_text())
    assert [task["annotations"] for task in tasks] == [[], [], []]
    assert all(
        LabelInterface(LABEL_STUDIO_CONFIG).validate_prediction(task["predictions"][0])
        for task in tasks
    )
    assert [record.complete for record in read(path)] == [True, True, False]
    tasks[2]["annotations"] = [{"result": []}]
    path.write_text(json.dumps(tasks))
    assert all(record.complete for record in read(path))


def test_annotating_a_task_overrides_its_marker(tmp_path):
    tasks = [
        {"text": "Ada gara", "label": [[0, 3, "PER"]], "incomplete": "unlabelled"},
        {"text": "Ada gara", "spans": [], "incomplete": "unplaced", "answer": "accept"},
        {"text": "Ada gara", "label": [[0, 3, "PER"]], "incomplete": "unplaced"},
    ]
    assert [record.complete for record in read(write_file(tmp_path, "a.jsonl", tasks))] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize("format_name", ["parquet", "hf", "spacy"])
def test_dataset_directory_contains_only_split_files(tmp_path, monkeypatch, format_name):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    splits = {
        "test": [make_tokenized_record("Obi", (0, 1, "PER"))],
        "train": [replace(COMPLETE_RECORD, source=SOURCE_RECORD)],
        "dev": [replace(RECORDS[1], doc="a")],
    }
    (dataset_directory := tmp_path / "hub").mkdir()
    for split_name, records in splits.items():
        write(records, tmp_path / "p.conll")
        path, options = (
            dataset_directory / f"{split_name}{FORMATS[format_name].extension}",
            WriteOptions(format=format_name),
        )
        convert(tmp_path / "p.conll", path, writing=options, keep_incomplete=True)
        assert "private" not in repr(list(read(path)))
    assert sorted(path.stem for path in dataset_directory.iterdir()) == sorted(splits)
    if format_name == "spacy":
        return
    dataset = datasets.load_dataset(str(dataset_directory), cache_dir=str(tmp_path / "cache"))
    assert dataset["validation"][0]["incomplete"] == "unplaced"
    tags = dataset["test"][0]["ner_tags"]
    if format_name == "parquet":
        tags = dataset["test"].features["ner_tags"].feature.int2str(tags)
    assert tags == ["B-PER"]


def test_backup_and_temporary_files_are_ignored(tmp_path):
    names = ["a.conll~", "#a.conll#", "~$a.xlsx", "Thumbs.db", "desktop.ini", "a.conll.~1~"]
    names += [f"a.conll.{suffix}" for suffix in ("bak", "BAK", "orig", "swp", "tmp", "bak.gz")]
    for name in ["a.conll", "old.conll", *names]:
        write_file(tmp_path, name, "Ada\tB-PER\n")
    reader = read(tmp_path)
    assert [record.doc for record in reader] == ["a.conll", "old.conll"]
    assert reader.notes()[0].startswith(f"backup and temporary files ignored: {len(names)} ")
    assert len(list(read(tmp_path / "a.conll.bak"))) == 1


def test_write_accepts_one_record_and_rejects_strings(tmp_path):
    assert write(COMPLETE_RECORD, tmp_path / "a.conll", inputs="b.conll").records == 1
    with raises_error("invalid_type", UsageError, match="got str"):
        write("Ada gara", tmp_path / "a.conll")
