"""The result of `build`."""

from textwrap import indent
from typing import Any

from msgspec import Struct

from spanferry.core.display import format_summary, pluralize
from spanferry.evaluation.event_result import EventScore
from spanferry.evaluation.score_result import Score
from spanferry.execution.stages import StageResult


class BuildResult(Struct, frozen=True):
    """The result of each stage of `build`, from this run or, if skipped, an earlier one."""

    folder: str
    pairs: int
    stages: dict[str, StageResult]
    notes: list[str]

    @property
    def test(self) -> Score | EventScore | None:
        """The model's score on the test file, if one was given."""
        stage = self.stages.get("test")
        if stage is None:
            return None
        # The stored result has no type tag; only a span score has top-level counts.
        is_span_score = "correct" in stage.result_fields
        return stage.decode_result(Score) if is_span_score else stage.decode_result(EventScore)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as a JSON-serializable dict."""
        stages = {
            name: {"skipped": stage.skipped, "seconds": stage.seconds, "edited": stage.edited}
            | stage.result_fields
            for name, stage in self.stages.items()
        }
        fields = {"folder": self.folder, "pairs": self.pairs, "stages": stages}
        return fields | {"test": stages.get("test"), "notes": self.notes}

    def __str__(self) -> str:
        sections = [format_summary([f"Read {pluralize(self.pairs, 'pair')}."], self.notes)]
        for name, stage in self.stages.items():
            status = "unchanged, so skipped" if stage.skipped else f"{stage.seconds:.0f} s"
            edit_notes = [f"your edits to {file} are kept" for file in stage.edited]
            sections.append(
                f"{format_summary([f'{name} ({status})'], edit_notes)}\n{indent(stage.text, '  ')}"
            )
        footer_lines = [f"To use the tagger: spanferry tag TEXT --model {self.folder}/model -o OUT"]
        if self.test is None:
            footer_lines.append("To measure its accuracy, pass a gold file with --test.")
        sections.append(format_summary(footer_lines))
        return "\n\n".join(sections)
