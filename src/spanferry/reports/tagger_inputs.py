"""Loading of each tagger's optional report inputs: training data, vocabulary and model."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError, UsageError
from spanferry.core.progress import iterate_with_progress
from spanferry.core.records import Record
from spanferry.core.validation import check_range
from spanferry.datasets.inputs import PathOrRecords, RecordInput, open_inputs
from spanferry.datasets.label_map import LabelMap
from spanferry.evaluation.matching import get_labeled_range
from spanferry.execution.options import ExecutionOptions
from spanferry.formats import ReadOptions
from spanferry.io.input import InputFile, PathLike, get_format_extension
from spanferry.reports.name_swap import NameSwapSettings, ReplacementName, extract_name
from spanferry.reports.slice_attributes import (
    SliceAttribute,
    SpanAttributeExtractor,
    TrainingMentionIndex,
)
from spanferry.reports.vocabulary import load_model_vocabularies, load_vocabularies
from spanferry.text.normalization import normalize_nfc
from spanferry.text.tokens import ensure_tokens, tokenize

_TABLE_EXTENSIONS = (".tsv", ".csv", ".txt", ".xlsx")


class TaggerInputLoader:
    """A caching loader of training data, vocabularies and taggers, shared by all systems."""

    def __init__(
        self,
        swap_mention_count: int,
        swap_names: PathLike | None,
        label_map: LabelMap,
        read_options: ReadOptions,
        execution_options: ExecutionOptions,
        diagnostics: Diagnostics,
    ) -> None:
        check_range(swap_mention_count, "swaps", 0)
        self._swap_mention_count, self._swap_names, self._label_map = (
            swap_mention_count,
            swap_names,
            label_map,
        )
        self._read_options = read_options
        self._execution_options = execution_options
        self._diagnostics = diagnostics
        # Cached, because all files may use the same model, vocabulary or training set.
        self._get_swap_settings, self._get_vocabularies = (
            cache(self._load_swap_settings),
            cache(load_vocabularies),
        )
        self._training_indexes: dict[int, TrainingMentionIndex] = {}

    def load_inputs(
        self, train: PathOrRecords | None, vocabulary: PathLike | None, model: PathLike | None
    ) -> tuple[SpanAttributeExtractor, NameSwapSettings | None]:
        """Return one tagger's attribute extractor, and its name-swap settings if it has a model."""
        if self._swap_names is not None and not (model and self._swap_mention_count):
            raise UsageError(
                "`swap_names` requires `model`, and `swaps` >= 1.", code="missing_parameter"
            )
        training_index = None if train is None else self._get_training_index(train)
        settings = (
            self._get_swap_settings(os.fspath(model))
            if model and self._swap_mention_count
            else None
        )
        if vocabulary is not None:
            vocabulary_facets = self._get_vocabularies(
                os.fspath(vocabulary), self._read_options.encoding
            )
            return SpanAttributeExtractor(training_index, vocabulary_facets), settings
        vocabularies = load_model_vocabularies(os.fspath(model)) if model else []
        if model and not vocabularies:
            self._diagnostics.add_message(
                f"no vocabulary was found in {Path(model).name}; --vocabulary can set one"
            )
        return SpanAttributeExtractor(training_index, vocabularies), settings

    def _open_labelled_input(self, data: PathOrRecords, name: str) -> RecordInput:
        """Open `data` with the gold's read options, ignoring `tag_columns` that `data` lacks."""
        [record_input] = open_inputs([(name, data)], self._read_options)
        records, tag_columns = record_input.records, self._read_options.tag_columns
        if tag_columns and record_input.reader and isinstance(data, str | os.PathLike):
            layout = record_input.reader.detect_column_layout()
            if layout is None or layout.column_count < tag_columns[0]:
                records = record_input.reader.with_options(
                    replace(self._read_options, tag_columns=())
                )
        labelled_input = RecordInput(records, record_input.name, self._label_map or None)
        labelled_input.require_labels()
        return labelled_input

    def _get_training_index(self, train: PathOrRecords) -> TrainingMentionIndex:
        if id(train) not in self._training_indexes:
            self._training_indexes[id(train)] = self._build_training_index(
                self._open_labelled_input(train, "train")
            )
        return self._training_indexes[id(train)]

    def _build_training_index(self, record_input: RecordInput) -> TrainingMentionIndex:
        training_index = TrainingMentionIndex(record_input := record_input.without_tokens())
        if not training_index:
            raise InputError(
                "contains no spans. `train` must be a labelled file.",
                record_input.name,
                code="no_spans",
            )
        for note in record_input.get_notes():
            self._diagnostics.add_message(note)
        return training_index

    def _load_swap_settings(self, model: str) -> NameSwapSettings:
        from spanferry.tagger.tagger import Tagger

        def tag_records(records: Sequence[Record]) -> list[Record]:
            return list(iterate_with_progress(tagger.tag(records), "Swapping names", len(records)))

        settings, swap_names = (
            NameSwapSettings(tag_records, self._swap_mention_count),
            self._swap_names,
        )
        if isinstance(swap_names, str) and "=" in swap_names and not Path(swap_names).exists():
            source_slice = SliceAttribute(
                *(normalize_nfc(part.strip()) for part in swap_names.split("=", 1))
            )
            description = f"gold names where {source_slice.facet} is {source_slice.value}"
            settings = settings._replace(source_slice=source_slice, description=description)
        elif swap_names is not None:
            settings = settings._replace(
                names=self._read_names(swap_names), description=f"names in {Path(swap_names).name}"
            )
        tagger = Tagger(
            model, label_map=self._label_map.rules, **self._execution_options.to_keywords()
        )
        return settings

    def _read_names(self, path: PathLike) -> list[ReplacementName]:
        from spanferry.lexicon.exchange import read_names

        if get_format_extension(path) in _TABLE_EXTENSIONS and not _has_token_tags(
            path, self._read_options
        ):
            rows = read_names(InputFile(path, self._read_options.encoding), None, self._diagnostics)
            labelled_names = ((self._label_map.map_label(row.label), row.source) for row in rows)
            names = [
                ReplacementName(label, text, tokenize(text))
                for label, text in labelled_names
                if label
            ]
        else:
            names = _extract_names(self._open_labelled_input(path, "names"))
        if not names:
            raise InputError(
                "contains no names. Expected two columns: name and label.", path, code="empty_input"
            )
        return names


def _extract_names(record_input: RecordInput) -> list[ReplacementName]:
    return [
        extract_name(record, get_labeled_range(span))
        for record in map(ensure_tokens, record_input)
        for span in record.spans
    ]


def _has_token_tags(path: PathLike, read_options: ReadOptions) -> bool:
    """Return whether `path`, despite its table extension, has one token and tag per line."""
    detection_options = replace(
        read_options, format=None, token_column=None, tag_columns=(), sides=()
    )
    try:
        [record_input] = open_inputs([("", path)], detection_options)
        return record_input.is_token_per_line and any(record.spans for record in record_input)
    except InputError:
        return False
