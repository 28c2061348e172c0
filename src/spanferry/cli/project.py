"""`spanferry project`."""

from typing import Annotated, Any

import typer
from msgspec.structs import replace

from spanferry.cli.options import (
    CliticsOption,
    DeviceOption,
    EncoderOption,
    LayerOption,
    LinksBaseOption,
    OutputOption,
    PairCheckOption,
    RayOption,
    TargetFormatOption,
    ThreadsOption,
    expand_file_options,
)
from spanferry.cli.output import JsonOption, print_result
from spanferry.formats import ReadOptions, WriteOptions


@expand_file_options
def project(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The labelled file.")],
    target: Annotated[
        str,
        typer.Argument(
            metavar="TARGET",
            help="The translation of SOURCE: one record per line, or tokenised text.",
        ),
    ],
    output: OutputOption,
    reading: ReadOptions,
    writing: WriteOptions,
    method: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="spans, links, nearest, lexicon. [default: spans]"),
    ] = None,
    encoder: EncoderOption = None,
    layer: LayerOption = None,
    lexicon: Annotated[
        str | None, typer.Option(metavar="FILE", help="Apply the manual decisions in this lexicon.")
    ] = None,
    clitics: CliticsOption = "whole",
    pair_check: PairCheckOption = True,
    links: Annotated[
        str | None, typer.Option(metavar="FILE", help="links: a file of precomputed word links.")
    ] = None,
    links_base: LinksBaseOption = None,
    max_gap: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="links: use the longest word sequence with gaps up to N words."
        ),
    ] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="nearest: ner or better. [default: ner]")
    ] = None,
    representation: Annotated[
        str | None, typer.Option(metavar="NAME", help="nearest: diff-sum or endpoint.")
    ] = None,
    max_width: Annotated[
        int | None, typer.Option(metavar="N", help="nearest: the maximum span width, in words.")
    ] = None,
    overlap: Annotated[bool | None, typer.Option(help="nearest: allow overlapping spans.")] = None,
    together: Annotated[
        bool | None, typer.Option("--together/--apart", help="nearest: encode the pair jointly.")
    ] = None,
    threads: ThreadsOption = None,
    device: DeviceOption = "auto",
    ray: RayOption = None,
    target_format: TargetFormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Project the labels of SOURCE onto its translation."""
    from spanferry.projection.api import project
    from spanferry.projection.options import get_nearest_preset

    nearest_options: dict[str, Any] = {
        "representation": representation,
        "max_width": max_width,
        "overlap": overlap,
        "together": together,
    }
    overrides = {name: value for name, value in nearest_options.items() if value is not None}
    result = project(
        source,
        target,
        output,
        method=method,
        encoder=encoder,
        layer=layer,
        lexicon=lexicon,
        links=links,
        links_base=links_base,
        max_gap=max_gap,
        nearest=replace(get_nearest_preset(preset), **overrides) if preset or overrides else None,
        clitics=clitics,
        pair_check=pair_check,
        threads=threads,
        device=device,
        ray=ray,
        target_format=target_format,
        reading=reading,
        writing=writing,
    )
    print_result(result, as_json, output=output)
