"""The result of a pretraining run: terminal summary, model card and manifest."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from spanferry.core.diagnostics import CommandResult
from spanferry.core.display import format_summary, format_table, pluralize
from spanferry.core.errors import UsageError
from spanferry.datasets.card import escape_markdown, strip_directories
from spanferry.io.input import PathLike
from spanferry.pretraining.settings import CONTINUED, GOLD, PARALLEL, SCRATCH, PretrainingSettings

MANIFEST_FILENAME, FORMAT_VERSION = "pretraining.json", 1
_HEADLINE_TEMPLATES = {
    SCRATCH: "Pretrained a new encoder on {text}",
    CONTINUED: "Pretrained {encoder} further on {text}",
    PARALLEL: "Tuned {encoder} for alignment on {text}",
    GOLD: "Tuned {encoder} for alignment on the gold links of {text}",
}


class Pretrained(CommandResult, frozen=True, kw_only=True):
    """The result of `pretrain`: the settings, the data and model sizes and the held-out loss."""

    folder: str
    settings: PretrainingSettings
    seed: int
    device: str
    files: list[str]
    examples: int  # the number of sentences or pairs in the training set
    subwords: int  # the number of subwords in the training set
    trained_layers: int
    trained_weights: int
    steps: int
    held_out_examples: int
    held_out_loss: list[dict[str, float]]  # by objective, initially and after each epoch
    resumed_at_step: int | None
    notes: list[str]

    @property
    def _example_unit(self) -> str:
        return "pair" if self.settings.is_alignment_task else "sentence"

    def _format_headline(self) -> str:
        examples = pluralize(self.examples, self._example_unit)
        text = f"{examples} ({pluralize(self.subwords, 'subword')})"
        template = _HEADLINE_TEMPLATES[self.settings.task]
        return (
            f"{template.format(encoder=self.settings.encoder, text=text)}: "
            f"{pluralize(self.steps, 'step')}, {pluralize(self.trained_layers, 'layer')}, "
            f"{pluralize(self.trained_weights, 'weight')}."
        )

    def _format_loss_table(self) -> list[str]:
        initial_losses, final_losses = self.held_out_loss[0], self.held_out_loss[-1]
        heading = [f"loss on {pluralize(self.held_out_examples, f'held-out {self._example_unit}')}"]
        rows = [
            [name, f"{initial_losses[name]:.3f}", f"{final_losses[name]:.3f}"]
            for name in initial_losses
        ]
        return format_table([[*heading, "before", "after"], *rows])

    def __str__(self) -> str:
        output_line = f"Wrote {self.folder}; pass it as --encoder."
        return format_summary(
            [self._format_headline(), "", *self._format_loss_table(), "", output_line], self.notes
        )

    def strip_paths(self, input_paths: Sequence[PathLike]) -> Pretrained:
        """Return a copy with file names in place of absolute paths, which is safe to publish."""
        strip_input_directories = partial(strip_directories, paths=input_paths)
        encoder = self.settings.encoder
        return replace(
            self,
            folder=Path(self.folder).resolve().name,
            settings=replace(self.settings, encoder=encoder and strip_input_directories(encoder)),
            files=[*map(strip_input_directories, self.files)],
            notes=[*map(strip_input_directories, self.notes)],
        )

    def render_model_card(self) -> str:
        """Return the encoder's README.md."""
        settings = self.settings.get_applicable_settings() | {"seed": self.seed}
        paragraphs = [
            "---\nlibrary_name: transformers\n---",
            "# An encoder adapted with spanferry",
            escape_markdown(self._format_headline()),
            "\n".join(f"    {line}" for line in self._format_loss_table()),
            "Pass this directory as `--encoder`. The licences of the text and of any base encoder "
            "apply.",
            "## Text",
            "\n".join(f"- {escape_markdown(line)}" for line in [*self.files, *self.notes]),
            "## Settings",
            "\n".join(
                f"- `{name}`: {escape_markdown(str(value))}" for name, value in settings.items()
            ),
        ]
        return "\n\n".join(paragraphs) + "\n"


class PretrainingManifest(Struct, frozen=True, kw_only=True):
    """The content of pretraining.json, which identifies the run that wrote an encoder."""

    version: int = FORMAT_VERSION
    run_fingerprint: str = msgspec.field(name="run")
    weights_hash: str | None = msgspec.field(name="weights")
    result: Pretrained


def read_pretraining_manifest(directory: Path) -> PretrainingManifest | None:
    """Return the manifest in `directory`; None if it is missing, invalid or of another version."""
    try:
        manifest = msgspec.json.decode(
            (directory / MANIFEST_FILENAME).read_bytes(), type=PretrainingManifest
        )
    except OSError, msgspec.DecodeError, UsageError:
        return None
    return manifest if manifest.version == FORMAT_VERSION else None
