"""SQuAD JSON, nested or as flat rows. A record is a paragraph, and a span is an answer."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import msgspec
from msgspec import Struct

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Record, Span
from spanferry.formats import json_io, markers
from spanferry.formats.options import WriteOptions
from spanferry.formats.read_context import InvalidRecordError, OptionalRecordIterator, ReadContext
from spanferry.formats.standoff import RawSpan, build_spans

META_KEY = "squad"  # the record's questions; a span's `meta` has the id of its question
ANSWER_LABEL = "ANSWER"


class _Answer(Struct):
    answer_start: int
    text: str


class _Paragraph(Struct):
    context: str
    qas: list[dict[str, Any]] = []
    incomplete: Any = None


class _Article(Struct):
    paragraphs: list[Any]
    title: str | None = None


def read_records(context: ReadContext) -> OptionalRecordIterator:
    """Yield one record per paragraph. The article is the record's document."""
    return context.build_records(_read_paragraphs(context), _build_record)


def _read_paragraphs(context: ReadContext) -> Iterator[Any]:
    if json_io.is_parquet(context) or '"paragraphs"' not in context.file.read_head():
        for item in json_io.read_objects(context):
            is_wrapped = isinstance(item, dict) and isinstance(item.get("data"), list)
            yield from map(_convert_flat_row, item["data"] if is_wrapped else [item])
        return
    document = json_io.read_document(context)
    try:
        data = document.get("data", [document]) if isinstance(document, dict) else document
        articles = msgspec.convert(data, list[_Article])
    except msgspec.ValidationError as error:
        raise context.create_error(
            f"does not have the SQuAD structure: {error}.", code="invalid_structure"
        ) from None
    line_numbers = (
        line_number
        for line_number, line in enumerate(context.file.read_text().split("\n"), 1)
        for _ in range(line.count('"context"'))
    )
    for article_number, article in enumerate(articles, 1):
        for paragraph in article.paragraphs:
            context.line_number = next(line_numbers, context.line_number)
            yield article.title or str(article_number), paragraph


def _convert_flat_row(row: Any) -> Any:
    """Convert a Hugging Face row (one question, parallel answer lists) to (title, paragraph)."""
    if not isinstance(row, dict):
        return row if isinstance(row, InvalidRecordError) else (None, row)
    question = {key: value for key, value in row.items() if key not in ("context", "title")}
    if isinstance(answers := row.get("answers"), dict):
        starts, texts = answers.get("answer_start"), answers.get("text")
        if not (isinstance(starts, list) and isinstance(texts, list) and len(starts) == len(texts)):
            return InvalidRecordError(
                'the lists "answer_start" and "text" must have the same length.', code="bad_span"
            )
        question["answers"] = [
            {"answer_start": start, "text": text} for start, text in zip(starts, texts, strict=True)
        ]
    return json_io.normalize_id(row.get("title")), {
        "context": row.get("context"),
        "qas": [question],
    }


def _build_record(context: ReadContext, item: tuple[str | None, Any]) -> Record:
    title, paragraph = item[0], msgspec.convert(item[1], _Paragraph)
    raw_spans, questions = [], []
    for index, raw_question in enumerate(paragraph.qas):
        question = {"id": str(index), **raw_question}
        answers = msgspec.convert(question.pop("answers", []), list[_Answer], strict=False)
        meta = {"question": question["id"]}
        raw_spans += [
            RawSpan(
                answer.answer_start,
                answer.answer_start + len(answer.text),
                ANSWER_LABEL,
                answer.text,
                meta=meta,
            )
            for answer in answers
        ]
        questions.append(question)
    spans = build_spans(context, paragraph.context, raw_spans) if context.include_labels else ()
    record = Record(paragraph.context, (), spans, doc=title, meta={META_KEY: questions})
    return markers.apply_marker(
        record, markers.pop_marker({markers.MARKER_KEY: paragraph.incomplete})
    )


def encode_records(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield SQuAD JSON. A span with no known question gets its label as the question."""
    document_groups = groupby(enumerate(records), key=lambda item: item[1].doc)
    yield b'{"version":"1.1","data":'
    yield from json_io.encode_array(
        {
            "title": title or "",
            "paragraphs": [_build_paragraph(record, index, diagnostics) for index, record in group],
        }
        for title, group in document_groups
    )
    yield b"}\n"


def _get_questions(record: Record | None) -> list[dict[str, Any]]:
    questions = record.meta.get(META_KEY) if record else None
    return (
        [question for question in questions if isinstance(question, dict)]
        if isinstance(questions, list)
        else []
    )


def get_question_id(span: Span) -> str | None:
    """Return the id of the question that `span` answers, or None."""
    return json_io.normalize_id(((span.source or span).meta or span.meta or {}).get("question"))


def _build_paragraph(record: Record, record_index: int, diagnostics: Diagnostics) -> dict[str, Any]:
    questions = _get_questions(record)
    if not questions and (questions := _get_questions(record.source)):
        diagnostics.increment_counter(
            "questions copied from the source without translation", len(questions)
        )
    questions_by_id: dict[str, dict[str, Any]] = {
        json_io.normalize_id(question.get("id")) or "": question | {"answers": []}
        for question in questions
    }
    for span in record.spans:
        question_id = get_question_id(span)
        if question_id is None or question_id not in questions_by_id:
            question_id = f"{record_index}-{span.label}"
            questions_by_id.setdefault(
                question_id, {"id": question_id, "question": span.label, "answers": []}
            )
        questions_by_id[question_id]["answers"].append(
            {"answer_start": span.start, "text": record.text_of(span)}
        )
    # A question whose answer is unplaced would be read as unanswerable, so it is omitted.
    unplaced_question_ids = {get_question_id(unplaced.source) for unplaced in record.unplaced}
    output_questions = [
        entry
        for question_id, entry in questions_by_id.items()
        if entry["answers"] or question_id not in unplaced_question_ids
    ]
    diagnostics.increment_counter(
        "questions omitted because their answer is unplaced",
        len(questions_by_id) - len(output_questions),
    )
    return {"context": record.text, "qas": output_questions} | markers.format_marker_field(record)
