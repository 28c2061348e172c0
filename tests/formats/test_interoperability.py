"""Third-party tools read spanferry's output, and spanferry reads theirs."""

import json

import datasets
import pytest
import spacy
from label_studio_sdk.converter import Converter
from label_studio_sdk.label_interface import LabelInterface
from msgspec.structs import replace
from spacy.tokens import DocBin

from spanferry import Record, Span, WriteOptions, read, split, write
from support.format_samples import (
    LABEL_STUDIO_CONFIG,
    get_mentions_by_record,
    make_tokenized_record,
)
from support.seqscore_reader import read_seqscore_mentions

RECORDS = [
    make_tokenized_record(
        "Ada Obi Eze gara Legọs", (0, 2, "PER"), (2, 3, "PER"), (4, 5, "LOC"), doc="a"
    ),
    make_tokenized_record("😀 <script> Aba", (2, 3, "LOC"), doc="b"),
]
EXPECTED_TAGS = [["B-PER", "I-PER", "B-PER", "O", "B-LOC"], ["O", "O", "B-LOC"]]


@pytest.fixture(autouse=True)
def offline_datasets_config(monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)


@pytest.mark.parametrize(
    ("scheme", "seqscore_scheme"),
    [("bio", "BIO"), ("iob1", "IOB"), ("bioes", "BIOES"), ("bilou", "BILOU")],
)
def test_seqscore_reads_every_scheme(tmp_path, scheme, seqscore_scheme):
    write(RECORDS, tmp_path / "a.conll", WriteOptions(scheme=scheme))
    documents = read_seqscore_mentions(tmp_path / "a.conll", seqscore_scheme)
    actual_mentions = [mentions for [mentions] in documents]
    assert actual_mentions == get_mentions_by_record(RECORDS)


@pytest.mark.parametrize("format_name", ["parquet", "hf"])
def test_datasets_loads_split_directory(tmp_path, format_name):
    write([*RECORDS, make_tokenized_record("Ndewo", doc="c")], tmp_path / "a.jsonl")
    split(tmp_path / "a.jsonl", tmp_path / "set", writing=WriteOptions(format=format_name))
    dataset = datasets.load_dataset(str(tmp_path / "set"), cache_dir=str(tmp_path / "cache"))
    assert set(dataset) == {"train", "validation", "test"}
    rows = sorted(
        (row for split_rows in dataset.values() for row in split_rows), key=lambda row: row["doc"]
    )
    tags = [row["ner_tags"] for row in rows]
    if format_name == "parquet":
        class_label = dataset["test"].features["ner_tags"].feature
        assert class_label.names == ["O", "B-LOC", "I-LOC", "B-PER", "I-PER"]
        tags = [class_label.int2str(class_numbers) for class_numbers in tags]
    assert tags == [*EXPECTED_TAGS, ["O"]]


def test_parquet_written_by_datasets_is_read(tmp_path):
    class_label = datasets.ClassLabel(names=["O", "B-PER", "I-PER", "B-LOC"])
    table = {
        "tokens": [record.words for record in RECORDS],
        "ner_tags": list(map(class_label.str2int, EXPECTED_TAGS)),
    }
    dataset = datasets.Dataset.from_dict(table).cast_column("ner_tags", datasets.List(class_label))
    dataset.to_parquet(tmp_path / "a.parquet")
    assert get_mentions_by_record(read(tmp_path / "a.parquet")) == get_mentions_by_record(RECORDS)


def test_spacy_reads_entities_nesting_and_masks(tmp_path):
    spans = (Span(0, 12, "ORG"), Span(8, 12, "LOC"))
    record = Record("Bank of Kano  shut\n", spans=spans, unknown=((14, 18),))
    write([record], tmp_path / "a.spacy")
    [doc] = DocBin().from_disk(tmp_path / "a.spacy").get_docs(spacy.blank("xx").vocab)
    assert doc.text == record.text
    assert [span.text for span in doc.ents] == ["Bank of Kano"]
    assert [span.label_ for span in doc.spans["sc"]] == ["ORG", "LOC"]
    assert [token.ent_iob_ for token in doc] == ["B", "I", "I", "O", "", "O"]


def test_docbin_written_by_spacy_is_read(tmp_path):
    doc = spacy.blank("xx")("Ada  left.")
    doc.ents = [doc.char_span(0, 3, "PER")]
    DocBin(docs=[doc]).to_disk(tmp_path / "a.spacy")
    [record] = read(tmp_path / "a.spacy")
    assert record == Record("Ada  left.", ((0, 3), (5, 9), (9, 10)), (Span(0, 3, "PER"),))


def test_tasks_round_trip_through_label_studio_sdk(tmp_path):
    records = [replace(record, doc=None) for record in RECORDS]
    write(records, tmp_path / "a.json", WriteOptions(format="label-studio"))
    interface = LabelInterface(LABEL_STUDIO_CONFIG)
    for task in json.loads((tmp_path / "a.json").read_text()):
        assert interface.validate_task({"data": task["data"]})
        assert interface.validate_annotation(task["annotations"][0])
    converter = Converter(LABEL_STUDIO_CONFIG, str(tmp_path), download_resources=False)
    converter.convert_to_json_min(str(tmp_path / "a.json"), str(tmp_path / "min"), is_dir=False)
    assert get_mentions_by_record(read(tmp_path / "min/result.json")) == get_mentions_by_record(
        RECORDS
    )
