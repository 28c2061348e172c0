"""Regression tests for inputs found by fuzzing. Each must give a result or a SpanferryError."""

import pytest

import spanferry
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError
from spanferry.datasets.tree_events import read_tree_events
from spanferry.tagger.training.word_vectors import read_word_vectors
from support.errors import raises_error

OVERSIZED_INTEGER = "9" * 5000  # more digits than `int` accepts
SUBJECT_ROW = "1\tAda\tAda\tPROPN\t_\t_\t2\tnsubj\t_\t_\n"


@pytest.mark.parametrize(
    ("content", "message_pattern"),
    [
        (SUBJECT_ROW + "2\t\tleave\tVERB\t_\t_\t0\troot\t_\t_\n", "empty"),
        ("1\tAda\tAda\tPROPN\t_\t_\t0\tI-X\t_\t_\n\n" + SUBJECT_ROW, "columns"),
    ],
)
def test_incomplete_tree_is_rejected(tmp_path, content, message_pattern):
    (path := tmp_path / "in.conllu").write_text(content)
    with raises_error("invalid_tree", InputError, match=message_pattern):
        list(read_tree_events(path))


def test_propbank_writer_ignores_invalid_tree(tmp_path):
    (path := tmp_path / "in.conllu").write_text(SUBJECT_ROW)
    options = spanferry.WriteOptions(format="propbank")
    spanferry.write(spanferry.read(path), tmp_path / "out.conllu", options)
    assert [record.text for record in spanferry.read(tmp_path / "out.conllu")] == ["Ada"]


def test_word_vectors_with_oversized_dimension_are_rejected(tmp_path):
    (path := tmp_path / "in.vec").write_text(f"2 {OVERSIZED_INTEGER}\na 1 2\n")
    with raises_error("invalid_word_vectors", InputError):
        read_word_vectors(path, (), Diagnostics())


def test_recipe_with_oversized_integer_is_rejected(tmp_path):
    (path := tmp_path / "recipe.toml").write_text(f"grid.seeds = [{OVERSIZED_INTEGER}]")
    with raises_error("invalid_toml", InputError):
        spanferry.experiment(path)
