"""Files stored by earlier releases still open. released/ has one directory per release.

Never regenerate those files. Add a directory when a release has a new format.
"""

import http.client
import json
import re
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import spanferry
from spanferry.encoder.cache import ENCODER_CACHE_NAME
from spanferry.execution.cache_directory import get_cache_directory
from support.cli import start_cli
from support.event_records import get_frames
from support.inline_markup import get_mentions


@pytest.fixture
def released_directory(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("released"), tmp_path / "released"))


def test_records_round_trip_unchanged(released_directory, tmp_path):
    paths = sorted(
        {*released_directory.glob("*/*.jsonl")} - {*released_directory.glob("*/*.full.jsonl")}
    )
    assert len(paths) >= 5
    for path in paths:
        spanferry.convert(path, tmp_path / "again.jsonl")
        actual, expected = (
            file_path.read_bytes().splitlines() for file_path in (tmp_path / "again.jsonl", path)
        )
        assert [*map(json.loads, actual)] == [*map(json.loads, expected)]


def test_decisions_export_the_stored_records(released_directory, tmp_path):
    directory = released_directory / "0.1.0"
    result = spanferry.export_review(directory / "projected.jsonl", tmp_path / "now.jsonl")
    assert (sum(result.decisions.values()), result.stale) == (4, 0)
    assert [*spanferry.read(tmp_path / "now.jsonl")] == [
        *spanferry.read(directory / "reviewed.jsonl")
    ]


def test_lexicon_keeps_its_rows_and_labels(released_directory, tmp_path):
    directory = released_directory / "0.1.0"
    spanferry.write_lexicon(
        spanferry.read_lexicon(directory / "lexicon.tsv"), tmp_path / "again.tsv"
    )
    assert (tmp_path / "again.tsv").read_bytes() == (directory / "lexicon.tsv").read_bytes()
    spanferry.apply_lexicon(
        directory / "text.txt", directory / "lexicon.tsv", tmp_path / "now.jsonl"
    )
    assert [*spanferry.read(tmp_path / "now.jsonl")] == [
        *spanferry.read(directory / "labelled.jsonl")
    ]


@pytest.mark.model
@pytest.mark.parametrize(
    "version", ["0.1.0", "0.2.0", "0.3.0/fast", "0.3.0/bilstm-crf", "0.3.0/extractor"]
)
def test_model_predicts_the_stored_spans(released_directory, version):
    tagger = spanferry.Tagger(released_directory / version / "model")
    for expected in spanferry.read(released_directory / version / "tagged.jsonl"):
        actual = tagger(expected.text)
        assert actual.spans and (get_mentions(actual), get_frames(actual)) == (
            get_mentions(expected),
            get_frames(expected),
        )
        assert [span.confidence for span in actual.spans] == pytest.approx(
            [span.confidence for span in expected.spans], abs=0.01
        )


@pytest.fixture
def release_0_3_directory(released_directory, monkeypatch):
    """Work in a copy of the 0.3.0 directory, with its translation cache."""
    directory = released_directory / "0.3.0"
    (encoder_directory := get_cache_directory() / ENCODER_CACHE_NAME).mkdir(
        parents=True, exist_ok=True
    )
    (directory / "cache" / ENCODER_CACHE_NAME).symlink_to(encoder_directory.resolve())
    monkeypatch.setenv("SPANFERRY_CACHE", str(directory / "cache"))
    monkeypatch.chdir(directory)


def read_records(path):
    return list(spanferry.read(path))


def read_annotations(path):
    return [
        (record.text, get_mentions(record), get_frames(record)) for record in spanferry.read(path)
    ]


def read_lexicon_rows(path):
    rows = spanferry.read_lexicon(path).rows
    return sorted((row.source, row.label, row.target, row.status, row.example) for row in rows)


