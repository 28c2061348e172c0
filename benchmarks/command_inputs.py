"""The inputs of the commands benchmark: Worldwide's English and its Spanish from Apertium."""

import random
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

from msgspec.structs import replace
from review_client import serve_review_file, submit_answer

import spanferry
from spanferry import ReadOptions, Record, Span, WriteOptions
from spanferry.datasets.label_map import LabelMap
from spanferry.execution.batching import batch_indices

_ANSWER_COUNT = 10
_RECIPE = """
data.all = { read = "es.jsonl" }
data.test = { mix = "all", take = 20 }
data.rest = { mix = "all", skip = 20 }
settings = { layer = 2, epochs = 1 }
train.silver = { data = "rest", test = "test", sizes = [50, 100] }
"""


def load_translated_records(
    data_directory: Path, work_directory: Path, record_count: int
) -> list[Record]:
    """Return the first distinct sentences as projected records, cached in `work_directory`."""
    path = work_directory / f"worldwide-{record_count}.es.jsonl"
    if not path.exists():
        articles = spanferry.read(
            data_directory / "ner/worldwide/articles", ReadOptions(tag_columns=(2,))
        )
        relabelled = map(LabelMap("worldwide-to-conll"), articles)
        records_by_text = {
            item.text: Record(item.text, item.tokens, item.spans) for item in relabelled
        }
        spanferry.write(
            islice(records_by_text.values(), record_count),
            source_path := work_directory / "worldwide.jsonl",
        )
        spanferry.translate(
            source_path,
            path,
            source_language="en",
            target_language="es",
            engine="apertium",
            strategy="align",
        )
    return list(spanferry.read(path))


def repeat_records(records: Sequence[Record], record_count: int) -> Iterator[Record]:
    """Yield `record_count` records. Repeated copies end in a number, so that all are distinct."""
    for index, record in enumerate(islice(cycle(records), record_count)):
        copy_index = index // len(records)
        parts = [record, _create_number_record(copy_index)] if copy_index else [record]
        yield replace(join_records(parts), id=None)


def _create_number_record(number: int) -> Record:
    word = Record(str(number), ((0, len(str(number))),))
    return replace(word, source=word)


def group_by_word_count(records: Sequence[Record], word_count: int) -> list[Sequence[Record]]:
    """Group consecutive records until each group reaches `word_count` words."""
    groups = batch_indices([len(record.tokens) for record in records], word_count)
    return [records[group.start : group.stop] for group in groups]


def join_records(records: Sequence[Record]) -> Record:
    """Concatenate `records`, and their sources, into one record."""
    if len(records) == 1:
        return records[0]
    offset = source_offset = 0
    tokens, spans, unplaced = [], [], []
    for record in records:
        tokens += [(start + offset, end + offset) for start, end in record.tokens]
        spans += [_shift_span(span, offset, source_offset) for span in record.spans]
        unplaced += [
            replace(item, source=_shift_span(item.source, source_offset, 0), alternatives=())
            for item in record.unplaced
        ]
        offset += len(record.text) + 1
        source_offset += len(record.source.text) + 1 if record.source else 0
    sources = [record.source for record in records if record.source]
    text, source = " ".join(record.text for record in records), sources and join_records(sources)
    return Record(text, (*tokens,), (*spans,), unplaced=(*unplaced,), source=source or None)


def _shift_span(span: Span, offset: int, source_offset: int) -> Span:
    alternatives = (
        replace(alternative, start=alternative.start + offset, end=alternative.end + offset)
        for alternative in span.alternatives
    )
    source = span.source and _shift_span(span.source, source_offset, 0)
    shifted_span = replace(span, start=span.start + offset, end=span.end + offset)
    return replace(shifted_span, source=source, alternatives=tuple(alternatives))


def _add_label_errors(record: Record, rng: random.Random) -> Record:
    """Drop 10% of the spans and relabel 10% as ORG."""
    remaining_spans = (span for span in record.spans if rng.random() > 0.1)
    spans = (replace(span, label="ORG") if rng.random() < 0.1 else span for span in remaining_spans)
    return Record(record.text, record.tokens, tuple(spans))


def write_inputs(records: Sequence[Record], directory: Path) -> Path:
    """Write every file that a case reads into `directory`, and return it."""
    if (directory / "recipe.toml").exists():
        return directory
    directory.mkdir(exist_ok=True)
    rng, sources = random.Random(0), [record.source for record in records if record.source]
    for name, content in {
        "es.jsonl": records,
        "es.txt": records,
        "es.conll": (_add_label_errors(record, rng) for record in records),
        "en.conll": sources,
        "en.txt": sources,
        "predicted.conll": (_add_label_errors(source, rng) for source in sources),
    }.items():
        options = WriteOptions(companion=False, labelled=not name.endswith(".txt"))
        spanferry.write(content, directory / name, options)
    lexicon_path = directory / "lexicon.tsv"
    spanferry.build_lexicon(
        directory / "en.conll", directory / "es.txt", lexicon_path, projector=False
    )
    spanferry.export_lexicon(lexicon_path, directory / "patterns.jsonl")
    with serve_review_file(directory / "es.jsonl") as (client, _):
        first_item = client("get_item")["item"]
        for answer_index in range(_ANSWER_COUNT):
            list(submit_answer(client, answer_index))
        item_keys = {"pair_key": first_item["pair_key"], "item_key": first_item["span"]["key"]}
        client(
            "submit_answer",
            reviewer="second",
            action_token="second",
            answer={"verdict": "absent"},
            **item_keys,
        )
    (directory / "recipe.toml").write_text(_RECIPE)
    return directory
