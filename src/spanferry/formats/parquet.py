"""Parquet as Hugging Face datasets write it, with the class names in the schema's metadata."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Record
from spanferry.formats import hf, json_io, markers
from spanferry.formats.options import WriteOptions
from spanferry.formats.parquet_io import ROWS_PER_BATCH, iterate_rows, open_file
from spanferry.formats.read_context import OptionalRecordIterator, ReadContext
from spanferry.text.tag_schemes import OUTSIDE_TAG, list_tags

# The file names that `datasets.load_dataset` assigns to splits.
_SPLIT_NAME = re.compile(
    r"(?<![a-z])(train(ing)?|dev|val(id(ation)?)?|test(ing)?|eval(uation)?)(?![a-z])"
)


def read_records(context: ReadContext) -> OptionalRecordIterator:
    """Yield one record per row of tokens and tags."""
    with open_file(context) as file:
        features = _get_features(file.schema_arrow)
    return hf.read_rows(context, iterate_rows(context), features)


def _get_features(schema: Any) -> Any:
    with suppress(ValueError, LookupError, TypeError):
        return msgspec.json.decode(schema.metadata[b"huggingface"])["info"]["features"]
    return None


def read_sibling_class_names(path: Path) -> Sequence[str]:
    """Return the longest class list of the other splits in the directory of the split `path`.

    `datasets` decodes every split with one list, so a class must have one number in all of them.
    """
    longest_names: Sequence[str] = ()
    siblings = sorted(path.parent.glob("*.parquet")) if _SPLIT_NAME.search(path.name) else []
    for sibling in siblings:
        if sibling.name != path.name and _SPLIT_NAME.search(sibling.name):
            with suppress(pa.ArrowException, OSError):
                names = hf.get_class_names(_get_features(pq.read_schema(sibling)), "ner_tags")
                longest_names = max(longest_names, names, key=len)
    return longest_names


def encode_records(
    records: Iterable[Record],
    options: WriteOptions,
    diagnostics: Diagnostics,
    class_names: Sequence[str] = (),
) -> Iterator[bytes]:
    """Yield a Parquet file with class numbers. Rows are buffered until all labels are known.

    `class_names` keep their numbers, and other classes are numbered after them.
    """
    labels = set(options.labels)
    with tempfile.TemporaryFile() as row_buffer, tempfile.TemporaryFile() as parquet_buffer:
        for row in hf.build_rows(records, options, diagnostics):
            labels.update(tag[2:] for tag in set(row["ner_tags"]) - {OUTSIDE_TAG})
            row_buffer.write(json_io.encode_line(row))
        tag_names = list(dict.fromkeys([*class_names, *list_tags(labels, options.scheme)]))
        class_numbers_by_name = {name: class_number for class_number, name in enumerate(tag_names)}
        schema = _build_schema(tag_names)
        row_buffer.seek(0)
        with pq.ParquetWriter(parquet_buffer, schema) as writer:
            while batch := [
                msgspec.json.decode(line) for line in islice(row_buffer, ROWS_PER_BATCH)
            ]:
                for row in batch:
                    row["ner_tags"] = [class_numbers_by_name[tag] for tag in row["ner_tags"]]
                writer.write_table(pa.Table.from_pylist(batch, schema))
        parquet_buffer.seek(0)
        yield from iter(partial(parquet_buffer.read, 1 << 20), b"")


def _build_schema(class_names: list[str]) -> Any:
    string_feature = {"dtype": "string", "_type": "Value"}
    class_feature = {"names": class_names, "_type": "ClassLabel"}
    columns = {
        "id": (pa.string(), string_feature),
        "tokens": (pa.list_(pa.string()), {"feature": string_feature, "_type": "Sequence"}),
        "ner_tags": (pa.list_(pa.int64()), {"feature": class_feature, "_type": "Sequence"}),
        "doc": (pa.string(), string_feature),
        markers.MARKER_KEY: (pa.string(), string_feature),
    }
    info = {"info": {"features": {key: columns[key][1] for key in columns}}}
    metadata = {"huggingface": msgspec.json.encode(info)}
    return pa.schema([(key, columns[key][0]) for key in columns], metadata)
