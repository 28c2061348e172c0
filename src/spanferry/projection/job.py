"""Projection as a sharded job."""

import dataclasses
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from itertools import repeat

from msgspec.structs import replace

from spanferry.align.shards import MAX_SHARD_PAIRS, split_pair_shards
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Record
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
from spanferry.execution.shards.runner import run_shard_job
from spanferry.formats.links import Link
from spanferry.io.input import PathLike
from spanferry.projection.methods.registry import create_method
from spanferry.projection.options import ProjectionOptions
from spanferry.projection.projector import ShardProjector
from spanferry.projection.tokenized_pair import tokenize_pair

LinkedPair = tuple[Record, Record, list[Link] | None]


def create_projection_job(
    options: ProjectionOptions, *, has_links: bool = False
) -> ShardJob[LinkedPair, Record]:
    """Return the job for `options`; raise UsageError if they are invalid. Load no model."""
    method = create_method(options)
    # `ShardJob.models` identifies the encoder by its weights, so its path is not a setting.
    keywords = options.to_keywords() | {"lexicon": options.lexicon and options.lexicon.rows}
    del keywords["encoder"]
    settings = keywords.pop("method"), keywords
    if has_links or "encoder" not in method.supported_options:
        return ShardJob(partial(_load_shard_function, options), LinkedPair, Record, settings)
    encoder = resolve_model_path(resolve_encoder_name(options.encoder))
    models = [ModelReference(encoder, identify_encoder)]
    load_shard_function = partial(
        _load_shard_function, dataclasses.replace(options, encoder=encoder)
    )
    return ShardJob(
        load_shard_function,
        LinkedPair,
        Record,
        settings,
        models,
        cores_per_worker=2,
        min_items_per_worker=MAX_SHARD_PAIRS,
    )


def _load_shard_function(
    options: ProjectionOptions, execution: ExecutionOptions
) -> ShardFunction[LinkedPair, Record]:
    projector = ShardProjector(options, execution)
    if options.encoder is not None:
        projector.load_aligner()

    def project_items(items: list[LinkedPair], diagnostics: Diagnostics) -> list[Record]:
        return projector.project_shard([tokenize_pair(*item) for item in items], diagnostics)

    return project_items


def iterate_linked_pairs(
    pairs: Iterable[tuple[Record, Record]], links: Iterable[list[Link]] | None = None
) -> Iterator[LinkedPair]:
    """Yield each pair with its links, and give a target without an ID its 1-based pair number.

    IDs are assigned here because a shard function does not have the shard's offset.
    """
    links_by_pair: Iterable[list[Link] | None] = repeat(None) if links is None else links
    for pair_number, ((source, target), pair_links) in enumerate(
        zip(pairs, links_by_pair, strict=False), 1
    ):
        yield source, target if target.id else replace(target, id=str(pair_number)), pair_links


def run_projection_job(
    job: ShardJob[LinkedPair, Record],
    pairs: Iterable[LinkedPair],
    total: int,
    execution: ExecutionOptions,
    diagnostics: Diagnostics,
    output: PathLike | None,
) -> AbstractContextManager[Iterator[Record]]:
    """Return a context manager that yields the projected records; see `run_shard_job`."""
    item_shards = create_shards(job, pairs)
    return run_shard_job(
        job, item_shards, execution, diagnostics, output=output, description="Pairs", total=total
    )


def create_shards(
    job: ShardJob[LinkedPair, Record], pairs: Iterable[LinkedPair]
) -> Iterator[list[LinkedPair]]:
    """Split `pairs` into the shards of `job`.

    With an encoder, results depend on the shard boundaries, so they are computed from word counts
    as in `Projector`. The tokens are then discarded and the shard function recomputes them, so
    that queued shards, worker messages and journal keys hold only the records.
    """
    if job.models:
        return split_pair_shards(pairs, lambda pair: tokenize_pair(*pair).words)
    return split_into_shards(pairs, lambda pair: len(pair[0].text))
