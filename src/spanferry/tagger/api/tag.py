"""The `tag` entry point."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from spanferry import formats
from spanferry.core.diagnostics import CommandResult, Diagnostics
from spanferry.core.display import format_summary, pluralize
from spanferry.core.errors import UsageError
from spanferry.core.records import Record
from spanferry.core.validation import parse_names
from spanferry.datasets.label_map import LabelMap
from spanferry.datasets.label_rules import LabelRules
from spanferry.datasets.text_input import format_label_counts, iterate_texts, open_text_input
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.shards.job import (
    ModelReference,
    ShardFunction,
    ShardJob,
    resolve_model_path,
    split_into_shards,
)
from spanferry.execution.shards.output import write_job_output
from spanferry.formats import ReadOptions, WriteOptions
from spanferry.io.input import PathLike
from spanferry.tagger.loading import identify_model
from spanferry.tagger.tagger import SHARD_RECORDS, ModelNames, ModelSelection, Tagger, parse_models

_DEFAULT_READ_OPTIONS, _DEFAULT_WRITE_OPTIONS = ReadOptions(), WriteOptions()


class Tagged(CommandResult, frozen=True):
    """The result of `tag`: the counts of records, spans and events, and the output path."""

    models: list[str]
    records: int
    labels: dict[str, int]
    events: dict[str, int]
    output: str
    notes: list[str]

    def __str__(self) -> str:
        count_summaries = [
            format_label_counts(self.labels, "span"),
            *([format_label_counts(self.events, "event")] if self.events else ()),
        ]
        summary = f"Tagged {pluralize(self.records, 'record')} with {' and '.join(self.models)}"
        return format_summary(
            [f"{summary}: {' and '.join(count_summaries)}.", f"Wrote {self.output}."], self.notes
        )


def tag(
    path: PathLike,
    output: PathLike,
    *,
    model: ModelNames = None,
    label_map: LabelRules = (),
    labels: str | Iterable[str] = (),
    sentences: bool = False,
    add: bool = False,
    threads: int | None = None,
    device: str = "auto",
    ray: str | None = None,
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
    writing: WriteOptions = _DEFAULT_WRITE_OPTIONS,
) -> Tagged:
    """Label the texts in the file `path`, streaming the records to `output`.

    Existing tokens are kept. With `sentences`, each record is first split into sentences. With
    `add`, the file's spans are kept, and predicted spans that overlap them are dropped. See
    `Tagger` for `model`, `label_map` and `labels`, and `ExecutionOptions` for `threads`, `device`
    and `ray`.
    """
    if sentences and add:
        raise UsageError(
            "`sentences=True` cannot be used with `add=True`: sentence splitting could cut "
            "existing spans.",
            code="conflicting_parameters",
        )
    execution, selections = ExecutionOptions(threads, device, ray), parse_models(model)
    model_names = [selection.name for selection in selections]
    labels = parse_names(labels)
    label_mapper = LabelMap(label_map, labels)
    job = _create_tagging_job(selections, label_mapper, labels, sentences, add)
    input_paths = [path, *model_names, *label_mapper.rule_files]
    formats.check_writable(output, writing, inputs=input_paths)
    reader, record_count = open_text_input(path, reading, sentences=sentences, include_labels=add)
    span_count_by_label, event_count_by_type, diagnostics = (
        Counter[str](),
        Counter[str](),
        Diagnostics(),
    )

    def count_labels(records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            span_count_by_label.update(span.label for span in record.spans)
            event_count_by_type.update(event.type for event in record.events)
            yield record

    shards = split_into_shards(reader, lambda record: len(record.text), SHARD_RECORDS)
    write_result = write_job_output(
        job,
        shards,
        execution,
        diagnostics,
        reader=reader,
        total=record_count,
        description="Tagging",
        transform=count_labels,
        output=output,
        writing=writing,
        inputs=input_paths,
    )
    sorted_label_counts = (
        dict(span_count_by_label.most_common()),
        dict(event_count_by_type.most_common()),
    )
    return Tagged(
        model_names,
        write_result.record_count,
        *sorted_label_counts,
        str(write_result.path),
        write_result.notes,
    )


def _create_tagging_job(
    selections: list[ModelSelection],
    label_map: LabelMap,
    labels: Iterable[str],
    split_sentences: bool,
    keep_existing_spans: bool,
) -> ShardJob[Record, Record]:
    model_names = [resolve_model_path(selection.name) for selection in selections]
    exclusive_labels = [sorted(selection.exclusive_labels) for selection in selections]
    # Pass the parsed rules, because a remote worker may not have the rule file.
    tagger_options = {"label_map": label_map.rule_sets, "labels": sorted(labels)}
    model_specs = [
        f"{','.join(model_labels)}={name}" if model_labels else name
        for model_labels, name in zip(exclusive_labels, model_names, strict=True)
    ]
    load_shard_function = partial(
        _load_shard_function, model_specs, tagger_options, split_sentences, keep_existing_spans
    )
    settings = exclusive_labels, tagger_options, split_sentences, keep_existing_spans
    model_references = [ModelReference(name, identify_model) for name in model_names]
    return ShardJob(
        load_shard_function,
        Record,
        Record,
        settings,
        model_references,
        cores_per_worker=4,
        min_items_per_worker=2 * SHARD_RECORDS,
    )


def _load_shard_function(
    model_specs: list[str],
    tagger_options: dict[str, Any],
    split_sentences: bool,
    keep_existing_spans: bool,
    execution: ExecutionOptions,
) -> ShardFunction[Record, Record]:
    tagger = Tagger(model_specs, **execution.to_keywords(), **tagger_options)
    return lambda shard, diagnostics: tagger.tag(
        iterate_texts(shard, split_sentences), add=keep_existing_spans, notes=diagnostics
    )
