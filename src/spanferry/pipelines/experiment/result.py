"""The results of `experiment`, and their output files."""

from collections.abc import Collection

import msgspec

from spanferry.core.diagnostics import CommandResult
from spanferry.core.display import format_summary, pluralize
from spanferry.io.directory import OutputDirectory
from spanferry.io.output import open_atomic_output
from spanferry.pipelines.experiment import rendering
from spanferry.pipelines.experiment.pivot import PivotTable
from spanferry.pipelines.experiment.recipe import FORMAT_VERSION
from spanferry.pipelines.experiment.scores import CellScore


class ExperimentOutline(CommandResult, frozen=True, kw_only=True):
    """The steps and the cell count of a validated recipe."""

    title: str
    profile: str | None
    steps: list[str]
    cells: int

    @property
    def heading(self) -> str:
        """The title and the profile."""
        return f"{self.title}, profile {self.profile}" if self.profile else self.title

    def __str__(self) -> str:
        lines = [f"{self.heading}: the recipe is valid, and its files and encoders exist."]
        lines += [f"It creates {', '.join(self.steps)}, and has {pluralize(self.cells, 'cell')}."]
        return format_summary(lines)


class Experiment(ExperimentOutline, frozen=True, kw_only=True):
    """The scores and tables of a completed experiment. Scores are in [0, 1]."""

    version: int = FORMAT_VERSION
    folder: str
    trained: int  # models trained in this run; the other cells were cached or duplicates
    tables: dict[str, PivotTable]
    scores: list[CellScore]
    notes: list[str]

    def __str__(self) -> str:
        lines = [f"{self.heading}: {pluralize(self.cells, 'cell')}, {self.trained:,} trained now."]
        for table in self.tables.values():
            lines += ["", *rendering.render_text(table)]
        return format_summary([*lines, "", f"Wrote {self.folder}."], self.notes)

    def write_files(self, directory: OutputDirectory, plotted_table_names: Collection[str]) -> None:
        """Write each table in every format, and all the scores."""
        content_by_name = {"scores.csv": rendering.render_scores_csv(self.scores).encode()}
        for name, table in self.tables.items():
            content_by_name[f"tables/{name}.md"] = rendering.render_markdown(table).encode()
            content_by_name[f"tables/{name}.csv"] = rendering.render_csv(table).encode()
            content_by_name[f"tables/{name}.tex"] = rendering.render_latex(table).encode()
            if name in plotted_table_names:
                content_by_name[f"tables/{name}.svg"] = rendering.render_plot(table)
        content_by_name["results.json"] = msgspec.json.format(msgspec.json.encode(self))
        with directory.claim_files(content_by_name):
            for name, content in content_by_name.items():
                with open_atomic_output(directory.path / name) as stream:
                    stream.write(content)
