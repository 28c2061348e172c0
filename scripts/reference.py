"""Write docs/reference from the commands' options, the public API and the errors in the source."""

import ast
import inspect
import os
import re
import sys
import typing
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer

import spanferry
from spanferry.align.aligner import Aligner
from spanferry.cli.main import app
from spanferry.core.diagnostics import Diagnostics, Result
from spanferry.core.errors import SpanferryError
from spanferry.core.records import Record
from spanferry.formats import Pairs, Reader
from spanferry.lexicon.entries import Lexicon
from spanferry.projection.projector import Projector
from spanferry.tagger.tagger import Tagger
from spanferry.translation.translator import Translator

OUTPUT_DIRECTORY = Path(__file__).parent.parent / "docs" / "reference"
_SOURCE_DIRECTORY = Path(spanferry.__file__).parent
_HEADER = "<!-- Written by scripts/reference.py. -->"
_TITLE_BY_PREFIX = {"reading_": "Reading options", "writing_": "Writing options"}
_MAX_LINE_LENGTH = 100
# The readers' helpers whose message and code reach the caller as an InputError.
_INPUT_ERROR_FACTORIES = (
    "InvalidRecordError",
    "create_error",
    "report_invalid_record",
    "_skip_annotation",
)
_DOCSTRING_SECTION_PATTERN = re.compile(
    r"^(Args|Attributes|Returns|Raises):\n((?:    .*\n?)+)", re.MULTILINE
)

# The public methods and properties, besides `__call__`. All others are internal.
_PUBLIC_MEMBERS: list[Any] = [
    Aligner.align,
    Lexicon.add,
    Lexicon.copy,
    Lexicon.entries,
    Lexicon.entry,
    Lexicon.forms,
    Diagnostics.format_lines,
    Projector.project,
    Record.complete,
    Record.missing,
    Record.text_of,
    Record.words,
    Result.to_dict,
    Tagger.tag,
    Translator.translate,
]
_TYPES_WITHOUT_PUBLIC_CONSTRUCTOR = (Pairs, Reader, Result)


