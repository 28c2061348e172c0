"""`spanferry translate`."""

from typing import Annotated

import typer

from spanferry.cli import engine_options as engines
from spanferry.cli.options import (
    CliticsOption,
    DeviceOption,
    EncoderOption,
    OutputOption,
    RayOption,
    ThreadsOption,
    expand_file_options,
)
from spanferry.cli.output import JsonOption, print_result
from spanferry.formats import ReadOptions, WriteOptions
from spanferry.translation.settings import STRATEGIES


@expand_file_options
def translate(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The labelled file.")],
    source_language: Annotated[str, engines.SOURCE_LANGUAGE_OPTION],
    target_language: Annotated[str, engines.TARGET_LANGUAGE_OPTION],
    output: OutputOption,
    reading: ReadOptions,
    writing: WriteOptions,
    engine: engines.EngineOption = None,
    strategy: Annotated[
        str | None,
        typer.Option(metavar="NAME", help=f"{', '.join(STRATEGIES)}. [default: align]"),
    ] = None,
    marker_style: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="markers: tags or brackets. [default: chosen by testing the engine]",
        ),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Drop the records that fail, and list them.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Send nothing; count the characters to be billed.")
    ] = False,
    engine_model: engines.EngineModelOption = None,
    engine_url: engines.EngineUrlOption = None,
    beam: engines.BeamOption = None,
    precision: engines.PrecisionOption = None,
    lines: engines.LinesOption = None,
    translations: engines.TranslationsOption = None,
    pair_check: Annotated[bool, typer.Option(help="file: flag misaligned lines.")] = True,
    encoder: EncoderOption = None,
    clitics: CliticsOption = "whole",
    threads: ThreadsOption = None,
    device: DeviceOption = "auto",
    ray: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Translate SOURCE, and project its labels onto the translation."""
    from spanferry.translation.api import translate

    result = translate(
        source,
        output,
        source_language=source_language,
        target_language=target_language,
        engine=engine,
        engine_options=engines.collect_engine_options(
            engine_model, engine_url, beam, precision, lines, translations
        ),
        strategy=strategy,
        marker_style=marker_style,
        strict=strict,
        dry_run=dry_run,
        encoder=encoder,
        clitics=clitics,
        pair_check=pair_check,
        threads=threads,
        device=device,
        ray=ray,
        reading=reading,
        writing=writing,
    )
    print_result(result, as_json, output=output)
