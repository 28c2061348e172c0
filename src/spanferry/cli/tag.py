"""`spanferry tag`."""

from typing import Annotated

import typer

from spanferry.cli.options import (
    DeviceOption,
    LabelMapOption,
    LabelsOption,
    OutputOption,
    RayOption,
    SentencesOption,
    ThreadsOption,
    expand_file_options,
)
from spanferry.cli.output import JsonOption, print_result
from spanferry.cli.tagger_options import MODELS_HELP
from spanferry.core.validation import parse_names
from spanferry.formats import ReadOptions, WriteOptions


@expand_file_options
def tag(
    path: Annotated[
        str, typer.Argument(metavar="TEXT", help="Raw or tokenised text; - for standard input.")
    ],
    output: OutputOption,
    reading: ReadOptions,
    writing: WriteOptions,
    model: Annotated[list[str] | None, typer.Option(metavar="NAME", help=MODELS_HELP)] = None,
    label_map: LabelMapOption = None,
    labels: LabelsOption = None,
    sentences: SentencesOption = False,
    add: Annotated[
        bool, typer.Option("--add", help="Keep the existing labels of TEXT, and add to them.")
    ] = False,
    threads: ThreadsOption = None,
    device: DeviceOption = "auto",
    ray: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Label text with a trained, Hugging Face or spaCy model."""
    from spanferry.tagger.api.tag import tag

    result = tag(
        path,
        output,
        model=model,
        label_map=label_map or (),
        labels=parse_names(labels),
        sentences=sentences,
        add=add,
        threads=threads,
        device=device,
        ray=ray,
        reading=reading,
        writing=writing,
    )
    print_result(result, as_json, output=output)
