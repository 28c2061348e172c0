"""Training and scoring of grid cells, each in a directory named by its training fingerprint."""

from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from spanferry.core.diagnostics import Diagnostics, Result
from spanferry.core.errors import InputError
from spanferry.core.validation import normalize_items
from spanferry.evaluation.api.score import score
from spanferry.execution.fingerprint import compute_fingerprint
from spanferry.execution.stages import StageRunner
from spanferry.io.directory import OutputDirectory
from spanferry.io.output import convert_write_errors
from spanferry.io.output_types import create_tagger_output
from spanferry.pipelines.experiment.dataset_cache import DatasetCache
from spanferry.pipelines.experiment.plan import ExperimentPlan, GridCell
from spanferry.pipelines.experiment.scores import CellScore, ScoreStageResult
from spanferry.pipelines.experiment.step import RecipeContext
from spanferry.tagger.api.train import train
from spanferry.tagger.base import SpanModel
from spanferry.tagger.loading import load_model
from spanferry.tagger.scoring import predict_records, score_model
from spanferry.tagger.settings import NO_ENCODER

_PATH_OPTION_KEYS = "encoder", "word_vectors"


class CellRunner:
    """A runner of grid cells. Cells with equal fingerprints share a directory and a model."""

    def __init__(
        self,
        plan: ExperimentPlan,
        context: RecipeContext,
        datasets: DatasetCache,
        diagnostics: Diagnostics,
    ) -> None:
        self.recipe, self.context, self.datasets = plan.recipe, context, datasets
        self.trained_count = 0
        self.get_model_options = cache(self._resolve_model_options)
        self._diagnostics = diagnostics
        self._parent_training_names = {
            training.after for training in self.recipe.trainings.values()
        }
        self._kept_directories: set[Path] = set()

    def _resolve_model_options(self, model_name: str) -> tuple[dict[str, Any], object]:
        """Return the model's `train` keywords, and their location-independent fingerprint input."""
        options = self.recipe.models[model_name]
        paths_by_key = {key: str(options[key]) for key in _PATH_OPTION_KEYS if key in options}
        resolved_paths_by_key = {
            key: self.context.resolve_resource(name) for key, name in paths_by_key.items()
        }
        encoder = paths_by_key.get("encoder", NO_ENCODER)
        revision = None if encoder == NO_ENCODER else self.datasets.get_revision(encoder)
        return options | resolved_paths_by_key, [
            options,
            [*map(self.datasets.hash_resource, paths_by_key.values())],
            revision,
        ]

    def score_cell(self, cell: GridCell) -> list[CellScore]:
        """Return the scores of `cell` on each test set, training only if a score is missing."""
        training, run = self.recipe.trainings[cell.training_name], _TrainingRun(self, cell)
        scores = []
        for test_name in normalize_items(training.test):
            result = run.stage_runner.run_stage(
                f"score-{test_name}",
                partial(run.score_test_set, test_name),
                settings=self.datasets.get_fingerprint(test_name),
            ).decode_result(ScoreStageResult)
            for note in result.notes:
                self._diagnostics.add_message(f"{cell.training_name}: {note}")
            run_path = run.directory.relative_to(self.context.output_directory).as_posix()
            scores.append(
                CellScore(
                    *cell, test_name, len(run.records), run_path, result.get_metrics_by_label()
                )
            )
        if training.keep_models or cell.training_name in self._parent_training_names:
            self._kept_directories.add(run.directory)
        if run.directory not in self._kept_directories:
            run.model_output.remove_if_unchanged()
        return scores


class _TrainingRun:
    """The training and scoring stages of one grid cell, in its run directory."""

    def __init__(self, runner: CellRunner, cell: GridCell) -> None:
        self._runner, self._cell, datasets = runner, cell, runner.datasets
        training = runner.recipe.trainings[cell.training_name]
        self.records, self._dev_name = datasets.get_training_records(cell), training.dev
        self._parent_run = None
        if training.after:
            self._parent_run = _TrainingRun(
                runner, GridCell(training.after, cell.model_name, 100, None, cell.seed)
            )
        self._fingerprint: str = compute_fingerprint(
            self.records,
            self._dev_name and datasets.get_fingerprint(self._dev_name),
            runner.get_model_options(cell.model_name)[1],
            cell.seed,
            self._parent_run and self._parent_run._fingerprint,
        )
        self.directory = runner.context.output_directory / "runs" / self._fingerprint[:12]
        with convert_write_errors(self.directory):
            self.directory.mkdir(parents=True, exist_ok=True)
        self.model_output = create_tagger_output(self.directory / "model")
        self.stage_runner = StageRunner(
            OutputDirectory(self.directory, "run"), self.directory, [self.model_output]
        )
        self.stage_runner.restore_manifests()

    @cached_property
    def model_directory(self) -> Path:
        """The directory of the trained model. The first access runs the train stage."""
        directory = self.model_output.path
        self.stage_runner.run_stage(
            "train",
            partial(self._train_model, directory),
            settings=self._fingerprint,
            outputs=[directory],
        )
        return directory

    def _train_model(self, directory: Path) -> Result:
        runner, cell = self._runner, self._cell
        parent_model_directory = self._parent_run.model_directory if self._parent_run else None
        runner.trained_count += 1
        try:
            return train(
                [self.records],
                directory,
                dev=runner.datasets.get_corpus(self._dev_name).records if self._dev_name else None,
                init=parent_model_directory,
                seed=cell.seed,
                **runner.context.execution.to_keywords(),
                **runner.get_model_options(cell.model_name)[0],
            )
        except InputError as error:
            raise InputError(
                f"{cell}: {error.message}", runner.recipe.path, code=error.code
            ) from error

    @cached_property
    def _loaded_model(self) -> SpanModel:
        return load_model(str(self.model_directory), self._runner.context.execution, cached=True)

    def score_test_set(self, test_name: str) -> Result:
        """Score on all gold labels, including untrained ones, so that cells are comparable."""
        gold = self._runner.datasets.get_corpus(test_name)
        if gold.has_events:
            return score_model(self._loaded_model, gold)
        return score(
            predict_records(self._loaded_model, gold), gold.records, gold.labels, events=False
        )
