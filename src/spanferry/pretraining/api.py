"""The `pretrain` entry point, which adapts an encoder on monolingual or parallel text."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import UsageError
from spanferry.core.progress import log
from spanferry.core.validation import normalize_items
from spanferry.datasets.inputs import PathOrRecords
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.threads import set_torch_threads
from spanferry.formats import ReadOptions
from spanferry.io.input import PathLike
from spanferry.io.output_types import create_encoder_output
from spanferry.pretraining.corpus import PretrainingCorpus
from spanferry.pretraining.result import Pretrained
from spanferry.pretraining.settings import resolve_pretraining_settings
from spanferry.training.validation import check_training_options

_DEFAULT_READ_OPTIONS = ReadOptions()


def pretrain(
    text: PathLike,
    folder: PathLike,
    *,
    target: PathLike | None = None,
    encoder: PathLike | None = None,
    links: PathLike | None = None,
    links_base: int | None = None,
    exclude: PathLike | Sequence[PathOrRecords] = (),
    paper: bool = False,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    target_format: str | None = None,
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
    **changes: Any,
) -> Pretrained:
    """Train an encoder on `text`, and write it to the directory `folder`.

    Monolingual text trains a masked language model. Parallel text tunes an encoder for word
    alignment. An interrupted run resumes from its checkpoint, and a completed run is not repeated.

    Args:
        target: the translation of `text`, unless `text` is a parallel file.
        encoder: the encoder to start from. The default is a new one for monolingual text, and
            LaBSE for parallel text.
        links: gold word alignments of the pairs, with word indices that start at `links_base`.
        exclude: files or lists of records, such as test sets, whose sentences are skipped.
        paper: use the published settings, which are intended for a GPU.
        changes: any field of `PretrainingSettings`, such as `layers=4`.
    """
    if links is None and links_base is not None:
        raise UsageError("`links_base` requires `links`.", code="missing_parameter")
    excluded_inputs: list[PathOrRecords] = list(normalize_items(exclude))
    input_arguments = (text, target, links, encoder, *excluded_inputs)
    input_paths = [path for path in input_arguments if isinstance(path, str | os.PathLike)]
    execution = ExecutionOptions(threads, device)
    check_training_options(seed, execution)
    create_encoder_output(folder, input_paths).check_conflicts()
    corpus = PretrainingCorpus(text, target, reading, target_format)
    settings = resolve_pretraining_settings(
        parallel=corpus.is_parallel, gold=links is not None, paper=paper, encoder=encoder, **changes
    )
    if links is not None:
        corpus.add_links(links, links_base)
    corpus.exclude_sentences(excluded_inputs)
    if next(iter(corpus), None) is None:
        raise corpus.create_insufficient_text_error(Diagnostics())
    if settings.is_alignment_task and target is None and not reading.sides:
        log.warning(
            f"{corpus.files[0]} has two sides, so {settings.encoder} is tuned to align them. "
            "For a language model of one side, pass --sides with its name or number."
        )

    from spanferry.pretraining.run import PretrainingRun

    with set_torch_threads(threads):
        return PretrainingRun(
            corpus, Path(folder), input_paths, settings, seed, execution
        ).train_and_save()
