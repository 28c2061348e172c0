"""The entry point of `build`, which runs its stages and skips those that are up to date."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from spanferry import formats
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.validation import parse_names
from spanferry.datasets.corpus import read_corpus
from spanferry.datasets.label_map import LabelMap
from spanferry.datasets.label_rules import LabelRules
from spanferry.encoder.defaults import resolve_encoder_name
from spanferry.execution.options import ExecutionOptions
from spanferry.formats import ReadOptions, WriteOptions
from spanferry.io.input import PathLike
from spanferry.io.output import open_atomic_output
from spanferry.pipelines.build.data_filter import TrainingDataFilter
from spanferry.pipelines.build.paths import BuildPaths
from spanferry.pipelines.build.result import BuildResult
from spanferry.pipelines.build.stages import BuildStages
from spanferry.pipelines.build.validation import (
    check_dataset_format,
    check_requested_labels,
    check_text_present,
)
from spanferry.pipelines.source_language import check_source_is_english
from spanferry.tagger.settings import DEFAULT_MIN_CONFIDENCE, resolve_tagger_settings
from spanferry.tagger.tagger import ModelNames, parse_models
from spanferry.training.validation import check_training_options

_DEFAULT_READ_OPTIONS, _DEFAULT_WRITE_OPTIONS = ReadOptions(), WriteOptions()


def build(
    source: PathLike,
    target: PathLike | None,
    folder: PathLike,
    *,
    test: PathLike | None = None,
    dev: PathLike | None = None,
    monolingual: PathLike | None = None,
    model: ModelNames = None,
    label_map: LabelRules = (),
    labels: str | Iterable[str] = (),
    min_confidence: float = DEFAULT_MIN_CONFIDENCE,
    encoder: PathLike | None = None,
    pair_check: bool = True,
    preset: str | None = None,
    epochs: int | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    target_format: str | None = None,
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
    writing: WriteOptions = _DEFAULT_WRITE_OPTIONS,
) -> BuildResult:
    """Tag `source`, project onto `target`, and write a dataset, tagger and report to `folder`.

    Args:
        target: the translation of `source`; None if `source` is a parallel file.
        test: a gold file to score the model on. Its sentences are excluded from the dataset.
        dev: a gold file for selecting the best epoch, instead of projected data. Its sentences
            are also excluded.
        monolingual: additional target-language text, labelled with the lexicon for training.
        model: the source tagger, as in `Tagger`. A labelled source is tagged only if `model` is
            set, and keeps its existing spans.
        label_map: rules that rename or drop the source's labels.
        labels: the labels to keep in the dataset; by default all.
        min_confidence: the words of spans with a lower confidence are marked as unknown.
        encoder: the encoder for both projection and the trained tagger.
    """
    diagnostics, label_mapper, labels = Diagnostics(), LabelMap(label_map), parse_names(labels)
    encoder = encoder and os.fspath(encoder)
    training_options: dict[str, Any] = {"preset": preset, "epochs": epochs, "encoder": encoder}
    execution = ExecutionOptions(threads, device)
    check_dataset_format(writing.format)
    check_training_options(seed, execution)
    model_names = [choice.name for choice in parse_models(model)]
    resolve_tagger_settings(**training_options)
    input_paths = (
        source,
        target,
        test,
        dev,
        monolingual,
        *model_names,
        encoder,
        *label_mapper.rule_files,
    )
    paths = BuildPaths(folder, [path for path in input_paths if path])
    paths.check_writable()

    pairs = formats.read_pairs(source, target, reading, target_format=target_format)
    # The remaining fields of `reading` apply only to the source file.
    target_read_options = ReadOptions(encoding=reading.encoding, skip_bad=reading.skip_bad)
    test_set, dev_set = (
        None
        if path is None
        else read_corpus(path, "", target_read_options, LabelMap(), diagnostics)
        for path in (test, dev)
    )
    data_filter = TrainingDataFilter([*filter(None, (test_set, dev_set))], labels, min_confidence)
    monolingual_records = (
        None
        if monolingual is None
        else formats.read(monolingual, target_read_options, labels=False)
    )
    check_text_present(pairs, monolingual_records)
    is_labelled = any(source.spans for source, _ in pairs)
    if not (model or is_labelled):
        check_source_is_english(pairs)
    tagger_names = model_names if model or not is_labelled else []
    if is_labelled and label_mapper:
        label_mapper.check_records((source for source, _ in pairs), pairs.source.name)
    if labels:
        check_requested_labels(labels, pairs, tagger_names, label_mapper, paths, execution)
    _copy_pairs(pairs, paths, label_mapper, diagnostics)
    if is_labelled:
        label_mapper.validate_and_report_labels(diagnostics)

    stages = BuildStages(paths, execution)
    tagged_path = stages.tag_source(model, label_mapper.rules) if tagger_names else paths.source
    stages.project_labels(tagged_path, encoder, pair_check)
    stages.update_lexicon(data_filter)
    projected_path = stages.apply_review()
    filter_result = stages.partition_records(projected_path, data_filter)
    partially_labelled_paths = [paths.partial] if filter_result.partial else []
    if (
        monolingual_records is not None
        and stages.label_monolingual_text(monolingual_records, data_filter).kept_count
    ):
        partially_labelled_paths.append(paths.monolingual)
    if writing.format is None:  # CoNLL cannot represent events
        has_events = any(record.events for record in formats.read(paths.complete))
        writing = replace(writing, format="better" if has_events else "conll")
    splits = stages.split_dataset(
        filter_result.complete, writing, _describe_provenance(pairs, tagger_names, encoder)
    )
    training_paths = stages.train_tagger(
        splits, partially_labelled_paths, dev_set, training_options | {"seed": seed}
    )
    if test_set:
        stages.score_test_set(test_set)
    stages.create_report(projected_path, filter_result, training_paths, test_set)
    result = BuildResult(str(folder), len(pairs), stages.runner.results, diagnostics.format_lines())
    with (
        paths.output_directory.claim_files(paths.get_manifest_names(paths.summary)),
        open_atomic_output(paths.summary) as stream,
    ):
        stream.write(msgspec.json.format(msgspec.json.encode(result.to_dict())) + b"\n")
    return result


def _copy_pairs(
    pairs: formats.Pairs, paths: BuildPaths, label_mapper: LabelMap, diagnostics: Diagnostics
) -> None:
    """Write both sides of `pairs` as record-aligned native files, for the stages to read."""
    paths.create_directories()
    with paths.output_directory.claim_files(paths.get_manifest_names(paths.source, paths.target)):
        formats.write((label_mapper(source) for source, _ in pairs), paths.source)
        formats.write((target for _, target in pairs), paths.target)
    for note in pairs.notes():
        diagnostics.add_message(note)


def _describe_provenance(
    pairs: formats.Pairs, tagger_names: Sequence[str], encoder: PathLike | None
) -> str:
    """Return the dataset card's description. It may be published, so it omits directories."""

    def format_names(*names: str) -> str:
        return " and ".join(Path(name).name if Path(name).exists() else name for name in names)

    input_names = format_names(*(side.name for side in (pairs.source, pairs.target) if side))
    tagging_text = f"The source was tagged with {format_names(*tagger_names)}. " * bool(
        tagger_names
    )
    encoder_name = format_names(resolve_encoder_name(encoder))
    projection_text = f"The source's spans were projected with {encoder_name}."
    return f"Built from {input_names}. {tagging_text}{projection_text}"
