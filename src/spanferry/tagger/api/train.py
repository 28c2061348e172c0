"""The `train` entry point."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError, UsageError
from spanferry.core.events import has_entity_labels
from spanferry.core.records import Record
from spanferry.core.validation import normalize_items
from spanferry.datasets import corpus as train_data
from spanferry.datasets.card import get_span_origin
from spanferry.datasets.corpus import LabelledCorpus
from spanferry.datasets.inputs import PathOrRecords
from spanferry.datasets.label_map import LabelMap
from spanferry.datasets.label_rules import LabelRules
from spanferry.datasets.record_filter import RecordFilter
from spanferry.execution.fingerprint import compute_fingerprint, hash_path
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.threads import set_torch_threads
from spanferry.formats import ReadOptions
from spanferry.io.input import PathLike
from spanferry.io.output_types import create_tagger_output
from spanferry.tagger import storage
from spanferry.tagger.base import remove_blank_tokens
from spanferry.tagger.extractor import EventExtractor
from spanferry.tagger.loading import load_model
from spanferry.tagger.scoring import score_model
from spanferry.tagger.settings import FINETUNE, TaggerSettings, resolve_tagger_settings
from spanferry.tagger.training.event_examples import collect_nesting_roles, create_event_examples
from spanferry.tagger.training.examples import create_tagger_examples
from spanferry.tagger.training.result import Trained
from spanferry.tagger.training.validation_metric import ValidationMetric
from spanferry.training.validation import check_training_options

_DEFAULT_READ_OPTIONS = ReadOptions()
_MIN_DEV_SENTENCES_FOR_LABEL_CHECK = 10  # a smaller dev set may lack labels by chance


def train(
    files: PathLike | Sequence[PathOrRecords],
    folder: PathLike,
    *,
    dev: PathOrRecords | None = None,
    test: PathOrRecords | None = None,
    preset: str | None = None,
    paper: bool = False,
    init: PathLike | None = None,
    seed: int = 0,
    label_map: LabelRules = (),
    labels: str | Iterable[str] = (),
    min_confidence: float | None = None,
    drop_leaked: bool = False,
    device: str = "auto",
    threads: int | None = None,
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
    **changes: Any,
) -> Trained:
    """Train a tagger on the shuffled records of `files`, and write it to the directory `folder`.

    An interrupted run resumes from its checkpoint. If the files contain events, the model is an
    event extractor, and its F1 is the combined F1.

    Args:
        files: paths, or lists of records.
        dev: the data that selects the best epoch. By default, part of the training data.
        test: data that is scored after training and has no effect on the weights.
        paper: use the training settings of the paper that `bilstm-crf` implements.
        init: a trained model to start from. It fixes the architecture; labels may be added.
        min_confidence: spans with a lower confidence are masked in the loss.
        drop_leaked: remove training sentences that also occur in `dev` or `test`.
        changes: any field of `TaggerSettings`, such as `epochs=3`.
    """
    init_settings = storage.read_metadata(init).settings if init else None
    if init_settings:
        # The `init` model stores only the file name of these paths, so compare by file name.
        for name in _get_provenance_paths(init_settings):
            if changes.get(name) and Path(changes[name]).name == getattr(init_settings, name):
                del changes[name]
    settings = resolve_tagger_settings(preset, paper=paper, init=init_settings, **changes)
    sources: list[PathOrRecords] = list(normalize_items(files))
    diagnostics, label_mapper = Diagnostics(), LabelMap(label_map, labels)
    resource_paths = [
        path for path in (settings.encoder, settings.word_vectors) if path and Path(path).exists()
    ]
    input_paths = [
        path for path in (*sources, dev, test, init) if isinstance(path, str | os.PathLike)
    ]
    input_paths += [*resource_paths, *label_mapper.rule_files]
    execution = ExecutionOptions(threads, device)
    check_training_options(seed, execution)
    create_tagger_output(folder, input_paths).check_conflicts()
    record_filter = RecordFilter(min_confidence, keep_incomplete=True)

    def read_corpus(data: PathOrRecords, description: str) -> LabelledCorpus:
        return train_data.read_corpus(data, description, reading, label_mapper, diagnostics)

    corpora = [read_corpus(data, "records in memory") for data in sources]
    dev_set = None if dev is None else read_corpus(dev, "the dev set")
    test_set = None if test is None else read_corpus(test, "the test set")
    label_mapper.validate_and_report_labels(diagnostics)
    checked_dev_sets = (
        [dev_set] if dev_set and len(dev_set.records) >= _MIN_DEV_SENTENCES_FOR_LABEL_CHECK else []
    )
    train_data.report_missing_labels([*corpora, *checked_dev_sets], diagnostics)
    records = train_data.drop_flagged_records(
        record_filter(record for corpus in corpora for record in corpus.records), diagnostics
    )
    for held_out_set in filter(None, (dev_set, test_set)):
        records = train_data.filter_leaked_records(records, held_out_set, drop_leaked, diagnostics)
    for note in record_filter.diagnostics.format_lines():
        diagnostics.add_message(note)
    corpus_names = [corpus.name for corpus in corpora]
    if dev_set is None:
        records, dev_set = train_data.split_off_dev_set(records, ", ".join(corpus_names), seed)
    if not any(record.spans for record in records):
        raise InputError(
            "no spans remain for training. Add labelled sentences.",
            ", ".join(corpus_names),
            code="no_spans",
        )

    train_events = _should_train_events(
        LabelledCorpus(", ".join(corpus_names), records), settings, diagnostics
    )
    if train_events and dev is not None and not dev_set.has_events:
        if not any(map(has_entity_labels, records)):
            message = "contains no events, but the training data does. Pass a `dev` with events."
            raise InputError(message, dev_set.name, code="dev_without_events")
        diagnostics.add_message(
            f"{dev_set.name} has no events, so entity F1 selects the best epoch"
        )

    run = _TrainingRun(Path(folder), input_paths, settings, init, seed, execution)
    with set_torch_threads(threads):
        result = run.train_and_save(records, dev_set, corpus_names, train_events, diagnostics)
    if test_set is None:
        return result
    model = load_model(str(folder), execution, cached=True)
    return replace(result, test=score_model(model, test_set))


def _should_train_events(
    corpus: LabelledCorpus, settings: TaggerSettings, diagnostics: Diagnostics
) -> bool:
    if settings.preset != FINETUNE or not corpus.has_events:
        return corpus.has_events
    if not any(map(has_entity_labels, corpus.records)):
        raise UsageError(
            f'{corpus.name} contains events, which require `preset="fast"` '
            'or `preset="bilstm-crf"`.',
            code="events_unsupported",
        )
    diagnostics.add_message("--preset finetune trains on the spans and ignores the events")
    return False


def _get_provenance_paths(settings: TaggerSettings) -> dict[str, str]:
    """Return the path settings that only record where the model's stored weights came from."""
    field_names = ["word_vectors", *(["encoder"] if settings.preset == FINETUNE else [])]
    return {name: path for name in field_names if (path := getattr(settings, name))}


