"""Rendering of the report as one self-contained HTML file that makes no network requests."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from itertools import zip_longest
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from spanferry.core import markup
from spanferry.core.diagnostics import remove_location_directory
from spanferry.core.display import pluralize, truncate_text
from spanferry.evaluation.metrics import compute_ratio
from spanferry.reports import heat_map, name_swap, patterns, slices, suspect_gold
from spanferry.reports.dataset import DatasetSummary
from spanferry.reports.examples import ExampleKey, ExampleSampler, ReportExample, get_file_name
from spanferry.reports.system_result import ErrorAnalysis, rank_labels_by_frequency

MAX_PAGE_BYTES = 8_000_000  # approximate; examples are omitted once the page is this large


def _render_example(example: ReportExample) -> Markup:
    text_html = "".join(annotated_text.render_html() for annotated_text in example.annotated_texts)
    caption = escape(" · ".join(filter(None, (example.location, example.caption))))
    return Markup(f"<figure>{text_html}<figcaption>{caption}</figcaption></figure>")


class _ExampleGallery:
    """The examples that the page's buttons open, in one group per example key."""

    def __init__(self) -> None:
        self._group_indices: dict[tuple[ExampleSampler, ExampleKey], int] = {}

    def register_group(self, sampler: ExampleSampler, key: ExampleKey) -> int | None:
        """Register `key` and return its group index, or None if it has no examples."""
        if not sampler[key]:
            return None
        return self._group_indices.setdefault((sampler, key), len(self._group_indices))

    def select_examples(self, page_html: str) -> dict[str, Any]:
        """Select examples round-robin over the groups until the page reaches MAX_PAGE_BYTES.

        `page_html` is the page without examples. Return "figures", the distinct HTML fragments,
        and "groups", each group's indices into them.
        """
        figure_indices: dict[Markup, int] = {}
        groups: list[list[int]] = [[] for _ in self._group_indices]
        remaining_bytes = MAX_PAGE_BYTES - len(page_html.encode(errors="replace"))
        for examples in zip_longest(*(sampler[key] for sampler, key in self._group_indices)):
            for group, example in zip(groups, examples, strict=True):
                if example and remaining_bytes > 0:
                    if (figure := _render_example(example)) not in figure_indices:
                        remaining_bytes -= len(figure.encode(errors="replace"))
                    group.append(figure_indices.setdefault(figure, len(figure_indices)))
        return {"figures": list(figure_indices), "groups": groups}


def _read_asset(name: str) -> str:
    return files(__package__).joinpath("templates", name).read_text("utf-8")


@cache
def _create_jinja_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("spanferry.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_count": "{:,}".format,
        "format_points": lambda ratio: f"{100 * ratio:.1f}",  # a percentage without "%"
        "format_percent": "{:.0%}".format,
        "pluralize": pluralize,
        "truncate_text": truncate_text,
        "get_file_name": get_file_name,
        # The page may be published, so it must not contain local directory paths.
        "remove_location_directory": remove_location_directory,
        "render_example": _render_example,
        "rank_labels_by_frequency": rank_labels_by_frequency,
        "rank_by_attribute_lift": patterns.rank_by_attribute_lift,
        "get_label_color": markup.get_label_color,
    }
    environment.globals |= {
        "compute_ratio": compute_ratio,
        "label_colors": markup.COLORS,
        "heat_map": heat_map,
        "slices": slices,
        "name_swap": name_swap,
        "suspect_gold": suspect_gold,
    }
    return environment


def render_report_page(
    title: str,
    dataset: DatasetSummary | None,
    systems: Sequence[ErrorAnalysis],
    notes: Sequence[str],
) -> str:
    """Return the HTML. Counts and charts are static; the script only adds interaction."""
    script = _read_asset("page.js")
    return (
        _create_jinja_environment()
        .get_template("page.html")
        .render(
            title=title,
            dataset=dataset,
            systems=systems,
            notes=notes,
            gallery=_ExampleGallery(),
            version=version("spanferry"),
            style=Markup(markup.STYLESHEET + _read_asset("page.css") + _read_asset("charts.css")),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )
