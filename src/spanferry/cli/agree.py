"""`spanferry agree`."""

from typing import Annotated

import typer

from spanferry.cli.options import ExampleCountOption, expand_file_options
from spanferry.cli.output import JsonOption, print_result
from spanferry.cli.score import ScoredLabelsOption
from spanferry.core.display import DEFAULT_EXAMPLE_COUNT
from spanferry.formats import ReadOptions


@expand_file_options
def agree(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="One file, or one tag column, per annotator."),
    ],
    reading: ReadOptions,
    labels: ScoredLabelsOption = None,
    examples: ExampleCountOption = DEFAULT_EXAMPLE_COUNT,
    as_json: JsonOption = False,
) -> None:
    """Measure agreement between annotators, and list their disagreements."""
    from spanferry.evaluation.api import agree as agree_api

    print_result(
        agree_api.agree(*files, labels=labels, examples=examples, options=reading), as_json
    )
