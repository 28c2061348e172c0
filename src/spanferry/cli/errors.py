"""Translation of the Python parameter names in error messages into command-line options."""

import functools
import re
from collections.abc import Iterable
from typing import Any

from spanferry.core.errors import SpanferryError

_REFERENCE = re.compile(r'`(?P<name>[A-Za-z_][\w.]*(?:\["\w+"\])?)(?:=(?P<value>[^`]+))?`')
_QUOTED_STRING = re.compile(r"""(["'])(.*)\1""")
_ENGINE_OPTION = re.compile(r'engine_options\["(\w+)"\]')

# The prefix of the command parameters that hold the fields of each options class.
_CLASS_PREFIXES = {"ReadOptions": "reading_", "WriteOptions": "writing_", "Nearest": ""}
# Python parameter -> command parameters to try if the command has none with the Python name.
_ALIASES = {
    "folder": ("output_directory", "output"),
    "output": ("output_directory",),
    "models": ("model",),
    "nearest": ("preset",),
}
# Python parameter -> the flag that sets it to False.
_NEGATED_FLAGS = {"by_document": "by_sentence"}


def translate_parameters(message: str, parameters: Iterable[Any]) -> str:
    """Replace each backticked Python parameter in `message` with its option or argument.

    `parameters` are the click parameters of the running command. A reference that matches none
    of them is left unchanged.
    """
    parameter_by_name = {parameter.name: parameter for parameter in parameters}

    def translate_reference(match: re.Match[str]) -> str:
        name, value = match["name"], match["value"]
        if name in _NEGATED_FLAGS:
            name, value = _NEGATED_FLAGS[name], {"True": "False", "False": "True"}.get(value)
        for candidate in _list_candidate_names(name):
            if candidate in parameter_by_name:
                return _format_usage(parameter_by_name[candidate], value)
        return match[0]

    return _REFERENCE.sub(translate_reference, message)


def install_error_translation(command: Any) -> None:
    """Apply `translate_parameters` to errors raised by a click command or its subcommands."""
    if hasattr(command, "commands"):
        for subcommand in command.commands.values():
            install_error_translation(subcommand)
        return
    callback = command.callback

    @functools.wraps(callback)
    def run_command(**values: Any) -> None:
        try:
            callback(**values)
        except SpanferryError as error:
            error.args = (translate_parameters(str(error), command.params),)
            raise

    command.callback = run_command


def _list_candidate_names(name: str) -> list[str]:
    """Return the names that a command may have for the Python parameter `name`, by priority."""
    if match := _ENGINE_OPTION.fullmatch(name):
        return [f"engine_{match[1]}", match[1]]
    class_name, _, field_name = name.partition(".")
    if class_name in _CLASS_PREFIXES and field_name:
        return [_CLASS_PREFIXES[class_name] + field_name, field_name]
    return [name, *_ALIASES.get(name, ())]


def _format_usage(parameter: Any, value: str | None) -> str:
    """Return what the user types to set `parameter` to the Python literal `value`."""
    if parameter.param_type_name == "argument":
        name: str = parameter.metavar.strip("[].")
    else:
        name = max(parameter.opts, key=len)
    if value == "False" and parameter.secondary_opts:
        return str(parameter.secondary_opts[0])
    if value in ("False", "None"):
        return f"no {name}"
    if value is None or value == "True":
        return name
    quoted_match = _QUOTED_STRING.fullmatch(value)
    return f"{name} {quoted_match[2] if quoted_match else value}"
