import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from msgspec.structs import replace

import spanferry
from spanferry import Span, Tagger
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError, ModelError, UsageError
from spanferry.core.records import Argument, Unplaced
from spanferry.execution.options import ExecutionOptions
from spanferry.projection.event_projection import project_events
from spanferry.tagger.anchor_queries import WINDOW_RADIUS_WORDS, AnchorQuery
from spanferry.tagger.extractor import EventExtractor
from spanferry.tagger.settings import resolve_tagger_settings
from spanferry.tagger.training.event_examples import create_event_examples
from spanferry.tagger.training.event_network import EventExtractorNetwork
from spanferry.tagger.training.model_factory import build_model
from spanferry.text.offsets import find_uncovered_ranges
from support.cli import run_cli
from support.errors import raises_error
from support.event_records import get_frames, make_record_from_frames, make_toy_event_records

TRAIN_RECORDS, DEV_RECORDS, TEST_RECORDS = (
    make_toy_event_records()[:96],
    make_toy_event_records()[96:108],
    make_toy_event_records()[108:],
)
ARCHITECTURE_OPTIONS = {"encoder": "none", "hidden": 24, "char_size": 8, "char_hidden": 8}
TRAINING_OPTIONS = {"learning_rate": 0.02, "batch_size": 8, "dropout": 0.1, "threads": 1}
TEXT = "Ada said Kofi left ."
GO_EVENT, SAY_EVENT = ("go", "left", ("agent", "Kofi")), ("say", "said", ("agent", "Ada"))


@pytest.fixture(scope="module")
def training_result(tmp_path_factory):
    directory = tmp_path_factory.mktemp("extractor") / "model"
    return spanferry.train(
        [TRAIN_RECORDS],
        directory,
        dev=DEV_RECORDS,
        test=TEST_RECORDS,
        epochs=8,
        **ARCHITECTURE_OPTIONS,
        **TRAINING_OPTIONS,
    )


@pytest.mark.slow
def test_extractor_learns_types_roles_and_nested_events(training_result):
    assert training_result.test.combined > 0.95 and training_result.dev_f1 > 0.95
    assert (training_result.labels, training_result.roles) == (
        ["go", "meet", "say"],
        ["agent", "patient"],
    )
    assert get_frames(Tagger(training_result.folder)(TEXT)) == [
        GO_EVENT,
        (*SAY_EVENT, ("patient", "@left")),
    ]
    assert json.loads(Path(training_result.folder, "tagger.json").read_bytes())["version"] == 2


@pytest.mark.slow
def test_span_shared_by_two_events_is_stored_once(training_result):
    blank_record, record = Tagger(training_result.folder).tag([" ", "Obi met Ngozi Eze who left ."])
    assert not blank_record.events and len(record.events) == 2
    assert [span.label for span in record.spans] == ["argument", "anchor"] * 2
    assert all(span.origin == "model" and 0 < span.confidence <= 1 for span in record.spans)


@pytest.mark.slow
def test_event_at_end_of_long_text_is_extracted(training_result):
    record = Tagger(training_result.folder)("Tunde again . " * 100 + "Obi met Kofi .")
    [(event_type, anchor, *arguments)] = get_frames(record)
    assert (event_type, anchor) == ("meet", "met") and ("patient", "Kofi") in arguments


@pytest.mark.slow
def test_cli_extracts_events_without_torch(training_result, tmp_path):
    (tmp_path / "a.txt").write_text(TEXT)
    result = run_cli(
        "tag a.txt -o a.bp.json --threads 1 --model",
        training_result.folder,
        cwd=tmp_path,
        blocked_modules=["torch"],
    )
    assert result.exit_status == 0, result.stderr
    (tmp_path / "a.bp.json.full.jsonl").unlink()
    [record] = spanferry.read(tmp_path / "a.bp.json")
    assert get_frames(record) == get_frames(Tagger(training_result.folder)(TEXT))