def _format_table_row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _iterate_commands(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _iterate_commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def _format_option_table(parameters: list[Any]) -> list[str]:
    rows = ["| | |", "|---|---|"]
    for parameter in sorted(
        parameters, key=lambda parameter: parameter.param_type_name == "option"
    ):
        is_option = parameter.param_type_name == "option"
        flags = [*parameter.opts, *parameter.secondary_opts] if is_option else []
        usage = " ".join(filter(None, [", ".join(flags), parameter.metavar]))
        help_text = parameter.help or ""
        if type(parameter.default) in (str, int, float) and "[default" not in help_text:
            help_text += f" [default: {parameter.default}]"
        rows.append(_format_table_row(f"`{usage}`", help_text))
    return [*rows, ""]


def render_commands_page() -> str:
    """Return the page of every command's options. Shared options are listed once, at the end."""
    lines = [
        _HEADER,
        "# Commands",
        "",
        "Each prints a summary, or with `--json` the same data as JSON. Progress goes to standard",
        "error. The exit status is 0 on success, 1 for an [error](errors.md) in the input or a",
        "service, 2 for a usage error, and 130 after Ctrl-C.",
        "",
    ]
    shared_options_by_title: dict[str, list[Any]] = {}
    for name, command in _iterate_commands(typer.main.get_command(app)):
        options = [
            parameter
            for parameter in command.params
            if not parameter.name.startswith((*_TITLE_BY_PREFIX, "as_json"))
        ]
        lines += [f"## {name}", "", inspect.cleandoc(command.help), ""]
        lines += _format_option_table(options)
        links = []
        for prefix, title in _TITLE_BY_PREFIX.items():
            if options := [
                parameter for parameter in command.params if parameter.name.startswith(prefix)
            ]:
                shared_options_by_title[title] = options
                links.append(f"[{title.lower()}](#{title.lower().replace(' ', '-')})")
        lines += [f"It also takes the {' and '.join(links)}.", ""] if links else []
    for title, options in shared_options_by_title.items():
        lines += [f"## {title}", "", *_format_option_table(options)]
    return "\n".join(lines)


def _is_internal_class(annotation: Any) -> bool:
    return (
        isinstance(annotation, type)
        and annotation.__module__.partition(".")[0] not in sys.stdlib_module_names
        and getattr(spanferry, annotation.__name__, None) is not annotation
    )


def _iterate_union_members(annotation: Any) -> Iterator[Any]:
    """Yield the alternatives of a type, expanding aliases. A command result becomes `Result`."""
    if isinstance(annotation, typing.TypeAliasType):
        yield from _iterate_union_members(annotation.__value__)
    elif isinstance(annotation, typing.Union):  # type: ignore[arg-type]
        for member in typing.get_args(annotation):
            yield from _iterate_union_members(member)
    elif _is_internal_class(annotation) and hasattr(annotation, "to_dict"):
        yield Result
    else:
        yield annotation


def format_type(annotation: Any) -> str:
    """Return a type annotation in public names. Internal classes are omitted from a union."""
    members = list(dict.fromkeys(_iterate_union_members(annotation)))
    if os.PathLike[str] in members and str in members:
        members.remove(str)
    if not (public_members := [member for member in members if not _is_internal_class(member)]):
        raise TypeError(f"A public signature uses {annotation}, which spanferry does not export.")
    return " | ".join(map(_format_union_member, public_members))


def _format_union_member(member: Any) -> str:
    if member == os.PathLike[str]:
        return "Path"
    if member in (None, type(None), ...):
        return "..." if member is ... else "None"
    if isinstance(member, list):  # the parameters of a Callable
        return f"[{', '.join(map(format_type, member))}]"
    if origin := typing.get_origin(member):
        return f"{origin.__name__}[{', '.join(map(format_type, typing.get_args(member)))}]"
    return getattr(member, "__name__", None) or repr(member)


def _format_parameters(parameters: Iterable[inspect.Parameter]) -> Iterator[str]:
    has_star = False
    for parameter in parameters:
        if parameter.kind is parameter.KEYWORD_ONLY and not has_star:
            yield "*"
        has_star |= parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_POSITIONAL)
        text = str(parameter.replace(annotation=parameter.empty, default=parameter.empty))
        text += f": {format_type(parameter.annotation)}"
        if (default := parameter.default) is not parameter.empty:
            is_literal = isinstance(default, str | float | int | tuple | None)
            text += f" = {default!r}" if is_literal else " = ..."
        yield text


def _format_signature(name: str, function: Any) -> list[str]:
    signature = inspect.signature(function)
    parameters = [
        parameter for parameter in signature.parameters.values() if parameter.name != "self"
    ]
    text = f"{name}({', '.join(_format_parameters(parameters))})"
    if not isinstance(function, type):
        text += f" -> {format_type(signature.return_annotation)}"
    lines = [""]
    for piece in re.split(r"(?<=,) (?=\*|\w+: )", text):
        if lines[-1] and len(lines[-1]) + len(piece) >= _MAX_LINE_LENGTH:
            lines.append("   ")
        lines[-1] += f" {piece}" if lines[-1] else piece
    return ["```text", *lines, "```", ""]


def format_docstring(docstring: str) -> str:
    """Return a docstring as Markdown, with one bullet for each entry of an `Args:` section."""

    def format_section(match: re.Match[str]) -> str:
        entries = re.sub(r"^ {5,}", "  ", match[2], flags=re.MULTILINE)
        entries = re.sub(r"^    (\w+):", r"- `\1`:", entries, flags=re.MULTILINE)
        return f"{match[1]}:\n\n{re.sub(r'^    ', '', entries, flags=re.MULTILINE)}"

    return _DOCSTRING_SECTION_PATTERN.sub(format_section, docstring)


