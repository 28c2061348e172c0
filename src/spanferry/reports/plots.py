"""The report's charts as standalone SVG and PNG files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

from spanferry.core.display import escape_control_characters, truncate_text
from spanferry.evaluation.plots import SERIES_COLORS, create_figure, serialize_figure
from spanferry.reports.dataset import CONFIDENCE_BIN_COUNT, DatasetSummary
from spanferry.reports.heat_map import HeatMap, build_span_heat_map, build_tag_heat_map
from spanferry.reports.slices import SliceScore
from spanferry.reports.system_result import ErrorAnalysis, rank_labels_by_frequency

if TYPE_CHECKING:
    from matplotlib.figure import Figure

IMAGE_FORMATS = ("svg", "png")

_FIGURE_WIDTH_INCHES, _ROW_HEIGHT_INCHES = 7, 0.26
_BAR_OPACITY = 0.6  # translucent, so that the error bar is visible
_MAX_ROWS, _MAX_LABELS = 15, 60


class _Chart(NamedTuple):
    name: str
    title: str
    size: tuple[float, float]
    draw_chart: Callable[[Figure], None]


def render_figures(
    dataset: DatasetSummary | None, systems: Sequence[ErrorAnalysis]
) -> Iterator[tuple[str, bytes]]:
    """Yield each file's name and content. With several systems, a number prefixes each name."""
    charts = [
        *(_create_dataset_charts(dataset) if dataset else ()),
        *([_create_score_chart(systems)] if systems else []),
    ]
    for system_number, system in enumerate(systems, 1):
        prefix = f"{system_number}-" * (len(systems) > 1)
        charts += (
            chart._replace(name=prefix + chart.name) for chart in _create_system_charts(system)
        )
    for name, title, size, draw_chart in charts:
        with create_figure(*size) as figure:
            draw_chart(figure)
            figure.suptitle(_format_label(title))
            files = [
                (f"{name}.{image_format}", serialize_figure(figure, title, image_format))
                for image_format in IMAGE_FORMATS
            ]
        yield from files


def _format_label(text: str) -> str:
    return escape_control_characters(truncate_text(text))


def _compute_error_bars(slices: Sequence[SliceScore]) -> list[list[float]]:
    """Return the distances from each F1 to its interval's lower bound, and to its upper bound."""
    return [
        [100 * max(0, slice_score.f1 - slice_score.interval[0]) for slice_score in slices],
        [100 * max(0, slice_score.interval[1] - slice_score.f1) for slice_score in slices],
    ]


def _create_score_chart(systems: Sequence[ErrorAnalysis]) -> _Chart:
    labels, bar_width = rank_labels_by_frequency(systems)[:_MAX_LABELS], 0.8 / len(systems)

    def draw_chart(figure: Figure) -> None:
        axes, handles = figure.subplots(), list[Any]()
        for system_index, (system, color) in enumerate(zip(systems, cycle(SERIES_COLORS))):
            scores_by_index = {
                label_index: system.labels[label]
                for label_index, label in enumerate(labels)
                if label in system.labels
            }
            positions = [
                label_index - 0.4 + (system_index + 0.5) * bar_width
                for label_index in scores_by_index
            ]
            heights, error_bars = (
                [100 * label_score.f1 for label_score in scores_by_index.values()],
                _compute_error_bars([*scores_by_index.values()]),
            )
            handles.append(
                axes.bar(
                    positions,
                    heights,
                    bar_width,
                    yerr=error_bars,
                    capsize=2,
                    color=(color, _BAR_OPACITY),
                )
            )
        tick_options: dict[str, Any] = (
            {"rotation": 40, "ha": "right"} if len("".join(labels)) > 50 else {}
        )
        axes.set_xticks(range(len(labels)), [*map(_format_label, labels)], **tick_options)
        axes.set(ylabel="F1", ylim=(0, 100))
        axes.grid(axis="y", color="#dddddd")
        figure.legend(
            handles,
            [_format_label(system.name) for system in systems],
            loc="outside lower center",
            ncols=2,
        )

    size = max(_FIGURE_WIDTH_INCHES, 0.16 * len(labels) * len(systems)), 4
    return _Chart("scores", "F1 by label, with 95% intervals", size, draw_chart)


