"""The result of `check`."""

from collections.abc import Iterator

from msgspec import Struct

from spanferry.core.diagnostics import CommandResult
from spanferry.core.display import (
    DEFAULT_EXAMPLE_COUNT,
    format_omitted_count,
    format_summary,
    format_table,
    pluralize,
    shorten_paths,
)
from spanferry.evaluation.consistency import LabelInconsistency
from spanferry.evaluation.duplicates import (
    DuplicateSentence,
    FileOverlap,
    count_exact_and_near_duplicates,
)
from spanferry.formats import Problem


class FileStatistics(Struct, kw_only=True):
    """The counts of one file or directory."""

    path: str
    sentences: int = 0
    tokens: int = 0
    spans: int = 0
    labels: dict[str, int] = {}
    incomplete: int = 0  # the number of sentences with unplaced, unknown or flagged parts
    duplicates: list[DuplicateSentence] = []


class Findings(CommandResult, frozen=True, kw_only=True):
    """The result of `check`. `str()` lists every problem, and examples of the other findings."""

    LEADING_KEYS = ("ok",)
    EXCLUDED_FIELDS = ("examples",)

    files: list[FileStatistics]
    problems: list[Problem]
    shared: list[FileOverlap]
    inconsistent: list[LabelInconsistency]
    notes: tuple[str, ...] = ()
    examples: int = DEFAULT_EXAMPLE_COUNT

    @property
    def ok(self) -> bool:
        """Whether every record could be read, counting repaired records as read."""
        return all(problem.repaired for problem in self.problems)

    def __str__(self) -> str:
        repaired_count = sum(problem.repaired for problem in self.problems)
        sections = [
            [f"{problem}{' (repaired)' if problem.repaired else ''}" for problem in self.problems],
            format_table(self._build_size_rows()),
            format_table(self._build_label_rows()),
            list(self._format_duplicates()),
            list(self._format_file_overlaps()),
            list(
                self._format_inconsistencies("with different labels", has_conflicting_labels=True)
            ),
            list(
                self._format_inconsistencies(
                    "labelled in some occurrences only", has_conflicting_labels=False
                )
            ),
        ]
        lines = [line for section in sections if section for line in (*section, "")]
        unrepaired_count = len(self.problems) - repaired_count
        summary_line = (
            f"{pluralize(unrepaired_count, 'problem')} to fix, {repaired_count:,} repaired"
        )
        return format_summary([*lines, summary_line], self.notes)

    def _build_size_rows(self) -> Iterator[tuple[str | int, ...]]:
        yield "file", "sentences", "tokens", "spans", "duplicates", "incomplete"
        for file in self.files:
            exact_count, _ = count_exact_and_near_duplicates(file.duplicates)
            yield file.path, file.sentences, file.tokens, file.spans, exact_count, file.incomplete

    def _build_label_rows(self) -> Iterator[tuple[str | int, ...]]:
        if labels := sorted({label for file in self.files for label in file.labels}):
            yield "label", *shorten_paths([file.path for file in self.files])
        for label in labels:
            yield label, *(file.labels.get(label, 0) for file in self.files)

    def _format_duplicate_list(
        self, path: str, duplicates: list[DuplicateSentence], description: str
    ) -> Iterator[str]:
        exact_count, near_count = count_exact_and_near_duplicates(duplicates)
        label_conflict_count = sum(not duplicate.same_labels for duplicate in duplicates)
        yield (
            f"{path}: {pluralize(exact_count, 'sentence')} {description}"
            + f", and {near_count:,} more that differ only in case or spacing" * bool(near_count)
            + f"; {label_conflict_count:,} labelled differently" * bool(label_conflict_count)
        )
        conflicts_first = sorted(duplicates, key=lambda duplicate: duplicate.same_labels)
        yield from (f"  {duplicate}" for duplicate in conflicts_first[: self.examples])
        yield from format_omitted_count(len(duplicates), self.examples)

    def _format_duplicates(self) -> Iterator[str]:
        for file in self.files:
            if file.duplicates:
                yield from self._format_duplicate_list(
                    file.path, file.duplicates, "repeated within the file"
                )

    def _format_file_overlaps(self) -> Iterator[str]:
        for overlap in self.shared:
            yield from self._format_duplicate_list(
                overlap.path, overlap.repeats, f"also in {overlap.other}"
            )

    def _format_inconsistencies(
        self, description: str, *, has_conflicting_labels: bool
    ) -> Iterator[str]:
        inconsistencies = [
            inconsistency
            for inconsistency in self.inconsistent
            if inconsistency.has_conflicting_labels == has_conflicting_labels
        ]
        if inconsistencies:
            yield f"{pluralize(len(inconsistencies), 'string')} {description}"
        for inconsistency in inconsistencies[: self.examples]:
            yield f"  {inconsistency.text}"
            for usage in inconsistency.uses:
                label = usage.label or "no label"
                yield f"    {usage.count:,} × {label}  {usage.place}: {usage.example}"
        yield from format_omitted_count(len(inconsistencies), self.examples)
