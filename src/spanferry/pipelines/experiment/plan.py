"""The steps and grid cells of a recipe, validated before any of them runs."""

import math
from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import product
from typing import Any, NamedTuple

from spanferry.core.errors import InputError, UsageError
from spanferry.core.validation import normalize_items
from spanferry.datasets.record_filter import RecordFilter
from spanferry.pipelines.experiment.command_steps import ReviewStep
from spanferry.pipelines.experiment.loading import create_unknown_name_error, wrap_section_errors
from spanferry.pipelines.experiment.recipe import Recipe, TrainingSpec
from spanferry.pipelines.experiment.source_steps import SourceStep
from spanferry.pipelines.experiment.step import RecipeContext, check_encoder
from spanferry.tagger.settings import TaggerSettings, resolve_tagger_settings

MAX_GRID_CELLS = 10_000
_MODEL_KEYS = *TaggerSettings.__struct_fields__, "paper", "min_confidence"


class GridCell(NamedTuple):
    """One model to train."""

    training_name: str
    model_name: str
    size_percent: float
    reviewed_percent: float | None
    seed: int

    def __str__(self) -> str:
        size_parts = [f"{self.size_percent:g}% of the data"] * (self.size_percent < 100)
        reviewed_parts = (
            [] if self.reviewed_percent is None else [f"{self.reviewed_percent:g}% reviewed"]
        )
        return ", ".join(
            [self.training_name, *size_parts, *reviewed_parts, self.model_name, f"seed {self.seed}"]
        )


