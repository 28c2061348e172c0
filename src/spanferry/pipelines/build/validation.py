"""Validation of `build`'s options and inputs, before any stage runs."""

from collections.abc import Collection, Sequence
from contextlib import closing

from spanferry import formats
from spanferry.core.errors import InputError, UsageError, make_empty_input_error
from spanferry.core.validation import check_choice, check_labels
from spanferry.datasets.label_map import LabelMap
from spanferry.execution.options import ExecutionOptions
from spanferry.formats import FORMATS
from spanferry.lexicon.table.storage import LexiconFile
from spanferry.pipelines.build.paths import BuildPaths
from spanferry.review.paths import get_store_path
from spanferry.review.store import DecisionStore
from spanferry.tagger.loading import load_model


def check_dataset_format(format: str | None) -> None:
    """Raise UsageError unless `format` is None or a labelled format that `build` can write."""
    if format is None:
        return
    check_choice(
        format,
        [name for name, format_spec in FORMATS.items() if format_spec.has_labels],
        "WriteOptions.format",
    )
    if FORMATS[format].is_directory or format == "squad":
        raise UsageError(
            f"`spanferry build` does not support `WriteOptions.format={format!r}`. "
            "Run `spanferry convert` on its dataset afterwards.",
            code="unsupported_format",
        )
    FORMATS[format].load_encoder()


def check_text_present(pairs: formats.Pairs, monolingual: formats.Reader | None) -> None:
    """Raise InputError if `monolingual` is blank or no pair has text on both sides."""
    if monolingual is not None and not sum(bool(record.text.strip()) for record in monolingual):
        raise make_empty_input_error("text", monolingual.name)
    if not any(source.text.strip() and target.text.strip() for source, target in pairs):
        raise InputError(
            "contains no pair with text on both sides.", pairs.source.name, code="empty_input"
        )


def check_requested_labels(
    labels: Collection[str],
    pairs: formats.Pairs,
    tagger_names: Sequence[str],
    label_mapper: LabelMap,
    paths: BuildPaths,
    execution: ExecutionOptions,
) -> None:
    """Raise UsageError if one of `labels` is in neither the source, a tagger nor a correction."""
    available_labels = _get_source_labels(pairs, tagger_names, label_mapper, execution)
    if available_labels is not None and not available_labels.issuperset(labels):
        available_labels |= _get_corrected_labels(paths)
        check_labels(
            labels, available_labels, "labels", "the source, after tagging and `label_map`,"
        )


def _get_source_labels(
    pairs: formats.Pairs,
    tagger_names: Sequence[str],
    label_mapper: LabelMap,
    execution: ExecutionOptions,
) -> set[str] | None:
    """Return the mapped labels of the source and its taggers; None if a tagger declares none."""
    labels: set[str] = set()
    for source, _ in pairs:
        labels.update(span.label for span in source.spans)
        labels.update(event.type for event in source.events)
    for tagger_name in tagger_names:
        if not (model_labels := load_model(tagger_name, execution).labels):
            return None
        labels.update(model_labels)
    return set(filter(None, map(label_mapper.map_label, labels)))


def _get_corrected_labels(paths: BuildPaths) -> set[str]:
    """Return the labels that the lexicon and the review decisions can add to the data."""
    labels: set[str] = set()
    if paths.lexicon.exists():
        labels.update(row.label for row in LexiconFile(paths.lexicon).read().rows)
    if get_store_path(paths.projected).exists():
        with closing(DecisionStore(get_store_path(paths.projected))) as store:
            answers = (
                decision.answer
                for decisions in store.read_decisions_by_pair().values()
                for decision in decisions
            )
            labels.update(answer.labeled_range[2] for answer in answers if answer.labeled_range)
    return labels
