"""Translation strategies and engine options. Importing this module loads no model library."""

import os
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from spanferry.core.errors import UsageError
from spanferry.core.validation import check_choice, check_range, convert_settings

ALIGN, MARKERS, PLACEHOLDERS = "align", "markers", "placeholders"
STRATEGIES = (ALIGN, MARKERS, PLACEHOLDERS)
MARKER_STYLES = ("tags", "brackets")
PRECISIONS = ("int8", "float32")

_LOCAL_ENGINE_OPTIONS = ("model", "beam", "precision")
# The `EngineOptions` fields that each engine accepts.
OPTIONS_BY_ENGINE: dict[str, tuple[str, ...]] = {
    "nllb": _LOCAL_ENGINE_OPTIONS,
    "m2m100": _LOCAL_ENGINE_OPTIONS,
    "madlad": _LOCAL_ENGINE_OPTIONS,
    "marian": _LOCAL_ENGINE_OPTIONS,
    "t5": _LOCAL_ENGINE_OPTIONS,
    "apertium": (),
    "google": ("url",),
    "openai": ("url", "model"),
    "file": ("lines", "translations", "encoding"),
}
# These run in one process, because services have rate limits and files are local to this machine.
SINGLE_PROCESS_ENGINES = ("google", "openai", "file")


class EngineOptions(Struct, frozen=True, kw_only=True):
    """The configuration of an engine. API keys are read from the environment instead."""

    model: str | None = None  # a hub name, a directory, or the model's name on a server
    beam: int = 4
    precision: str = "int8"
    url: str | None = None
    lines: str | None = None  # path of the file of source lines
    translations: str | None = None  # path of the file of translated lines
    encoding: str = "utf-8"  # encoding of the `translations` file

    def __post_init__(self) -> None:
        check_choice(self.precision, PRECISIONS, 'engine_options["precision"]')
        check_range(self.beam, 'engine_options["beam"]', 1)


def parse_engine_options(engine: str, raw_options: Mapping[str, Any] | None) -> EngineOptions:
    """Parse `raw_options`, ignoring None values; reject an option that `engine` does not use."""
    check_choice(engine, OPTIONS_BY_ENGINE, "engine")
    values_by_name = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in (raw_options or {}).items()
        if value is not None
    }
    for name in values_by_name:
        if name not in OPTIONS_BY_ENGINE[engine]:
            raise UsageError(
                f'`engine_options["{name}"]` does not apply to `engine={engine!r}`.',
                code="conflicting_parameters",
            )
    return convert_settings(values_by_name, EngineOptions)
