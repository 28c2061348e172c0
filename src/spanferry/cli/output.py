"""Printing of command results."""

import io
import sys
from typing import Annotated

import msgspec
import typer

from spanferry.core.diagnostics import Result
from spanferry.io.output import convert_write_errors

JsonOption = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]


def print_result(result: Result, as_json: bool, *, output: str | None = None) -> None:
    """Print `result`, to standard error if the command's `output` is standard output."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, redirected output uses a code page
        sys.stdout.reconfigure(errors="backslashreplace")
    text = msgspec.json.format(msgspec.json.encode(result.to_dict())) if as_json else str(result)
    use_stderr = output in ("-", "/dev/stdout")
    with convert_write_errors("standard error" if use_stderr else "standard output"):
        typer.echo(text, err=use_stderr)
