"""`spanferry lexicon`."""

from typing import Annotated

import typer

from spanferry.cli import engine_options as engines
from spanferry.cli.options import (
    ENCODING_HELP,
    CliticsOption,
    DeviceOption,
    EncoderOption,
    LabelMapOption,
    LabelsOption,
    OutputOption,
    RayOption,
    SentencesOption,
    TargetFormatOption,
    ThreadsOption,
    expand_file_options,
)
from spanferry.cli.output import JsonOption, print_result
from spanferry.cli.tagger_options import MODELS_HELP
from spanferry.core.validation import parse_names
from spanferry.formats import ReadOptions, WriteOptions

lexicon = typer.Typer(no_args_is_help=True, help="Build, apply, import and export a lexicon.")

LexiconOutputOption = Annotated[
    str,
    typer.Option(
        "--output", "-o", metavar="LEXICON", help="A .tsv, .csv or .xlsx file to create or extend."
    ),
]
EncodingOption = Annotated[str, typer.Option(metavar="NAME", help=ENCODING_HELP)]


@lexicon.command()
@expand_file_options
def build(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="Labelled text, or raw text to tag.")
    ],
    target: Annotated[str, typer.Argument(metavar="TARGET", help="The translation of SOURCE.")],
    output: LexiconOutputOption,
    reading: ReadOptions,
    model: Annotated[list[str] | None, typer.Option(metavar="NAME", help=MODELS_HELP)] = None,
    label_map: LabelMapOption = None,
    labels: LabelsOption = None,
    glossary: Annotated[
        str | None, typer.Option(metavar="FILE", help="A table of forms and their translations.")
    ] = None,
    engine: engines.EngineOption = None,
    source_language: Annotated[str | None, engines.SOURCE_LANGUAGE_OPTION] = None,
    target_language: Annotated[str | None, engines.TARGET_LANGUAGE_OPTION] = None,
    engine_model: engines.EngineModelOption = None,
    engine_url: engines.EngineUrlOption = None,
    beam: engines.BeamOption = None,
    precision: engines.PrecisionOption = None,
    lines: engines.LinesOption = None,
    translations: engines.TranslationsOption = None,
    projector: Annotated[
        bool, typer.Option(help="Use span projection for forms that no translation matches.")
    ] = True,
    encoder: EncoderOption = None,
    threads: ThreadsOption = None,
    device: DeviceOption = "auto",
    target_format: TargetFormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add the entities of parallel text to a lexicon."""
    from spanferry.pipelines.lexicon.api import build_lexicon

    result = build_lexicon(
        source,
        target,
        output,
        model=model,
        label_map=label_map or (),
        labels=parse_names(labels),
        glossary=glossary,
        engine=engine,
        engine_options=engines.collect_engine_options(
            engine_model, engine_url, beam, precision, lines, translations
        ),
        source_language=source_language,
        target_language=target_language,
        projector=projector,
        encoder=encoder,
        threads=threads,
        device=device,
        target_format=target_format,
        reading=reading,
    )
    print_result(result, as_json, output=output)


@lexicon.command()
@expand_file_options
def apply(
    path: Annotated[
        str, typer.Argument(metavar="TEXT", help="One record per line, or tokenised text.")
    ],
    lexicon: Annotated[str, typer.Option("--lexicon", metavar="FILE", help="The lexicon.")],
    output: OutputOption,
    reading: ReadOptions,
    writing: WriteOptions,
    clitics: CliticsOption = "whole",
    sentences: SentencesOption = False,
    threads: ThreadsOption = None,
    ray: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Label monolingual text with a lexicon."""
    from spanferry.lexicon.api.apply import apply_lexicon

    result = apply_lexicon(
        path,
        lexicon,
        output,
        clitics=clitics,
        sentences=sentences,
        threads=threads,
        ray=ray,
        reading=reading,
        writing=writing,
    )
    print_result(result, as_json, output=output)


@lexicon.command("import")
def import_entries(
    path: Annotated[
        str, typer.Argument(metavar="FILE", help="Mapping JSON, a list of names, or a lexicon.")
    ],
    output: LexiconOutputOption,
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="The label of every name in a list.")
    ] = None,
    language: Annotated[
        str | None, typer.Option(metavar="KEY", help="JSON: the key of the target forms.")
    ] = None,
    encoding: EncodingOption = "utf-8",
    as_json: JsonOption = False,
) -> None:
    """Import entries from another file, with the status approved."""
    from spanferry.lexicon.api.import_export import import_lexicon

    result = import_lexicon(path, output, label=label, language=language, encoding=encoding)
    print_result(result, as_json, output=output)


@lexicon.command()
def export(
    path: Annotated[str, typer.Argument(metavar="LEXICON")],
    output: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="PATH", help=".json for a mapping, .jsonl for spaCy patterns."
        ),
    ],
    language: Annotated[
        str, typer.Option(metavar="KEY", help="JSON: the key of the target forms.")
    ] = "target",
    encoding: EncodingOption = "utf-8",
    as_json: JsonOption = False,
) -> None:
    """Write a mapping dictionary in JSON, or patterns for spaCy's EntityRuler."""
    from spanferry.lexicon.api.import_export import export_lexicon

    print_result(export_lexicon(path, output, language=language, encoding=encoding), as_json)
