from spanferry.tagger.storage import WEIGHT_KEY_MAP
from spanferry.training.weight_keys import convert_from_stored_keys, convert_to_stored_keys


def test_tagger_weights_keep_their_stored_keys():
    weights = {
        "lstm_layers.0.forward_lstm.weight_ih_l0": 1,
        "char_lstm.backward_lstm.bias_hh_l0": 2,
        "role_crf.transitions": 3,
        "encoder_std": 4,
    }
    stored_weights = convert_to_stored_keys(weights, WEIGHT_KEY_MAP)
    assert stored_weights == {
        "layers.0.ahead.weight_ih_l0": 1,
        "speller.behind.bias_hh_l0": 2,
        "role_crf.moves": 3,
        "spread": 4,
    }
    assert convert_from_stored_keys(stored_weights, WEIGHT_KEY_MAP) == weights


def test_tagger_key_map_is_invertible():
    assert len({*WEIGHT_KEY_MAP, *WEIGHT_KEY_MAP.values()}) == 2 * len(WEIGHT_KEY_MAP)
