"""`spanferry align`."""

from typing import Annotated

import typer

from spanferry.cli.options import (
    DeviceOption,
    EncoderOption,
    LayerOption,
    OutputOption,
    RayOption,
    TargetFormatOption,
    ThreadsOption,
    expand_file_options,
)
from spanferry.cli.output import JsonOption, print_result
from spanferry.formats import ReadOptions


@expand_file_options
def align(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="The source text, or a parallel file: a ||| b.")
    ],
    output: OutputOption,
    reading: ReadOptions,
    target: Annotated[
        str | None, typer.Argument(metavar="[TARGET]", help="The target text.")
    ] = None,
    rule: Annotated[
        str, typer.Option(metavar="NAME", help="combined, softmax, argmax or itermax.")
    ] = "combined",
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", help="Minimum link probability. [default: depends on --rule]"),
    ] = None,
    encoder: EncoderOption = None,
    layer: LayerOption = None,
    threads: ThreadsOption = None,
    device: DeviceOption = "auto",
    ray: RayOption = None,
    target_format: TargetFormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write word links: one line per sentence pair, as 0-based i-j indices."""
    from spanferry.align.api import align_files

    result = align_files(
        source,
        target,
        output,
        rule=rule,
        threshold=threshold,
        encoder=encoder,
        layer=layer,
        threads=threads,
        device=device,
        ray=ray,
        target_format=target_format,
        reading=reading,
    )
    print_result(result, as_json, output=output)
