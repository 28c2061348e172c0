"""The base class of recipe steps, and the resolution of recipe names to paths."""

import os
from abc import abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec import Struct, field

from spanferry import formats
from spanferry.core.diagnostics import CommandResult, Diagnostics, Result
from spanferry.core.display import format_summary, pluralize
from spanferry.core.errors import ModelError, UsageError
from spanferry.core.records import Record
from spanferry.encoder.checkpoint import read_config
from spanferry.encoder.defaults import resolve_encoder_name
from spanferry.encoder.download import locate_model_file
from spanferry.execution.options import ExecutionOptions

NameOrNames = str | tuple[str, ...]


class RecipeContext(Struct, frozen=True):
    """The directories and execution options that a recipe runs with."""

    input_directory: Path
    output_directory: Path
    encoder_names: Collection[str] = ()  # the encoders that the recipe pretrains
    execution: ExecutionOptions = ExecutionOptions()

    def get_input_path(self, name: str) -> Path:
        """Return the path of the input file `name`, relative to `input_directory`."""
        # Path.expanduser would raise RuntimeError for an unknown user name.
        return self.input_directory / os.path.expanduser(name)  # noqa: PTH111

    def get_output_path(self, name: str) -> Path:
        """Return the output path of the step `name`."""
        if name in self.encoder_names:
            return self.output_directory / "encoders" / name
        return self.output_directory / "data" / f"{name}.jsonl"

    def resolve_resource(self, name: str) -> str:
        """Return the absolute path of a recipe encoder or an existing file; else `name`."""
        if name in self.encoder_names:
            return str(self.get_output_path(name).resolve())
        path = self.get_input_path(name)
        return str(path.resolve()) if name and os.path.exists(path) else name  # noqa: PTH110


class RecipeStep(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The definition of one dataset or encoder."""

    def list_dependencies(self) -> tuple[str, ...]:
        """Return the names of the datasets that the step reads."""
        return ()

    def list_input_files(self) -> tuple[str, ...]:
        """Return the input files that the step reads."""
        return ()

    def list_models(self) -> tuple[str, ...]:
        """Return the names of the taggers, encoders and translation models that it loads."""
        return ()

    def list_resources(self) -> tuple[str, ...]:
        """Return the paths or names of the models and label maps that the step uses."""
        return ()

    def list_parallel_datasets(self) -> tuple[str, ...]:
        """Return the record-aligned input datasets; the output is aligned with the first."""
        return ()

    def check_options(self, context: RecipeContext) -> None:
        """Raise SpanferryError if the step's options are invalid, without running it."""

    @abstractmethod
    def create_output(self, output_path: Path, context: RecipeContext) -> Result:
        """Run the step, and write its dataset or encoder to `output_path`."""


class StepMetadata(Struct, frozen=True):
    """The fields that the experiment reads from the stored result of any step."""

    notes: list[str] = []
    population_size: int | None = field(default=None, name="drawn_from")


class DatasetStepResult(CommandResult, frozen=True):
    """The result of a step that has no corresponding command."""

    record_count: int = field(name="records")
    notes: list[str]
    # The number of records before sampling; None if the step took no sample.
    population_size: int | None = field(default=None, name="drawn_from")

    def __str__(self) -> str:
        return format_summary([pluralize(self.record_count, "record")], self.notes)


def write_step_records(
    records: Sequence[Record],
    output_path: Path,
    diagnostics: Diagnostics,
    population_size: int | None = None,
) -> DatasetStepResult:
    """Write `records` to `output_path`, and return the step's result."""
    return DatasetStepResult(
        formats.write(records, output_path).records, diagnostics.format_lines(), population_size
    )


def check_encoder(name: str | None, context: RecipeContext, layer: int | None = None) -> None:
    """Raise if the encoder `name` is unavailable or lacks `layer`. Downloads only config.json."""
    if name is None or name in context.encoder_names:
        return
    directory = _locate_encoder_config(name, context).parent
    if layer and layer > (layer_count := read_config(directory, name)["num_hidden_layers"]):
        raise UsageError(
            f"`layer` must be <= {layer_count} for {name}; got {layer}.", code="out_of_range"
        )


def _locate_encoder_config(name: str, context: RecipeContext) -> Path:
    if (local_path := Path(context.resolve_resource(name), "config.json")).is_file():
        return local_path
    message = (
        f"{name} is not an encoder of this recipe, a model directory, or a model on the "
        "Hugging Face hub. Check the name and the connection."
    )
    try:
        path = locate_model_file(resolve_encoder_name(name), "config.json")
    except ModelError as error:
        raise ModelError(message, code="model_not_found") from error
    if not path.is_file():
        raise ModelError(message, code="model_not_found")
    return path
