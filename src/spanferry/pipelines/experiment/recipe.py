"""The schema of a recipe, after its profile is applied."""

from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct

from spanferry.pipelines.experiment.command_steps import (
    ProjectStep,
    ReviewStep,
    TagStep,
    TranslateStep,
)
from spanferry.pipelines.experiment.source_steps import MixStep, ReadStep, TextStep, TreesStep
from spanferry.pipelines.experiment.step import NameOrNames, RecipeStep

FORMAT_VERSION = 1
# Each dataset's table has exactly one of these keys.
STEP_TYPES_BY_KEY: dict[str, type[RecipeStep]] = {
    "read": ReadStep,
    "text": TextStep,
    "trees": TreesStep,
    "mix": MixStep,
    "tag": TagStep,
    "project": ProjectStep,
    "translate": TranslateStep,
    "review": ReviewStep,
}

Axis = Literal["train", "model", "size", "reviewed", "test", "label", "metric"]
AXES: tuple[Axis, ...] = get_args(Axis)
AxisValue = str | float | None  # a coordinate on an axis

SizePercent = Annotated[float, Meta(gt=0, le=100)]
ReviewedPercent = Annotated[float, Meta(ge=0, le=100)]
Seed = Annotated[int, Meta(ge=0, lt=1 << 32)]


class TrainingSpec(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The data and grid axes of one `[train]` entry. `[grid]` provides the defaults."""

    data: NameOrNames
    test: NameOrNames
    dev: str | None = None
    after: str | None = None  # the training whose model this one starts from
    models: NameOrNames = ()
    sizes: Annotated[tuple[SizePercent, ...], Meta(min_length=1)] = (100.0,)
    reviewed: tuple[ReviewedPercent, ...] = ()  # percentages of corrected sentences to use
    seeds: Annotated[tuple[Seed, ...], Meta(min_length=1)] = (0,)
    drop_leaked: bool = True
    keep_models: bool = True


class TableSpec(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The definition of a score table, in which each entry is a mean over the seeds."""

    rows: Annotated[tuple[Axis, ...], Meta(min_length=1)]
    columns: Annotated[tuple[Axis, ...], Meta(min_length=1)] = ("test",)
    title: str = ""
    where: dict[Axis, str | float | tuple[str | float, ...]] = {}
    differences: dict[str, tuple[str, str]] = {}  # extra rows: first training minus second
    plot: bool = False

    def get_filter_values(self, axis: Axis) -> tuple[AxisValue, ...]:
        """Return the values that `where` selects on `axis`; empty if it does not filter it."""
        values = self.where.get(axis, ())
        return values if isinstance(values, tuple) else (values,)


class Recipe(Struct, frozen=True, kw_only=True):
    """The resolved definition of one experiment."""

    path: str
    title: str
    profile: str | None
    steps: dict[str, RecipeStep]  # datasets and encoders
    encoders: frozenset[str]
    models: dict[str, dict[str, Any]]  # options of `train`
    trainings: dict[str, TrainingSpec]
    views: dict[str, TableSpec]
