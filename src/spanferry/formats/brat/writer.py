"""Writing of a brat directory."""

import re
from collections.abc import Iterable, Iterator
from itertools import count, groupby

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Record
from spanferry.formats.brat.annotations import (
    AnnotationFileBuilder,
    AnnotationSchema,
    get_brat_metadata,
)
from spanferry.formats.options import WriteOptions

_RECORDS_PER_FILE = 100  # for records without `doc`; brat is slow on long files
_UNSAFE_IN_NAME = re.compile(r"[^\w.-]+|^\.")


def encode_records(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[tuple[str, bytes]]:
    """Yield (file name, content) for each `.txt` and `.ann` file, then `annotation.conf`."""
    used_stems: set[str] = set()
    schema = AnnotationSchema()

    def get_document_name(item: tuple[int, Record]) -> str:
        return item[1].doc or f"part-{item[0] // _RECORDS_PER_FILE + 1}"

    for doc, group in groupby(enumerate(records), get_document_name):
        base_stem = _UNSAFE_IN_NAME.sub("_", doc)[:60]
        candidate_stems = (
            base_stem if suffix_number == 1 else f"{base_stem}-{suffix_number}"
            for suffix_number in count(1)
        )
        stem = next(stem for stem in candidate_stems if stem.lower() not in used_stems)
        used_stems.add(stem.lower())
        text, lines = _format_document([record for _, record in group], schema, diagnostics)
        yield f"{stem}.txt", text.encode()
        yield f"{stem}.ann", "".join(f"{line}\n" for line in lines).encode()
    yield "annotation.conf", schema.format_config().encode()


def _format_document(
    records: list[Record], schema: AnnotationSchema, diagnostics: Diagnostics
) -> tuple[str, list[str]]:
    builder = AnnotationFileBuilder(records, schema, diagnostics)
    text_parts: list[str] = []
    offset = 0
    for record in records:
        metadata = get_brat_metadata(record)
        offset += len(metadata.leading_text)
        diagnostics.increment_counter(
            "empty records, which brat stores as blank lines only", not record.text.strip()
        )
        builder.add_record(record, offset)
        text_parts += [
            metadata.leading_text,
            record.text,
            metadata.trailing_text or "\n" * (record is not records[-1]),
        ]
        offset += len(record.text) + len(text_parts[-1])
    return "".join(text_parts), builder.lines
