import json
import shutil
import signal
from pathlib import Path

import pytest
import torch
import transformers
from msgspec.structs import replace

import spanferry
from spanferry import Tagger
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError, OutputError, UsageError
from spanferry.core.records import Span, Unplaced
from spanferry.encoder.model import Encoder
from spanferry.tagger.settings import resolve_tagger_settings
from spanferry.tagger.training import trainer
from spanferry.tagger.training.examples import create_tagger_examples
from spanferry.tagger.training.trainable import TrainableTagger
from support.cli import run_cli
from support.errors import raises_error
from support.inline_markup import get_mentions, parse_record

pytestmark = pytest.mark.slow

SMALL_MODEL_OPTIONS = {"encoder": "none", "hidden": 16, "learning_rate": 0.02}
SENTENCE = "Ngozi Eze went to Accra today ."
EXPECTED_MENTIONS = [("Ngozi Eze", "PER"), ("Accra", "LOC")]

KILL_AT_STEP_10_CODE = """
import os, signal
from spanferry.training import checkpoint

def save_and_kill(self, model, optimizer, best_weights, state, save=checkpoint.Checkpoint.save):
    if state.step == 10:
        save(self, model, optimizer, best_weights, state)
        os.kill(os.getpid(), signal.SIGKILL)

checkpoint.Checkpoint.save = save_and_kill
checkpoint._MIN_SAVE_INTERVAL_SECONDS, checkpoint._MAX_SAVE_TIME_RATIO = 0, float("inf")
"""


def read_weights(directory):
    return Path(directory, "model.safetensors").read_bytes()


def test_fast_preset_converges_and_writes_only_data_files(fast_training_result):
    assert fast_training_result.test.f1 > 0.95
    assert fast_training_result.dev_f1 == max(fast_training_result.dev_f1_by_epoch)
    filenames = sorted(path.name for path in Path(fast_training_result.folder).parent.rglob("*"))
    assert filenames == [
        ".spanferry-manifest",
        "README.md",
        "model",
        "model.safetensors",
        "tagger.json",
    ]
    assert "LOC, PER on 200 sentences" in Path(fast_training_result.folder, "README.md").read_text()


def test_best_epoch_is_saved_and_numpy_inference_matches_torch(
    toy_splits, encoder_directory, monkeypatch
):
    sentences, predictions_by_epoch = [tuple(record.words) for record in toy_splits[2]], []

    def fit_with_fixed_scores(
        network: TrainableTagger, examples, _, *other_arguments, original_fit=trainer.fit_tagger
    ):
        def compute_dev_f1():
            predictions_by_epoch.append(
                network.create_decoder().decode_spans(network.compute_emissions(sentences))
            )
            return [0, 0, 0.4, 0.9, 0.5, 0.6][len(predictions_by_epoch) - 1]

        return original_fit(network, examples, compute_dev_f1, *other_arguments)

    monkeypatch.setattr(trainer, "fit_tagger", fit_with_fixed_scores)
    options = {
        "encoder": encoder_directory,
        "lstm_layers": 2,
        "hidden": 16,
        "epochs": 9,
        "patience": 2,
    }
    result = spanferry.train([toy_splits[0]], "model", learning_rate=0.02, **options)
    assert (result.best_epoch, len(predictions_by_epoch)) == (4, 6)
    saved_confidences = [
        span.confidence for record in Tagger("model").tag(toy_splits[2]) for span in record.spans
    ]
    best_confidences, last_confidences = (
        [span.confidence for spans in predictions_by_epoch[epoch_index] for span in spans]
        for epoch_index in (3, 5)
    )
    assert saved_confidences == pytest.approx(best_confidences, abs=3e-4)
    assert saved_confidences != pytest.approx(last_confidences, abs=3e-4)


def test_encoder_embeddings_are_cached(
    fast_training_result, toy_splits, encoder_directory, monkeypatch
):
    monkeypatch.setattr(Encoder, "encode", lambda *_: pytest.fail("encoded again"))
    second_result = spanferry.train(
        [toy_splits[0]], "model", dev=toy_splits[1], encoder=encoder_directory, epochs=8
    )
    assert read_weights(second_result.folder) == read_weights(fast_training_result.folder)


def test_different_seeds_give_different_weights(toy_splits):
    for seed in (1, 2):
        spanferry.train([toy_splits[0]], f"model{seed}", seed=seed, epochs=1, **SMALL_MODEL_OPTIONS)
    assert read_weights("model1") != read_weights("model2")


def test_finetuned_model_loads_in_transformers(finetune_training_result):
    assert finetune_training_result.test.f1 > 0.9
    pipeline = transformers.pipeline(
        "ner", finetune_training_result.folder, aggregation_strategy="first"
    )
    assert [
        (entity["word"], entity["entity_group"]) for entity in pipeline(SENTENCE)
    ] == EXPECTED_MENTIONS


