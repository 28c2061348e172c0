"""Loading of a recipe from a TOML file, with a profile and overrides applied."""

import re
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from spanferry.core.errors import InputError, SpanferryError, UsageError
from spanferry.core.validation import check_choice
from spanferry.io.input import PathLike, read_lines
from spanferry.pipelines.experiment.command_steps import PretrainStep, TranslateStep
from spanferry.pipelines.experiment.recipe import (
    FORMAT_VERSION,
    STEP_TYPES_BY_KEY,
    Recipe,
    TableSpec,
    TrainingSpec,
)
from spanferry.pipelines.experiment.step import RecipeStep

TomlTable = dict[str, Any]
RecipeOverrides = Mapping[str, Any] | Iterable[str]

_FILE_NAME_PATTERN = re.compile(r"\w[\w-]{0,63}")
_MAX_RECIPE_BYTES = 1 << 20


class _RecipeSections(Struct, kw_only=True, forbid_unknown_fields=True):
    title: str = ""
    data: dict[str, Any]
    encoders: dict[str, Any] = {}
    translation: TomlTable = {}
    settings: TomlTable = {}
    models: dict[str, TomlTable] = {}
    grid: TomlTable = {}
    train: dict[str, TomlTable]
    tables: dict[str, Any] = {}


def create_unknown_name_error(
    category: str, name: object, valid_names: Collection[str]
) -> UsageError:
    """Return the error for a `name` that is not in `valid_names`, with the closest match."""
    close_matches = get_close_matches(str(name), valid_names, 1)
    hint = (
        f"Did you mean {close_matches[0]}?"
        if close_matches
        else f"Choose from: {', '.join(valid_names) or 'none'}."
    )
    return UsageError(f"unknown {category} {name!r}. {hint}", code="unknown_recipe_name")


@contextmanager
def wrap_section_errors(path: PathLike, section: str) -> Iterator[None]:
    """Re-raise a SpanferryError as an InputError at `path` and `section`, with the same code."""
    try:
        yield
    except SpanferryError as error:
        raise InputError(
            f"{section}: {error}" if section else str(error), path, code=error.code
        ) from error


