from pathlib import Path

import pytest
import safetensors.numpy

import spanferry
from spanferry import Aligner
from spanferry.core.errors import InputError, UsageError
from spanferry.pretraining.settings import resolve_pretraining_settings
from spanferry.training.checkpoint import Checkpoint
from support.errors import raises_error

pytestmark = pytest.mark.slow

PARALLEL_OPTIONS = {"target": "es.txt", "threads": 1}
WORD_TRANSLATIONS = {
    ("teacher", "maestra"),
    ("doctor", "médico"),
    ("young", "joven"),
    ("brother", "hermano"),
    ("judge", "juez"),
    ("bread", "pan"),
    ("white", "blanca"),
    ("house", "casa"),
    ("today", "hoy"),
    ("yesterday", "ayer"),
    ("winter", "invierno"),
    ("London", "Londres"),
    ("Greece", "Grecia"),
    ("Sweden", "Suecia"),
}


def read_tokenized_pairs():
    sides = (Path(name).read_text("utf-8").splitlines() for name in ("en.txt", "es.txt"))
    return [
        (source_line.split(), target_line.split())
        for source_line, target_line in zip(*sides, strict=True)
    ]


def compute_gold_links(source_words, target_words):
    return {
        (source_index, target_index)
        for source_index, source_word in enumerate(source_words)
        for target_index, target_word in enumerate(target_words)
        if (source_word, target_word) in WORD_TRANSLATIONS
    }


def write_gold_links(base):
    lines = (
        " ".join(
            f"{source_index + base}-{target_index + base}"
            for source_index, target_index in compute_gold_links(*pair)
        )
        for pair in read_tokenized_pairs()
    )
    Path("gold.links").write_text("".join(f"{line}\n" for line in lines))


def compute_link_recall(encoder):
    """Return the recall of the WORD_TRANSLATIONS links when aligning with `encoder`."""
    pairs = read_tokenized_pairs()[:60]
    predicted_links = Aligner(encoder, rule="argmax").align(pairs)
    gold_links = [compute_gold_links(*pair) for pair in pairs]
    return sum(
        len(expected_links & {*links})
        for expected_links, links in zip(gold_links, predicted_links, strict=True)
    ) / sum(map(len, gold_links))


def read_weights(directory):
    stored_weights = safetensors.numpy.load_file(Path(directory, "model.safetensors"))
    return {name.removeprefix("roberta."): values for name, values in stored_weights.items()}


def test_gold_links_improve_recall(bilingual_encoder):
    write_gold_links(base=1)
    options = {"links": "gold.links", "links_base": 1, "learning_rate": 1e-3, "epochs": 2}
    result = spanferry.pretrain(
        "en.txt", "tuned", encoder=bilingual_encoder, **options, **PARALLEL_OPTIONS
    )
    assert list(result.held_out_loss[0]) == ["so"]
    assert compute_link_recall(bilingual_encoder) < 0.4
    assert compute_link_recall("tuned") > 0.9


def test_self_training_improves_recall_without_gold_links(bilingual_encoder):
    options = {"encoder": bilingual_encoder, "learning_rate": 1e-3, "epochs": 3}
    result = spanferry.pretrain("en.txt", "tuned", **options, **PARALLEL_OPTIONS)
    initial_losses, final_losses = result.held_out_loss[0], result.held_out_loss[-1]
    assert sorted(initial_losses) == ["mlm", "psi", "so", "tlm"]
    assert all(final_losses[name] < initial_losses[name] for name in ("mlm", "so", "tlm"))
    assert compute_link_recall("tuned") > 1.5 * compute_link_recall(bilingual_encoder)
    source = spanferry.Record("The judge sang in London .", spans=(spanferry.Span(18, 24, "LOC"),))
    projector = spanferry.Projector("links", encoder="tuned")
    [projected] = projector.project([(source, "El juez cantó en Londres .")])
    assert [projected.text[span.start : span.end] for span in projected.spans] == ["Londres"]


def test_tuned_layer_is_stored_and_higher_layers_are_unchanged(bilingual_encoder):
    result = spanferry.pretrain(
        "en.txt", "tuned", encoder=bilingual_encoder, layer=1, max_steps=4, **PARALLEL_OPTIONS
    )
    assert result.trained_layers == 1
    assert (Aligner(bilingual_encoder).layer, Aligner("tuned").layer) == (2, 1)
    assert Aligner("tuned", for_spans=True).layer == 1
    original_weights, tuned_weights = read_weights(bilingual_encoder), read_weights("tuned")
    weight_names = [f"encoder.layer.{layer_index}.output.dense.weight" for layer_index in range(3)]
    assert [(original_weights[name] == tuned_weights[name]).all() for name in weight_names] == [
        False,
        True,
        True,
    ]