def test_bilstm_crf_model_stores_its_word_vectors(toy_splits, working_directory):
    (working_directory / "glove.txt").write_text(
        "ada 1 0\nobi 1 0\nzainab 1 0\nlagos 0 1\nkano 0 1\n"
    )
    options = SMALL_MODEL_OPTIONS | {
        "preset": "bilstm-crf",
        "word_vectors": "glove.txt",
        "epochs": 6,
    }
    result = spanferry.train([toy_splits[0]], "model", test=toy_splits[2], **options)
    (working_directory / "glove.txt").unlink()
    assert (result.dev, result.dev_sentences, result.sentences) == ("a held-out slice", 20, 180)
    assert result.test.f1 > 0.95
    assert (
        "zainab"
        in json.loads((working_directory / "model/tagger.json").read_text())["pretrained_words"]
    )
    assert get_mentions(Tagger("model")(SENTENCE)) == EXPECTED_MENTIONS


def test_rerun_keeps_edited_model_card_and_rejects_edited_metadata(toy_splits, working_directory):
    spanferry.train([toy_splits[0]], "model", epochs=1, **SMALL_MODEL_OPTIONS)
    (working_directory / "model/README.md").write_text("My card")
    result = spanferry.train([toy_splits[0]], "model", epochs=1, seed=1, **SMALL_MODEL_OPTIONS)
    assert (working_directory / "model/README.md").read_text() == "My card"
    assert "README.md" in result.notes[-1] and "kept" in result.notes[-1]
    (working_directory / "model/tagger.json").write_text("{}")
    with raises_error("output_conflict", OutputError, match=r"tagger\.json: .*edited"):
        spanferry.train("missing.conll", "model", **SMALL_MODEL_OPTIONS)


def test_model_directory_contains_no_absolute_path(toy_splits, working_directory):
    (working_directory / "glove.txt").write_text("ada 1 0\nobi 1 0\n")
    spanferry.write(toy_splits[0], data_path := working_directory / "train.conll")
    options = SMALL_MODEL_OPTIONS | {
        "preset": "bilstm-crf",
        "word_vectors": working_directory / "glove.txt",
        "epochs": 1,
    }
    spanferry.train(data_path, working_directory / "first", dev=data_path, **options)
    spanferry.train(
        data_path, working_directory / "second", init=working_directory / "first", **options
    )
    for file in [*working_directory.glob("first/*"), *working_directory.glob("second/*")]:
        assert working_directory.parent.name.encode() not in file.read_bytes()


def test_finetuned_model_omits_encoder_path(finetune_training_result, encoder_directory):
    for file in Path(finetune_training_result.folder).iterdir():
        assert str(Path(encoder_directory).parent).encode() not in file.read_bytes()


@pytest.mark.parametrize("parameter", ["label_map", "word_vectors"])
def test_input_in_model_directory_is_not_overwritten(toy_splits, working_directory, parameter):
    (working_directory / "vocab.txt").write_text("A=B\n")
    with raises_error("output_is_input", OutputError, match=r"vocab\.txt"):
        spanferry.train([toy_splits[0]], ".", **{parameter: "vocab.txt"})


def test_paper_settings_resolve_and_converge(toy_splits, encoder_directory):
    settings = resolve_tagger_settings(paper=True)
    assert (settings.optimizer, settings.learning_rate, settings.max_steps) == ("sgd", 0.1, 200_000)
    assert (settings.hidden, settings.lstm_layers, settings.dropout, settings.clip) == (
        256,
        2,
        0.3,
        5,
    )
    result = spanferry.train(
        [toy_splits[0]], "model", paper=True, encoder=encoder_directory, hidden=16, max_steps=45
    )
    assert len(result.dev_f1_by_epoch) == 8
    assert result.dev_f1 > 0.8


def test_unknown_ranges_and_unplaced_spans_mask_tags():
    unplaced = Unplaced(Span(0, 3, "LOC"), "not_found")
    records = [
        parse_record("[Ada|PER] left Kano", unknown=((9, 13),)),
        parse_record("[Ada|PER] left Kano", unplaced=(unplaced,)),
        parse_record("left Kano", unplaced=(unplaced,)),
    ]
    tags = [example.tags for example in create_tagger_examples(records, "bioes", Diagnostics())]
    assert tags == [("S-PER", "O", None), ("S-PER", None, None)]


@pytest.mark.parametrize("preset", ["fast", "finetune"])
def test_unknown_ranges_are_not_trained_as_outside_tags(toy_splits, encoder_directory, preset):
    def mask_locations(record):
        location_ranges = tuple(
            (span.start, span.end) for span in record.spans if span.label == "LOC"
        )
        person_spans = tuple(span for span in record.spans if span.label != "LOC")
        return replace(record, spans=person_spans, unknown=location_ranges)

    records = [*toy_splits[0][:40], *map(mask_locations, toy_splits[0][40:])]
    options = {"preset": preset, "encoder": encoder_directory, "learning_rate": 5e-3, "epochs": 10}
    result = spanferry.train([records], "model", dev=toy_splits[1], test=toy_splits[2], **options)
    assert result.test.labels["LOC"].recall > 0.8


