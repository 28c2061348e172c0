"""`spanferry review`."""

import signal
from typing import Annotated

import typer

from spanferry.cli.options import (
    DeviceOption,
    EncoderOption,
    ExampleCountOption,
    LinksBaseOption,
    OutputOption,
    ThreadsOption,
    expand_file_options,
)
from spanferry.cli.output import JsonOption, print_result
from spanferry.core.display import DEFAULT_EXAMPLE_COUNT
from spanferry.core.validation import parse_names
from spanferry.formats import ReadOptions, WriteOptions

review = typer.Typer(no_args_is_help=True, help="Review low-confidence spans manually.")

ProjectedArgument = Annotated[
    str, typer.Argument(metavar="PROJECTED", help="The output of `project`, `translate` or `tag`.")
]
StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store", metavar="FILE", help="The decision database. [default: PROJECTED.review.sqlite]"
    ),
]
BudgetOption = Annotated[
    str | None, typer.Option(metavar="N|N%", help="The maximum number of spans to review.")
]
ComparisonProjectionOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="disagreement: a second projection to compare with. By default, the methods links "
        "and nearest are compared.",
    ),
]
QueueSeedOption = Annotated[
    int, typer.Option(metavar="N", help="Random seed of the shuffled queues.")
]


@review.command()
@expand_file_options
def serve(
    projected: ProjectedArgument,
    reading: ReadOptions,
    queue: Annotated[
        str, typer.Option(metavar="NAME", help="gain, disagreement, random or conflicts.")
    ] = "gain",
    budget: BudgetOption = None,
    reviewer: Annotated[
        str | None, typer.Option(metavar="NAME", help="The reviewer's name. [default: your login]")
    ] = None,
    store: StoreOption = None,
    lexicon: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="The lexicon to extend. [default: PROJECTED.lexicon.tsv]"
        ),
    ] = None,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="A non-loopback address requires an access token."),
    ] = "127.0.0.1",
    port: Annotated[
        int | None,
        typer.Option(metavar="N", help="0 for any free port. [default: 8642, or a free one]"),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    rival: ComparisonProjectionOption = None,
    encoder: EncoderOption = None,
    threads: ThreadsOption = None,
    device: DeviceOption = "auto",
    seed: QueueSeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Open the review page in the browser."""
    from spanferry.review.api.serve import serve_review

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    result = serve_review(
        projected,
        queue=queue,
        budget=budget,
        reviewer=reviewer,
        store=store,
        lexicon=lexicon,
        rival=rival,
        encoder=encoder,
        threads=threads,
        device=device,
        seed=seed,
        host=host,
        port=port,
        browser=browser,
        reading=reading,
    )
    print_result(result, as_json)


@review.command()
@expand_file_options
def export(
    projected: ProjectedArgument,
    output: OutputOption,
    reading: ReadOptions,
    writing: WriteOptions,
    store: StoreOption = None,
    reviewer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Apply only this reviewer's decisions.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write the data with the decisions applied."""
    from spanferry.review.api.export import export_review

    result = export_review(
        projected, output, store=store, reviewer=reviewer, reading=reading, writing=writing
    )
    print_result(result, as_json, output=output)


@review.command()
@expand_file_options
def agree(
    projected: ProjectedArgument,
    reading: ReadOptions,
    store: StoreOption = None,
    reviewers: Annotated[
        list[str] | None,
        typer.Option("--reviewer", metavar="NAME", help="Repeat for each reviewer. [default: all]"),
    ] = None,
    examples: ExampleCountOption = DEFAULT_EXAMPLE_COUNT,
    as_json: JsonOption = False,
) -> None:
    """Compare reviewers on the spans that they all answered."""
    from spanferry.review.api.export import compare_reviewers

    result = compare_reviewers(
        projected, store=store, reviewers=reviewers or (), examples=examples, reading=reading
    )
    print_result(result, as_json)


@review.command()
@expand_file_options
def simulate(
    projected: ProjectedArgument,
    gold: Annotated[
        str, typer.Option(metavar="FILE", help="The labelled translation, or gold word links.")
    ],
    reading: ReadOptions,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="PLOT.svg", help="Plot the curves.")
    ] = None,
    queues: Annotated[
        str,
        typer.Option(
            "--queue", metavar="A,B", help="Queues to compare; only disagreement runs a model."
        ),
    ] = "gain,disagreement,random",
    budget: BudgetOption = None,
    links_base: LinksBaseOption = None,
    rival: ComparisonProjectionOption = None,
    encoder: EncoderOption = None,
    threads: ThreadsOption = None,
    device: DeviceOption = "auto",
    seed: QueueSeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Simulate each queue with gold answers, and report F1 by number of reviewed spans."""
    from spanferry.review.api.simulate import simulate_review

    result = simulate_review(
        projected,
        gold,
        output,
        queues=parse_names(queues),
        budget=budget,
        rival=rival,
        encoder=encoder,
        threads=threads,
        device=device,
        links_base=links_base,
        seed=seed,
        reading=reading,
    )
    print_result(result, as_json)
