"""The options of the commands that run a translation engine."""

from typing import Annotated

import typer

from spanferry.translation.settings import OPTIONS_BY_ENGINE

SOURCE_LANGUAGE_OPTION = typer.Option(
    "--from", metavar="LANG", help="The source language, such as en."
)
TARGET_LANGUAGE_OPTION = typer.Option(
    "--to", metavar="LANG", help="The target language, such as fa."
)

EngineOption = Annotated[
    str | None, typer.Option("--engine", metavar="NAME", help=f"{', '.join(OPTIONS_BY_ENGINE)}.")
]
EngineModelOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A hub name or directory; openai: the server's model name."),
]
EngineUrlOption = Annotated[
    str | None, typer.Option(metavar="URL", help="openai, google: the server's address.")
]
BeamOption = Annotated[
    int | None, typer.Option(metavar="N", help="Local models: the beam size. [default: 4]")
]
PrecisionOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Local models: int8 or float32. [default: int8]")
]
LinesOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="file: the path to write the source lines to.")
]
TranslationsOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="file: the translations of the --lines file.")
]


def collect_engine_options(
    model: str | None,
    url: str | None,
    beam: int | None,
    precision: str | None,
    lines: str | None,
    translations: str | None,
) -> dict[str, object]:
    """Return the values of the engine options as an `engine_options` dict."""
    local_model_options = {"model": model, "beam": beam, "precision": precision}
    return {**local_model_options, "url": url, "lines": lines, "translations": translations}
