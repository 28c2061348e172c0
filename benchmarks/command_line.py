"""The command line that the benchmarks share: --data, --work and the parts to run."""

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

Arguments = argparse.Namespace


def _resolve_path(path: str) -> Path:
    return Path(path).resolve()


def run_parts(
    description: str | None,
    create_context: Callable[[Arguments], Any],
    options: Mapping[str, Any] = {},
    parts: Mapping[str, Callable[[Any], None]] | None = None,
) -> None:
    """Call each selected function in `parts` with `create_context(arguments)`.

    By default `parts` are the `run_NAME` methods of the class `create_context`. `options` maps
    additional flags to their argparse settings.
    """
    parts = parts or {
        name.removeprefix("run_"): run_part
        for name, run_part in vars(create_context).items()
        if name.startswith("run_")
    }
    part_names = [*parts]
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=_resolve_path, required=True, help="see docs/benchmarks")
    parser.add_argument("--work", type=_resolve_path, default=".benchmarks")
    for flag, settings in options.items():
        parser.add_argument(flag, **settings)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(part_names)} [default: all]")
    arguments = parser.parse_args()
    if unknown_names := set(arguments.parts) - set(part_names):
        parser.error(f"unknown part {unknown_names.pop()!r}")
    arguments.work.mkdir(parents=True, exist_ok=True)
    context = create_context(arguments)
    for name in arguments.parts or part_names:
        print(f"\n## {name}\n", flush=True)
        parts[name](context)
