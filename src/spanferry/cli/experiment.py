"""`spanferry experiment`."""

from typing import Annotated

import typer

from spanferry.cli.options import DeviceOption, ThreadsOption
from spanferry.cli.output import JsonOption, print_result
from spanferry.core.errors import UsageError
from spanferry.pipelines.experiment.recipes import list_bundled_recipes, locate_recipe


def experiment(
    recipe: Annotated[
        str,
        typer.Argument(
            metavar="RECIPE", help=f"A TOML file, or: {', '.join(list_bundled_recipes())}."
        ),
    ],
    output_directory: Annotated[
        str | None, typer.Option("--output", "-o", metavar="DIR", help="The output directory.")
    ] = None,
    profile: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="A recipe profile, such as laptop or paper. [default: the first]"
        ),
    ] = None,
    data: Annotated[
        str | None,
        typer.Option(
            metavar="DIR",
            help="The base directory of the recipe's paths. [default: the recipe's directory; "
            "the working directory for a bundled recipe]",
        ),
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Override a key: grid.seeds=[0,1,2]."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only check the recipe, its files and its encoders.")
    ] = False,
    print_recipe: Annotated[
        bool, typer.Option("--print", help="Only print the recipe, for use as a template.")
    ] = False,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train and score a grid of data, models and seeds. A rerun skips finished stages."""
    from spanferry.pipelines.experiment.api import experiment

    if print_recipe:
        typer.echo(locate_recipe(recipe).read_bytes(), nl=False)
        return
    if not (output_directory or check):
        raise UsageError(
            "Pass -o with the output directory, or pass --check.", code="missing_parameter"
        )
    result = experiment(
        recipe,
        None if check else output_directory,
        profile=profile,
        data=data,
        changes=changes or (),
        device=device,
        threads=threads,
    )
    print_result(result, as_json)
