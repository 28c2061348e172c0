from contextlib import closing

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from spanferry.align.similarity import compute_encoder_similarity
from spanferry.encoder.subwords import Subwords
from spanferry.pretraining.examples import ExampleStore, PretrainingExample
from spanferry.pretraining.link_loss import assign_predicted_links, compute_link_loss
from spanferry.pretraining.model_factory import EncoderFactory
from spanferry.pretraining.network import PretrainingNetwork
from spanferry.pretraining.objectives import PretrainingObjectives, sample_mask_positions
from spanferry.pretraining.settings import resolve_pretraining_settings
from support.tiny_models import save_tiny_encoder


@given(st.lists(st.booleans(), min_size=1).filter(any), st.floats(0.01, 0.99), st.integers(0, 99))
def test_mask_is_nonempty_subset_of_text_positions(text_mask, probability, seed):
    prediction_mask = sample_mask_positions(
        np.array([text_mask]), probability, np.random.default_rng(seed)
    )[0]
    assert prediction_mask.any()
    assert not prediction_mask[np.logical_not(text_mask)].any()


@given(texts=st.lists(st.sampled_from([*"abcdefgh", "A", " a"]), min_size=1, max_size=80))
def test_training_and_held_out_texts_are_disjoint(tmp_path_factory, texts):
    with closing(ExampleStore(tmp_path_factory.getbasetemp(), 100)) as examples:
        for index, text in enumerate(texts):
            examples.add_example(PretrainingExample(([index],)), text)
        splits = [
            [examples[example_index].subword_ids[0][0] for example_index in split]
            for split in examples.split_indices(3)
        ]
    training_texts, held_out_texts = (
        {texts[index].strip().lower() for index in split} for split in splits
    )
    assert held_out_texts
    assert training_texts.isdisjoint(held_out_texts)
    assert training_texts | held_out_texts == {text.strip().lower() for text in texts}


def test_link_loss_matches_aligner_similarity():
    source, target = np.random.default_rng(0).normal(1, 1, (2, 3, 16)).astype(np.float32)
    subwords = Subwords(np.arange(3), np.ones(3, int), 0)
    similarity = compute_encoder_similarity((subwords, subwords), source, target, source)
    example = PretrainingExample(([0, 1, 2],) * 2, ([1, 1, 1],) * 2, [(0, 2), (1, 0)])
    link_probabilities = [
        similarity.forward[0, 2],
        similarity.forward[1, 0],
        similarity.backward[0, 2],
        similarity.backward[1, 0],
    ]
    loss = compute_link_loss(
        example, torch.from_numpy(source), torch.from_numpy(target), published=False
    )
    assert loss.item() == pytest.approx(-np.log(link_probabilities).mean(), rel=1e-4)


def test_published_mode_predicts_expected_links_and_loss():
    source, target = 5 * torch.eye(4)[:3], 5 * torch.eye(4)[[2, 0]]
    example = assign_predicted_links(
        PretrainingExample(([7, 8, 9], [7, 8]), ([2, 1], [1, 1])), source, target
    )
    assert example.links == [(0, 1), (1, 0)]
    # The second source subword matches nothing, so half of its attention falls on its word's link.
    assert compute_link_loss(example, source, target, published=True).item() == pytest.approx(
        -2.5 / 3 - 1
    )


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "xlm-roberta"])
def test_packed_sequences_match_unpacked_transformers_output(tmp_path, family):
    encoder_directory = save_tiny_encoder(tmp_path / "encoder", family)
    reference_model = transformers.AutoModelForMaskedLM.from_pretrained(encoder_directory)
    reference_model.save_pretrained(encoder_directory)
    factory = EncoderFactory(
        resolve_pretraining_settings(parallel=False, encoder=encoder_directory), ()
    )
    is_used = np.arange(factory.config.vocab_size) % 3 == 0
    network, rng = factory.create_network(is_used), np.random.default_rng(0)
    network.eval()
    sequences = [rng.choice(np.flatnonzero(is_used)[2:], size) for size in (50, 3, 60, 41, 50)]
    prediction_mask = np.zeros((5, 60), bool)
    prediction_mask[:, 2] = True
    states, logits = network(sequences, prediction_mask)
    for index, ids in enumerate(sequences):
        expected = reference_model(torch.tensor(ids[None]), output_hidden_states=True)
        assert torch.allclose(states[2][index, : len(ids)], expected.hidden_states[2][0], atol=1e-4)
        assert torch.allclose(
            logits[index], expected.logits[0, 2, network.embeddings.ids], atol=1e-4
        )


def test_concatenated_inputs_have_expected_masks_and_negative_pairs(bilingual_encoder, monkeypatch):
    settings = resolve_pretraining_settings(parallel=True, encoder=bilingual_encoder)
    factory = EncoderFactory(settings, ())
    network = factory.create_network(np.ones(factory.config.vocab_size, int))
    forward_calls, original_forward = [], PretrainingNetwork.forward
    monkeypatch.setattr(
        PretrainingNetwork,
        "forward",
        lambda *arguments: forward_calls.append(arguments[1:]) or original_forward(*arguments),
    )
    batch = [PretrainingExample(([10 + index] * 40, [110 + index] * 40)) for index in range(60)]
    pair_labels = []
    monkeypatch.setattr(
        torch.nn.functional,
        "binary_cross_entropy_with_logits",
        lambda logits, labels: pair_labels.extend(labels.tolist()),
    )
    PretrainingObjectives(network, settings, [2]).compute_concatenated_losses(
        batch, np.random.default_rng(0)
    )
    input_ids, prediction_mask = np.array(forward_calls[0][0]), forward_calls[0][1]
    assert (input_ids[:, [0, 41, 82]] == [0, 2, 2]).all()
    assert prediction_mask.sum() / (60 * 80) == pytest.approx(0.15, abs=0.02)
    mask_id = factory.sequence_tokenizer.tokenizer.mask_token_id
    assert (input_ids[prediction_mask] == mask_id).mean() == pytest.approx(0.8, abs=0.05)
    assert (input_ids[~prediction_mask] != mask_id).all()
    id_differences = np.median(input_ids[:, 1:41], axis=1) - np.median(input_ids[:, 42:82], axis=1)
    assert pair_labels == (abs(id_differences) == 100).tolist()
    assert sum(pair_labels) == 30
    assert {100, -100} < set(id_differences)
