"""Each benchmark script runs on toy data. The metrics that it prints are not checked.

Parts that need another model, or that repeat a tested part with other data, are only type-checked.
"""

import shlex
import shutil
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.model

# Script name: (options, parts).
BENCHMARKS = {
    "projection": ("", "accuracy align confidence pairs xquad"),
    "event_projection": ("", "accuracy peer review"),
    "extraction": ("--seeds 1", "accuracy cost"),
    "lexicon": ("--seeds 1 --entries 50", "build accuracy speed"),
    "review": ("--records 50 --answers 3", "curve speed"),
    "report": ("--sentences 20", "worldwide speed"),
    "tagging": ("--seeds 1", "gold"),
    "pretraining": ("--seeds 1", "encoder untuned"),
    "translation": ("--set wnut17 --strategy align", "apertium"),
    "commands": ("--usual 5 --only check", "files"),
}


@pytest.fixture
def work_directory(tmp_path):
    """A work directory in which the peers appear installed, so that none is downloaded."""
    bin_directory = tmp_path / "work/peers/bin"
    bin_directory.mkdir(parents=True)
    command = shlex.join([sys.executable, "-S", str(Path(__file__).parent / "stubs/aligner.py")])
    for name in ("awesome-align", "eflomal-align", "python"):
        (bin_directory / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (bin_directory / name).chmod(0o755)
    return tmp_path / "work"


@pytest.mark.parametrize("name", BENCHMARKS)
def test_benchmark_prints_each_part(run_script, data_directory, work_directory, name):
    options, parts = (text.split() for text in BENCHMARKS[name])
    directories = "--data", data_directory, "--work", work_directory
    output = run_script(f"benchmarks/{name}.py", *directories, *options, *parts)
    sections = [section.split(maxsplit=1) for section in output.split("\n## ")[1:]]
    assert [title for title, _body in sections] == parts


def test_robustness_benchmark_scores_each_set(run_script, data_directory, tmp_path):
    # These sets are not in `data_directory`, as other parts would load the encoder for each.
    report_directory = shutil.copytree(data_directory, tmp_path / "data") / "projection/report"
    for name in ("europarl-de", "multiner-si", "pud-zh", "xsid-kk"):
        shutil.copytree(report_directory / "europarl-es", report_directory / name)
    output = run_script("benchmarks/projection.py", "--data", "data", "unknown", "documents")
    assert "| xsid-kk, enciphered |" in output and "| pud-zh |" in output


def test_file_benchmark_times_each_tool(run_script, data_directory):
    output = run_script("benchmarks/files.py", "--data", data_directory, "--tokens=1", "--runs=1")
    assert (output.count("| score |"), output.count("| convert |")) == (4, 2)
