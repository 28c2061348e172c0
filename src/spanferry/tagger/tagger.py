"""The `Tagger` class, which merges the predictions of one or more models."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import UsageError
from spanferry.core.events import EVENT_LABELS, EventSpec, MentionResolver, add_events
from spanferry.core.records import Record, Span, sort_spans
from spanferry.core.validation import iterate_typed_items, parse_names
from spanferry.datasets.label_map import LabelMap
from spanferry.datasets.label_rules import LabelRules
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.threads import enable_intra_op_threads
from spanferry.formats.markers import is_unlabelled
from spanferry.io.input import PathLike
from spanferry.tagger.extractor import EventExtractor, RecordPredictions, predict_spans_and_events
from spanferry.tagger.loading import load_model
from spanferry.tagger.settings import DEFAULT_TAGGER
from spanferry.text.tokens import ensure_tokens

ModelNames = PathLike | Sequence[PathLike] | None

SHARD_RECORDS = 1024


class ModelSelection(NamedTuple):
    """A model's name, and the labels that only this model may predict."""

    name: str
    exclusive_labels: frozenset[str]


def parse_models(models: ModelNames) -> list[ModelSelection]:
    """Parse each `NAME` or `LABEL,LABEL=NAME` in `models`; None selects the default tagger."""
    model_specs = list(iterate_typed_items(models, (str, os.PathLike), "model")) or [DEFAULT_TAGGER]
    selections = []
    for model_spec in (os.fspath(model) for model in model_specs):
        labels, _, name = model_spec.partition("=")
        if "=" not in model_spec or os.path.exists(model_spec):  # noqa: PTH110 (accepts overlong names)
            labels, name = "", model_spec
        if not name:
            raise UsageError(
                f"`model` must be NAME or LABEL,LABEL=NAME; got {model_spec!r}.",
                code="invalid_value",
            )
        selections.append(ModelSelection(name, frozenset(parse_names(labels))))
    return selections


