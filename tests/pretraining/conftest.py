from pathlib import Path

import pytest

import spanferry
from support.parallel_corpus import make_parallel_corpus
from support.tiny_models import make_toy_sentences

TINY_ENCODER_OPTIONS = {"layers": 2, "hidden": 64, "vocabulary": 700, "threads": 1}


@pytest.fixture(autouse=True)
def text_files(tmp_path, monkeypatch):
    """Write toy.txt (monolingual) and en.txt and es.txt (200 pairs) to a temporary directory."""
    monkeypatch.chdir(tmp_path)
    write_lines("toy.txt", (record.text for record in make_toy_sentences()))
    for name, side in zip(
        ("en.txt", "es.txt"), zip(*make_parallel_corpus(200), strict=True), strict=True
    ):
        write_lines(name, (record.text.replace(".", " .") for record in side))


def write_lines(path, lines):
    Path(path).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


@pytest.fixture(scope="package")
def pretraining_result(tmp_path_factory):
    """The result of pretraining a new encoder on the toy language."""
    directory = tmp_path_factory.mktemp("pretrained")
    write_lines(directory / "toy.txt", (record.text for record in make_toy_sentences()))
    return spanferry.pretrain(
        directory / "toy.txt", directory / "model", epochs=5, batch_size=8, **TINY_ENCODER_OPTIONS
    )


@pytest.fixture(scope="package")
def bilingual_encoder(tmp_path_factory):
    """The directory of an untrained three-layer encoder with an English and Spanish tokenizer."""
    directory = tmp_path_factory.mktemp("bilingual")
    write_lines(
        directory / "both.txt", (side.text for pair in make_parallel_corpus(200) for side in pair)
    )
    options = TINY_ENCODER_OPTIONS | {"layers": 3, "hidden": 128, "epochs": 0}
    return spanferry.pretrain(directory / "both.txt", directory / "model", **options).folder
