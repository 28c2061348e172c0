"""The layout of the output directory of `build`."""

from collections.abc import Sequence
from pathlib import Path

from spanferry.execution.stages import StageRunner
from spanferry.io.directory import OutputDirectory
from spanferry.io.input import PathLike
from spanferry.io.output import check_output, convert_write_errors
from spanferry.io.output_types import create_dataset_output, create_tagger_output

_BUILD_FILE_PATTERN = r"(stages|data|model)(/.*)?|set-aside\.jsonl|summary\.json|report\.html"


class BuildPaths:
    """The paths, manifest and stage runner of one build directory."""

    def __init__(self, directory: PathLike, input_paths: Sequence[PathLike] = ()) -> None:
        self.root = root = Path(directory)
        self.stages_directory, self.data_directory, self.model_directory = (
            root / "stages",
            root / "data",
            root / "model",
        )
        self.source, self.target, self.tagged, self.projected, self.complete = (
            self.stages_directory / f"{name}.jsonl"
            for name in ("source", "target", "tagged", "projected", "complete")
        )
        self.reviewed, self.lexicon = self.stages_directory / "reviewed.jsonl", root / "lexicon.tsv"
        self.partial, self.monolingual = (
            self.stages_directory / "partial.jsonl",
            self.stages_directory / "monolingual.jsonl",
        )
        self.excluded, self.summary = root / "set-aside.jsonl", root / "summary.json"
        self.report = root / "report.html"
        # The same splits as in `data_directory`, in the lossless native format.
        self.native_splits_directory = self.stages_directory / "parts"
        self._input_paths = input_paths
        self.output_directory = OutputDirectory(
            directory, "build", _BUILD_FILE_PATTERN, input_paths
        )
        self._subdirectories = [
            create_dataset_output(self.data_directory),
            create_dataset_output(self.native_splits_directory),
            create_tagger_output(self.model_directory),
        ]
        self.stage_runner = StageRunner(
            self.output_directory, self.stages_directory, self._subdirectories
        )

    def check_writable(self) -> None:
        """Raise an error if the build would overwrite an input or a file it did not create.

        An edited output is rejected only by a stage that must rewrite it.
        """
        rewritten_paths = [self.source, self.target, self.summary]
        self.stage_runner.restore_manifests(rewritten_paths)
        self.output_directory.check_conflicts(allow_edits=True)
        self.output_directory.check_files(self.get_manifest_names(*rewritten_paths))
        if self.root.exists():
            check_output(self.stages_directory, is_directory=True)
        if self.lexicon.exists():
            check_output(self.lexicon, self._input_paths)
        for subdirectory in self._subdirectories:
            if subdirectory.path.exists():
                subdirectory.check_conflicts(allow_edits=True)

    def get_manifest_names(self, *paths: Path) -> list[str]:
        """Return the names of `paths` in the manifest."""
        return [path.relative_to(self.root).as_posix() for path in paths]

    def create_directories(self) -> None:
        """Create the directories that the stages write to."""
        with convert_write_errors(self.root):
            for directory in (self.root, self.stages_directory, self.data_directory):
                directory.mkdir(exist_ok=True)
