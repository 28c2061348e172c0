"""The `report` entry point: an error analysis or a dataset summary, as one HTML page."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.display import shorten_paths
from spanferry.core.errors import UsageError
from spanferry.core.records import Record
from spanferry.core.validation import check_seed, parse_names
from spanferry.datasets.inputs import PathOrRecords, RecordInput, open_inputs
from spanferry.datasets.label_map import LabelMap
from spanferry.datasets.label_rules import LabelRules
from spanferry.execution.options import ExecutionOptions
from spanferry.formats import ReadOptions
from spanferry.io.directory import OutputDirectory
from spanferry.io.input import InputFile, PathLike, get_format_extension
from spanferry.io.output import check_output, open_atomic_output
from spanferry.reports import DEFAULT_SWAP_MENTIONS
from spanferry.reports.analysis import SystemInputs, analyze_system
from spanferry.reports.dataset import summarize_dataset
from spanferry.reports.metadata import MetadataTable
from spanferry.reports.result import Report
from spanferry.reports.tagger_inputs import TaggerInputLoader

OneOrMoreInputs = PathOrRecords | Sequence[PathOrRecords]

_DEFAULT_READ_OPTIONS = ReadOptions()
_MAX_SYSTEMS = 10
# Matches the names of the figure files that an error report writes.
_FIGURE_FILE_PATTERN = r"(\d+-)?(scores|patterns|slices|breakdown|\w+-confusion)\.(svg|png)"


def report(
    files: OneOrMoreInputs,
    output: PathLike | None = None,
    *,
    gold: OneOrMoreInputs | None = None,
    names: str | Sequence[str] = (),
    train: OneOrMoreInputs | None = None,
    vocabulary: PathLike | Sequence[PathLike] | None = None,
    meta: PathLike | None = None,
    meta_columns: str | Sequence[str] = (),
    model: PathLike | Sequence[PathLike] | None = None,
    swaps: int = DEFAULT_SWAP_MENTIONS,
    swap_names: PathLike | None = None,
    label_map: LabelRules = (),
    labels: str | Iterable[str] = (),
    title: str | None = None,
    figures: PathLike | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "auto",
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
) -> Report:
    """Analyse the errors of one or more predictions; without `gold`, summarise one dataset.

    Each of `files` is a path or an iterable of records. `gold`, `train`, `vocabulary` and `model`
    each accept one value for all files, or a list with one value per file.

    Args:
        output: the path of the HTML page to write.
        names: a display name for each file.
        train: the training data, used to slice by seen and unseen entities.
        vocabulary: word vectors or an encoder; by default those of `model`.
        meta: a table whose first column is a document name, file name or sentence id. Its other
            columns become slices; `meta_columns` names them.
        model: the tagger for the name-swap test, which samples `swaps` mentions.
        swap_names: the replacement names for that test: a table of names and labels, a labelled
            file, or a slice of the gold such as "region=Asia".
        label_map: rules that rename or drop labels in all inputs.
        labels: the labels to keep, after `label_map` is applied.
        figures: a directory to write the charts to, as SVG and PNG.
    """
    files, gold_files, labels = (
        _normalize_inputs(files),
        _normalize_inputs(gold),
        parse_names(labels),
    )
    names, meta_columns = parse_names(names), parse_names(meta_columns)
    tagger_values_by_parameter = {
        "train": _normalize_inputs(train),
        "vocabulary": _normalize_inputs(vocabulary),
        "model": _normalize_inputs(model),
    }
    execution_options = ExecutionOptions(threads, device)
    _check_options(len(files), tagger_values_by_parameter | {"gold": gold_files}, names, seed)
    if meta_columns and meta is None:
        raise UsageError("`meta_columns` requires `meta`.", code="missing_parameter")
    all_inputs = [
        *files,
        *gold_files,
        *(value for values in tagger_values_by_parameter.values() for value in values),
    ]
    input_paths = [
        path for path in (*all_inputs, meta, swap_names) if isinstance(path, str | os.PathLike)
    ]
    diagnostics, label_mapping = Diagnostics(), LabelMap(label_map)
    _check_outputs(output, figures, [*input_paths, *label_mapping.rule_files])

    named_inputs = [
        *(("predicted", data) for data in files),
        *(("gold", data) for data in gold_files),
    ]
    inputs = [record_input.make_reiterable() for record_input in open_inputs(named_inputs, reading)]
    # A single file with two label columns is in conlleval's layout.
    if len(inputs) == 1 and len(columns := inputs[0].split_label_columns()) == 2:
        inputs = columns[::-1]
        gold_name, predicted_name = shorten_paths([column.name for column in columns])
        diagnostics.add_message(
            f"{gold_name} is read as the gold, and {predicted_name} as the prediction. To "
            "describe one column, select it with --tag-column; if the columns are nested spans, "
            "convert the file first"
        )
    predictions, gold_inputs = inputs[: len(files)], inputs[len(files) :]
    names = names or _derive_system_names(predictions)
    if gold_inputs:
        _apply_label_map(inputs, label_mapping, diagnostics)
        metadata_table = (
            None
            if meta is None
            else MetadataTable(InputFile(meta, reading.encoding), meta_columns, diagnostics)
        )
        tagger_loader = TaggerInputLoader(
            swaps, swap_names, label_mapping, reading, execution_options, diagnostics
        )
        baseline = RecordInput(predictions[0].records, names[0], predictions[0].transform)
        systems = [
            SystemInputs(
                name,
                predicted,
                gold_inputs[system_index % len(gold_inputs)],
                *tagger_loader.load_inputs(
                    *(
                        values[system_index % len(values)] if values else None
                        for values in tagger_values_by_parameter.values()
                    )
                ),
                baseline=baseline if system_index and len(gold_inputs) == 1 else None,
            )
            for system_index, (name, predicted) in enumerate(zip(names, predictions, strict=True))
        ]
        analyses = [
            analyze_system(system, labels or None, metadata_table, seed) for system in systems
        ]
        result = Report(title=title or ", ".join(names), systems=analyses)
    elif len(files) > 1 or any(tagger_values_by_parameter.values()) or meta or swap_names:
        raise UsageError(
            "`gold` is required with several files, and with `train`, `vocabulary`, `model`, "
            "`meta` or `swap_names`. Without it, the report describes one dataset.",
            code="missing_parameter",
        )
    else:
        _apply_label_map(inputs, LabelMap(label_mapping.rule_sets, labels), diagnostics)
        result = Report(
            title=title or names[0], dataset=summarize_dataset(inputs[0], names[0], seed)
        )
    return write_report(replace(result, notes=diagnostics.format_lines()), output, figures)


def write_report(
    result: Report, output: PathLike | None, figures: PathLike | None = None
) -> Report:
    """Write the page to `output` and the charts to `figures`; return the updated `result`."""
    if output is not None:
        with open_atomic_output(output) as stream:
            stream.write(result.html().encode(errors="xmlcharrefreplace"))
    if figures is not None:
        from spanferry.reports.plots import render_figures

        with OutputDirectory(figures, "figures", _FIGURE_FILE_PATTERN).stage_files() as directory:
            for name, content in render_figures(result.dataset, result.systems):
                (directory / name).write_bytes(content)
    return replace(
        result, written=[os.fspath(path) for path in (output, figures) if path is not None]
    )


def _normalize_inputs(value: Any) -> list[Any]:
    """Return `value` as a list of inputs. A list of records is a single input."""
    if isinstance(value, list | tuple) and value and not isinstance(value[0], Record):
        return list(value)
    return [] if value is None else [value]


def _check_options(
    file_count: int, values_by_parameter: dict[str, list[Any]], names: Sequence[str], seed: int
) -> None:
    if not 0 < file_count <= _MAX_SYSTEMS:
        raise UsageError(
            f"`files` must contain 1 to {_MAX_SYSTEMS} files; got {file_count}.",
            code="out_of_range",
        )
    for parameter, values in values_by_parameter.items():
        if len(values) not in (0, 1, file_count):
            raise UsageError(
                f"`{parameter}` must have one value, or one per file ({file_count}); "
                f"got {len(values)}.",
                code="value_count_mismatch",
            )
    if len(names) not in (0, file_count):
        raise UsageError(
            f"`names` must have one name per file ({file_count}); got {len(names)}.",
            code="value_count_mismatch",
        )
    check_seed(seed)


def _check_outputs(
    output: PathLike | None, figures: PathLike | None, input_paths: list[PathLike]
) -> None:
    if output is not None:
        if get_format_extension(output) not in ("", ".html", ".htm"):
            raise UsageError(
                f"`output` must have the extension .html; got {output}. For JSON data, call "
                "to_dict() on the result in Python, or pass --json on the command line.",
                code="invalid_output_path",
            )
        check_output(output, input_paths)
    if figures is not None:
        OutputDirectory(figures, "figures", _FIGURE_FILE_PATTERN, input_paths).check_conflicts()
        if output is not None and Path(output).resolve() == Path(figures).resolve():
            raise UsageError(
                f"`output` and `figures` must be different paths; both are {output}.",
                code="conflicting_parameters",
            )


def _derive_system_names(inputs: Sequence[RecordInput]) -> list[str]:
    names = shorten_paths([record_input.name for record_input in inputs])
    return (
        names
        if len(set(names)) == len(names)
        else [f"{name} {system_number}" for system_number, name in enumerate(names, 1)]
    )


def _apply_label_map(
    inputs: Sequence[RecordInput], label_map: LabelMap, diagnostics: Diagnostics
) -> None:
    """Set `label_map` as each input's transform, and report the labels that it changes.

    The inputs are read more than once, so the changes are counted in a separate pass.
    """
    if not label_map:
        return
    counting_map = label_map.copy_without_counts()
    for record_input in inputs:
        record_input.require_labels()
        for record in record_input.without_tokens():
            counting_map(record)
        record_input.transform = label_map
    counting_map.validate_and_report_labels(diagnostics)
