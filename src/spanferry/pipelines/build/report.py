"""The HTML report of `build`: the projected data, and the model's errors on the test file."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from spanferry import formats
from spanferry.core.diagnostics import CommandResult
from spanferry.core.display import format_summary
from spanferry.datasets.corpus import LabelledCorpus
from spanferry.datasets.inputs import RecordInput
from spanferry.pipelines.build.paths import BuildPaths
from spanferry.reports.analysis import SystemInputs, analyze_system
from spanferry.reports.api import write_report
from spanferry.reports.dataset import summarize_dataset
from spanferry.reports.result import Report
from spanferry.reports.slice_attributes import SpanAttributeExtractor, TrainingMentionIndex
from spanferry.reports.system_result import ErrorAnalysis
from spanferry.reports.vocabulary import load_model_vocabularies
from spanferry.tagger.base import SpanModel
from spanferry.tagger.scoring import predict_records


class ReportStageResult(CommandResult, frozen=True):
    """The path of the report. The results of the other stages contain the reported metrics."""

    output: str

    def __str__(self) -> str:
        return format_summary([f"Wrote {self.output}."])


def analyze_test_errors(
    paths: BuildPaths, model: SpanModel, gold: LabelledCorpus, training_paths: Sequence[Path]
) -> ErrorAnalysis:
    """Analyze the errors of `model` on the labels it shares with `gold`, like the test stage."""
    training_mentions = TrainingMentionIndex(chain.from_iterable(map(formats.read, training_paths)))
    system = SystemInputs(
        "Tagger",
        RecordInput(predict_records(model, gold), "predicted"),
        RecordInput(gold.records, gold.name),
        SpanAttributeExtractor(
            training_mentions, load_model_vocabularies(str(paths.model_directory))
        ),
    )
    shared_labels = gold.labels.intersection(model.labels)
    return analyze_system(system, None if gold.has_events else shared_labels or None, None, seed=0)


def write_build_report(
    paths: BuildPaths,
    projected_path: Path,
    filter_summary: str,
    error_analysis: ErrorAnalysis | None,
) -> ReportStageResult:
    """Write report.html for the records at `projected_path`, with `filter_summary` as notes."""
    dataset = summarize_dataset(
        RecordInput(formats.read(projected_path), str(projected_path)), projected_path.name, seed=0
    )
    dataset = replace(dataset, notes=[*dataset.notes, *filter_summary.splitlines()])
    title, systems = paths.root.resolve().name, [error_analysis] if error_analysis else []
    write_report(Report(title=title, dataset=dataset, systems=systems), paths.report)
    return ReportStageResult(str(paths.report))
