"""The stages of `build`."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from spanferry import formats
from spanferry.datasets.api.split import Split, split
from spanferry.datasets.corpus import LabelledCorpus, compute_held_out_ratio
from spanferry.encoder.defaults import resolve_encoder_name
from spanferry.encoder.revisions import identify_encoder
from spanferry.execution.fingerprint import compute_fingerprint
from spanferry.execution.options import ExecutionOptions
from spanferry.formats import FORMATS, Reader, WriteOptions
from spanferry.formats.registry import NATIVE_FORMAT
from spanferry.io.input import PathLike
from spanferry.lexicon.extension import extend_lexicon
from spanferry.lexicon.labelling import Labeller
from spanferry.lexicon.table.storage import LexiconFile
from spanferry.pipelines.build.data_filter import FilterResult, TrainingDataFilter
from spanferry.pipelines.build.paths import BuildPaths
from spanferry.pipelines.build.report import (
    ReportStageResult,
    analyze_test_errors,
    write_build_report,
)
from spanferry.pipelines.lexicon.api import BuiltLexicon, summarize_extension
from spanferry.projection.api import project
from spanferry.review.api.export import export_review
from spanferry.review.paths import get_store_path
from spanferry.review.store import DecisionStore
from spanferry.tagger.api.tag import tag
from spanferry.tagger.api.train import train
from spanferry.tagger.base import SpanModel
from spanferry.tagger.loading import identify_model, load_model
from spanferry.tagger.scoring import score_model
from spanferry.tagger.settings import resolve_tagger_settings
from spanferry.tagger.tagger import ModelNames, parse_models


class SplitFiles(NamedTuple):
    """The result of the split stage. `dev` is None if that split has no span.

    Each path is that of the lossless copy in the native format, unless the user has edited the
    file in the data directory, which then takes precedence.
    """

    train: Path
    dev: Path | None


class BuildStages:
    """The stages of `build`. Each declares its inputs, settings and outputs to the runner."""

    def __init__(self, paths: BuildPaths, execution: ExecutionOptions) -> None:
        self.paths = paths
        self._execution = execution
        self.runner = paths.stage_runner
        self._lexicon_file = LexiconFile(paths.lexicon)

    def tag_source(self, model: ModelNames, rules: Mapping[str, str | None]) -> Path:
        source_path, tagged_path = self.paths.source, self.paths.tagged
        model_choices = parse_models(model)
        self.runner.run_stage(
            "tag",
            lambda: tag(
                source_path,
                tagged_path,
                model=model,
                label_map=rules,
                add=True,
                **self._execution.to_keywords(),
            ),
            inputs=[source_path],
            settings=[
                model_choices,
                [identify_model(choice.name) for choice in model_choices],
                rules,
            ],
            outputs=[tagged_path],
        )
        return tagged_path

    def project_labels(self, source_path: Path, encoder: PathLike | None, pair_check: bool) -> None:
        target_path, projected_path = self.paths.target, self.paths.projected
        options: dict[str, Any] = {"encoder": encoder, "pair_check": pair_check}
        stored_lexicon = self._lexicon_file.read()
        decisions = stored_lexicon.decisions()
        lexicon = stored_lexicon if decisions else None
        self.runner.run_stage(
            "project",
            lambda: project(
                source_path,
                target_path,
                projected_path,
                lexicon=lexicon,
                **self._execution.to_keywords(),
                **options,
            ),
            inputs=[source_path, target_path],
            settings=[options, identify_encoder(resolve_encoder_name(encoder)), decisions],
            outputs=[projected_path],
        )

    def update_lexicon(self, data_filter: TrainingDataFilter) -> None:
        """Extend the lexicon file. Users edit it, so it is not declared as a stage output."""

        def extend_lexicon_file() -> BuiltLexicon:
            lexicon = self._lexicon_file.read()
            statistics = extend_lexicon(
                lexicon, lambda: data_filter.flag_held_out(formats.read(self.paths.projected))
            )
            return summarize_extension(statistics, self._lexicon_file.write(lexicon))

        self.runner.run_stage(
            "lexicon",
            extend_lexicon_file,
            inputs=[self.paths.projected],
            settings=data_filter.get_settings(),
            force=not self.paths.lexicon.exists(),
        )

    def apply_review(self) -> Path:
        """Apply any `review serve` decisions, and return the path of the resulting records."""
        projected_path, reviewed_path = self.paths.projected, self.paths.reviewed
        if not get_store_path(projected_path).exists():
            return projected_path
        with closing(DecisionStore(get_store_path(projected_path))) as store:
            decisions = store.read_decisions_by_pair()
        self.runner.run_stage(
            "review",
            lambda: export_review(projected_path, reviewed_path),
            inputs=[projected_path],
            settings=decisions,
            outputs=[reviewed_path],
        )
        return reviewed_path

    def label_monolingual_text(
        self, records: Reader, data_filter: TrainingDataFilter
    ) -> FilterResult:
        """Label `records` with the lexicon, and return the kept and excluded counts."""
        lexicon, output_path = self._lexicon_file.read(), self.paths.monolingual
        stage = self.runner.run_stage(
            "monolingual",
            lambda: data_filter.write_labelled_records(
                map(Labeller(lexicon, records), records), output_path
            ),
            inputs=[self.paths.lexicon],
            settings=[
                data_filter.get_settings(),
                [compute_fingerprint(record.text, record.tokens) for record in records],
            ],
            outputs=[output_path],
        )
        return stage.decode_result(FilterResult)

    def partition_records(
        self, projected_path: Path, data_filter: TrainingDataFilter
    ) -> FilterResult:
        """Write the complete, partial and excluded records to separate files; return the counts."""
        paths = self.paths
        output_paths = paths.complete, paths.partial, paths.excluded
        stage = self.runner.run_stage(
            "sift",
            lambda: data_filter.partition_records(projected_path, *output_paths),
            inputs=[projected_path],
            settings=data_filter.get_settings(),
            outputs=output_paths,
        )
        return stage.decode_result(FilterResult)

    def split_dataset(
        self, record_count: int, writing: WriteOptions, description: str
    ) -> SplitFiles:
        """Split the complete records into train and dev files."""
        paths, dev_ratio = self.paths, compute_held_out_ratio(record_count)
        extension = FORMATS[str(writing.format)].extension
        published_paths = [
            paths.data_directory / f"{split_name}{extension}" for split_name in ("train", "dev")
        ]
        native_paths = [
            paths.native_splits_directory / f"{split_name}.jsonl" for split_name in ("train", "dev")
        ]

        def write_splits() -> Split:
            split_records = partial(
                split, paths.complete, ratios=(1 - dev_ratio, dev_ratio, 0), by_document=False
            )
            split_records(paths.native_splits_directory, writing=WriteOptions(format=NATIVE_FORMAT))
            title = paths.root.resolve().name
            return split_records(
                paths.data_directory, title=title, description=description, writing=writing
            )

        stage = self.runner.run_stage(
            "split",
            write_splits,
            inputs=[paths.complete],
            settings=[writing, description],
            outputs=[*published_paths, paths.data_directory / "README.md", *native_paths],
        )
        edited_paths = {paths.root / name for name in stage.edited}
        train_path, dev_path = (
            published_path if published_path in edited_paths else native_path
            for published_path, native_path in zip(published_paths, native_paths, strict=True)
        )
        _, dev_split = stage.decode_result(Split).parts
        return SplitFiles(train_path, dev_path if dev_split.labels else None)

    def train_tagger(
        self,
        splits: SplitFiles,
        partially_labelled_paths: Sequence[Path],
        gold_dev: LabelledCorpus | None,
        options: dict[str, Any],
    ) -> list[Path]:
        """Train the tagger, and return the paths of its training files."""
        split_paths = [path for path in splits if path]
        training_paths = [*(split_paths if gold_dev else [splits.train]), *partially_labelled_paths]
        dev = gold_dev.records if gold_dev else splits.dev
        encoder = resolve_tagger_settings(options["preset"], encoder=options["encoder"]).encoder
        self.runner.run_stage(
            "train",
            lambda: train(
                training_paths,
                self.paths.model_directory,
                dev=dev,
                drop_leaked=True,
                **self._execution.to_keywords(),
                **options,
            ),
            inputs=[*split_paths, *partially_labelled_paths],
            settings=[
                options,
                encoder and identify_encoder(encoder),
                gold_dev and gold_dev.records,
            ],
            outputs=[self.paths.model_directory],
        )
        return training_paths

    def score_test_set(self, gold: LabelledCorpus) -> None:
        self.runner.run_stage(
            "test",
            lambda: score_model(self._model, gold),
            inputs=[self.paths.model_directory],
            settings=gold,
        )

    def create_report(
        self,
        projected_path: Path,
        filter_result: FilterResult,
        training_paths: Sequence[Path],
        gold: LabelledCorpus | None,
    ) -> None:
        filter_summary = str(filter_result)

        def write_report() -> ReportStageResult:
            error_analysis = gold and analyze_test_errors(
                self.paths, self._model, gold, training_paths
            )
            return write_build_report(self.paths, projected_path, filter_summary, error_analysis)

        input_paths = [
            projected_path,
            *([self.paths.model_directory, *training_paths] if gold else []),
        ]
        settings = filter_summary, gold
        self.runner.run_stage(
            "report",
            write_report,
            inputs=input_paths,
            settings=settings,
            outputs=[self.paths.report],
        )

    @cached_property
    def _model(self) -> SpanModel:
        return load_model(str(self.paths.model_directory), self._execution, cached=True)
