"""Creation of a recipe's datasets, and selection of each cell's training records."""

import math
from functools import cache, partial
from pathlib import Path

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError
from spanferry.core.progress import log
from spanferry.core.records import Record
from spanferry.core.validation import normalize_items
from spanferry.datasets import corpus as train_data
from spanferry.datasets.corpus import LabelledCorpus
from spanferry.datasets.label_map import LabelMap
from spanferry.encoder.defaults import resolve_encoder_name
from spanferry.execution.fingerprint import compute_fingerprint, hash_path
from spanferry.execution.stages import StageRunner
from spanferry.formats import ReadOptions
from spanferry.io.directory import OutputDirectory
from spanferry.io.output_types import create_encoder_output
from spanferry.pipelines.experiment.command_steps import ReviewStep
from spanferry.pipelines.experiment.plan import ExperimentPlan, GridCell
from spanferry.pipelines.experiment.source_steps import sample_items
from spanferry.pipelines.experiment.step import RecipeContext, StepMetadata
from spanferry.tagger.loading import identify_model


class DatasetCache:
    """The datasets of a recipe, each read once and kept in memory."""

    def __init__(
        self, plan: ExperimentPlan, context: RecipeContext, diagnostics: Diagnostics
    ) -> None:
        self._plan, self._recipe, self._context, self._diagnostics = (
            plan,
            plan.recipe,
            context,
            diagnostics,
        )
        encoder_outputs = [
            create_encoder_output(context.get_output_path(name)) for name in context.encoder_names
        ]
        directory = OutputDirectory(context.output_directory, "steps")
        self.stage_runner = StageRunner(
            directory, context.output_directory / "stages", encoder_outputs
        )
        self.stage_runner.restore_manifests()
        self.get_corpus = cache(self._read_corpus)
        self._get_training_pool = cache(self._build_training_pool)
        self.get_fingerprint = cache(
            lambda name: compute_fingerprint(self.get_corpus(name).records)
        )

    def run_steps(self) -> None:
        """Run the steps whose inputs or settings have changed."""
        context = self._context
        for name in self._plan.step_names:
            step, output_path = self._recipe.steps[name], context.get_output_path(name)
            self._check_parallel_samples(name)
            stage = self.stage_runner.run_stage(
                name,
                partial(step.create_output, output_path, context),
                inputs=[
                    *map(context.get_output_path, step.list_dependencies()),
                    *map(context.get_input_path, step.list_input_files()),
                ],
                settings=[
                    step,
                    [self.hash_resource(resource) for resource in step.list_resources()],
                    [self.get_revision(resource) for resource in step.list_models()],
                ],
                outputs=[output_path],
            )
            if not stage.skipped:
                log.info(stage.text)
            for note in stage.decode_result(StepMetadata).notes:
                self._diagnostics.add_message(f"{name}: {note}")
            if stage.edited:
                self._diagnostics.add_message(
                    f"{name}: {output_path} was edited; the edited version is used"
                )

    def _check_parallel_samples(self, name: str) -> None:
        """Raise InputError if step `name` pairs samples from populations of different sizes.

        Such samples select different indices, so their records would be misaligned.
        """
        dataset_names = self._recipe.steps[name].list_parallel_datasets()
        population_sizes = {
            dataset_name: population_size
            for dataset_name in dataset_names
            if (population_size := self._get_population_size(dataset_name))
        }
        if len(set(population_sizes.values())) > 1:
            size_summary = " and ".join(
                f"{dataset_name} from {population_size:,}"
                for dataset_name, population_size in population_sizes.items()
            )
            raise InputError(
                f"{name} pairs samples drawn from different numbers of records: {size_summary}. "
                "Both datasets must have one record per pair.",
                self._recipe.path,
                code="sample_size_mismatch",
            )

    def _get_population_size(self, name: str) -> int | None:
        parent_names = self._recipe.steps[name].list_parallel_datasets()
        population_size = (
            self.stage_runner.results[name].decode_result(StepMetadata).population_size
        )
        return (
            self._get_population_size(parent_names[0]) if parent_names else None
        ) or population_size

    def hash_resource(self, name: str) -> str | None:
        """Return the content hash of the resource `name`; None unless it is a local path."""
        path = Path(self._context.resolve_resource(name))
        return hash_path(path) if path.is_absolute() else None

    def get_revision(self, name: str) -> object:
        """Return a hub model's revision or a package's version; None for a local path."""
        if Path(self._context.resolve_resource(name)).is_absolute():
            return None
        return identify_model(resolve_encoder_name(name))

    def _read_corpus(self, name: str) -> LabelledCorpus:
        path = self._context.get_output_path(name)
        corpus = train_data.read_corpus(path, name, ReadOptions(), LabelMap(), self._diagnostics)
        return corpus._replace(name=name)

    def get_training_records(self, cell: GridCell) -> list[Record]:
        """Return the training records of `cell`, sampled with `cell.seed`."""
        pool = self._get_training_pool(
            cell.training_name, cell.reviewed_percent, cell.seed if cell.reviewed_percent else 0
        )
        records = sample_items(pool, math.ceil(len(pool) * cell.size_percent / 100), cell.seed)
        if not any(record.spans for record in records):
            raise InputError(
                f"{cell}: the training data has no spans. Add labelled records that are not in "
                "its dev and test sets.",
                self._recipe.path,
                code="insufficient_training_data",
            )
        return records

    def _build_training_pool(
        self, name: str, reviewed_percent: float | None, seed: int
    ) -> list[Record]:
        """Return all records of the training `name`, checked for dev and test set leaks."""
        training, diagnostics = self._recipe.trainings[name], Diagnostics()
        corpora = [
            self._apply_partial_review(dataset_name, reviewed_percent, seed)
            for dataset_name in normalize_items(training.data)
        ]
        train_data.report_missing_labels(corpora, diagnostics)
        records = [record for corpus in corpora for record in corpus.records]
        for held_out_corpus in map(
            self.get_corpus, dict.fromkeys(self._plan.iterate_held_out_datasets(name))
        ):
            records = train_data.filter_leaked_records(
                records,
                held_out_corpus,
                training.drop_leaked,
                diagnostics,
                drop_option="drop_leaked = true",
            )
        for note in diagnostics.format_lines():
            self._diagnostics.add_message(f"{name}: {note}")
        return records

    def _apply_partial_review(
        self, name: str, reviewed_percent: float | None, seed: int
    ) -> LabelledCorpus:
        """Return dataset `name`; for a review step, keep `reviewed_percent` of its changes."""
        step, corpus = self._recipe.steps[name], self.get_corpus(name)
        if reviewed_percent is None or not isinstance(step, ReviewStep):
            return corpus
        pairs = list(zip(self.get_corpus(step.review).records, corpus.records, strict=True))
        changed_indices = [
            index for index, (original, corrected) in enumerate(pairs) if original != corrected
        ]
        sampled_indices = set(
            sample_items(
                changed_indices, round(len(changed_indices) * reviewed_percent / 100), seed
            )
        )
        return LabelledCorpus(
            name,
            [
                corrected if index in sampled_indices else original
                for index, (original, corrected) in enumerate(pairs)
            ],
        )