class Tagger:
    """A tagger that labels text with one or more models, which it loads once.

    `models` is one name or several: a directory that `train` wrote, a Hugging Face token
    classifier or a spaCy pipeline. With "DATE=en_core_web_sm", that model is the only source of
    DATE spans and contributes no other label. If two spans overlap, the earlier model's is kept.
    `label_map` renames and drops labels before the models are merged, and `labels` restricts the
    output to the listed labels. A model that was trained on events also predicts events; their
    types count as labels here.
    """

    def __init__(
        self,
        models: ModelNames = None,
        *,
        label_map: LabelRules = (),
        labels: str | Iterable[str] = (),
        threads: int | None = None,
        device: str = "auto",
    ) -> None:
        self._execution = execution = ExecutionOptions(threads, device)
        self._label_map = LabelMap(label_map, labels)
        self._selections = parse_models(models)
        self._exclusive_labels = frozenset[str]().union(
            *(selection.exclusive_labels for selection in self._selections)
        )
        self._models = [load_model(selection.name, execution) for selection in self._selections]
        self._labels = {label for model in self._models for label in model.labels}
        self._roles = {
            role
            for model in self._models
            if isinstance(model, EventExtractor)
            for role in model.roles
        }
        if all(model.labels for model in self._models):  # a spaCy component may declare none
            model_names = " + ".join(selection.name for selection in self._selections)
            self._label_map.check_label_set(self._labels, self._roles, model_names)
        for selection, model in zip(self._selections, self._models, strict=True):
            available_labels = set(filter(None, map(self._label_map.map_label, model.labels)))
            if model.labels and (missing_labels := selection.exclusive_labels - available_labels):
                raise UsageError(
                    f"{selection.name} does not predict {', '.join(sorted(missing_labels))}. "
                    "Its labels after `label_map` and `labels` are: "
                    f"{', '.join(sorted(available_labels)) or 'none'}.",
                    code="unknown_label",
                )

    def __call__(self, text: Record | str) -> Record:
        """Label one text. For many texts, `tag` is much faster."""
        with enable_intra_op_threads(self._execution.threads):
            return next(self.tag([text]))

    def tag(
        self,
        texts: Record | str | Iterable[Record | str],
        *,
        add: bool = False,
        notes: Diagnostics | None = None,
    ) -> Iterator[Record]:
        """Yield one labelled record for each item of `texts`, in order.

        A single string or record counts as one text. With `add`, existing spans are kept, and
        predicted spans that overlap them are dropped; unknown ranges are kept too, unless a record
        is entirely unlabelled. Once the iterator is exhausted, `notes` has
        the counts of what this call renamed and dropped.
        """
        notes, label_mapper = notes or Diagnostics(), self._label_map.copy_without_counts()
        items = iterate_typed_items(texts, (Record, str), "texts")
        records = (ensure_tokens(Record(text) if isinstance(text, str) else text) for text in items)
        if not add:
            records = (
                Record(record.text, record.tokens, id=record.id, doc=record.doc, meta=record.meta)
                for record in records
            )
        else:
            records = (
                replace(record, unknown=()) if is_unlabelled(record) else record
                for record in records
            )
        while shard := list(islice(records, SHARD_RECORDS)):
            predictions_by_model = [
                predict_spans_and_events(model, shard) for model in self._models
            ]
            for record, *record_predictions in zip(shard, *predictions_by_model, strict=True):
                mapped_predictions = [
                    RecordPredictions(
                        label_mapper(Record(record.text, spans=spans)).spans,
                        [*label_mapper.map_event_specs(events)],
                    )
                    for spans, events in record_predictions
                ]
                yield self._merge_predictions(record, mapped_predictions, notes)
        label_mapper.report_counts(notes)
        if available_labels := self._labels | self._roles:
            label_mapper.report_unused_rules(available_labels, notes)

    def _merge_predictions(
        self,
        record: Record,
        predictions_by_model: Sequence[RecordPredictions],
        diagnostics: Diagnostics,
    ) -> Record:
        """Add predictions in model order, dropping overlapping entities and overlapping anchors."""
        spans, event_specs = list(record.spans), list[EventSpec]()
        anchors = (
            MentionResolver(record)(event.id for event in record.events) if record.events else []
        )
        for (_, exclusive_labels), predictions in zip(
            self._selections, predictions_by_model, strict=True
        ):
            occupied_offsets = _collect_char_offsets(
                span for span in spans if not (anchors and span.label in EVENT_LABELS)
            )
            for span in predictions.spans:
                if self._is_label_selected(span.label, exclusive_labels) and _accept_if_disjoint(
                    span, occupied_offsets, "spans", diagnostics
                ):
                    spans.append(span)
            occupied_offsets = _collect_char_offsets(
                [*anchors, *(event_spec.anchor for event_spec in event_specs)]
            )
            event_specs += [
                event_spec
                for event_spec in predictions.events
                if self._is_label_selected(event_spec.type, exclusive_labels)
                and _accept_if_disjoint(event_spec.anchor, occupied_offsets, "events", diagnostics)
            ]
        return add_events(replace(record, spans=sort_spans(spans)), event_specs)

    def _is_label_selected(self, label: str, exclusive_labels: frozenset[str]) -> bool:
        return (
            label in exclusive_labels if exclusive_labels else label not in self._exclusive_labels
        )


def _collect_char_offsets(spans: Iterable[Span]) -> set[int]:
    return {offset for span in spans for offset in range(span.start, span.end)}


def _accept_if_disjoint(
    span: Span, occupied_offsets: set[int], item_type_name: str, diagnostics: Diagnostics
) -> bool:
    """Return whether `span` avoids `occupied_offsets`; count it as dropped if it does not."""
    is_disjoint = occupied_offsets.isdisjoint(range(span.start, span.end))
    diagnostics.increment_counter(
        f"{item_type_name} dropped because they overlap an earlier one", not is_disjoint
    )
    return is_disjoint
