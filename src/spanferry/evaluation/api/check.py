"""Validation of labelled files: problems, counts, duplicates, leakage and inconsistent labels."""

from collections import Counter
from collections.abc import Iterator

from spanferry.core.display import DEFAULT_EXAMPLE_COUNT, truncate_text
from spanferry.core.errors import UsageError
from spanferry.core.records import Record
from spanferry.datasets.inputs import PathOrRecords, RecordInput, collect_notes, open_inputs
from spanferry.evaluation.check_result import FileStatistics, Findings
from spanferry.evaluation.consistency import LabelConsistencyChecker
from spanferry.evaluation.duplicates import DuplicateDetector
from spanferry.formats import Problem, ReadOptions
from spanferry.text.normalization import make_sentence_key
from spanferry.text.tokens import ensure_tokens


def check(
    *files: PathOrRecords, examples: int = DEFAULT_EXAMPLE_COUNT, options: ReadOptions | None = None
) -> Findings:
    """Validate paths or iterables of records, collecting every problem instead of raising.

    `examples` limits the lists in `str(result)`; the result's fields are complete.
    """
    if not files:
        raise UsageError("`files` is empty. Pass at least one file.", code="missing_parameter")
    named_inputs = ((f"input {input_number}", data) for input_number, data in enumerate(files, 1))
    inputs = [
        record_input.make_reiterable()
        for record_input in open_inputs(named_inputs, options, collect_problems=True)
    ]
    duplicate_detector, consistency_checker = DuplicateDetector(), LabelConsistencyChecker()
    file_statistics, problems = [], []
    for file_index, record_input in enumerate(inputs):
        statistics, file_problems = _scan_file(
            file_index, record_input, duplicate_detector, consistency_checker
        )
        file_statistics.append(statistics)
        problems += file_problems
    for record_input, statistics in zip(inputs, file_statistics, strict=True):
        for record in _read_tokenized_records(record_input) if statistics.spans else ():
            consistency_checker.add_unlabelled_mentions(record_input, record)
    for file_index, duplicates in duplicate_detector.find_duplicates().items():
        file_statistics[file_index].duplicates = duplicates
    return Findings(
        files=file_statistics,
        problems=problems,
        shared=duplicate_detector.find_file_overlaps(
            [record_input.name for record_input in inputs]
        ),
        inconsistent=consistency_checker.find_inconsistencies(),
        notes=(
            *collect_notes(inputs),
            *_describe_unlabelled_files(inputs, file_statistics),
            *_describe_similar_labels(file_statistics),
        ),
        examples=examples,
    )


def _read_tokenized_records(record_input: RecordInput) -> Iterator[Record]:
    return (
        ensure_tokens(record)
        for record in record_input.iterate_with_skipped()
        if record is not None
    )


def _scan_file(
    file_index: int,
    record_input: RecordInput,
    duplicate_detector: DuplicateDetector,
    consistency_checker: LabelConsistencyChecker,
) -> tuple[FileStatistics, list[Problem]]:
    statistics = FileStatistics(path=record_input.name)
    label_counts: Counter[str] = Counter()
    problems: list[Problem] = []
    for record in _read_tokenized_records(record_input):
        statistics.sentences += 1
        statistics.tokens += len(record.tokens)
        statistics.incomplete += not record.complete
        label_counts.update(span.label for span in record.spans)
        duplicate_detector.add_record(file_index, record_input.format_location(record), record)
        consistency_checker.add_labelled_mentions(record_input, record)
        problems += _find_padded_spans(record_input, record)
    statistics.spans, statistics.labels = label_counts.total(), dict(sorted(label_counts.items()))
    problems += record_input.reader.problems if record_input.reader else []
    if not statistics.sentences and not problems:
        problems.append(Problem(record_input.name, None, "empty", "contains no sentences."))
    return statistics, sorted(problems, key=lambda problem: (problem.path, problem.line or 0))


def _find_padded_spans(record_input: RecordInput, record: Record) -> Iterator[Problem]:
    for span in record.spans:
        if (text := record.text_of(span)) != text.strip():
            message = f'"{truncate_text(text)}" starts or ends with whitespace; scoring trims it.'
            path, line = record_input.get_location(record, span.start)
            yield Problem(path, line, "padded_span", message, repaired=True)


def _describe_unlabelled_files(
    inputs: list[RecordInput], file_statistics: list[FileStatistics]
) -> Iterator[str]:
    for record_input, statistics in zip(inputs, file_statistics, strict=True):
        reader = record_input.reader
        if statistics.sentences and reader and not reader.labelled:
            yield f"{record_input.name} was read as {reader.format}, which stores no labels"


def _describe_similar_labels(file_statistics: list[FileStatistics]) -> list[str]:
    labels_by_key: dict[str, set[str]] = {}
    for statistics in file_statistics:
        for label in statistics.labels:
            labels_by_key.setdefault(make_sentence_key(label), set()).add(label)
    similar_groups = (sorted(labels) for labels in labels_by_key.values() if len(labels) > 1)
    return [f"{' and '.join(labels)} count as different labels" for labels in similar_groups]
