"""The entry point of `experiment`."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import OutputError
from spanferry.core.progress import log
from spanferry.core.validation import normalize_items
from spanferry.execution.options import ExecutionOptions
from spanferry.io.directory import OutputDirectory
from spanferry.io.input import PathLike
from spanferry.io.output import convert_write_errors, open_atomic_output
from spanferry.pipelines.experiment.cell_runner import CellRunner
from spanferry.pipelines.experiment.dataset_cache import DatasetCache
from spanferry.pipelines.experiment.loading import RecipeOverrides, load_recipe, wrap_section_errors
from spanferry.pipelines.experiment.pivot import (
    PivotTable,
    check_table_spec,
    create_default_table_spec,
    pivot_scores,
)
from spanferry.pipelines.experiment.plan import ExperimentPlan
from spanferry.pipelines.experiment.recipe import FORMAT_VERSION, TableSpec
from spanferry.pipelines.experiment.recipes import BUNDLED_RECIPE_DIRECTORY, locate_recipe
from spanferry.pipelines.experiment.result import Experiment, ExperimentOutline
from spanferry.pipelines.experiment.scores import ALL_LABELS, METRIC_TITLES, CellScore
from spanferry.pipelines.experiment.step import RecipeContext
from spanferry.training.validation import check_training_options

_RESOLVED_RECIPE_FILENAME = "recipe.json"
_SUBDIRECTORIES = ("data", "encoders", "stages", "tables")
_EXPERIMENT_FILE_PATTERN = rf"({'|'.join(_SUBDIRECTORIES)})/.*|(recipe|results)\.json|scores\.csv"


def experiment(
    recipe: PathLike,
    folder: PathLike | None = None,
    *,
    profile: str | None = None,
    data: PathLike | None = None,
    changes: RecipeOverrides = (),
    device: str = "auto",
    threads: int | None = None,
) -> ExperimentOutline:
    """Train and score a recipe's grid, and write its tables. A rerun skips completed work.

    Args:
        recipe: the path of a TOML file, or the name of a bundled recipe.
        folder: the output directory. If it is set, the result is an `Experiment`; if None, the
            recipe is only validated.
        profile: the profile to apply; by default the recipe's first.
        data: the base directory of the recipe's relative paths. By default it is the recipe's
            directory, or the working directory for a bundled recipe.
        changes: overrides, as strings such as `"grid.seeds=[0,1]"` or as a mapping with the
            structure of the recipe.
    """
    execution = ExecutionOptions(threads, device)
    check_training_options(0, execution)
    recipe_path = locate_recipe(recipe)
    loaded_recipe = load_recipe(recipe_path, profile, changes)
    input_directory = Path(
        data or (Path() if recipe_path.parent == BUNDLED_RECIPE_DIRECTORY else recipe_path.parent)
    )
    context = RecipeContext(input_directory, Path(folder or ""), loaded_recipe.encoders, execution)
    plan = ExperimentPlan(loaded_recipe, context)
    table_specs = _resolve_table_specs(plan)
    plan.check_resources()
    outline = ExperimentOutline(
        title=loaded_recipe.title,
        profile=loaded_recipe.profile,
        steps=plan.step_names,
        cells=len(plan.cells),
    )
    if folder is None:
        return outline

    diagnostics, scores = Diagnostics(), []
    directory = OutputDirectory(
        folder,
        "experiment",
        _EXPERIMENT_FILE_PATTERN,
        [recipe_path, *_list_input_paths(plan, context)],
    )
    directory.check_conflicts()
    directory.check_files(
        f"tables/{name}.{extension}"
        for name, table_spec in table_specs.items()
        for extension in ("md", "csv", "tex", *(["svg"] if table_spec.plot else []))
    )
    with _lock_output_directory(plan, directory):
        datasets = DatasetCache(plan, context, diagnostics)
        datasets.run_steps()
        # Validate the data of every cell before any training starts.
        for cell in plan.cells:
            datasets.get_training_records(cell)
        cell_runner = CellRunner(plan, context, datasets, diagnostics)
        for cell_number, cell in enumerate(plan.cells, 1):
            log.info(f"Cell {cell_number:,} of {len(plan.cells):,}: {cell}")
            scores += cell_runner.score_cell(cell)
            gc.collect()  # models have reference cycles, which would delay freeing their memory
        tables = _build_tables(table_specs, scores, diagnostics)
        plotted_table_names = [name for name in tables if table_specs[name].plot]
        _report_stale_tables(context.output_directory / "tables", tables, diagnostics)
        result = Experiment(
            **msgspec.structs.asdict(outline),
            folder=str(folder),
            trained=cell_runner.trained_count,
            tables=tables,
            scores=scores,
            notes=diagnostics.format_lines(),
        )
        result.write_files(directory, plotted_table_names)
    return result


def _resolve_table_specs(plan: ExperimentPlan) -> dict[str, TableSpec]:
    """Return the recipe's table specs, validated against placeholder scores."""
    recipe, zero_metrics = plan.recipe, {ALL_LABELS: dict.fromkeys(METRIC_TITLES, 0.0)}
    scores = [
        CellScore(*cell, test_name, 0, "", zero_metrics)
        for cell in plan.cells
        for test_name in normalize_items(recipe.trainings[cell.training_name].test)
    ]
    table_specs = recipe.views or {"scores": create_default_table_spec(scores)}
    for name, table_spec in table_specs.items():
        with wrap_section_errors(recipe.path, f"tables.{name}"):
            check_table_spec(table_spec, scores)
    return table_specs


