"""`spanferry convert`."""

from typing import Annotated

import typer

from spanferry.cli.options import (
    LabelMapOption,
    LabelsOption,
    MinConfidenceOption,
    OutputOption,
    expand_file_options,
)
from spanferry.cli.output import JsonOption, print_result
from spanferry.core.validation import parse_names
from spanferry.formats import ReadOptions, WriteOptions


@expand_file_options
def convert(
    path: Annotated[
        str, typer.Argument(metavar="IN", help="A file, a directory, or - for standard input.")
    ],
    output: OutputOption,
    reading: ReadOptions,
    writing: WriteOptions,
    translation: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Join IN with this translation as parallel text."),
    ] = None,
    label_map: LabelMapOption = None,
    labels: LabelsOption = None,
    min_confidence: MinConfidenceOption = None,
    keep_incomplete: Annotated[
        bool | None,
        typer.Option(
            "--keep-incomplete/--complete-only",
            help="Keep records with unplaced spans, unknown ranges or flags. [default: kept, "
            "except in hf, parquet and spacy]",
            show_default=False,
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Change a file's format, tag scheme or labels."""
    from spanferry.datasets.api.convert import convert

    result = convert(
        path,
        output,
        translation=translation,
        label_map=label_map or (),
        labels=parse_names(labels),
        min_confidence=min_confidence,
        keep_incomplete=keep_incomplete,
        reading=reading,
        writing=writing,
    )
    print_result(result, as_json, output=output)
