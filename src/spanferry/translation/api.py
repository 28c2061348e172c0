"""The `translate` command: translation of a labelled file, with projection of its spans."""

import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

from spanferry import formats
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import ModelError, UsageError
from spanferry.core.records import Record, assign_missing_ids
from spanferry.encoder.defaults import resolve_encoder_name
from spanferry.encoder.revisions import identify_encoder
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
from spanferry.projection.inputs import count_translatable_records
from spanferry.translation.engines.files import (
    add_default_encoding,
    get_engine_paths,
    get_file_engine,
)
from spanferry.translation.estimate import estimate_translation
from spanferry.translation.settings import SINGLE_PROCESS_ENGINES
from spanferry.translation.summary import Estimate, Translation
from spanferry.translation.translator import SHARD_RECORD_COUNT, Translator

_DEFAULT_READ_OPTIONS, _DEFAULT_WRITE_OPTIONS = ReadOptions(), WriteOptions()


def translate(
    source: PathLike,
    output: PathLike | None = None,
    *,
    source_language: str,
    target_language: str,
    engine: str | None = None,
    engine_options: Mapping[str, Any] | None = None,
    strategy: str | None = None,
    marker_style: str | None = None,
    strict: bool = False,
    dry_run: bool = False,
    encoder: PathLike | None = None,
    clitics: str = "whole",
    pair_check: bool = True,
    threads: int | None = None,
    device: str = "auto",
    ray: str | None = None,
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
    writing: WriteOptions = _DEFAULT_WRITE_OPTIONS,
) -> Translation | Estimate:
    """Translate the records of `source`, project their spans, and write them to `output`.

    If `output` is None, the records are returned in the result. With `strict`, records that gain
    a flag or lose a span are dropped. With `dry_run`, or with `engine="file"` and no translations
    file, nothing is translated and the result is an `Estimate`. See `ExecutionOptions` for
    `threads`, `device` and `ray`, and `Translator` for the other parameters.
    """
    execution = ExecutionOptions(threads, device, ray)
    options = add_default_encoding(engine, engine_options, reading.encoding)
    if engine not in SINGLE_PROCESS_ENGINES and options.get("model"):
        options["model"] = resolve_model_path(str(options["model"]))
    settings: dict[str, Any] = {
        "source_language": source_language,
        "target_language": target_language,
        "engine": engine,
        "engine_options": options,
        "strategy": strategy,
        "marker_style": marker_style,
        "strict": strict,
        "encoder": resolve_model_path(resolve_encoder_name(encoder)),
        "clitics": clitics,
        "pair_check": pair_check,
    }
    translator = Translator(**settings, threads=threads, device="auto" if ray else device)
    if ray and engine in SINGLE_PROCESS_ENGINES:
        raise UsageError(
            f"`ray` requires a local engine; got `engine={engine!r}`.",
            code="conflicting_parameters",
        )
    file_engine = get_file_engine(translator.client.engine)
    local_model = None if engine in SINGLE_PROCESS_ENGINES else options.get("model")
    input_paths = [
        source,
        *get_engine_paths(translator.client.engine),
        *filter(None, [encoder, local_model]),
    ]
    if output is not None:
        formats.check_writable(output, writing, inputs=input_paths)
    records, diagnostics = formats.read(source, reading), Diagnostics()
    record_count = count_translatable_records(records)
    if translator.provenance.licence:
        diagnostics.add_message(translator.provenance.licence)
    if dry_run or (file_engine and file_engine.translations_path is None):
        return estimate_translation(translator, records, diagnostics, write_lines=not dry_run)

    settings["marker_style"] = translator.probe(records, diagnostics)
    result = Translation(translator.provenance.engine, translator.strategy, strict)
    job = _create_job(settings, translator)
    del translator  # releases any model that the probe loaded
    job_output = write_job_output(
        job,
        split_into_shards(records, lambda record: len(record.text), SHARD_RECORD_COUNT),
        execution,
        diagnostics,
        reader=records,
        total=record_count,
        description="Records",
        transform=lambda translated: result.count_records(assign_missing_ids(translated)),
        output=output,
        writing=writing,
        inputs=input_paths,
    )
    result.output, result.records = job_output.path, job_output.records
    result.notes = job_output.notes
    return result


def _create_job(settings: dict[str, Any], translator: Translator) -> ShardJob[Record, Record]:
    profile, file_engine = translator.client.profile, get_file_engine(translator.client.engine)
    fingerprint_settings = {
        name: value for name, value in settings.items() if name != "engine_options"
    }
    return ShardJob(
        # The file engine's inputs may be pipes, so only this process reads them, once.
        (lambda *_: _prepare_shard_function(translator))
        if file_engine
        else partial(_load_shard_function, settings, profile.name),
        Record,
        Record,
        (fingerprint_settings, profile.identity, file_engine and file_engine.translations_by_line),
        [ModelReference(settings["encoder"], identify_encoder)],
        cores_per_worker=2,
        # A neural model uses all cores from one process; a copy per worker would exhaust memory.
        min_items_per_worker=2 * SHARD_RECORD_COUNT
        if settings["engine"] == "apertium"
        else sys.maxsize,
    )


def _load_shard_function(
    settings: dict[str, Any], expected_engine_name: str, execution: ExecutionOptions
) -> ShardFunction[Record, Record]:
    translator = Translator(**settings, **execution.to_keywords())
    if (node_engine_name := translator.client.profile.name) != expected_engine_name:
        raise ModelError(
            f"A node has the engine {node_engine_name}; expected {expected_engine_name}. "
            "Install the same version on every node.",
            code="node_mismatch",
        )
    return _prepare_shard_function(translator)


def _prepare_shard_function(translator: Translator) -> ShardFunction[Record, Record]:
    translator.load()
    return translator.translate_shard
