"""Word alignment of a parallel corpus, written to a links file."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from spanferry import formats
from spanferry.align import limits
from spanferry.align.aligner import Aligner
from spanferry.align.shards import MAX_SHARD_PAIRS, split_pair_shards
from spanferry.align.similarity import SentencePair
from spanferry.core.diagnostics import CommandResult, Diagnostics
from spanferry.core.display import format_summary, pluralize
from spanferry.core.errors import InputError, make_empty_input_error
from spanferry.core.records import Record
from spanferry.encoder.defaults import resolve_encoder_name
from spanferry.encoder.revisions import identify_encoder
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.shards.job import (
    ModelReference,
    ShardFunction,
    ShardJob,
    resolve_model_path,
)
from spanferry.execution.shards.runner import run_shard_job
from spanferry.formats import Pairs, ReadOptions
from spanferry.formats.links import Link, format_links
from spanferry.io.input import PathLike
from spanferry.io.output import check_output, open_atomic_output
from spanferry.text.tokens import split_at_spaces

_DEFAULT_READ_OPTIONS = ReadOptions()
_MAX_MEAN_WORD_CHARACTERS = 25  # above the mean word length of any language written with spaces


class AlignmentResult(CommandResult, frozen=True):
    """The result of `align_files`: the numbers of pairs and links, and the output path."""

    pairs: int
    links: int
    output: str
    notes: list[str]

    def __str__(self) -> str:
        counts = f"{pluralize(self.links, 'link')} for {pluralize(self.pairs, 'pair')}"
        return format_summary([f"Wrote {counts} to {self.output}."], self.notes)


def align_files(
    source: PathLike,
    target: PathLike | None,
    output: PathLike,
    *,
    rule: str = "combined",
    threshold: float | None = None,
    encoder: PathLike | None = None,
    layer: int | None = None,
    threads: int | None = None,
    device: str = "auto",
    ray: str | None = None,
    target_format: str | None = None,
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
) -> AlignmentResult:
    """Align two parallel files, or one file with both sides, and write the links to `output`.

    Each pair gets one line of 0-based `i-j` links. The indices refer to the file's own tokens, or
    to whitespace-separated words if the file is raw text.
    """
    execution = ExecutionOptions(threads, device, ray)
    inputs = [source, *filter(None, [target, encoder])]
    check_output(output, inputs)
    pairs = formats.read_pairs(source, target, reading, target_format=target_format)
    diagnostics = Diagnostics()
    _validate_pairs(pairs, diagnostics)
    encoder_name = resolve_model_path(resolve_encoder_name(encoder))
    options = {"layer": layer, "rule": rule, "threshold": threshold}
    load_shard_function = partial(_load_shard_function, encoder_name, options)
    models = [ModelReference(encoder_name, identify_encoder)]
    job = ShardJob(
        load_shard_function,
        SentencePair,
        list[Link],
        options,
        models,
        cores_per_worker=2,
        min_items_per_worker=MAX_SHARD_PAIRS,
    )
    shards = split_pair_shards(_iterate_sentence_pairs(pairs), lambda pair: pair)
    link_count = 0
    with (
        run_shard_job(
            job,
            shards,
            execution,
            diagnostics,
            output=output,
            description="Pairs",
            total=len(pairs),
        ) as pair_links,
        open_atomic_output(output, inputs) as stream,
    ):
        for links in pair_links:
            link_count += len(links)
            stream.write(f"{format_links(links)}\n".encode())
    return AlignmentResult(
        len(pairs), link_count, str(output), [*pairs.notes(), *diagnostics.format_lines()]
    )


def _load_shard_function(
    encoder: str, options: dict[str, Any], execution: ExecutionOptions
) -> ShardFunction[SentencePair, list[Link]]:
    return Aligner(encoder, **options, **execution.to_keywords()).align


def _extract_words(record: Record) -> tuple[str, ...]:
    return tuple(
        record.text[start:end] for start, end in record.tokens or split_at_spaces(record.text)
    )


def _iterate_sentence_pairs(pairs: Pairs) -> Iterator[SentencePair]:
    return ((_extract_words(source), _extract_words(target)) for source, target in pairs)


def _validate_pairs(pairs: Pairs, diagnostics: Diagnostics) -> None:
    if not len(pairs):
        raise make_empty_input_error("pairs", pairs.source.name)
    readers = pairs.source, pairs.target or pairs.source
    for pair in _iterate_sentence_pairs(pairs):
        diagnostics.increment_counter(
            "pairs with an empty side, written as empty lines", not all(pair)
        )
        for words, reader in zip(pair, readers, strict=True):
            if sum(map(len, words)) > _MAX_MEAN_WORD_CHARACTERS * len(words):
                diagnostics.increment_counter(
                    "sentences with almost no spaces, which get few links; tokenise them "
                    "first, as `spanferry convert IN -o OUT.conll` does"
                )
            try:
                limits.check_word_count(len(words))
            except limits.RecordTooLargeError as error:
                raise InputError(
                    error.message, reader.path, reader.line_number, code=error.code
                ) from None
