"""`spanferry pretrain`."""

from typing import Annotated

import typer

from spanferry.cli.options import (
    DeviceOption,
    LinksBaseOption,
    OutputDirectoryOption,
    TargetFormatOption,
    ThreadsOption,
    expand_file_options,
    make_value_option,
)
from spanferry.cli.output import JsonOption, print_result
from spanferry.cli.tagger_options import SeedOption
from spanferry.formats import ReadOptions


@expand_file_options
def pretrain(
    text: Annotated[
        str, typer.Argument(metavar="TEXT", help="Monolingual or parallel text, in any format.")
    ],
    output_directory: OutputDirectoryOption,
    reading: ReadOptions,
    target: Annotated[
        str | None, typer.Argument(metavar="[TARGET]", help="The translation of TEXT.")
    ] = None,
    encoder: Annotated[
        str | None,
        make_value_option("NAME", "The initial encoder. [default: new; labse for parallel text]"),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        make_value_option("FILE", "Exclude the sentences of this test set. Repeatable."),
    ] = None,
    paper: Annotated[
        bool, typer.Option("--paper", help="Use the published settings. A GPU is recommended.")
    ] = False,
    layers: Annotated[
        int | None, make_value_option("N", "The number of layers in the output encoder.")
    ] = None,
    hidden: Annotated[
        int | None, make_value_option("N", "The hidden size of a new encoder.")
    ] = None,
    vocabulary: Annotated[
        int | None, make_value_option("N", "The subword vocabulary size of a new encoder.")
    ] = None,
    links: Annotated[
        str | None, make_value_option("FILE", "Gold word links, one line per sentence pair.")
    ] = None,
    links_base: LinksBaseOption = None,
    layer: Annotated[
        int | None, make_value_option("N", "The alignment layer. [default: depends on the encoder]")
    ] = None,
    objectives: Annotated[
        str | None, make_value_option("A,B", "Training objectives: mlm, tlm, so, psi.")
    ] = None,
    self_training: Annotated[
        str | None,
        make_value_option("NAME", "aligner, or published: the links and loss of awesome-align."),
    ] = None,
    full: Annotated[
        bool | None,
        typer.Option("--full", help="Train all layers and embeddings, on all objectives at once."),
    ] = None,
    mask_share: Annotated[
        float | None, make_value_option("P", "The fraction of subwords to mask.")
    ] = None,
    dropout: Annotated[float | None, make_value_option("P", "The dropout probability.")] = None,
    learning_rate: Annotated[
        float | None, make_value_option("X", "The peak learning rate.")
    ] = None,
    embedding_pace: Annotated[
        float | None, make_value_option("X", "The learning rate multiplier of the embeddings.")
    ] = None,
    batch_size: Annotated[
        int | None, make_value_option("N", "Sentences or pairs in a batch.")
    ] = None,
    accumulate: Annotated[int | None, make_value_option("N", "Batches per optimizer step.")] = None,
    epochs: Annotated[int | None, make_value_option("N", "Passes over the text.")] = None,
    max_steps: Annotated[
        int | None, make_value_option("N", "Stop after N optimizer steps.")
    ] = None,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    target_format: TargetFormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train an encoder as a language model on monolingual text, or to align parallel text."""
    from spanferry.pretraining.api import pretrain

    result = pretrain(
        text,
        output_directory,
        target=target,
        encoder=encoder,
        links=links,
        links_base=links_base,
        exclude=exclude or (),
        paper=paper,
        seed=seed,
        device=device,
        threads=threads,
        target_format=target_format,
        reading=reading,
        layers=layers,
        hidden=hidden,
        vocabulary=vocabulary,
        layer=layer,
        objectives=objectives,
        self_training=self_training,
        full=full,
        mask_share=mask_share,
        dropout=dropout,
        learning_rate=learning_rate,
        embedding_pace=embedding_pace,
        batch_size=batch_size,
        accumulate=accumulate,
        epochs=epochs,
        max_steps=max_steps,
    )
    print_result(result, as_json)