def _build_tables(
    table_specs: dict[str, TableSpec], scores: Sequence[CellScore], diagnostics: Diagnostics
) -> dict[str, PivotTable]:
    tables = {}
    for name, table_spec in table_specs.items():
        if (table := pivot_scores(table_spec, scores)).rows:
            tables[name] = table
        else:
            diagnostics.add_message(
                f"tables.{name} is not written: no score matches the table's label and metric keys"
            )
    return tables


def _report_stale_tables(
    directory: Path, tables: dict[str, PivotTable], diagnostics: Diagnostics
) -> None:
    if stale_names := sorted({path.stem for path in directory.glob("[!.]*")} - tables.keys()):
        diagnostics.add_message(
            f"{directory} also contains {', '.join(stale_names)}, which this run did not write"
        )


def _list_input_paths(plan: ExperimentPlan, context: RecipeContext) -> list[Path]:
    """Return the paths of the recipe's data, label maps, word vectors and local models."""
    resource_names = [
        name
        for step_name in plan.step_names
        for name in plan.recipe.steps[step_name].list_resources()
    ]
    resource_names += filter(
        None, (plan.recipe.models[model_name].get("encoder") for model_name in plan.model_names)
    )
    resource_paths = (
        Path(context.resolve_resource(str(name)))
        for name in resource_names
        if name not in context.encoder_names
    )
    return [
        *map(context.get_input_path, plan.list_input_files()),
        *filter(Path.is_absolute, resource_paths),
    ]


@contextmanager
def _lock_output_directory(plan: ExperimentPlan, directory: OutputDirectory) -> Iterator[None]:
    """Create and lock `directory`, write the resolved recipe, and create the subdirectories."""
    root = directory.path
    with convert_write_errors(root):
        root.mkdir(exist_ok=True)
        try:
            lock = FileLock(root / ".lock").acquire(blocking=False)
        except Timeout:
            raise OutputError(
                f"{root}: locked by another experiment. Wait for it to finish.",
                code="output_locked",
            ) from None
    with lock:
        with (
            directory.claim_files([_RESOLVED_RECIPE_FILENAME]),
            open_atomic_output(root / _RESOLVED_RECIPE_FILENAME) as stream,
        ):
            resolved_recipe = {"version": FORMAT_VERSION, **msgspec.to_builtins(plan.recipe)}
            stream.write(msgspec.json.format(msgspec.json.encode(resolved_recipe)))
        with convert_write_errors(root):
            for name in _SUBDIRECTORIES:
                (root / name).mkdir(exist_ok=True)
        yield
