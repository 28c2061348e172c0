"""`spanferry train`."""

from typing import Annotated

import typer

from spanferry.cli.options import (
    DeviceOption,
    LabelMapOption,
    LabelsOption,
    MinConfidenceOption,
    OutputDirectoryOption,
    ThreadsOption,
    expand_file_options,
    make_value_option,
)
from spanferry.cli.output import JsonOption, print_result
from spanferry.cli.tagger_options import DevOption, EpochsOption, PresetOption, SeedOption
from spanferry.core.validation import parse_names
from spanferry.formats import ReadOptions


@expand_file_options
def train(
    files: Annotated[
        list[str], typer.Argument(metavar="TRAIN...", help="Labelled files to combine.")
    ],
    output_directory: OutputDirectoryOption,
    reading: ReadOptions,
    dev: DevOption = None,
    test: Annotated[
        str | None, make_value_option("FILE", "A test set to score the final model on.")
    ] = None,
    preset: PresetOption = None,
    seed: SeedOption = 0,
    init: Annotated[
        str | None, make_value_option("DIR", "Initialize from a model written by `train`.")
    ] = None,
    label_map: LabelMapOption = None,
    labels: LabelsOption = None,
    min_confidence: MinConfidenceOption = None,
    drop_leaked: Annotated[
        bool, typer.Option("--drop-leaked", help="Exclude sentences that are also in dev or test.")
    ] = False,
    encoder: Annotated[
        str | None, make_value_option("NAME", "A hub name, a directory, labse, small or none.")
    ] = None,
    layer: Annotated[int | None, make_value_option("N", "The layer of a frozen encoder.")] = None,
    word_vectors: Annotated[
        str | None, make_value_option("FILE", "GloVe or fastText vectors in text format.")
    ] = None,
    paper: Annotated[
        bool, typer.Option("--paper", help="bilstm-crf: RoBERTa features and SGD, as published.")
    ] = False,
    hidden: Annotated[
        int | None, make_value_option("N", "The hidden size of each LSTM direction.")
    ] = None,
    lstm_layers: Annotated[
        int | None, make_value_option("N", "The number of BiLSTM layers.")
    ] = None,
    dropout: Annotated[float | None, make_value_option("P", "The dropout probability.")] = None,
    optimizer: Annotated[str | None, make_value_option("NAME", "adamw or sgd.")] = None,
    learning_rate: Annotated[
        float | None, make_value_option("X", "The peak learning rate.")
    ] = None,
    batch_size: Annotated[int | None, make_value_option("N", "Sentences per batch.")] = None,
    epochs: EpochsOption = None,
    max_steps: Annotated[
        int | None, make_value_option("N", "Stop after N optimizer steps.")
    ] = None,
    patience: Annotated[
        int | None, make_value_option("N", "Stop after N epochs without improvement.")
    ] = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a tagger, or an event extractor on event data. A rerun resumes an interrupted run."""
    from spanferry.tagger.api.train import train

    result = train(
        files,
        output_directory,
        dev=dev,
        test=test,
        preset=preset,
        paper=paper,
        init=init,
        seed=seed,
        label_map=label_map or (),
        labels=parse_names(labels),
        min_confidence=min_confidence,
        drop_leaked=drop_leaked,
        device=device,
        threads=threads,
        reading=reading,
        encoder=encoder,
        layer=layer,
        word_vectors=word_vectors,
        hidden=hidden,
        lstm_layers=lstm_layers,
        dropout=dropout,
        optimizer=optimizer,
        learning_rate=learning_rate,
        batch_size=batch_size,
        epochs=epochs,
        max_steps=max_steps,
        patience=patience,
    )
    print_result(result, as_json)
