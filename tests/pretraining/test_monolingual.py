import gzip
import json
import signal
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers

import spanferry
from spanferry import ReadOptions
from spanferry.core.errors import InputError, OutputError, UsageError
from spanferry.encoder.model import Encoder
from spanferry.pretraining.settings import resolve_pretraining_settings
from spanferry.training.optimizer import OptimizerWrapper
from support.cli import run_cli
from support.errors import raises_error
from support.tiny_models import make_toy_sentences, save_tiny_encoder

pytestmark = pytest.mark.slow

SHORT_RUN_OPTIONS = {"layers": 1, "hidden": 32, "vocabulary": 400, "threads": 1, "max_steps": 2}

KILL_AT_STEP_25_CODE = """
import os, signal
from spanferry.training.checkpoint import Checkpoint

def save_and_kill(self, model, optimizer, best_weights, state):
    if state.step == 25:
        self.save(model, optimizer, best_weights, state)
        os.kill(os.getpid(), signal.SIGKILL)

Checkpoint.save_if_due = save_and_kill
"""


def read_weights(directory):
    return Path(directory, "model.safetensors").read_bytes()


def test_new_encoder_converges_on_toy_language(pretraining_result):
    losses = [epoch["mlm"] for epoch in pretraining_result.held_out_loss]
    assert len(losses) == 6
    assert losses[-1] < losses[0] / 2
    assert pretraining_result.examples + pretraining_result.held_out_examples == len(
        make_toy_sentences()
    )
    fill_mask = transformers.pipeline("fill-mask", pretraining_result.folder)
    assert fill_mask("Ada went to Port <mask> by bus .")[0]["token_str"].strip() == "Harcourt"


@pytest.mark.parametrize("preset", ["fast", "finetune"])
def test_tagger_trains_on_pretrained_encoder(pretraining_result, preset):
    records = make_toy_sentences()
    options = {
        "preset": preset,
        "encoder": pretraining_result.folder,
        "learning_rate": 5e-3,
        "epochs": 6,
    }
    training_result = spanferry.train([records[:150]], "tagger", test=records[200:240], **options)
    assert training_result.test.f1 > 0.9


def test_int8_encoder_matches_transformers(pretraining_result):
    words = ["Ngozi", "n'Abụja", "हिन्दी", unicodedata.normalize("NFD", "Ọ̀yọ́"), "."]
    encoder = Encoder(pretraining_result.folder)
    subwords = encoder.tokenize_words(words)
    encoding = transformers.AutoTokenizer.from_pretrained(pretraining_result.folder)(
        " ".join(words)
    )
    assert (encoding.input_ids[1:-1], subwords.unknown_word_count) == (subwords.ids.tolist(), 0)
    model = transformers.AutoModel.from_pretrained(pretraining_result.folder)
    expected_vectors = model(torch.tensor([encoding.input_ids])).last_hidden_state[0, 1:-1]
    int8_vectors = torch.from_numpy(encoder.encode([subwords.ids], 2)[0])
    assert torch.cosine_similarity(int8_vectors, expected_vectors).min() > 0.99


def test_killed_run_resumes_and_matches_uninterrupted_run():
    options = {"layers": 1, "hidden": 32, "epochs": 2, "dropout": 0.1, "threads": 1}
    flags = [f"--{name}={value}" for name, value in options.items()]
    killed_run = run_cli("pretrain toy.txt -o a", *flags, setup_code=KILL_AT_STEP_25_CODE)
    assert killed_run.exit_status == -signal.SIGKILL
    assert not Path("a").exists()
    resumed, uninterrupted = (spanferry.pretrain("toy.txt", name, **options) for name in "ab")
    assert (resumed.resumed_at_step, uninterrupted.resumed_at_step) == (25, None)
    assert resumed.held_out_loss == uninterrupted.held_out_loss
    assert read_weights("a") == read_weights("b")
    assert not list(Path().glob(".*"))


def test_completed_run_is_repeated_only_after_a_change(monkeypatch, caplog):
    first_result = spanferry.pretrain("toy.txt", "model", **SHORT_RUN_OPTIONS)
    original_weights = read_weights("model")
    with monkeypatch.context() as patch:
        patch.setattr(OptimizerWrapper, "step", lambda *_: pytest.fail("trained again"))
        assert (
            spanferry.pretrain("toy.txt", "model", **SHORT_RUN_OPTIONS).held_out_loss
            == first_result.held_out_loss
        )
    Path("model/model.safetensors").write_bytes(original_weights[:100])
    with raises_error("output_conflict", OutputError, match=r"model\.safetensors"):
        spanferry.pretrain("toy.txt", "model", **SHORT_RUN_OPTIONS)
    Path("model/model.safetensors").unlink()
    spanferry.pretrain("toy.txt", "model", **SHORT_RUN_OPTIONS)
    assert read_weights("model") == original_weights
    spanferry.pretrain("toy.txt", "model", seed=1, **SHORT_RUN_OPTIONS)
    assert read_weights("model") != original_weights
    assert "encoder of another run" in caplog.text