class ExperimentPlan:
    """The cells of a recipe's grid, and the steps that they require in dependency order."""

    def __init__(self, recipe: Recipe, context: RecipeContext) -> None:
        self.recipe, self._context = recipe, context
        self._dataset_names = [name for name in recipe.steps if name not in recipe.encoders]
        for name, step in recipe.steps.items():
            with wrap_section_errors(recipe.path, self._get_section_name(name)):
                self._check_names("dataset", step.list_dependencies(), self._dataset_names)
        for name, training in recipe.trainings.items():
            with wrap_section_errors(recipe.path, f"train.{name}"):
                self._check_training(training)
        with wrap_section_errors(recipe.path, "train"):
            _sort_topologically(
                {name: [*filter(None, [spec.after])] for name, spec in recipe.trainings.items()}
            )
            self.cells = self._expand_grid()
        self.model_names = list(dict.fromkeys(cell.model_name for cell in self.cells))
        with wrap_section_errors(recipe.path, "data"):
            self.step_names = self._order_required_steps()

    def _get_section_name(self, name: str) -> str:
        return f"{'encoders' if name in self.recipe.encoders else 'data'}.{name}"

    @staticmethod
    def _check_names(category: str, names: Iterable[str], valid_names: Iterable[str]) -> None:
        for name in names:
            if name not in valid_names:
                raise create_unknown_name_error(category, name, [*valid_names])

    def _check_training(self, training: TrainingSpec) -> None:
        recipe, dataset_names = self.recipe, normalize_items(training.data)
        for key in ("data", "test", "models", "sizes", "reviewed", "seeds"):
            values = tuple(normalize_items(getattr(training, key)))
            if len(set(values)) < len(values) or not (values or key == "reviewed"):
                raise UsageError(
                    f"{key!r} must have one or more values, without duplicates; got {[*values]}.",
                    code="invalid_recipe",
                )
        self._check_names("dataset", _list_datasets(training), self._dataset_names)
        self._check_names("model", normalize_items(training.models), recipe.models)
        self._check_names("training", filter(None, [training.after]), recipe.trainings)
        if training.reviewed and not any(
            isinstance(recipe.steps[name], ReviewStep) for name in dataset_names
        ):
            raise UsageError(
                "'reviewed' requires the output of a 'review' step in 'data'.",
                code="invalid_recipe",
            )

    def _expand_grid(self) -> list[GridCell]:
        """Return the cells sorted by seed, so that a failing model or dataset is detected early."""
        axes_by_training: list[tuple[Any, ...]] = [
            (
                (name,),
                normalize_items(training.models),
                training.sizes,
                training.reviewed or (None,),
                training.seeds,
            )
            for name, training in self.recipe.trainings.items()
        ]
        if (
            not 0
            < (cell_count := sum(math.prod(map(len, axes)) for axes in axes_by_training))
            <= MAX_GRID_CELLS
        ):
            raise UsageError(
                f"the grid has {cell_count:,} cells; expected 1 to {MAX_GRID_CELLS:,}.",
                code="invalid_recipe",
            )
        return sorted(
            (GridCell(*values) for axes in axes_by_training for values in product(*axes)),
            key=lambda cell: cell.seed,
        )

    def _order_required_steps(self) -> list[str]:
        recipe = self.recipe
        dependencies = {
            name: [*step.list_dependencies(), *recipe.encoders.intersection(step.list_resources())]
            for name, step in recipe.steps.items()
        }
        sorted_names = _sort_topologically(dependencies)
        required_names = {
            name for training in recipe.trainings.values() for name in _list_datasets(training)
        }
        required_names |= recipe.encoders & {
            str(recipe.models[model].get("encoder")) for model in self.model_names
        }
        for name in reversed(sorted_names):
            required_names.update(dependencies[name] if name in required_names else ())
        # Steps that require no model run first, so that an invalid file is detected early.
        model_free_names: list[str] = []
        for name in sorted_names:
            if isinstance(recipe.steps[name], SourceStep) and set(model_free_names).issuperset(
                dependencies[name]
            ):
                model_free_names.append(name)
        return [
            name
            for name in dict.fromkeys([*model_free_names, *sorted_names])
            if name in required_names
        ]

    def list_input_files(self) -> list[str]:
        """Return the input files of the required steps and models, without duplicates."""
        names = [
            file for name in self.step_names for file in self.recipe.steps[name].list_input_files()
        ]
        word_vector_files = (
            self.recipe.models[model].get("word_vectors") for model in self.model_names
        )
        return list(dict.fromkeys([*names, *map(str, filter(None, word_vector_files))]))

    def check_resources(self) -> None:
        """Raise InputError for a missing file or model, or an invalid step or model option."""
        recipe, context = self.recipe, self._context
        if missing_files := [
            name for name in self.list_input_files() if not context.get_input_path(name).exists()
        ]:
            raise InputError(
                f"these files are not in {context.input_directory.resolve()}. Put them there, or "
                "set `data` to their directory:" + "".join(f"\n  {name}" for name in missing_files),
                recipe.path,
                code="file_not_found",
            )
        for name in self.step_names:
            with wrap_section_errors(recipe.path, self._get_section_name(name)):
                recipe.steps[name].check_options(context)
        for name in self.model_names:
            with wrap_section_errors(recipe.path, f"models.{name}"):
                options = dict(recipe.models[name])
                self._check_names("setting", options, _MODEL_KEYS)
                if not isinstance(min_confidence := options.pop("min_confidence", 0), int | float):
                    raise UsageError(
                        f"'min_confidence' must be a number; got {min_confidence!r}.",
                        code="invalid_type",
                    )
                RecordFilter(min_confidence, keep_incomplete=True)
                settings = resolve_tagger_settings(**options)
                check_encoder(settings.encoder, context, settings.layer)

    def iterate_held_out_datasets(self, name: str) -> Iterator[str]:
        """Yield the dev and test set names of the training `name` and of its descendants.

        A descendant is a training that starts from its model through `after`.
        """
        training = self.recipe.trainings[name]
        yield from filter(None, [training.dev, *normalize_items(training.test)])
        for child_name, child in self.recipe.trainings.items():
            if child.after == name:
                yield from self.iterate_held_out_datasets(child_name)


def _list_datasets(training: TrainingSpec) -> list[str]:
    return [
        *normalize_items(training.data),
        *normalize_items(training.test),
        *filter(None, [training.dev]),
    ]


def _sort_topologically(dependencies: Mapping[str, Iterable[str]]) -> list[str]:
    try:
        return list(TopologicalSorter(dependencies).static_order())
    except CycleError as error:
        cycle = " -> ".join(reversed(error.args[1]))
        raise UsageError(f"dependency cycle: {cycle}.", code="dependency_cycle") from None