def test_paper_settings_train_both_stages(bilingual_encoder):
    parallel_settings, gold_settings = (
        resolve_pretraining_settings(parallel=True, gold=gold, paper=True) for gold in (False, True)
    )
    assert (
        parallel_settings.learning_rate,
        parallel_settings.epochs,
        parallel_settings.accumulate,
    ) == (2e-5, 1, 4)
    assert (gold_settings.learning_rate, gold_settings.epochs, gold_settings.objectives) == (
        1e-4,
        5,
        ("so",),
    )
    write_gold_links(base=0)
    options = PARALLEL_OPTIONS | {"paper": True, "max_steps": 3}
    parallel_result = spanferry.pretrain("en.txt", "one", encoder=bilingual_encoder, **options)
    gold_result = spanferry.pretrain(
        "en.txt", "two", encoder="one", links="gold.links", links_base=0, **options
    )
    assert (parallel_result.trained_layers, sorted(parallel_result.held_out_loss[1])) == (
        3,
        ["mlm", "psi", "so", "tlm"],
    )
    assert gold_result.held_out_loss[1]["so"] < gold_result.held_out_loss[0]["so"] < 0


def test_resumed_run_matches_uninterrupted_run(bilingual_encoder, monkeypatch):
    def save_and_interrupt(self, model, optimizer, best_weights, state):
        if state.step == 3:
            self.save(model, optimizer, best_weights, state)
            raise KeyboardInterrupt

    options = PARALLEL_OPTIONS | {"encoder": bilingual_encoder, "max_steps": 6}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save_if_due", save_and_interrupt)
        spanferry.pretrain("en.txt", "a", **options)
    resumed, uninterrupted = (spanferry.pretrain("en.txt", name, **options) for name in "ab")
    assert (resumed.resumed_at_step, resumed.held_out_loss) == (3, uninterrupted.held_out_loss)
    assert Path("a/model.safetensors").read_bytes() == Path("b/model.safetensors").read_bytes()


def test_parallel_file_skips_empty_and_overlong_pairs(bilingual_encoder, caplog):
    lines = [
        f"{' '.join(source_words)} ||| {' '.join(target_words)}"
        for source_words, target_words in read_tokenized_pairs()[:20]
    ]
    lines[4:4] = ["The judge sang . ||| ", f"{'The judge sang . ' * 40}||| El juez cantó ."]
    Path("pairs.txt").write_text("\n".join(lines), encoding="utf-8")
    result = spanferry.pretrain(
        "pairs.txt", "tuned", encoder=bilingual_encoder, objectives="tlm,psi"
    )
    assert result.examples + result.held_out_examples == 20
    assert "pairs.txt has two sides" in caplog.text
    assert sorted(result.held_out_loss[0]) == ["psi", "tlm"]
    assert result.notes[-2:] == [
        "pairs skipped because a side is empty: 1",
        "pairs skipped because a side has over 126 subwords: 1 (first at pairs.txt:6)",
    ]


def test_invalid_links_and_layers_are_rejected(bilingual_encoder):
    def tune_encoder(**options):
        spanferry.pretrain(
            "en.txt", "tuned", encoder=bilingual_encoder, **options, **PARALLEL_OPTIONS
        )

    Path("gold.links").write_text("0-0\n" * 199)
    with raises_error("record_count_mismatch", InputError, match="199 .* 200 "):
        tune_encoder(links="gold.links")
    Path("gold.links").write_text("0-0\n" * 199 + "0-70\n")
    with raises_error("link_out_of_range", InputError, match=r"gold\.links:200: .* 1 and 71"):
        tune_encoder(links="gold.links")
    Path("gold.links").write_text("\n" * 200)
    with raises_error("empty_input", InputError, match=r"gold\.links"):
        tune_encoder(links="gold.links")
    with raises_error("conflicting_parameters", UsageError, match="'so'"):
        tune_encoder(links="gold.links", objectives="mlm")
    with raises_error("out_of_range", UsageError, match="`layer` .* 3"):
        tune_encoder(layer=4)
    with raises_error("out_of_range", UsageError, match="`layers` .* 3"):
        tune_encoder(layers=4)
    assert not Path("tuned").exists()