def post_review_requests(*endpoints):
    """Serve projected.jsonl, and call each endpoint as the reviewer `first`."""
    with start_cli(
        "review serve projected.jsonl --port 0 --no-browser", stderr=subprocess.STDOUT
    ) as server:
        try:
            matches = (re.search(r"http://\S+:(\d+)/", line) for line in server.stdout)
            port = int(next(filter(None, matches))[1])
            body, headers = json.dumps({"reviewer": "first"}), {"Content-Type": "application/json"}
            for endpoint in endpoints:
                with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                    connection.request("POST", f"/api/{endpoint}", body, headers)
                    response = connection.getresponse()
                    assert response.status == 200, response.read()
        finally:
            server.send_signal(signal.SIGINT)
            server.communicate()


def assert_json_subset(expected, actual):
    """Assert equality, except that objects in `actual` may have further keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_json_subset(value, actual[key])
    else:
        assert actual == expected


def test_conll_file_is_read_with_its_sidecar(release_0_3_directory):
    expected = read_records("reviewed.jsonl")
    assert any(record.unplaced for record in expected) and any(record.flags for record in expected)
    assert read_records("reviewed.conll") == expected


def test_every_verdict_exports_the_stored_records(release_0_3_directory):
    assert spanferry.export_review("projected.jsonl", "actual.jsonl").stale == 0
    assert read_records("actual.jsonl") == read_records("reviewed.jsonl")


@pytest.mark.parametrize("path", ["projected.jsonl.lexicon.tsv", "edited-lexicon.xlsx"])
def test_edited_lexicon_keeps_its_rows_and_labels(release_0_3_directory, path):
    spanferry.write_lexicon(spanferry.read_lexicon(path), "actual.tsv")
    assert Path("actual.tsv").read_bytes() == Path("projected.jsonl.lexicon.tsv").read_bytes()
    spanferry.apply_lexicon("spanish.txt", path, "actual.jsonl")
    assert read_records("actual.jsonl") == read_records("labelled.jsonl")


def test_stored_lexicon_edits_can_be_undone(release_0_3_directory):
    post_review_requests(
        "undo_last_action", "undo_last_action", "undo_last_action", "list_lexicon_entries"
    )
    expected = read_lexicon_rows("lexicon-after-undo.tsv")
    assert read_lexicon_rows("projected.jsonl.lexicon.tsv") == expected


def test_pending_lexicon_edits_are_applied(release_0_3_directory):
    expected = read_lexicon_rows("projected.jsonl.lexicon.tsv")
    shutil.copy("lexicon.tsv", "projected.jsonl.lexicon.tsv")
    with closing(sqlite3.connect("projected.jsonl.review.sqlite")) as database, database:
        database.execute("UPDATE lessons SET replaced = NULL")  # marks every edit as pending
    post_review_requests("list_lexicon_entries")
    assert read_lexicon_rows("projected.jsonl.lexicon.tsv") == expected


@pytest.mark.model
def test_chat_translations_are_found_in_the_stored_cache(
    release_0_3_directory, monkeypatch, examples_directory
):
    # Without a key and a URL, a cache miss raises UsageError before any request is sent.
    for variable in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(variable, raising=False)
    result = spanferry.translate(
        examples_directory / "english.conll",
        source_language="en",
        target_language="es",
        engine="openai",
        engine_options={"model": "tiny"},
    )
    expected = [record.text for record in spanferry.read(examples_directory / "spanish.txt")]
    assert [record.text for record in result.records] == expected


@pytest.mark.model
@pytest.mark.slow
def test_recipe_with_every_verb_gives_the_stored_data(release_0_3_directory):
    spanferry.experiment("recipe.toml", "actual", threads=1)
    expected, actual = (Path(name, "recipe.json").read_bytes() for name in ("experiment", "actual"))
    assert_json_subset(json.loads(expected), json.loads(actual))
    for name in ("events.jsonl", "reviewed.jsonl", "translated.jsonl"):
        assert read_annotations(f"actual/data/{name}") == read_annotations(f"experiment/{name}")
    assert len(list(Path("actual/runs").glob("*/**/tagger.json"))) == 2
