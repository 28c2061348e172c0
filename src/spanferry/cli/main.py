"""The entry point: registers the commands and turns errors into messages and exit statuses."""

import errno
import logging
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from spanferry.cli.errors import install_error_translation
from spanferry.core.display import escape_control_characters
from spanferry.core.errors import OutputError, SpanferryError, UsageError
from spanferry.core.progress import log
from spanferry.execution.threads import tune_garbage_collector

# The command NAME is the function or Typer group NAME in the module spanferry.cli.NAME.
_COMMAND_NAMES = (
    "build",
    "project",
    "translate",
    "align",
    "tag",
    "train",
    "review",
    "lexicon",
    "score",
    "report",
    "check",
    "agree",
    "convert",
    "split",
    "experiment",
    "pretrain",
)
_STORAGE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_TYPER_SETTINGS: dict[str, Any] = {
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}


class _LazyCommandMapping(Mapping[str, Any]):
    """A mapping that imports each command on first access, to keep start-up fast."""

    def __getitem__(self, name: str) -> Any:
        if name not in _COMMAND_NAMES:
            raise KeyError(name)
        command = getattr(import_module(f"spanferry.cli.{name}"), name)
        wrapper_app = typer.Typer(**_TYPER_SETTINGS)
        if isinstance(command, typer.Typer):
            wrapper_app.add_typer(command, name=name)
        else:
            wrapper_app.command(name)(command)
        click_command = typer.main.get_group(wrapper_app).commands[name]
        install_error_translation(click_command)
        return click_command

    def __iter__(self) -> Iterator[str]:
        return iter(_COMMAND_NAMES)

    def __len__(self) -> int:
        return len(_COMMAND_NAMES)


class _LazyCommandGroup(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _LazyCommandMapping()
        super().__init__(**settings)


app = typer.Typer(name="spanferry", cls=_LazyCommandGroup, no_args_is_help=True, **_TYPER_SETTINGS)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"spanferry {version('spanferry')}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Project named-entity, slot and answer labels across translations."""


def main() -> None:
    """Run the CLI. The exit status is 0 on success, 2 for a usage error and 1 for other errors."""
    tune_garbage_collector()
    # On SIGTERM, raise SystemExit so that cleanup runs as it does for Ctrl-C.
    signal.signal(signal.SIGTERM, lambda signal_number, frame: sys.exit(128 + signal_number))
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        app()
    except SpanferryError as error:
        _flush_stdout()
        _exit_with_error(error)
    except OSError as error:  # from printing a summary or the help; files raise OutputError
        is_stdout_usable = _flush_stdout()
        if is_stdout_usable and error.errno not in _STORAGE_ERRNOS:
            raise
        output_name = (error.filename or "output") if is_stdout_usable else "standard output"
        _exit_with_error(
            OutputError(f"{output_name}: cannot be written: {error.strerror}.", code="write_failed")
        )


def _flush_stdout() -> bool:
    """Return whether the flush succeeded. If not, discard the buffer.

    If the buffer were kept, the flush at exit would fail again and set the exit status to 120.
    """
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return False
    return True


def _exit_with_error(error: SpanferryError) -> NoReturn:
    lines = f"error: {error} [{error.code}]".split("\n")
    typer.echo("\n".join(map(escape_control_characters, lines)), err=True)
    sys.exit(2 if isinstance(error, UsageError) else 1)
