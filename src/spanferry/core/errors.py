"""The exception hierarchy. Library code raises these; only the command line prints and exits.

A message names a Python parameter in backticks, alone or with a literal value: `threads`,
`device="cpu"`, `ReadOptions.skip_bad=True`. The command line replaces it with its option
(see cli/errors.py).
"""

from functools import partial
from typing import Any


class SpanferryError(Exception):
    """An error that the user can correct.

    Attributes:
        code: a stable identifier of the cause, such as "output_is_input". Messages may change.
    """

    def __init__(self, message: str, *, code: str) -> None:
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[Any, ...]:
        # By default, unpickling calls __init__(*args), which fails because `code` is required.
        return partial(type(self).__new__, type(self)), self.args, self.__dict__


class InputError(SpanferryError):
    """An input file or record is invalid. `path` and `line` locate it, if they are known."""

    def __init__(
        self, message: str, path: object = None, line: int | None = None, *, code: str
    ) -> None:
        self.message = message
        self.path = None if path is None else str(path)
        self.line = line
        location = ":".join(str(part) for part in (path, line) if part is not None)
        super().__init__(f"{location}: {message}" if location else message, code=code)


class OutputError(SpanferryError):
    """The output could not be written. An existing file at its path is unchanged."""


class ModelError(SpanferryError):
    """A model could not be downloaded, prepared or run."""


class UsageError(SpanferryError):
    """A parameter has an invalid value, or parameters conflict."""


def make_empty_input_error(item_name: str, path: object) -> InputError:
    """Return the error for a file that contains no `item_name`, such as "records"."""
    return InputError(
        f"contains no {item_name}. Check the program that wrote it.", path, code="empty_input"
    )


def summarize_exception(error: BaseException) -> str:
    """Return the first line of a third-party exception's message."""
    return str(error).strip().partition("\n")[0]
