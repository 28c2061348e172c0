"""`spanferry build`."""

from typing import Annotated

import typer

from spanferry.cli.options import (
    MIN_CONFIDENCE_HELP,
    DeviceOption,
    LabelMapOption,
    LabelsOption,
    OutputDirectoryOption,
    PairCheckOption,
    TargetFormatOption,
    ThreadsOption,
    expand_file_options,
)
from spanferry.cli.output import JsonOption, print_result
from spanferry.cli.tagger_options import (
    MODELS_HELP,
    DevOption,
    EpochsOption,
    PresetOption,
    SeedOption,
)
from spanferry.core.validation import parse_names
from spanferry.formats import ReadOptions, WriteOptions
from spanferry.tagger.settings import DEFAULT_MIN_CONFIDENCE


@expand_file_options
def build(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="Raw or labelled text.")],
    output_directory: OutputDirectoryOption,
    reading: ReadOptions,
    writing: WriteOptions,
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="TARGET",
            help="The translation of SOURCE. Omit it if SOURCE is a parallel file.",
        ),
    ] = None,
    test: Annotated[
        str | None,
        typer.Option(
            metavar="GOLD", help="A test set to score on. Its sentences are excluded from training."
        ),
    ] = None,
    dev: DevOption = None,
    monolingual: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="Target-language text to label with the lexicon and train on."
        ),
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help=f"The tagger for SOURCE. {MODELS_HELP}")
    ] = None,
    label_map: LabelMapOption = None,
    labels: LabelsOption = None,
    min_confidence: Annotated[
        float, typer.Option(metavar="P", help=MIN_CONFIDENCE_HELP)
    ] = DEFAULT_MIN_CONFIDENCE,
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The encoder for projection and tagging. [default: labse]"
        ),
    ] = None,
    pair_check: PairCheckOption = True,
    preset: PresetOption = None,
    epochs: EpochsOption = None,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    target_format: TargetFormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Build a dataset, a tagger and a report from parallel text. A rerun skips finished stages."""
    from spanferry.pipelines.build.api import build

    result = build(
        source,
        target,
        output_directory,
        test=test,
        dev=dev,
        monolingual=monolingual,
        model=model,
        label_map=label_map or (),
        labels=parse_names(labels),
        min_confidence=min_confidence,
        encoder=encoder,
        pair_check=pair_check,
        preset=preset,
        epochs=epochs,
        seed=seed,
        device=device,
        threads=threads,
        target_format=target_format,
        reading=reading,
        writing=writing,
    )
    print_result(result, as_json)
