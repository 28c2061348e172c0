"""Projection of a labelled file onto its translation."""

from spanferry import formats
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import UsageError
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.shards.output import write_job_output
from spanferry.formats import ReadOptions, WriteOptions
from spanferry.io.input import PathLike
from spanferry.lexicon.entries import Lexicon
from spanferry.projection.inputs import LinksFile, check_projectable
from spanferry.projection.job import create_projection_job, create_shards, iterate_linked_pairs
from spanferry.projection.options import Nearest, ProjectionOptions, load_lexicon
from spanferry.projection.summary import ProjectionResult

_DEFAULT_READ_OPTIONS, _DEFAULT_WRITE_OPTIONS = ReadOptions(), WriteOptions()


def project(
    source: PathLike,
    target: PathLike,
    output: PathLike | None = None,
    *,
    method: str | None = None,
    encoder: PathLike | None = None,
    layer: int | None = None,
    lexicon: PathLike | Lexicon | None = None,
    links: PathLike | None = None,
    links_base: int | None = None,
    max_gap: int | None = None,
    nearest: Nearest | str | None = None,
    clitics: str = "whole",
    pair_check: bool = True,
    threads: int | None = None,
    device: str = "auto",
    ray: str | None = None,
    target_format: str | None = None,
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
    writing: WriteOptions = _DEFAULT_WRITE_OPTIONS,
) -> ProjectionResult:
    """Project the labels of `source` onto `target`, and write one record for each pair.

    Without `output`, the records are returned in the result. `links` is a file of word links whose
    indices start at `links_base`; it changes the default `method` to "links". See `Projector` for
    the other projection parameters. `threads`, `device` and `ray` select where the work runs.
    """
    method = method or ("spans" if links is None else "links")
    if links is None and links_base is not None:
        raise UsageError(f"`links_base={links_base}` requires `links`.", code="missing_parameter")
    if links is not None and (method != "links" or encoder is not None or layer is not None):
        raise UsageError(
            '`links` requires `method="links"` and cannot be combined with `encoder` or `layer`.',
            code="conflicting_parameters",
        )
    execution = ExecutionOptions(threads, device, ray)
    inputs = [source, target, *filter(None, [links, encoder])]
    if lexicon is not None and not isinstance(lexicon, Lexicon):
        inputs.append(lexicon)
    lexicon = load_lexicon(lexicon, reading.encoding)
    options = ProjectionOptions(
        method, encoder, layer, lexicon, clitics, pair_check, max_gap, nearest
    )
    job = create_projection_job(options, has_links=links is not None)
    if output is not None:
        formats.check_writable(output, writing, inputs=inputs)
    pairs = formats.read_pairs(source, target, reading, target_format=target_format)
    links_file = (
        None if links is None else LinksFile(links, links_base, reading.encoding, len(pairs))
    )
    check_projectable(pairs, links_file)

    result = ProjectionResult()
    job_output = write_job_output(
        job,
        create_shards(job, iterate_linked_pairs(pairs, links_file)),
        execution,
        Diagnostics(),
        reader=pairs,
        total=len(pairs),
        description="Pairs",
        transform=result.count_records,
        output=output,
        writing=writing,
        inputs=inputs,
    )
    result.output, result.notes = job_output.path, job_output.notes
    result.records = job_output.records
    return result
