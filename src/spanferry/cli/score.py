"""`spanferry score`."""

from typing import Annotated

import typer

from spanferry.cli.options import expand_file_options
from spanferry.cli.output import JsonOption, print_result
from spanferry.formats import ReadOptions

ScoredLabelsOption = Annotated[
    str | None, typer.Option(metavar="A,B", help="Count only the spans with these labels.")
]


@expand_file_options
def score(
    predicted: Annotated[
        str, typer.Argument(metavar="PREDICTED", help="Labelled sentences, or word links.")
    ],
    reading: ReadOptions,
    gold: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="The gold file. If omitted, PREDICTED has a gold and then a predicted column.",
        ),
    ] = None,
    labels: ScoredLabelsOption = None,
    match: Annotated[str, typer.Option(metavar="NAME", help="exact, token or overlap.")] = "exact",
    interval: Annotated[
        bool, typer.Option("--interval", help="Add a 95% bootstrap interval of F1.")
    ] = False,
    against: Annotated[
        str | None, typer.Option(metavar="PATH", help="A second system, for a paired test.")
    ] = None,
    resamples: Annotated[
        int, typer.Option(metavar="N", help="Resamples for --interval and --against.")
    ] = 10_000,
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed for resampling.")] = 0,
    links_base: Annotated[
        int | None,
        typer.Option(metavar="0|1", help="The index of the first word in gold word links."),
    ] = None,
    events: Annotated[
        bool | None,
        typer.Option(
            "--events/--spans",
            help="Score only events or only spans. [default: those in the gold file]",
            show_default=False,
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score predicted spans, events or word links against gold."""
    from spanferry.evaluation.api import score as score_api

    result = score_api.score(
        predicted,
        gold,
        labels,
        match=match,
        interval=interval,
        against=against,
        resamples=resamples,
        seed=seed,
        links_base=links_base,
        events=events,
        options=reading,
    )
    print_result(result, as_json)
