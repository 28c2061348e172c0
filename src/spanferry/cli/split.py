"""`spanferry split`."""

from typing import Annotated

import typer

from spanferry.cli.options import MinConfidenceOption, OutputDirectoryOption, expand_file_options
from spanferry.cli.output import JsonOption, print_result
from spanferry.formats import ReadOptions, WriteOptions


@expand_file_options
def split(
    path: Annotated[
        str, typer.Argument(metavar="IN", help="A file, a directory, or - for standard input.")
    ],
    output_directory: OutputDirectoryOption,
    reading: ReadOptions,
    writing: WriteOptions,
    ratios: Annotated[
        str, typer.Option(metavar="A/B/C", help="Relative sizes of train/dev/test or train/test.")
    ] = "75/15/10",
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed of the split.")] = 0,
    by_sentence: Annotated[
        bool,
        typer.Option("--by-sentence", help="Allow a document's sentences in different splits."),
    ] = False,
    min_confidence: MinConfidenceOption = None,
    keep_incomplete: Annotated[
        bool,
        typer.Option(
            "--keep-incomplete", help="Keep records with unplaced spans, unknown ranges or flags."
        ),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Split a corpus into train, dev and test sets with no document or sentence in common.

    With --output-format parquet or hf, datasets.load_dataset opens the directory.
    """
    from spanferry.datasets.api.split import split

    result = split(
        path,
        output_directory,
        ratios=ratios,
        seed=seed,
        by_document=not by_sentence,
        min_confidence=min_confidence,
        keep_incomplete=keep_incomplete,
        reading=reading,
        writing=writing,
    )
    print_result(result, as_json)