def load_recipe(path: Path, profile: str | None = None, changes: RecipeOverrides = ()) -> Recipe:
    """Read the recipe at `path`, then apply `profile` (by default its first) and `changes`."""
    table = _read_toml(path)
    if (version := table.pop("version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(
            f"has format version {version!r}; expected {FORMAT_VERSION}. Upgrade spanferry.",
            path,
            code="unsupported_version",
        )
    profiles = table.pop("profiles", {})
    if not (
        isinstance(profiles, dict) and all(isinstance(value, dict) for value in profiles.values())
    ):
        raise InputError(
            "each profile must be a table: [profiles.NAME].", path, code="invalid_recipe"
        )
    if profile is not None and not profiles:
        raise UsageError(
            f"{path} has no profiles. Omit `profile={profile!r}`.", code="invalid_choice"
        )
    check_choice(profile, profiles, "profile")
    profile = profile or next(iter(profiles), None)
    for override in [profiles.get(profile, {}), *_parse_overrides(changes)]:
        table = merge_tables(table, override)

    def convert_section[T: Struct](section: str, raw_section: object, struct_type: type[T]) -> T:
        with wrap_section_errors(path, section):
            return _convert_to_struct(raw_section, struct_type)

    sections = convert_section("", table, _RecipeSections)
    with wrap_section_errors(path, ""):
        _check_file_names([*sections.data, *sections.encoders])
        _check_file_names(sections.tables)
    steps: dict[str, RecipeStep] = {}
    for name, raw_section in sections.data.items():
        with wrap_section_errors(path, f"data.{name}"):
            step_type = _get_step_type(raw_section)
            steps[name] = _convert_to_struct(
                sections.translation | raw_section if step_type is TranslateStep else raw_section,
                step_type,
            )
    steps |= {
        name: convert_section(f"encoders.{name}", raw_section, PretrainStep)
        for name, raw_section in sections.encoders.items()
    }
    convert_section("grid", {"data": (), "test": ()} | sections.grid, TrainingSpec)
    models = {
        name: sections.settings | section_table
        for name, section_table in (sections.models or {"default": {}}).items()
    }
    grid_defaults = {"models": [*models]} | sections.grid
    return Recipe(
        path=str(path),
        title=sections.title or path.stem,
        profile=profile,
        steps=steps,
        encoders=frozenset(sections.encoders),
        models=models,
        trainings={
            name: convert_section(f"train.{name}", grid_defaults | section_table, TrainingSpec)
            for name, section_table in sections.train.items()
        },
        views={
            name: convert_section(f"tables.{name}", section_table, TableSpec)
            for name, section_table in sections.tables.items()
        },
    )


def merge_tables(table: TomlTable, override: Mapping[str, Any]) -> TomlTable:
    """Return `table` updated with `override`.

    Tables merge recursively, `false` removes a table, and any other value replaces the old one.
    """
    result = dict(table)
    for key, value in override.items():
        if isinstance(current_value := result.get(key), dict) and isinstance(value, Mapping):
            result[key] = merge_tables(current_value, value)
        elif isinstance(current_value, dict) and value is False:
            del result[key]
        else:
            result[key] = value
    return result


def _read_toml(path: Path) -> TomlTable:
    if path.stat().st_size > _MAX_RECIPE_BYTES:
        raise InputError(
            "exceeds the recipe size limit of 1 MB. Pass a TOML recipe.",
            path,
            code="invalid_recipe",
        )
    try:
        return tomllib.loads("\n".join(read_lines(path)))
    except (ValueError, RecursionError) as error:  # an oversized integer raises a plain ValueError
        raise InputError(f"is not valid TOML: {error}.", path, code="invalid_toml") from None


def _parse_overrides(changes: RecipeOverrides) -> Iterator[Mapping[str, Any]]:
    """Yield a table for each of `changes`: a line of TOML in which strings may be unquoted."""
    if isinstance(changes, Mapping):
        yield changes
        return
    for override in [changes] if isinstance(changes, str) else changes:
        key, separator, value = override.partition("=")
        quoted_override = f"{key}={msgspec.json.encode(value.strip()).decode()}"
        for line in (override, quoted_override) if separator else ():
            try:
                yield tomllib.loads(line)
                break
            except ValueError:
                continue
        else:
            raise UsageError(
                f"`changes` must be KEY=VALUE, such as grid.seeds=[0,1]; got {override!r}.",
                code="invalid_value",
            )


def _convert_to_struct[T: Struct](raw_section: object, struct_type: type[T]) -> T:
    valid_keys = struct_type.__struct_encode_fields__
    for key in raw_section if isinstance(raw_section, dict) else ():
        if key not in valid_keys:
            raise create_unknown_name_error("key", key, valid_keys)
    try:
        return msgspec.convert(raw_section, struct_type)
    except msgspec.ValidationError as error:
        # The CLI would replace a backticked key, such as `data`, with its option of that name.
        message = str(error).replace("`$.", "`").replace("`", "'")
        message = message.replace("Object missing required field", "missing required key")
        raise UsageError(f"{message}.", code="invalid_recipe") from None


def _get_step_type(raw_section: object) -> type[RecipeStep]:
    step_keys = [
        key for key in STEP_TYPES_BY_KEY if isinstance(raw_section, dict) and key in raw_section
    ]
    if len(step_keys) != 1:
        raise UsageError(
            f"must be a table with exactly one of the keys {', '.join(STEP_TYPES_BY_KEY)}.",
            code="invalid_recipe",
        )
    return STEP_TYPES_BY_KEY[step_keys[0]]


def _check_file_names(names: Iterable[str]) -> None:
    seen_names = set()
    for name in names:
        if not _FILE_NAME_PATTERN.fullmatch(name):
            raise UsageError(
                f"{name!r} is used as a file name, so it must be 1 to 64 letters, digits, _ or -.",
                code="invalid_recipe",
            )
        if name.casefold() in seen_names:
            raise UsageError(
                f"duplicate name {name!r} (names are case-insensitive). Rename one.",
                code="invalid_recipe",
            )
        seen_names.add(name.casefold())