@pytest.mark.slow
def test_labels_and_add_apply_to_events(training_result):
    diagnostics = Diagnostics()
    [record] = Tagger(training_result.folder, labels=["go"]).tag([TEXT], notes=diagnostics)
    assert (get_frames(record), diagnostics.format_lines()) == (
        [GO_EVENT],
        ["say events dropped: 1"],
    )
    [record] = Tagger(training_result.folder).tag(
        [make_record_from_frames(TEXT, ("own", "said"))], add=True, notes=diagnostics
    )
    assert get_frames(record) == [GO_EVENT, ("own", "said")]
    assert diagnostics.format_lines()[-1] == "events dropped because they overlap an earlier one: 1"


def relabel_arguments_as_persons(record):
    spans = [
        replace(span, label="PER") if span.label == "argument" else span for span in record.spans
    ]
    return replace(record, spans=tuple(spans))


@pytest.mark.slow
def test_init_from_extractor_learns_entities_and_events(training_result, tmp_path):
    train, dev, test = (
        [*map(relabel_arguments_as_persons, split)]
        for split in (TRAIN_RECORDS, DEV_RECORDS, TEST_RECORDS)
    )
    result = spanferry.train(
        [train],
        tmp_path / "m",
        dev=dev,
        test=test,
        init=training_result.folder,
        epochs=3,
        **TRAINING_OPTIONS,
    )
    assert result.dev_f1_by_epoch[0] > 0.7
    assert result.test.labels["PER"].f1 > 0.9 and result.test.combined > 0.9
    assert [span.label for span in Tagger(result.folder)(TEXT).spans] == ["PER", "anchor"] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dev_event_count", "metric_name"), [(0, "F1"), (1, "mean of span and combined F1")]
)
def test_dev_metric_weights_entities_and_events_by_count(tmp_path, dev_event_count, metric_name):
    def make_entity_records(records, event_record_count):
        relabelled_records = [*map(relabel_arguments_as_persons, records)]
        entity_spans = [
            (record, tuple(span for span in record.spans if span.label == "PER"))
            for record in relabelled_records[event_record_count:]
        ]
        return relabelled_records[:event_record_count] + [
            replace(record, spans=spans, events=()) for record, spans in entity_spans
        ]

    train, dev = (
        make_entity_records(TRAIN_RECORDS, 1),
        make_entity_records(DEV_RECORDS, dev_event_count),
    )
    result = spanferry.train(
        [train], tmp_path / "m", dev=dev, epochs=2, **ARCHITECTURE_OPTIONS, **TRAINING_OPTIONS
    )
    assert result.dev_figure == metric_name and result.dev_f1 > 0.7


def test_numpy_and_torch_role_scores_match():
    examples = create_event_examples(TRAIN_RECORDS[:9], "bioes", Diagnostics())
    network, _ = build_model(
        resolve_tagger_settings(**ARCHITECTURE_OPTIONS),
        examples,
        [],
        None,
        ExecutionOptions(threads=1),
        Diagnostics(),
    )
    assert isinstance(network, EventExtractorNetwork)
    network.eval()
    torch.nn.init.normal_(network.type_embeddings.weight)
    sentences, sentence_lengths = [("Ada", "left"), ("Obi", "met") * 80], [2, 160]
    queries = [AnchorQuery(0, 1, 2, 0), AnchorQuery(1, 100, 102, 1)]
    with torch.no_grad():
        torch_scores = network._compute_role_scores(
            network.compute_hidden_states(sentences), queries, sentence_lengths
        ).numpy()
    model = network.create_span_model()
    assert isinstance(model, EventExtractor)
    states = model._network.compute_hidden_states(sentences)
    word_states = np.concatenate([states[0, :2], states[1]])
    numpy_scores = model._compute_role_scores(
        word_states,
        model._network.apply_linear("word_projection", word_states),
        queries,
        sentence_lengths,
    )
    assert [len(window_scores) for window_scores in numpy_scores] == [
        2,
        160 - 100 + WINDOW_RADIUS_WORDS,
    ]
    for actual, expected in zip(numpy_scores, torch_scores, strict=True):
        np.testing.assert_allclose(actual, expected[: len(actual)], atol=1e-4)


