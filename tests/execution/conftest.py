"""Fixtures for running each sharded command on a small corpus."""

import shutil
from functools import partial

import pytest

import spanferry
from spanferry.execution.cache_directory import get_cache_directory
from spanferry.execution.shards.job import split_into_shards
from spanferry.lexicon.entries import APPROVED, LexiconRow
from spanferry.tagger.api import tag as tag_api
from spanferry.translation import api as translation_api
from support.parallel_corpus import make_parallel_corpus
from support.tiny_models import save_tiny_encoder

SHARD_SIZE = 20
UNLABELLED_OPTIONS = spanferry.WriteOptions(labelled=False)


@pytest.fixture(scope="package")
def input_directory(tmp_path_factory):
    """A small parallel corpus, a lexicon, and tiny models."""
    directory = tmp_path_factory.mktemp("files")
    pairs = make_parallel_corpus(6 * SHARD_SIZE)
    spanferry.write([source for source, _ in pairs], directory / "en.conll")
    spanferry.write([gold for _, gold in pairs], directory / "es.txt", UNLABELLED_OPTIONS)
    rows = [
        LexiconRow("London", "LOC", "Londres", APPROVED),
        LexiconRow("Egypt", "LOC", "Egipto", APPROVED),
    ]
    spanferry.write_lexicon(spanferry.Lexicon(rows), directory / "lexicon.tsv")
    save_tiny_encoder(directory / "encoder")
    save_tiny_encoder(directory / "tagger", id2label=dict(enumerate(["O", "B-LOC", "I-LOC"])))
    return directory


@pytest.fixture
def small_shards(monkeypatch):
    for module in ("align.shards", "projection.job", "align.api"):
        monkeypatch.setattr(f"spanferry.{module}.MAX_SHARD_PAIRS", SHARD_SIZE)
    for module in ("lexicon.api.apply", "projection.job"):
        monkeypatch.setattr(
            f"spanferry.{module}.{split_into_shards.__name__}",
            lambda items, get_length: split_into_shards(items, get_length, SHARD_SIZE),
        )
    default_sizes = tag_api.SHARD_RECORDS, translation_api.SHARD_RECORD_COUNT
    tag_api.SHARD_RECORDS = translation_api.SHARD_RECORD_COUNT = SHARD_SIZE
    yield
    tag_api.SHARD_RECORDS, translation_api.SHARD_RECORD_COUNT = default_sizes


def translate_without_cache(*paths, **options):
    shutil.rmtree(get_cache_directory() / "translations", ignore_errors=True)
    languages = {"source_language": "en", "target_language": "es"}
    return spanferry.translate(*paths, engine="apertium", **languages, **options)


@pytest.fixture(
    params=["project", "project by lexicon", "align", "tag", "translate", "lexicon apply"]
)
def run_sharded_command(request, input_directory, small_shards):
    """A function that runs a command on six shards. It takes the output path and any options."""
    source_path, target_path, encoder_directory = (
        input_directory / "en.conll",
        input_directory / "es.txt",
        input_directory / "encoder",
    )
    return {
        "project": partial(spanferry.project, source_path, target_path, encoder=encoder_directory),
        "project by lexicon": partial(
            spanferry.project,
            source_path,
            target_path,
            method="lexicon",
            lexicon=input_directory / "lexicon.tsv",
        ),
        "align": partial(
            spanferry.align_files, source_path, target_path, encoder=encoder_directory
        ),
        "tag": partial(spanferry.tag, target_path, model=input_directory / "tagger"),
        "translate": partial(translate_without_cache, source_path, encoder=encoder_directory),
        "lexicon apply": partial(
            spanferry.apply_lexicon, target_path, input_directory / "lexicon.tsv"
        ),
    }[request.param]
