"""Pivot tables of scores, with the mean and standard deviation over seeds."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from spanferry.core.errors import UsageError
from spanferry.pipelines.experiment.loading import create_unknown_name_error
from spanferry.pipelines.experiment.recipe import AXES, Axis, AxisValue, TableSpec
from spanferry.pipelines.experiment.scores import (
    ALL_LABELS,
    DEFAULT_METRICS,
    METRIC_TITLES,
    CellScore,
)

AxisKey = tuple[AxisValue, ...]
GridPoint = dict[Axis, AxisValue]
ScoresBySeed = dict[int, float]


class TableEntry(Struct, frozen=True):
    """The mean and standard deviation of scores in [0, 1]. `deviation` is None for one seed."""

    mean: float
    deviation: float | None
    seeds: int

    @classmethod
    def from_values(cls, values: Sequence[float]) -> TableEntry:
        """Return the mean and the sample standard deviation (n - 1) of `values`."""
        deviation = statistics.stdev(values) if len(values) > 1 else None
        return cls(statistics.fmean(values), deviation, len(values))


class TableRow(Struct, frozen=True):
    """A row with one entry per column; None where the grid has no matching cell."""

    key: AxisKey
    entries: list[TableEntry | None]
    difference: bool = False


class PivotTable(Struct, frozen=True):
    """The scores, arranged as a `TableSpec` specifies."""

    title: str
    metric: str | None  # None if the metric is an axis of the table
    row_axes: tuple[Axis, ...]
    column_axes: tuple[Axis, ...]
    columns: list[AxisKey]
    rows: list[TableRow]


def create_default_table_spec(scores: Sequence[CellScore]) -> TableSpec:
    """Return the table spec for a recipe that defines no tables."""
    varying_axes = [
        axis for axis in AXES[1:4] if len({getattr(score, axis) for score in scores}) > 1
    ]
    return TableSpec(rows=("train", *varying_axes))


def check_table_spec(table_spec: TableSpec, planned_scores: Sequence[CellScore]) -> None:
    """Raise UsageError if `table_spec` is invalid for the grid of `planned_scores`."""
    if len(set(axes := table_spec.rows + table_spec.columns)) < len(axes):
        raise UsageError(
            f"an axis may occur only once in 'rows' and 'columns'; got {', '.join(axes)}.",
            code="invalid_table_spec",
        )
    points = [point for point, _, _ in _iterate_points(planned_scores)]
    for axis in table_spec.where.keys() - {"label"}:
        axis_values = dict.fromkeys(point[axis] for point in points if point[axis] is not None)
        for value in table_spec.get_filter_values(axis):
            if value not in axis_values:
                raise create_unknown_name_error(
                    axis, _format_axis_value(value), [*map(_format_axis_value, axis_values)]
                )
    # The labels are unknown until the data is read, so assume that the requested ones exist.
    labels = [ALL_LABELS, *map(str, table_spec.get_filter_values("label"))]
    metrics_by_label = dict.fromkeys(labels, planned_scores[0].figures[ALL_LABELS])
    table = pivot_scores(
        table_spec, [replace(score, figures=metrics_by_label) for score in planned_scores]
    )
    if not table.rows:
        raise UsageError(
            "no grid cell matches all conditions in 'where'.", code="invalid_table_spec"
        )
    computed_difference_names = {
        row.key[table_spec.rows.index("train")] for row in table.rows if row.difference
    }
    for name in table_spec.differences.keys() - computed_difference_names:
        raise UsageError(
            f"the two trainings of the difference {name!r} have no entry in common.",
            code="invalid_table_spec",
        )


def _format_axis_value(value: AxisValue) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _iterate_points(scores: Iterable[CellScore]) -> Iterator[tuple[GridPoint, int, float]]:
    for score in scores:
        cell: GridPoint = {axis: getattr(score, axis) for axis in AXES[:5]}
        for label, metrics in score.figures.items():
            for metric, value in metrics.items():
                yield cell | {"label": label, "metric": metric}, score.seed, value


def pivot_scores(table_spec: TableSpec, scores: Sequence[CellScore]) -> PivotTable:
    """Pivot `scores` by `table_spec`. Rows and columns are in `where` order, then recipe order."""
    axes = table_spec.rows + table_spec.columns
    filter_values_by_axis = {axis: table_spec.get_filter_values(axis) for axis in AXES}
    filter_values_by_axis["metric"] = filter_values_by_axis["metric"] or (
        DEFAULT_METRICS if "metric" in axes else DEFAULT_METRICS[:1]
    )
    filter_values_by_axis["label"] = filter_values_by_axis["label"] or (
        () if "label" in axes else (ALL_LABELS,)
    )
    points = [
        (point, seed, value)
        for point, seed, value in _iterate_points(scores)
        if all(
            coordinate is None
            or not filter_values_by_axis[axis]
            or coordinate in filter_values_by_axis[axis]
            for axis, coordinate in point.items()
        )
    ]
    ordered_values_by_axis = {
        axis: [
            *dict.fromkeys([*filter_values_by_axis[axis], *(point[axis] for point, _, _ in points)])
        ]
        for axis in axes
    }
    reviewed_percents = [
        percent for percent in ordered_values_by_axis.get("reviewed", ()) if percent is not None
    ]
    grid: defaultdict[AxisKey, defaultdict[AxisKey, ScoresBySeed]] = defaultdict(
        lambda: defaultdict(dict)
    )
    point_by_key: dict[AxisKey, GridPoint] = {}
    for point, seed, value in points:
        # A training without a review is a baseline: repeat its score at every percentage.
        is_baseline = (
            "reviewed" in table_spec.columns and point["reviewed"] is None and reviewed_percents
        )
        for percent in reviewed_percents if is_baseline else [point["reviewed"]]:
            key = tuple(percent if axis == "reviewed" else point[axis] for axis in axes)
            if (existing_point := point_by_key.setdefault(key, point)) != point:
                axis = next(axis for axis in AXES if existing_point[axis] != point[axis])
                raise UsageError(
                    f"one entry would mix the {axis} {_format_axis_value(existing_point[axis])} "
                    f"with {_format_axis_value(point[axis])}. "
                    f"Add {axis} to 'rows', 'columns' or 'where'.",
                    code="invalid_table_spec",
                )
            grid[key[: len(table_spec.rows)]][key[len(table_spec.rows) :]][seed] = value

    def sort_keys(keys: Iterable[AxisKey], key_axes: Sequence[Axis]) -> list[AxisKey]:
        return sorted(
            keys,
            key=lambda key: [
                ordered_values_by_axis[axis].index(value)
                for axis, value in zip(key_axes, key, strict=True)
            ],
        )

    column_keys = sort_keys({key for row in grid.values() for key in row}, table_spec.columns)
    rows = []
    for key in sort_keys(grid, table_spec.rows):
        rows.append(
            TableRow(
                key,
                [_create_entry([*grid[key][column_key].values()]) for column_key in column_keys],
            )
        )
    rows += _compute_difference_rows(
        table_spec, {row.key: grid[row.key] for row in rows}, column_keys
    )
    metric = None if "metric" in axes else str(filter_values_by_axis["metric"][0])
    return PivotTable(
        table_spec.title,
        metric and METRIC_TITLES[metric],
        table_spec.rows,
        table_spec.columns,
        column_keys,
        rows,
    )


def _create_entry(values: Sequence[float]) -> TableEntry | None:
    return TableEntry.from_values(values) if values else None


def _compute_difference_rows(
    table_spec: TableSpec,
    grid: dict[AxisKey, defaultdict[AxisKey, ScoresBySeed]],
    column_keys: Sequence[AxisKey],
) -> Iterator[TableRow]:
    """Yield per-seed differences between rows whose keys differ only in the training."""
    if table_spec.differences and "train" not in table_spec.rows:
        raise UsageError(
            "'differences' compares trainings, so 'rows' must include train.",
            code="invalid_table_spec",
        )

    def replace_training(key: AxisKey, name: str) -> AxisKey:
        return tuple(
            name if axis == "train" else value
            for axis, value in zip(table_spec.rows, key, strict=True)
        )

    for name, (minuend_name, subtrahend_name) in table_spec.differences.items():
        for key, minuend_row in grid.items():
            if key == replace_training(key, minuend_name) and (
                subtrahend_row := grid.get(replace_training(key, subtrahend_name))
            ):
                entries = [
                    _create_entry(
                        [
                            score - subtrahend_row[column_key][seed]
                            for seed, score in minuend_row[column_key].items()
                            if seed in subtrahend_row[column_key]
                        ]
                    )
                    for column_key in column_keys
                ]
                if any(entries):
                    yield TableRow(replace_training(key, name), entries, difference=True)