def format_example_tags(record):
    """Return the anchor and role tag sequences, with `?` for masked words, and the notes."""
    [example] = create_event_examples([record], "bio", diagnostics := Diagnostics())
    tag_sequences = [example.anchor_tags, *(frame.tags for frame in example.frames)]
    return [" ".join(tag or "?" for tag in sequence) for sequence in tag_sequences], "\n".join(
        diagnostics.format_lines()
    )


def make_projection_with_unplaced_span(unplaced_text):
    source = make_record_from_frames(TEXT, SAY_EVENT, GO_EVENT)
    placed_spans = [
        replace(span, source=span) for span in source.spans if source.text_of(span) != unplaced_text
    ]
    unplaced_spans = [
        Unplaced(span, "no_match") for span in source.spans if source.text_of(span) == unplaced_text
    ]
    record = replace(
        source, spans=tuple(placed_spans), events=(), unplaced=tuple(unplaced_spans), source=source
    )
    record = project_events(record)
    return replace(record, unknown=find_uncovered_ranges(record.spans, len(TEXT)))


def test_unplaced_argument_masks_only_its_event():
    tag_sequences, notes = format_example_tags(make_projection_with_unplaced_span("Kofi"))
    assert tag_sequences == ["O B-say O B-go O", "B-agent O O O O"]
    assert "events with an unplaced argument, which may be any unlabelled word: 1" in notes


def test_unplaced_anchor_masks_only_anchor_tags():
    tag_sequences, notes = format_example_tags(make_projection_with_unplaced_span("left"))
    assert tag_sequences == ["? B-say ? ? ?", "B-agent O O O O"]
    assert "unplaced events, whose anchor may be any unlabelled word: 1" in notes
    assert "words that may be anchors, masked in the loss: 4" in notes


def test_unknown_range_masks_anchor_and_role_tags():
    tag_sequences, _ = format_example_tags(
        make_record_from_frames(TEXT, SAY_EVENT, unknown=((9, 18),))
    )
    assert tag_sequences == ["O B-say ? ? O", "B-agent O ? ? O"]


def test_nearest_mention_is_tagged_and_others_are_masked():
    record = make_record_from_frames(TEXT, ("go", "left", ("agent", "Ada"), ("agent", "Kofi")))
    event = replace(record.events[0], arguments=(Argument("agent", ("T1", "T2")),))
    assert format_example_tags(replace(record, events=(event,)))[0][1] == "? O B-agent O O"


def test_argument_outside_anchor_window_is_skipped_and_counted():
    record = make_record_from_frames(
        "Ada " + "x " * WINDOW_RADIUS_WORDS + "left", ("go", "left", ("agent", "Ada"))
    )
    tag_sequences, notes = format_example_tags(record)
    assert (
        set(tag_sequences[1].split()) == {"O"}
        and f"over {WINDOW_RADIUS_WORDS} words from their anchor: 1" in notes
    )


def test_event_training_rejects_finetune_and_dev_without_events(tmp_path):
    with raises_error("events_unsupported", UsageError):
        spanferry.train([TRAIN_RECORDS], tmp_path / "m", preset="finetune")
    dev = [spanferry.Record("Ada", spans=(Span(0, 3, "PER"),))]
    with raises_error("dev_without_events", InputError):
        spanferry.train([TRAIN_RECORDS], tmp_path / "m", dev=dev, **ARCHITECTURE_OPTIONS)


@pytest.mark.slow
def test_missing_weight_raises_at_load_time(training_result, tmp_path):
    path = Path(shutil.copytree(training_result.folder, tmp_path / "m"), "model.safetensors")
    weights = safetensors.numpy.load(path.read_bytes())
    del weights["role_emit.bias"]
    safetensors.numpy.save_file(weights, path)
    with raises_error("corrupt_model", ModelError):
        Tagger(tmp_path / "m")
