"""Recipe steps that read or concatenate datasets, and filter their records."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from spanferry import formats
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError
from spanferry.core.records import Record, replace_spans, sort_spans
from spanferry.core.validation import normalize_items
from spanferry.datasets.corpus import LabelledCorpus, filter_leaked_records
from spanferry.datasets.inputs import open_inputs
from spanferry.datasets.label_map import LabelMap
from spanferry.datasets.tree_events import read_tree_events
from spanferry.evaluation.matching import get_labeled_range
from spanferry.formats import ReadOptions
from spanferry.formats.delimited import read_rows
from spanferry.formats.tagged_tokens import split_into_layers
from spanferry.io.input import InputFile
from spanferry.pipelines.experiment.step import (
    DatasetStepResult,
    NameOrNames,
    RecipeContext,
    RecipeStep,
    write_step_records,
)

PositiveInt = Annotated[int, Meta(ge=1)]


def sample_items[Item](items: Sequence[Item], count: int, seed: int) -> list[Item]:
    """Return `count` random `items` in input order.

    With the same `seed`, a smaller sample is a subset of a larger one.
    """
    indices = np.random.default_rng(seed).permutation(len(items))[:count]
    return [items[index] for index in sorted(indices.tolist())]


def _keep_outermost_spans(record: Record, diagnostics: Diagnostics) -> Record:
    """Return `record` without nested or overlapping spans; of equal ranges, keep the first."""
    sorted_spans = sort_spans(record.spans)
    span_by_range = {get_labeled_range(span): span for span in sorted_spans}
    outer_ranges = split_into_layers([*span_by_range])[0]
    diagnostics.increment_counter(
        "nested or overlapping spans dropped", len(sorted_spans) - len(outer_ranges)
    )
    return replace_spans(record, [span_by_range[labeled_range] for labeled_range in outer_ranges])


class RecipeReadOptions(ReadOptions, frozen=True, forbid_unknown_fields=True):
    """`ReadOptions` that reject unknown keys."""


class DocumentFilter(Struct, frozen=True, forbid_unknown_fields=True):
    """A filter that keeps the documents of one split.

    The file `table` has one row per document, with the document id in the first cell. A document
    is kept if another cell of its row equals `part`.
    """

    table: str
    part: str

    def filter_records(self, records: Iterable[Record], path: Path) -> list[Record]:
        """Return the `records` of the selected documents; raise InputError if one is absent."""
        rows = ([cell.strip() for cell in cells] for _, cells in read_rows(InputFile(path)))
        document_ids = {cells[0] for cells in rows if self.part in cells[1:]}
        if not document_ids:
            raise InputError(
                f"no row has {self.part!r} after its first cell. Check 'documents.part'.",
                path,
                code="invalid_recipe",
            )
        kept_records = [record for record in records if record.doc in document_ids]
        if missing_ids := sorted(document_ids.difference(record.doc for record in kept_records)):
            raise InputError(
                f"the data lacks {len(missing_ids):,} of the listed documents, such as "
                f"{missing_ids[0]}. Add them, or remove their rows.",
                path,
                code="missing_documents",
            )
        return kept_records


class SourceStep(RecipeStep, frozen=True, kw_only=True):
    """A step that loads records, then applies the filters in the order of these fields."""

    documents: DocumentFilter | None = None
    skip: Annotated[int, Meta(ge=0)] = 0
    take: PositiveInt | None = None
    without: NameOrNames = ()
    sample: PositiveInt | None = None
    flat: bool = False
    map: NameOrNames = ()
    labels: NameOrNames = ()

    @abstractmethod
    def load_records(self, context: RecipeContext, diagnostics: Diagnostics) -> list[Record]:
        """Return all records, before filtering."""

    def list_dependencies(self) -> tuple[str, ...]:
        return tuple(normalize_items(self.without))

    def list_input_files(self) -> tuple[str, ...]:
        return (self.documents.table,) if self.documents else ()

    def list_resources(self) -> tuple[str, ...]:
        return tuple(normalize_items(self.map))

    def check_options(self, context: RecipeContext) -> None:
        self._create_label_map(context)

    def _create_label_map(self, context: RecipeContext) -> LabelMap:
        return LabelMap(map(context.resolve_resource, normalize_items(self.map)), self.labels)

    def create_output(self, output_path: Path, context: RecipeContext) -> DatasetStepResult:
        diagnostics, label_mapper = Diagnostics(), self._create_label_map(context)
        records = self.load_records(context, diagnostics)
        if self.documents:
            records = self.documents.filter_records(
                records, context.get_input_path(self.documents.table)
            )
        records = records[self.skip :][: self.take]
        for name in normalize_items(self.without):
            excluded_corpus = LabelledCorpus(
                name, list(formats.read(context.get_output_path(name)))
            )
            records = filter_leaked_records(records, excluded_corpus, True, diagnostics)
        population_size = len(records) if self.sample else None
        if self.sample:
            records = sample_items(records, self.sample, seed=0)
        if self.flat:
            records = [_keep_outermost_spans(record, diagnostics) for record in records]
        if label_mapper:
            records = [*map(label_mapper, records)]
            label_mapper.validate_and_report_labels(diagnostics)
        if not records:
            raise InputError(
                f"data.{output_path.stem} has no records after filtering. "
                "Check its files and filters.",
                code="empty_input",
            )
        return write_step_records(records, output_path, diagnostics, population_size)


class ReadStep(SourceStep, frozen=True, kw_only=True):
    """A step that reads labelled files or directories."""

    read: NameOrNames
    reading: RecipeReadOptions = RecipeReadOptions()

    def list_input_files(self) -> tuple[str, ...]:
        return *normalize_items(self.read), *super().list_input_files()

    def load_records(self, context: RecipeContext, diagnostics: Diagnostics) -> list[Record]:
        records: list[Record] = []
        for record_input in open_inputs(
            ((name, context.get_input_path(name)) for name in normalize_items(self.read)),
            self.reading,
        ):
            record_input.require_labels()
            records += record_input.records
            for note in record_input.get_notes():
                diagnostics.add_message(note)
        return records


class TextStep(SourceStep, frozen=True, kw_only=True):
    """A step that reads files and ignores any labels."""

    text: NameOrNames
    reading: RecipeReadOptions = RecipeReadOptions()

    def list_input_files(self) -> tuple[str, ...]:
        return *normalize_items(self.text), *super().list_input_files()

    def load_records(self, context: RecipeContext, diagnostics: Diagnostics) -> list[Record]:
        records: list[Record] = []
        for name in normalize_items(self.text):
            records += (
                reader := formats.read(context.get_input_path(name), self.reading, labels=False)
            )
            for note in reader.notes():
                diagnostics.add_message(note)
        return records


class TreesStep(SourceStep, frozen=True, kw_only=True):
    """A step that derives events from dependency trees: each verb with its subject and object."""

    trees: NameOrNames

    def list_input_files(self) -> tuple[str, ...]:
        return *normalize_items(self.trees), *super().list_input_files()

    def load_records(self, context: RecipeContext, diagnostics: Diagnostics) -> list[Record]:
        return [
            record
            for name in normalize_items(self.trees)
            for record in read_tree_events(context.get_input_path(name))
        ]


class MixStep(SourceStep, frozen=True, kw_only=True):
    """A step that concatenates other datasets."""

    mix: NameOrNames

    def list_dependencies(self) -> tuple[str, ...]:
        return *normalize_items(self.mix), *super().list_dependencies()

    def list_parallel_datasets(self) -> tuple[str, ...]:
        return tuple(normalize_items(self.mix))[:1]

    def load_records(self, context: RecipeContext, diagnostics: Diagnostics) -> list[Record]:
        return [
            record
            for name in normalize_items(self.mix)
            for record in formats.read(context.get_output_path(name))
        ]
