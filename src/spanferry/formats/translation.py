"""JSON Lines of `{"translation": {"en": …, "ig": …}}`, as in Hugging Face datasets."""

from collections.abc import Iterable, Iterator

import msgspec

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Record
from spanferry.formats import json_io, parallel_sides
from spanferry.formats.options import WriteOptions
from spanferry.formats.read_context import InvalidRecordError, OptionalRecordIterator, ReadContext


class _TranslationRow(msgspec.Struct):
    translation: dict[str, str | None]


def read_records(context: ReadContext) -> OptionalRecordIterator:
    """Yield one record per row. The source defaults to the first row's first language.

    A null text is read as an empty string.
    """
    languages = context.languages

    def build_record(context: ReadContext, item: json_io.JsonObject) -> Record:
        texts_by_language = msgspec.convert(item, _TranslationRow).translation
        if not languages:
            available_languages = list(texts_by_language)
            languages.extend(
                available_languages[i]
                for i in parallel_sides.select_side_indices(
                    context, available_languages, range(len(available_languages))
                )
            )
        if missing_languages := [code for code in languages if code not in texts_by_language]:
            raise InvalidRecordError(
                f'the translation has no "{missing_languages[0]}".', code="missing_side"
            )
        record_id = json_io.normalize_id(item.get("id"))
        record = parallel_sides.build_record(
            [texts_by_language[code] or "" for code in languages], record_id
        )
        meta = {key: value for key, value in item.items() if key not in ("id", "translation")}
        return msgspec.structs.replace(record, meta=meta)

    return context.build_records(json_io.read_objects(context), build_record)


def encode_records(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield one line per pair, with the source first."""
    languages = parallel_sides.require_languages(options, "translation JSON Lines")
    for record, *texts in parallel_sides.iterate_text_pairs(records):
        id_field = {} if record.id is None else {"id": record.id}
        yield json_io.encode_line(
            id_field | {"translation": dict(zip(languages, texts, strict=True))}
        )
