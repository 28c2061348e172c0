"""`spanferry check`."""

from typing import Annotated

import typer
from msgspec.structs import replace

from spanferry.cli.errors import translate_parameters
from spanferry.cli.options import ExampleCountOption, expand_file_options
from spanferry.cli.output import JsonOption, print_result
from spanferry.core.display import DEFAULT_EXAMPLE_COUNT
from spanferry.formats import ReadOptions


@expand_file_options
def check(
    context: typer.Context,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Files or directories.")],
    reading: ReadOptions,
    examples: ExampleCountOption = DEFAULT_EXAMPLE_COUNT,
    as_json: JsonOption = False,
) -> None:
    """Find format errors, duplicates, leakage and inconsistent labels.

    The exit status is 1 if a record cannot be read.
    """
    from spanferry.evaluation.api import check as check_api

    result = check_api.check(*files, examples=examples, options=reading)
    problems = [
        replace(problem, message=translate_parameters(problem.message, context.command.params))
        for problem in result.problems
    ]
    print_result(replace(result, problems=problems), as_json)
    if not result.ok:
        raise typer.Exit(1)
