"""The dataset card of a split corpus, which lists its files and the origins of its labels."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct, field

from spanferry.core.provenance import get_provenance
from spanferry.core.records import Record, Span
from spanferry.io.input import PathLike

_HF_LOADABLE_FORMATS = ("hf", "parquet", "translation")
_HUB_SPLIT_NAMES = {"dev": "validation"}
_INPUT_ORIGIN = "given"
_ORIGIN_DESCRIPTIONS = {
    _INPUT_ORIGIN: "copied from the input, which does not record their origin",
    "model": "model-labelled: predicted or projected by a model, and not checked by a person",
    "links": "model-labelled: projected with word links, and not checked by a person",
    "marker": "model-labelled: projected with translation markers, and not checked by a person",
    "lexicon": "matched from a lexicon, and not checked by a person",
    "person": "annotated or confirmed by a person",
}
_MARKDOWN_SPECIAL_CHARACTER = re.compile(r"[\\`*_{}\[\]<>|&#!~$]")


class SplitStatistics(Struct):
    """The file name and counts of one split."""

    name: str
    file: str
    records: int = 0
    projected: int = 0  # records whose labels were projected from a translation
    labels: Counter[str] = field(default_factory=Counter)
    origins: Counter[str] = field(default_factory=Counter)
    translated: Counter[str] = field(default_factory=Counter)  # record counts by provenance

    def add_record(self, record: Record) -> None:
        """Add `record` to the counts."""
        self.records += 1
        self.projected += any(span.source for span in record.spans)
        if provenance := get_provenance(record):
            self.translated[str(provenance)] += 1
        for span in record.spans:
            self.labels[span.label] += 1
            self.origins[get_span_origin(span)] += 1


def get_span_origin(span: Span) -> str:
    """Return `span.origin`, or a default that depends on whether `span` was projected."""
    return span.origin or ("model" if span.source else _INPUT_ORIGIN)


def format_origin_lines(counts_by_origin: Counter[str]) -> list[str]:
    """Return a Markdown list with the span count of each origin."""
    return [
        f"- {count:,} spans were {_describe_origin(origin)}."
        for origin, count in counts_by_origin.most_common()
    ]


def _describe_origin(origin: str) -> str:
    return _ORIGIN_DESCRIPTIONS.get(origin) or f"created by: {escape_markdown(origin)}"


def escape_markdown(text: str) -> str:
    """Escape Markdown and HTML syntax in user `text`, such as a label or a file name."""
    return _MARKDOWN_SPECIAL_CHARACTER.sub(
        lambda match: f"&#{ord(match[0])};", " ".join(text.split())
    )


def strip_directories(text: str, paths: Iterable[PathLike]) -> str:
    """Replace each absolute path of `paths` in `text` by its last component."""
    absolute_paths = {
        path_variant
        for path in paths
        for path_variant in (os.fspath(path), str(Path(path)), os.path.realpath(path))
        if Path(path_variant).is_absolute()
    }
    for path in sorted(absolute_paths, key=len, reverse=True):
        text = text.replace(path, Path(path).name)
    return text


def render_dataset_card(
    splits: Sequence[SplitStatistics],
    format: str,
    title: str,
    description: str,
    seed: int,
    by_document: bool,
    notes: Sequence[str],
) -> str:
    """Return the README.md. Its YAML header maps splits to files for `datasets.load_dataset`."""
    lines = []
    if format in _HF_LOADABLE_FORMATS:
        task = "translation" if format == "translation" else "token-classification"
        lines += ["---", f"task_categories: [{task}]", "configs:", "- config_name: default"]
        lines += ["  data_files:"]
        for split in splits:
            lines += [
                f"  - split: {_HUB_SPLIT_NAMES.get(split.name, split.name)}",
                f"    path: {split.file}",
            ]
        lines += ["---", ""]
    sentence_prefix = "No document or" if by_document else "No"
    lines += [
        f"# {escape_markdown(title)}",
        "",
        *([escape_markdown(description), ""] if description else []),
        f"Split by spanferry with seed {seed}. {sentence_prefix} sentence is in two splits.",
        "The licence of the original text and labels applies.",
        "",
        "| | " + " | ".join(f"`{split.file}`" for split in splits) + " |",
        "|---|" + "---:|" * len(splits),
        "| records | " + " | ".join(f"{split.records:,}" for split in splits) + " |",
    ]
    for label in sorted({label for split in splits for label in split.labels}):
        count_cells = " | ".join(f"{split.labels[label]:,}" for split in splits)
        lines.append(f"| {escape_markdown(label)} spans | {count_cells} |")
    if counts_by_provenance := sum((split.translated for split in splits), Counter[str]()):
        lines += ["", "## Origin of the text", ""]
        lines += [
            f"- {count:,} records were {escape_markdown(provenance)}."
            for provenance, count in counts_by_provenance.most_common()
        ]
    lines += ["", "## Origin of the labels", ""]
    if projected_count := sum(split.projected for split in splits):
        lines += [
            f"The labels of {projected_count:,} records were projected from a translation.",
            "",
        ]
    counts_by_origin = sum((split.origins for split in splits), Counter[str]())
    lines += format_origin_lines(counts_by_origin) or ["There are no labels."]
    if notes:
        lines += [
            "",
            "## Excluded or changed data",
            "",
            *(f"- {escape_markdown(note)}" for note in notes),
        ]
    return "\n".join(lines) + "\n"
