import pytest

import spanferry
from support.tiny_models import make_toy_sentences, save_tiny_encoder


@pytest.fixture(autouse=True)
def change_directory(working_directory):
    """Run every test in its own temporary directory."""


@pytest.fixture(scope="package")
def encoder_directory(tmp_path_factory):
    return save_tiny_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="package")
def toy_splits():
    """Training, dev and test records."""
    records = make_toy_sentences()
    return records[:200], records[200:240], records[240:280]


@pytest.fixture(scope="package")
def fast_training_result(tmp_path_factory, encoder_directory, toy_splits):
    """The result of training the default preset on the tiny encoder."""
    directory = tmp_path_factory.mktemp("fast") / "model"
    return spanferry.train(
        [toy_splits[0]],
        directory,
        dev=toy_splits[1],
        test=toy_splits[2],
        encoder=encoder_directory,
        epochs=8,
    )


@pytest.fixture(scope="package")
def finetune_training_result(tmp_path_factory, encoder_directory, toy_splits):
    directory = tmp_path_factory.mktemp("finetuned") / "model"
    options = {
        "preset": "finetune",
        "encoder": encoder_directory,
        "learning_rate": 5e-3,
        "epochs": 8,
    }
    return spanferry.train(
        [toy_splits[0]], directory, dev=toy_splits[1], test=toy_splits[2], **options
    )
