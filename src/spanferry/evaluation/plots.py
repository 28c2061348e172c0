"""Line and bar plots as SVG. The same data always produces the same bytes."""

import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from spanferry.core.display import escape_control_characters

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The three cycles have different lengths, so many lines stay distinguishable, also in greyscale.
SERIES_COLORS = "#0b57a4", "#b3470b", "#555555", "#7a2e9d", "#1a7f4b", "#c2185b", "#8a6d00"
_LINE_STYLES = "-", "--", ":", "-."
_MARKERS = "o", "s", "^", "D", "v"
_MATPLOTLIB_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # keep text as text, so the viewer's fonts render any script
    "svg.hashsalt": "spanferry",
    "text.parse_math": False,  # do not parse a name with two dollar signs as mathtext
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "legend.frameon": False,
}


class PlotSeries(Struct, frozen=True):
    """The data of one line, or of the bars of one colour. A missing value is NaN."""

    name: str
    values: Sequence[float]
    errors: Sequence[float] | None = None  # half the height of each error bar
    marker_indices: Sequence[int] | None = None  # the points that get a marker; None means all


@contextmanager
def create_figure(width: float, height: float) -> Iterator[Figure]:
    """Yield an empty figure of `width` by `height` inches. Draw and save it inside the block."""
    import matplotlib.style
    from matplotlib.figure import Figure

    with matplotlib.style.context(["default", _MATPLOTLIB_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield Figure((width, height), layout="constrained")


def serialize_figure(figure: Figure, title: str, image_format: str = "svg") -> bytes:
    """Return the contents of an image file; `image_format` is "svg" or "png"."""
    buffer, date_metadata = io.BytesIO(), {"Date": None} if image_format == "svg" else {}
    figure.savefig(
        buffer,
        format=image_format,
        dpi=200,
        metadata={"Title": escape_control_characters(title), **date_metadata},
    )
    return buffer.getvalue()


def render_line_plot(
    series: Sequence[PlotSeries], x_values: Sequence[float], x_label: str, y_label: str, title: str
) -> bytes:
    """Return an SVG with one line per series. A shorter series uses a prefix of `x_values`."""

    def draw_series(axes: Axes, series_index: int, data_series: PlotSeries) -> Any:
        return axes.errorbar(
            x_values[: len(data_series.values)],
            data_series.values,
            data_series.errors,
            color=SERIES_COLORS[series_index % len(SERIES_COLORS)],
            linestyle=_LINE_STYLES[series_index % len(_LINE_STYLES)],
            marker=None
            if data_series.marker_indices == ()
            else _MARKERS[series_index % len(_MARKERS)],
            markersize=4,
            markevery=list(data_series.marker_indices) if data_series.marker_indices else None,
            elinewidth=1,
            capsize=3,
        )

    return _render_plot(series, draw_series, x_label, y_label, title)


def render_bar_plot(
    series: Sequence[PlotSeries], group_names: Sequence[str], y_label: str, title: str
) -> bytes:
    """Return an SVG with one bar per series in each of `group_names`."""
    bar_width = 0.8 / len(series)

    def draw_series(axes: Axes, series_index: int, data_series: PlotSeries) -> Any:
        axes.set_xticks(
            range(len(group_names)),
            map(escape_control_characters, group_names),
            rotation=30,
            ha="right",
        )
        positions = [
            group_index - 0.4 + (series_index + 0.5) * bar_width
            for group_index in range(len(group_names))
        ]
        hatch_density, color_index = divmod(series_index, len(SERIES_COLORS))
        return axes.bar(
            positions,
            data_series.values,
            bar_width,
            yerr=data_series.errors,
            color=SERIES_COLORS[color_index],
            hatch="//" * hatch_density,
        )

    return _render_plot(series, draw_series, "", y_label, title)


def _render_plot(
    series: Sequence[PlotSeries],
    draw_series: Callable[[Axes, int, PlotSeries], Any],
    x_label: str,
    y_label: str,
    title: str,
) -> bytes:
    with create_figure(7, 4 + 0.2 * math.ceil(len(series) / 2)) as figure:
        axes = figure.subplots()
        handles = [
            draw_series(axes, series_index, data_series)
            for series_index, data_series in enumerate(series)
        ]
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.set_title(escape_control_characters(title), wrap=True)
        axes.grid(axis="y", color="#dddddd")
        names = [escape_control_characters(data_series.name) for data_series in series]
        figure.legend(handles, names, loc="outside lower center", ncols=2, handlelength=3)
        return serialize_figure(figure, title)
