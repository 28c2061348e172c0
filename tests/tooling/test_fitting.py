"""The script that fits the span scorer runs on toy data."""

import pytest
from safetensors.numpy import load_file

from spanferry.projection.scorer import DEFAULT_WEIGHTS_PATH

pytestmark = pytest.mark.model


def test_fitted_weights_have_the_shipped_names_and_shapes(run_script, data_directory, tmp_path):
    shipped_bytes, output_path = DEFAULT_WEIGHTS_PATH.read_bytes(), tmp_path / "scorer.safetensors"
    run_script("fitting/fit.py", "--data", data_directory, "--output", output_path)
    actual, expected = (
        {name: weights.shape for name, weights in load_file(path).items()}
        for path in (output_path, DEFAULT_WEIGHTS_PATH)
    )
    assert actual == expected
    assert DEFAULT_WEIGHTS_PATH.read_bytes() == shipped_bytes


def test_cross_validation_prints_each_corpus_family(run_script, data_directory):
    output = run_script("fitting/fit.py", "--data", data_directory, "--folds=2", "--networks=1")
    families = {line.split()[0] for line in output.splitlines()}
    assert families == {"pud", "xquad", "dialect", "atis", "links"}
