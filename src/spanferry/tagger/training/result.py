"""The result of a training run, formatted as a terminal summary or a model card."""

from collections import Counter
from collections.abc import Sequence

from spanferry.core.diagnostics import CommandResult
from spanferry.core.display import format_percentage, format_summary, pluralize
from spanferry.datasets.card import escape_markdown, format_origin_lines, strip_directories
from spanferry.evaluation.event_result import EventScore
from spanferry.evaluation.score_result import Score
from spanferry.io.input import PathLike
from spanferry.tagger.settings import FINETUNE, TaggerSettings


class Trained(CommandResult, frozen=True, kw_only=True):
    """The result of `train`: the settings, the training data and the dev and test scores."""

    TRAILING_KEYS = ("dev_f1",)

    folder: str
    settings: TaggerSettings
    seed: int
    device: str
    init: str | None
    files: list[str]
    sentences: int
    labels: list[str]
    origins: dict[str, int]  # the number of training spans by origin
    dev: str
    dev_sentences: int
    dev_f1_by_epoch: list[float]
    best_epoch: int
    resumed_at_step: int | None
    notes: list[str]
    test: Score | EventScore | None = None
    roles: list[str] | None = None  # None unless the model is an event extractor
    dev_figure: str = "F1"  # the name of the dev metric

    @property
    def dev_f1(self) -> float:
        """The dev score of `best_epoch`."""
        return self.dev_f1_by_epoch[self.best_epoch - 1]

    def _format_summary_lines(self) -> list[str]:
        model_description = f"tagger for {', '.join(self.labels)}"
        if self.roles is not None:
            roles = ", ".join(self.roles) or "no roles"
            model_description = f"event extractor for {', '.join(self.labels)} ({roles})"
        return [
            f"Trained a {self.settings.preset} {model_description} "
            f"on {pluralize(self.sentences, 'sentence')}.",
            f"Kept epoch {self.best_epoch} of {len(self.dev_f1_by_epoch)}: {self.dev_figure} "
            f"{format_percentage(self.dev_f1)} on {self.dev} "
            f"({pluralize(self.dev_sentences, 'sentence')}).",
        ]

    def __str__(self) -> str:
        summary = format_summary(
            [*self._format_summary_lines(), f"Wrote {self.folder}."], self.notes
        )
        return f"{summary}\n\n{self.test}" if self.test else summary

    def render_model_card(self, input_paths: Sequence[PathLike] = ()) -> str:
        """Return the model's README.md. Absolute `input_paths` are reduced to file names."""

        def format_text(text: str) -> str:
            return escape_markdown(strip_directories(text, input_paths))

        is_finetuned = self.settings.preset == FINETUNE
        lines = ["---", "pipeline_tag: token-classification"]
        lines += [f"library_name: {'transformers' if is_finetuned else 'spanferry'}", "---", ""]
        lines += [
            "# A tagger trained with spanferry",
            "",
            *map(format_text, self._format_summary_lines()),
            "",
        ]
        output_name = "text.conll" if self.roles is None else "events.jsonl"
        lines += [f"    spanferry tag text.txt --model THIS_DIRECTORY -o {output_name}", ""]
        if is_finetuned:
            lines += ['In `transformers.pipeline`, pass `aggregation_strategy="first"`.', ""]
        lines += ["The licences of the training data and of any encoder or word vectors apply.", ""]
        lines += ["## Training data", "", *(f"- {format_text(name)}" for name in self.files)]
        lines += ["", *format_origin_lines(Counter(self.origins))]
        if self.notes:
            lines += ["", "## Notes", "", *(f"- {format_text(note)}" for note in self.notes)]
        settings = self.settings.get_applicable_settings() | {"seed": self.seed, "init": self.init}
        lines += ["", "## Settings", "", "| setting | value |", "|---|---|"]
        lines += [
            f"| `{name}` | {format_text(str(value))} |"
            for name, value in settings.items()
            if value is not None
        ]
        return "\n".join(lines) + "\n"
