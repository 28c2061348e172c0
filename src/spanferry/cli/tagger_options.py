"""The options that `tag`, `train` and `build` share."""

from typing import Annotated

import typer

from spanferry.tagger.settings import DEFAULT_TAGGER, PRESETS

MODELS_HELP = (
    "A model directory, a Hugging Face model or spacy:PIPELINE. Repeat it to combine models; "
    f"DATE=NAME takes the label DATE from the model NAME. [default: {DEFAULT_TAGGER}]"
)

DevOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="The dev set, for selecting the best epoch. [default: held-out training records]",
    ),
]
PresetOption = Annotated[
    str | None, typer.Option(metavar="NAME", help=f"{', '.join(PRESETS)}. [default: fast]")
]
SeedOption = Annotated[
    int, typer.Option(metavar="N", help="The random seed. The same seed gives the same model.")
]
EpochsOption = Annotated[
    int | None,
    typer.Option(metavar="N", help="Passes over the data. [default: depends on the data size]"),
]
