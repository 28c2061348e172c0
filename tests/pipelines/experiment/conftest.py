"""Fixtures for experiments: toy data, a tiny encoder and a small recipe."""

import pytest

import spanferry
from support.tiny_models import make_toy_sentences, save_tiny_encoder

RECIPE = """
title = "Toy"

[data]
all = { read = "toy.conll" }
test = { mix = "all", take = 30 }
dev = { mix = "all", skip = 30, take = 10 }
pool = { mix = "all", skip = 40, take = 40 }

[settings]
encoder = "none"
hidden = 8
word_size = 8
char_size = 4
char_hidden = 4
epochs = 1

[grid]
dev = "dev"
test = "test"

[train.toy]
data = "pool"
"""


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return save_tiny_encoder(tmp_path_factory.mktemp("experiment") / "tiny-for-experiments")


@pytest.fixture
def recipe_path(tmp_path):
    spanferry.write(make_toy_sentences()[:120], tmp_path / "toy.conll")
    path = tmp_path / "toy.toml"
    path.write_text(RECIPE, encoding="utf-8")
    return path


@pytest.fixture
def run_experiment(recipe_path):
    def run_recipe(*changes, directory_name="out"):
        output_directory = recipe_path.parent / directory_name
        return spanferry.experiment(recipe_path, output_directory, changes=changes, threads=1)

    return run_recipe
