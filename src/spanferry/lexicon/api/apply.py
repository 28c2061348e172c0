"""Labelling a monolingual file with a lexicon."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

from spanferry import formats
from spanferry.core.diagnostics import CommandResult, Diagnostics
from spanferry.core.display import format_summary, pluralize
from spanferry.core.records import Record
from spanferry.core.validation import check_choice
from spanferry.datasets.text_input import format_label_counts, iterate_texts, open_text_input
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.shards.job import ShardFunction, ShardJob, split_into_shards
from spanferry.execution.shards.output import write_job_output
from spanferry.formats import ReadOptions, WriteOptions
from spanferry.io.input import InputFile, PathLike
from spanferry.lexicon.capitalization import sample_records
from spanferry.lexicon.entries import Lexicon
from spanferry.lexicon.labelling import Labeller
from spanferry.lexicon.table.reader import read_table
from spanferry.text.clitics import CLITIC_MODES

_DEFAULT_READ_OPTIONS, _DEFAULT_WRITE_OPTIONS = ReadOptions(), WriteOptions()


class ApplyLexiconResult(CommandResult, frozen=True):
    """The result of `apply_lexicon`: record and label counts, and the output path."""

    records: int
    incomplete: int  # records with an unlabelled word that may be a name
    labels: dict[str, int]
    output: str
    notes: list[str]

    def __str__(self) -> str:
        label_counts = format_label_counts(self.labels, "span")
        lines = [
            f"Labelled {pluralize(self.records, 'record')}: {label_counts}.",
            f"Incomplete records (an unlabelled word may be a name): {self.incomplete:,}.",
            f"Wrote {self.output}.",
        ]
        return format_summary(lines, self.notes)


def apply_lexicon(
    path: PathLike,
    lexicon: PathLike,
    output: PathLike,
    *,
    clitics: str = "whole",
    sentences: bool = False,
    threads: int | None = None,
    ray: str | None = None,
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
    writing: WriteOptions = _DEFAULT_WRITE_OPTIONS,
) -> ApplyLexiconResult:
    """Label the text in `path` with the forms in `lexicon`, and stream it to `output`.

    With `sentences`, each record is first split into sentences. With `clitics="split"`, a span
    excludes a clitic in the same token.
    """
    check_choice(clitics, CLITIC_MODES, "clitics")
    execution, inputs = ExecutionOptions(threads, ray=ray), [path, lexicon]
    formats.check_writable(output, writing, inputs=inputs)
    reader, total_count = open_text_input(path, reading, sentences=sentences)
    loaded_lexicon = read_table(InputFile(lexicon, reading.encoding)).lexicon
    sample = sample_records(iterate_texts(reader, sentences))
    worker_arguments = sample, clitics == "split", sentences
    # Each worker indexes the lexicon, so a large lexicon needs more records to amortise that.
    min_record_count = ShardJob.min_items_per_worker + len(loaded_lexicon.rows) // 2
    create_worker = partial(_create_worker, loaded_lexicon, *worker_arguments)
    job = ShardJob(
        create_worker,
        Record,
        Record,
        (loaded_lexicon.rows, worker_arguments),
        min_items_per_worker=min_record_count,
    )
    label_counts, incomplete_count = Counter[str](), 0

    def count_records(records: Iterable[Record]) -> Iterator[Record]:
        nonlocal incomplete_count
        for record in records:
            incomplete_count += bool(record.unknown)
            for span in record.spans:
                label_counts[span.label] += 1
            yield record

    result = write_job_output(
        job,
        split_into_shards(reader, lambda record: len(record.text)),
        execution,
        Diagnostics(),
        reader=reader,
        total=total_count,
        description="Labelling",
        transform=count_records,
        output=output,
        writing=writing,
        inputs=inputs,
    )
    assert result.path is not None
    counts_by_label = dict(label_counts.most_common())
    return ApplyLexiconResult(
        result.record_count, incomplete_count, counts_by_label, result.path, result.notes
    )


def _create_worker(
    lexicon: Lexicon,
    sample: list[Record],
    split_clitics: bool,
    split_sentences: bool,
    execution: ExecutionOptions,
) -> ShardFunction[Record, Record]:
    labeller = Labeller(lexicon, sample, split=split_clitics)
    return lambda shard, diagnostics: map(labeller, iterate_texts(shard, split_sentences))