def _strip_provenance_paths(settings: TaggerSettings) -> TaggerSettings:
    paths = _get_provenance_paths(settings).items()
    return replace(
        settings, **{name: Path(path).name for name, path in paths if Path(path).is_absolute()}
    )


class _TrainingRun(msgspec.Struct, frozen=True):
    """The stage of `train` that requires torch."""

    output_directory: Path
    input_paths: Sequence[PathLike]
    settings: TaggerSettings
    init: PathLike | None
    seed: int
    execution: ExecutionOptions

    def train_and_save(
        self,
        records: list[Record],
        dev_set: LabelledCorpus,
        file_names: list[str],
        train_events: bool,
        diagnostics: Diagnostics,
    ) -> Trained:
        import torch

        from spanferry.tagger.training.model_factory import build_model
        from spanferry.tagger.training.trainer import fit_tagger
        from spanferry.training.checkpoint import Checkpoint
        from spanferry.training.devices import select_torch_device

        settings, device = self.settings, select_torch_device(self.execution.device)
        examples = (create_event_examples if train_events else create_tagger_examples)(
            records, settings.scheme, diagnostics
        )
        dev_sentences = [
            tuple(words)
            for record in dev_set.records
            if (words := remove_blank_tokens(record).words)
        ]
        torch.manual_seed(self.seed)
        network, metadata = build_model(
            settings,
            examples,
            dev_sentences,
            self.init,
            self.execution,
            diagnostics,
            collect_nesting_roles(records),
        )

        metric = ValidationMetric.from_dev_set(
            dev_set, has_entities=len(metadata.tags) > 1, has_events=train_events
        )

        def compute_dev_f1() -> float:
            return metric.compute_score(score_model(network.create_span_model(), dev_set))

        if not dev_set.labels:
            diagnostics.add_message(
                f"{dev_set.name} has no spans, so the last epoch is kept; pass a --dev file"
            )
        checkpoint = Checkpoint.from_output_directory(
            self.output_directory,
            compute_fingerprint(
                metadata, examples, dev_set.records, self.seed, hash_path(self.init)
            ),
            network.key_map,
        )
        state = fit_tagger(
            network, examples, compute_dev_f1, settings, self.seed, device, checkpoint
        )
        model = network.create_span_model()
        result = Trained(
            folder=str(self.output_directory),
            settings=metadata.settings,
            seed=self.seed,
            device=device.type,
            init=None if self.init is None else str(self.init),
            files=file_names,
            sentences=len(examples),
            labels=list(model.labels),
            roles=model.roles if isinstance(model, EventExtractor) else None,
            origins=dict(
                Counter(get_span_origin(span) for record in records for span in record.spans)
            ),
            dev=dev_set.name,
            dev_sentences=len(dev_set.records),
            dev_figure=metric.name,
            dev_f1_by_epoch=[epoch.dev_f1 for epoch in state.epochs],
            best_epoch=state.best_epoch,
            resumed_at_step=state.resumed_at_step,
            notes=diagnostics.format_lines(),
        )
        metadata = replace(metadata, settings=_strip_provenance_paths(metadata.settings))
        model_output = create_tagger_output(self.output_directory, self.input_paths)
        with model_output.stage_files() as staging_directory:
            network.save_weights(staging_directory)
            (staging_directory / storage.METADATA_FILENAME).write_bytes(
                msgspec.json.encode(metadata)
            )
            model_card = replace(result, settings=metadata.settings).render_model_card(
                self.input_paths
            )
            (staging_directory / storage.MODEL_CARD_FILENAME).write_text(
                model_card, encoding="utf-8"
            )
        checkpoint.path.unlink(missing_ok=True)
        return replace(result, notes=[*result.notes, *model_output.notes])