def _create_system_charts(system: ErrorAnalysis) -> Iterator[_Chart]:
    yield _create_heat_map_chart(
        "span-confusion", "Confusion of spans", build_span_heat_map(system.span_confusion)
    )
    yield _create_heat_map_chart(
        "tag-confusion", "Confusion of BIOES tags", build_tag_heat_map(system.tag_confusion)
    )
    if patterns := system.patterns[:_MAX_ROWS]:
        counts_by_pattern = {str(pattern): pattern.count for pattern in patterns}
        yield _create_bar_chart("patterns", "The most frequent errors", "errors", counts_by_pattern)
    facet_slices = [
        slice_score for slices in system.group_slices_by_facet().values() for slice_score in slices
    ]
    for name, title, slices in (
        ("slices", "The worst slices", system.slices[:_MAX_ROWS]),
        (
            "breakdown",
            f"By {', '.join(system.group_slices_by_facet())}",
            facet_slices[:_MAX_LABELS],
        ),
    ):
        if slices:
            f1_by_slice = {
                f"{slice_score.facet}: {slice_score.value} ({slice_score.gold:,})": 100
                * slice_score.f1
                for slice_score in slices
            }
            title += " (gold span counts in parentheses)"
            yield _create_bar_chart(
                name, title, "F1", f1_by_slice, _compute_error_bars(slices), 100 * system.score.f1
            )


def _create_bar_chart(
    name: str,
    title: str,
    unit: str,
    values_by_name: Mapping[str, float],
    error_bars: list[list[float]] | None = None,
    reference_value: float | None = None,
) -> _Chart:
    def draw_chart(figure: Figure) -> None:
        axes = figure.subplots()
        axes.barh(
            range(len(values_by_name)),
            [*values_by_name.values()],
            xerr=error_bars,
            color=(SERIES_COLORS[0], _BAR_OPACITY),
        )
        axes.set_yticks(range(len(values_by_name)), [*map(_format_label, values_by_name)])
        axes.set(xlabel=unit, ylim=(len(values_by_name) - 0.4, -0.6))
        axes.grid(axis="x", color="#dddddd")
        if reference_value is not None:
            axes.axvline(reference_value, color=SERIES_COLORS[1], linestyle="--")
            axes.set(xlim=(0, 100), xlabel=f"{unit} (dashed: overall, {reference_value:.1f})")

    return _Chart(
        name,
        title,
        (_FIGURE_WIDTH_INCHES, 1.3 + _ROW_HEIGHT_INCHES * len(values_by_name)),
        draw_chart,
    )


def _create_heat_map_chart(name: str, title: str, heat_map: HeatMap) -> _Chart:
    axis_labels, positions = heat_map.axis_labels, range(len(heat_map.axis_labels))

    def draw_chart(figure: Figure) -> None:
        axes = figure.subplots()
        intensities = [
            [
                heat_map.compute_intensity(gold_label, predicted_label)
                for predicted_label in axis_labels
            ]
            for gold_label in axis_labels
        ]
        axes.pcolormesh(
            positions, positions, intensities, cmap="OrRd", vmin=0, vmax=1, edgecolors="white"
        )
        for (gold_label, predicted_label), count in heat_map.counts.items():
            color = (
                "white"
                if heat_map.compute_intensity(gold_label, predicted_label) > 0.7
                else "black"
            )
            cell_position = axis_labels.index(predicted_label), axis_labels.index(gold_label)
            axes.text(
                *cell_position, f"{count:,}", ha="center", va="center", color=color, fontsize=7
            )
        axes.set_xticks(
            positions, [_format_label(label) for label in axis_labels], rotation=45, ha="right"
        )
        axes.set_yticks(positions, [_format_label(label) for label in axis_labels])
        axes.set(xlabel="predicted", ylabel="gold")
        axes.invert_yaxis()

    return _Chart(
        name, title, (2.5 + 0.45 * len(axis_labels), 2.2 + 0.3 * len(axis_labels)), draw_chart
    )


def _create_dataset_charts(dataset: DatasetSummary) -> Iterator[_Chart]:
    if label_count_pairs := [*dataset.labels.items()][:_MAX_LABELS]:
        placed_counts = {
            f"{label} (of {counts.span_count:,})": counts.placed
            for label, counts in label_count_pairs
        }
        yield _create_bar_chart("labels", "Spans placed, by label", "spans", placed_counts)
    if any(dataset.confidence):
        bin_counts = {
            f"{bin_index / CONFIDENCE_BIN_COUNT}–{(bin_index + 1) / CONFIDENCE_BIN_COUNT}": count
            for bin_index, count in enumerate(dataset.confidence)
        }
        yield _create_bar_chart("confidence", "Spans by confidence", "spans", bin_counts)

    def draw_chart(figure: Figure) -> None:
        axes, boundaries = figure.subplots(), [0, *(segment.last for segment in dataset.stretches)]
        for (name, ratios), color in zip(
            dataset.compute_segment_series().items(), SERIES_COLORS, strict=False
        ):
            heights = [float("nan") if ratio is None else 100 * ratio for ratio in ratios]
            axes.stairs(heights, boundaries, baseline=None, color=color, label=name, linewidth=1.5)
        axes.set(xlabel="record", ylabel="%", ylim=(-2, 102))
        figure.legend(loc="outside lower center", ncols=3)

    yield _Chart("along-the-file", "Along the file", (_FIGURE_WIDTH_INCHES, 3.5), draw_chart)