def test_weights_are_independent_of_file_format_and_encoding():
    lines = [f"Ọ gara {record.text}" for record in make_toy_sentences()[:60]]
    content_by_filename = {
        "clean.txt": "\n".join(lines).encode(),
        "notepad.txt": "\r\n\r\n".join(lines).encode("utf-16"),
        "nfd.txt.gz": gzip.compress(unicodedata.normalize("NFD", "\n".join(lines)).encode()),
        "numbered.txt": "".join(
            f"{line_number}\t{line}\n" for line_number, line in enumerate(lines, 1)
        ).encode(),
        "pairs.tsv": "".join(f"She went out .\t{line}\n" for line in lines).encode(),
    }
    for name, content in content_by_filename.items():
        Path(name).write_bytes(content)
        reading = ReadOptions(sides=("2",) if name == "pairs.tsv" else ())
        spanferry.pretrain(name, f"{name}.model", reading=reading, **SHORT_RUN_OPTIONS)
    assert len({read_weights(f"{name}.model") for name in content_by_filename}) == 1


def test_long_line_is_split_without_dropping_subwords():
    lines = [record.text for record in make_toy_sentences()[:100]]
    Path("long.txt").write_text(" ".join(lines) + "\n" + " ".join(reversed(lines)))
    result = spanferry.pretrain("long.txt", "model", **SHORT_RUN_OPTIONS)
    subwords = Encoder("model").tokenize_words(" ".join(lines).split()).ids
    assert (result.subwords, result.examples) == (len(subwords), len(subwords) // 254 + 1)


def test_excluded_sentences_do_not_train_the_tokenizer():
    test_records = [spanferry.Record("zzqzzq  ZZQZZQ zzqzzq zzqzzq zzqzzq!")]
    with Path("toy.txt").open("a") as file:
        file.write("zzqzzq zzqzzq zzqzzq zzqzzq zzqzzq .\n" * 9)
    options = SHORT_RUN_OPTIONS | {"vocabulary": 700}
    result = spanferry.pretrain("toy.txt", "without", exclude=[test_records], **options)
    spanferry.pretrain("toy.txt", "with", **options)
    assert result.notes == ["records skipped because they occur in the excluded set: 9"]
    assert "zzq" in Path("with/tokenizer.json").read_text()
    assert "zzq" not in Path("without/tokenizer.json").read_text()


def test_exclusion_matches_within_paragraphs_and_either_pair_side():
    Path("news.txt").write_text(
        "It rained. The judge sang in Lagos today.\nIt rained. Ada left.\nObi came.\nAda came."
    )
    Path("test.tsv").write_text("The judge sang in Lagos today.\tEl juez cantó.\n", "utf-8")
    Path("dev.txt").write_text("It rained.\n")
    result = spanferry.pretrain(
        "news.txt", "model", exclude=["test.tsv", "dev.txt"], **SHORT_RUN_OPTIONS
    )
    assert result.notes == [
        "records skipped because they occur in test.tsv: 1",
        "the text contains no sentence of dev.txt",
    ]


def test_output_directory_contains_no_absolute_path(pretraining_result, tmp_path):
    options = {"encoder": pretraining_result.folder, "exclude": tmp_path / "es.txt", "epochs": 0}
    spanferry.pretrain(tmp_path / "toy.txt", tmp_path / "continued", **options)
    assert "toy.txt" in Path("continued/README.md").read_text()
    assert not [file for file in Path("continued").iterdir() if b"pytest-" in file.read_bytes()]


@pytest.mark.parametrize("family", ["bert", "distilbert"])
def test_headless_encoder_trains_and_keeps_unused_embeddings(family):
    base_directory = save_tiny_encoder(
        Path("start"), family, **{"hidden_dim": 64} if family != "bert" else {}
    )
    options = {
        "encoder": base_directory,
        "layers": 1,
        "learning_rate": 5e-3,
        "epochs": 2,
        "threads": 1,
    }
    result = spanferry.pretrain("toy.txt", "continued", **options)
    assert result.held_out_loss[-1]["mlm"] < 0.9 * result.held_out_loss[0]["mlm"]
    assert Encoder("continued").manifest.layer_count == 1
    weight_key = "embeddings.word_embeddings.weight"
    original_embeddings = safetensors.numpy.load_file(base_directory / "model.safetensors")[
        weight_key
    ]
    trained_embeddings = safetensors.numpy.load_file("continued/model.safetensors")[
        f"{family}.{weight_key}"
    ]
    id_by_token = json.loads((base_directory / "tokenizer.json").read_text())["model"]["vocab"]
    is_changed = (original_embeddings != trained_embeddings).any(axis=1)
    assert is_changed[id_by_token["Lagos"]]
    assert not is_changed[id_by_token["##q"]]


def test_new_head_loss_is_below_uniform_for_large_embedding_norms():
    model = transformers.AutoModel.from_pretrained(save_tiny_encoder(Path("start")))
    model.get_input_embeddings().weight.data *= 50
    model.save_pretrained("start")
    result = spanferry.pretrain("toy.txt", "continued", encoder="start", epochs=0)
    assert result.held_out_loss[0]["mlm"] < np.log(model.config.vocab_size)


def test_continued_pretraining_starts_at_previous_final_loss(pretraining_result):
    result = spanferry.pretrain(
        "toy.txt",
        "continued",
        encoder=pretraining_result.folder,
        full=True,
        mask_share=0.25,
        epochs=0,
    )
    assert np.isclose(result.held_out_loss[0]["mlm"], pretraining_result.held_out_loss[-1]["mlm"])


@pytest.mark.model
def test_hub_model_keeps_its_masked_lm_head():
    name, sentence = "distilbert/distilbert-base-uncased", "The capital of France is [MASK]."
    result = spanferry.pretrain("en.txt", "continued", encoder=name, max_steps=1, batch_size=4)
    assert result.trained_weights < 45_000_000  # of 67 million; unused embeddings are excluded
    original_prediction, trained_prediction = (
        transformers.pipeline("fill-mask", model_name)(sentence)[0]
        for model_name in (name, "continued")
    )
    assert trained_prediction["token"] == original_prediction["token"]
    assert trained_prediction["score"] != original_prediction["score"]
    assert trained_prediction["score"] == pytest.approx(original_prediction["score"], rel=0.5)


def test_paper_settings_resolve_and_train():
    settings = resolve_pretraining_settings(parallel=False, paper=True)
    assert (settings.learning_rate, settings.epochs, settings.batch_size) == (1e-4, 5, 16)
    assert spanferry.pretrain("toy.txt", "model", paper=True, **SHORT_RUN_OPTIONS).steps == 2


@pytest.mark.parametrize(
    ("options", "code", "pattern"),
    [
        ({"hidden": 100}, "invalid_value", "`hidden`.*32"),
        ({"hidden": 320_000}, "out_of_range", "`hidden`.*2,048"),
        ({"vocabulary": 100}, "out_of_range", "`vocabulary`.*261"),
        ({"learning_rate": float("nan")}, "out_of_range", "`learning_rate`.*nan"),
        ({"mask_share": 15}, "out_of_range", "`mask_share`.*15"),
        ({"epochs": "two"}, "invalid_type", "epochs"),
        ({"depth": 2}, "unknown_parameter", "depth"),
        ({"layer": 2}, "conflicting_parameters", "`layer`.*parallel"),
        ({"encoder": "labse", "hidden": 64}, "conflicting_parameters", "`hidden`.*new encoder"),
        ({"links": "es.txt"}, "missing_parameter", "`links`.*`target`"),
    ],
)
def test_invalid_settings_are_rejected(options, code, pattern):
    with raises_error(code, UsageError, match=pattern):
        spanferry.pretrain("toy.txt", "model", **options)


@pytest.mark.parametrize("text", ["", " \n\n", "Ada went .\n", "Ada went .\nADA WENT .\n"])
def test_insufficient_text_is_rejected(text):
    Path("little.txt").write_text(text)
    with raises_error("insufficient_training_data", InputError, match=r"little\.txt"):
        spanferry.pretrain("little.txt", "model", **SHORT_RUN_OPTIONS)
    assert not Path("model").exists()


def test_user_files_and_inputs_are_not_overwritten(pretraining_result):
    Path("mine").mkdir()
    Path("mine/config.json").write_text("{}")
    with raises_error("output_conflict", OutputError, match=r"config\.json"):
        spanferry.pretrain("toy.txt", "mine", **SHORT_RUN_OPTIONS)
    with raises_error("output_is_input", OutputError):
        spanferry.pretrain("toy.txt", pretraining_result.folder, encoder=pretraining_result.folder)