@pytest.mark.parametrize("fixture_name", ["fast_training_result", "finetune_training_result"])
def test_init_keeps_weights_and_adds_labels(fixture_name, request):
    init_directory = request.getfixturevalue(fixture_name).folder
    date_records = [parse_record(f"[Ada|PER] left [{day}|DATE] .") for day in ("today", "again")]
    result = spanferry.train(
        [date_records], "model", dev=date_records, init=init_directory, epochs=1, learning_rate=1e-6
    )
    assert result.labels == ["DATE", "LOC", "PER"]
    assert get_mentions(Tagger("model")(SENTENCE)) == EXPECTED_MENTIONS
    with raises_error("architecture_mismatch", UsageError, match="`encoder`"):
        spanferry.train([date_records], "other", init=init_directory, encoder="labse")


def test_files_are_combined_and_leaks_are_counted(toy_splits):
    spanferry.write(toy_splits[0][:100], "a.conll")
    spanferry.write(
        [*toy_splits[0][100:], replace(toy_splits[1][0], flags=("misaligned",))], "b.jsonl"
    )
    spanferry.write([*toy_splits[1], *toy_splits[0][:3]], "dev.conll")
    result = run_cli("train a.conll b.jsonl --dev dev.conll -o m --encoder none --epochs 1 --json")
    summary = result.json
    assert summary["sentences"] == 200
    assert any(note.endswith("flagged misaligned: 1") for note in summary["notes"])
    assert "3 of the 43 sentences of dev.conll are also in the training data" in result.stderr
    assert " s left" in result.stderr
    options = SMALL_MODEL_OPTIONS | {"epochs": 1, "drop_leaked": True}
    assert spanferry.train(["a.conll", "b.jsonl"], "m", test="dev.conll", **options).sentences < 180


def test_torch_thread_count_is_restored_after_training(toy_splits):
    thread_count = torch.get_num_threads()
    spanferry.train(
        [toy_splits[1]], "model", epochs=1, threads=thread_count + 1, **SMALL_MODEL_OPTIONS
    )
    assert torch.get_num_threads() == thread_count


def test_killed_run_resumes_and_matches_uninterrupted_run(toy_splits, working_directory):
    spanferry.write(toy_splits[0], "train.conll")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL_MODEL_OPTIONS.items()]
    killed_run = run_cli(
        "train train.conll -o resumed --epochs 3", *flags, setup_code=KILL_AT_STEP_10_CODE
    )
    assert killed_run.exit_status == -signal.SIGKILL
    assert not (working_directory / "resumed").exists()
    [checkpoint_path] = working_directory.glob(".resumed.*")
    shutil.copy(checkpoint_path, checkpoint_path.name.replace("resumed", "reseeded"))
    assert (
        spanferry.train("train.conll", "resumed", epochs=3, **SMALL_MODEL_OPTIONS).resumed_at_step
        == 10
    )
    spanferry.train("train.conll", "uninterrupted", epochs=3, **SMALL_MODEL_OPTIONS)
    assert read_weights("resumed") == read_weights("uninterrupted")
    assert not spanferry.train(
        "train.conll", "reseeded", epochs=3, seed=1, **SMALL_MODEL_OPTIONS
    ).resumed_at_step
    assert not list(working_directory.glob(".*"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("preset", ["fast", "finetune"])
@pytest.mark.gpu
def test_available_gpu_is_selected_by_default(toy_splits, encoder_directory, preset):
    options = {"preset": preset, "encoder": encoder_directory, "learning_rate": 5e-3, "epochs": 8}
    result = spanferry.train([toy_splits[0]], "model", test=toy_splits[2], **options)
    assert (result.device, result.test.f1 > 0.9) == ("cuda", True)


@pytest.mark.parametrize(
    ("options", "error_type", "code", "pattern"),
    [
        ({"preset": "slow"}, UsageError, "invalid_choice", "fast, bilstm-crf, finetune"),
        ({"epochs": 0}, UsageError, "out_of_range", "`epochs`.*got 0"),
        ({"epoch": 3}, UsageError, "unknown_parameter", r"\bepoch\b"),
        ({"preset": "finetune", "hidden": 3}, UsageError, "conflicting_parameters", "`hidden`"),
        ({"dev": "raw.txt"}, InputError, "unlabelled_input", r"raw\.txt"),
        ({"labels": ["ORG"]}, UsageError, "unknown_label", "'ORG'"),
        ({"labels": "per"}, UsageError, "unknown_label", "Did you mean PER"),
        ({"folder": "raw.txt"}, OutputError, "invalid_output_path", r"raw\.txt"),
    ],
)
def test_invalid_arguments_are_rejected_before_training(
    toy_splits, working_directory, options, error_type, code, pattern
):
    (working_directory / "raw.txt").write_text("Ada left for Kano.\n")
    with raises_error(code, error_type, match=pattern):
        spanferry.train([toy_splits[0]], **{"folder": "model"} | options)
    assert [path.name for path in working_directory.iterdir()] == ["raw.txt"]