def _format_entry(heading: str, name: str, value: Any) -> list[str]:
    is_exception = isinstance(value, type) and issubclass(value, Exception)
    has_signature = callable(value) and value not in _TYPES_WITHOUT_PUBLIC_CONSTRUCTOR
    signature = _format_signature(name, value) if has_signature and not is_exception else []
    return [heading, "", *signature, format_docstring(inspect.getdoc(value) or ""), ""]


def render_api_page() -> str:
    """Return the page of every public name, with the public members of the classes."""
    lines = [
        _HEADER,
        "# Python API",
        "",
        "These names are in the module `spanferry`, and nothing else is public. A function that",
        "implements a [command](commands.md) takes that command's options, and returns a result",
        "whose `str` is the summary and whose `to_dict()` is what `--json` prints. `Path` is a",
        "string or a path. Messages and progress go to the logger `spanferry`, at level INFO.",
        "",
    ]
    for name in sorted(dir(spanferry), key=lambda name: (name[0].isupper(), name)):
        value = getattr(spanferry, name)
        lines += _format_entry(f"## {name}", name, value)
        for member_name, member in vars(value).items() if isinstance(value, type) else ():
            if member_name == "__call__" or member in _PUBLIC_MEMBERS:
                lines += _format_entry(f"### `{name}.{member_name}`", member_name, member)
    return "\n".join(lines)


def _format_template(node: ast.expr) -> str:
    """Return a message expression as text, with a {placeholder} for each computed part."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return "".join(map(_format_template, parts))
        case ast.BinOp(left, ast.Add(), right):
            return _format_template(left) + _format_template(right)
        case ast.FormattedValue(value):
            return _format_template(value)
        case ast.Name(name) | ast.Attribute(attr=name):
            return f"{{{name.strip('_')}}}"
    return "{…}"


def find_errors(source: str) -> Iterator[tuple[str, str, str]]:
    """Yield (code, callee name, message template) for each call with a literal `code=`."""
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.Call):
            continue
        for keyword in node.keywords:
            if keyword.arg == "code" and isinstance(keyword.value, ast.Constant):
                callee = ast.unparse(node.func).rpartition(".")[2]
                template = _format_template(node.args[0]) if node.args else "{…}"
                yield str(keyword.value.value), callee, " ".join(template.split())


def render_errors_page() -> str:
    """Return the page of every error code, with its exception classes and message templates."""
    public_class_names = {error_type.__name__ for error_type in SpanferryError.__subclasses__()}
    public_class_names.intersection_update(dir(spanferry))
    rows_by_code: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for path in _SOURCE_DIRECTORY.rglob("*.py"):
        for code, callee, template in find_errors(path.read_text(encoding="utf-8")):
            class_name = "InputError" if callee in _INPUT_ERROR_FACTORIES else callee
            class_name = class_name if class_name in public_class_names else SpanferryError.__name__
            rows_by_code[code].add((class_name, template))
    lines = [
        _HEADER,
        "# Errors",
        "",
        "Every error is a `SpanferryError`. Its `code` is stable; its message may change. The",
        "command line prints `error: MESSAGE [code]`, with its own options in place of the Python",
        "parameters in backticks, and exits with status 2 for a `UsageError` and 1 for any other.",
        "The message of an `InputError` starts with the file and line, if they are known.",
        "",
        "| Code | Exception | Message |",
        "|---|---|---|",
    ]
    lines += [
        _format_table_row(f"`{code}`", f"`{class_name}`", f"`` {template} ``")
        for code, rows in sorted(rows_by_code.items())
        for class_name, template in sorted(rows)
    ]
    return "\n".join([*lines, ""])


PAGES = {
    "commands.md": render_commands_page,
    "api.md": render_api_page,
    "errors.md": render_errors_page,
}

if __name__ == "__main__":
    for file_name, render_page in PAGES.items():
        (OUTPUT_DIRECTORY / file_name).write_text(render_page(), encoding="utf-8")
