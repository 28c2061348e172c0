"""The options that several commands share.

A command decorated with `@expand_file_options` gets all read or write options by declaring a
parameter of type `ReadOptions` or `WriteOptions`:

    @expand_file_options
    def convert(path: str, reading: ReadOptions, writing: WriteOptions) -> None:
"""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import typer

from spanferry.core.errors import UsageError
from spanferry.core.validation import parse_names
from spanferry.datasets.label_rules import LABEL_MAP_PRESETS
from spanferry.formats import FORMATS, ReadOptions, WriteOptions
from spanferry.formats.options import OFFSET_UNITS, TAG_SCHEMES

OutputOption = Annotated[
    str,
    typer.Option("--output", "-o", metavar="PATH", help="The output path; - for standard output."),
]
OutputDirectoryOption = Annotated[
    str, typer.Option("--output", "-o", metavar="DIR", help="The output directory.")
]
ExampleCountOption = Annotated[
    int, typer.Option("--show", metavar="N", min=0, help="Examples to list per category.")
]
SentencesOption = Annotated[
    bool, typer.Option("--sentences", help="Split the text into sentences first.")
]
LinksBaseOption = Annotated[
    int | None,
    typer.Option(metavar="0|1", help="The index of the first word in input links. [default: 0]"),
]
PairCheckOption = Annotated[bool, typer.Option(help="Flag the pairs that are not translations.")]
ENCODING_HELP = "The encoding of input that is not UTF-8 and has no BOM."
MIN_CONFIDENCE_HELP = "Remove spans below this confidence; their text becomes unknown."
MinConfidenceOption = Annotated[
    float | None,
    typer.Option(metavar="P", help=MIN_CONFIDENCE_HELP),
]
TargetFormatOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The format of TARGET. [default: detected]"),
]
EncoderOption = Annotated[
    str | None,
    typer.Option(
        "--encoder",
        metavar="NAME",
        help="labse, small, or the hub name or directory of a BERT, XLM-R or DistilBERT model. "
        "[default: labse]",
    ),
]
LayerOption = Annotated[
    int | None,
    typer.Option(metavar="N", help="The encoder layer. [default: depends on the encoder]"),
]
ThreadsOption = Annotated[
    int | None,
    typer.Option(metavar="N", help="The number of CPU cores to use. [default: all]"),
]
DeviceOption = Annotated[
    str, typer.Option(metavar="NAME", help="auto (a GPU if one is available), cpu or cuda.")
]
RayOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on a Ray cluster: auto, or HOST:PORT.")
]
CliticsOption = Annotated[
    str, typer.Option(metavar="RULE", help="whole includes a clitic (n'Abuja); split excludes it.")
]
LabelMapOption = Annotated[
    list[str] | None,
    typer.Option(
        "--map",
        metavar="RULES",
        help=f"Rules such as GPE=LOC,MISC= (rename, drop), a file of rules, or a preset: "
        f"{', '.join(LABEL_MAP_PRESETS)}.",
    ),
]
LabelsOption = Annotated[
    str | None, typer.Option(metavar="A,B", help="Keep only these labels, after --map.")
]


def make_value_option(metavar: str, help: str) -> Any:
    """Return a Typer option that takes a value; a shorthand for commands with many options."""
    return typer.Option(metavar=metavar, help=help)


def _parse_column_numbers(text: str) -> tuple[int, ...]:
    if not all(item.isdecimal() for item in parse_names(text)):
        raise UsageError(
            f"`ReadOptions.tag_columns` must be column numbers, counted from 1; got {text!r}.",
            code="invalid_value",
        )
    return tuple(map(int, parse_names(text)))


def _parse_scheme(text: str) -> str:
    return {"iob2": "bio", "iobes": "bioes"}.get(text.lower(), text.lower())


class _FileOptionSpec(NamedTuple):
    field: str
    flag: str
    metavar: str | None  # None for a boolean flag
    help: str
    parse_value: Callable[[Any], Any] = lambda value: value
    type: Any = str


_FILE_OPTION_SPECS = {
    ReadOptions: [
        _FileOptionSpec("format", "--input-format", "NAME", f"One of: {', '.join(FORMATS)}."),
        _FileOptionSpec("encoding", "--encoding", "NAME", ENCODING_HELP),
        _FileOptionSpec(
            "token_column", "--token-column", "N", "CoNLL: the 1-based token column.", type=int
        ),
        _FileOptionSpec(
            "tag_columns",
            "--tag-column",
            "N[,N]",
            "CoNLL: the 1-based tag column; additional columns contain nested spans.",
            _parse_column_numbers,
        ),
        _FileOptionSpec(
            "class_names",
            "--class-names",
            "O,B-X,…",
            "The tag names of numeric class ids.",
            parse_names,
        ),
        _FileOptionSpec(
            "sides",
            "--sides",
            "A[,B]",
            "Parallel text: source and target, or one side, by language, column header or number.",
            parse_names,
        ),
        _FileOptionSpec(
            "offsets",
            "--offsets",
            "UNIT",
            f"The offset unit in annotation tool exports: {' or '.join(OFFSET_UNITS)}.",
        ),
        _FileOptionSpec(
            "skip_bad", "--skip-bad", None, "Skip and count records that cannot be read."
        ),
    ],
    WriteOptions: [
        _FileOptionSpec(
            "format", "--output-format", "NAME", "The output format. [default: from the extension]"
        ),
        _FileOptionSpec(
            "scheme", "--scheme", "NAME", f"{', '.join(TAG_SCHEMES)}. [default: bio]", _parse_scheme
        ),
        _FileOptionSpec(
            "nested", "--nested", None, "CoNLL: write nested spans in additional columns."
        ),
        _FileOptionSpec("split_tokens", "--split-tokens", None, "Split tokens at span boundaries."),
        _FileOptionSpec(
            "languages",
            "--languages",
            "A,B",
            "Parallel output: the two language codes.",
            parse_names,
        ),
    ],
}


def _make_parameter(prefix: str, spec: _FileOptionSpec) -> inspect.Parameter:
    option_info = typer.Option(spec.flag, metavar=spec.metavar, help=spec.help)
    value_type, default = (spec.type | None, None) if spec.metavar else (bool, False)
    return inspect.Parameter(
        f"{prefix}_{spec.field}",
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[value_type, option_info],
    )


def expand_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Expand the `ReadOptions` and `WriteOptions` parameters of `command` into CLI options."""
    declared_parameters = inspect.signature(command, eval_str=True).parameters.values()
    options_types = {
        parameter.name: parameter.annotation
        for parameter in declared_parameters
        if parameter.annotation in (ReadOptions, WriteOptions)
    }

    @functools.wraps(command)
    def run_command(**values: Any) -> None:
        for name, options_type in options_types.items():
            value_by_spec = {
                spec: values.pop(f"{name}_{spec.field}")
                for spec in _FILE_OPTION_SPECS[options_type]
            }
            values[name] = options_type(
                **{
                    spec.field: spec.parse_value(value)
                    for spec, value in value_by_spec.items()
                    if value is not None
                }
            )
        command(**values)

    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in declared_parameters
        if parameter.name not in options_types
    ]
    parameters += [
        _make_parameter(name, spec)
        for name, options_type in options_types.items()
        for spec in _FILE_OPTION_SPECS[options_type]
    ]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
