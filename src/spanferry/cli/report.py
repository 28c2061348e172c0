"""`spanferry report`."""

from typing import Annotated

import typer

from spanferry.cli.options import (
    DeviceOption,
    LabelMapOption,
    LabelsOption,
    ThreadsOption,
    expand_file_options,
)
from spanferry.cli.output import JsonOption, print_result
from spanferry.core.validation import parse_names
from spanferry.formats import ReadOptions
from spanferry.reports import DEFAULT_SWAP_MENTIONS

_REPEATABLE_HELP = "Pass it once for all files, or once per file."


@expand_file_options
def report(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Predictions; without --gold, one dataset."),
    ],
    reading: ReadOptions,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="PAGE.html", help="The page to write.")
    ] = None,
    gold: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help=f"The gold labels. {_REPEATABLE_HELP}")
    ] = None,
    names: Annotated[
        str | None, typer.Option(metavar="A,B", help="Display names of the files.")
    ] = None,
    train: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH",
            help=f"Training data, to separate seen and unseen entities. {_REPEATABLE_HELP}",
        ),
    ] = None,
    vocabulary: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Word vectors or an encoder. [default: from --model]"),
    ] = None,
    meta: Annotated[
        str | None,
        typer.Option(
            metavar="TABLE",
            help="A table of attributes to group results by, keyed by file, document or id.",
        ),
    ] = None,
    meta_columns: Annotated[
        str | None, typer.Option(metavar="A,B", help="Names of the --meta columns after the first.")
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help=f"The tagger, for the name-swap test. {_REPEATABLE_HELP}"
        ),
    ] = None,
    swaps: Annotated[
        int, typer.Option(metavar="N", help="Mentions to sample for the name-swap test.")
    ] = DEFAULT_SWAP_MENTIONS,
    swap_names: Annotated[
        str | None,
        typer.Option(
            metavar="NAMES",
            help="A table of names and labels, a labelled file, or a slice such as region=Asia. "
            "[default: gold names that were tagged correctly]",
        ),
    ] = None,
    label_map: LabelMapOption = None,
    labels: LabelsOption = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The page title.")] = None,
    figures: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write the charts to DIR, as SVG and PNG.")
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="N", help="Random seed of the intervals and samples.")
    ] = 0,
    threads: ThreadsOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Write an HTML report on a tagger's errors or on a projected dataset."""
    from spanferry.reports.api import report

    result = report(
        files,
        output,
        gold=gold or None,
        names=parse_names(names),
        train=train or None,
        vocabulary=vocabulary or None,
        meta=meta,
        meta_columns=parse_names(meta_columns),
        model=model or None,
        swaps=swaps,
        swap_names=swap_names,
        label_map=label_map or (),
        labels=parse_names(labels),
        title=title,
        figures=figures,
        seed=seed,
        threads=threads,
        device=device,
        reading=reading,
    )
    print_result(result, as_json, output=output)
