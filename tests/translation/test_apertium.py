"""Tests with the installed Apertium and its English-Spanish pair."""

import pytest

import spanferry
from spanferry import Record
from spanferry.core.errors import InputError, ModelError, OutputError
from spanferry.translation.engines.apertium import ApertiumEngine
from spanferry.translation.engines.base import EngineContext
from spanferry.translation.settings import STRATEGIES
from support.cli import run_cli
from support.errors import raises_error
from support.inline_markup import get_mentions, parse_record

pytestmark = [pytest.mark.model, pytest.mark.slow]


def translate_texts(*texts):
    engine = ApertiumEngine(EngineContext("en", "es"))
    return [response.text for response in engine.translate(texts)]


def test_batch_keeps_texts_separate_and_escapes_reserved_characters():
    reserved_text = r"O'Neil & Zorp <Ltd> [*1*] [sic] ^ $4 \ {7} 1/2 @ ~ * # &amp; 😀"
    assert translate_texts("the red", "house", reserved_text) == ["El rojo", "Casa", reserved_text]


def test_tags_follow_reordered_words_without_changing_translation():
    tagged, plain, discontinuous = translate_texts(
        "A <x1>French</x1> activist of the <x2>European Union</x2> spoke.",
        "A French activist of the European Union spoke.",
        "The <x1>Alibaba Group</x1> chief executive of <x2>Four Seasons</x2> hotel spoke.",
    )
    assert "activista <x1>francés</x1> de la <x2>Unión europea</x2>" in tagged
    assert tagged.translate(dict.fromkeys(map(ord, "<>/x12"))) == plain
    assert discontinuous.count("<x2>") == 2  # Cuatro hotel de Estaciones: the span is discontinuous


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_preserves_example_spans(examples_directory, tmp_path, strategy):
    output_path = tmp_path / "es.conll"
    options = {"source_language": "en", "target_language": "es", "engine": "apertium"}
    result = spanferry.translate(
        examples_directory / "english.conll", output_path, strategy=strategy, **options
    )
    assert (result.sentences_out, result.complete, result.spans_out) == (12, 12, result.spans_in)
    mentions = [
        mention for record in spanferry.read(output_path) for mention in get_mentions(record)
    ]
    assert {("Londres", "LOC"), ("Nueva York", "LOC"), ("Marie Curie", "PER")} <= set(mentions)


def test_long_and_empty_records_are_translated_and_cached(translate, monkeypatch):
    sources = [
        parse_record("the dog sleeps and " * 175 + "[London|LOC] wakes"),
        Record(""),
        Record(":-)"),
    ]
    records = translate(sources, engine="apertium").records
    assert [(get_mentions(record), record.flags) for record in records] == [
        ([("Londres", "LOC")], ()),
        ([], ("empty",)),
        ([], ()),
    ]
    monkeypatch.delattr(ApertiumEngine, "translate")
    assert translate(sources, engine="apertium").records == records


def test_translator_streams_records_with_consecutive_ids_across_shards(monkeypatch):
    monkeypatch.setattr("spanferry.translation.translator.SHARD_RECORD_COUNT", 2)
    translator = spanferry.Translator("en", "es", "apertium", strategy="align")
    sources = iter([parse_record("I like [London|LOC].")] * 5)
    stream = translator.translate(sources)
    assert [next(stream).id for _ in range(3)] == ["1", "2", "3"]
    assert len(list(sources)) == 1


def test_invalid_input_and_output_are_rejected_before_translation(
    translate, examples_directory, tmp_path, monkeypatch
):
    monkeypatch.delattr(ApertiumEngine, "translate")
    options = {"source_language": "en", "target_language": "es", "engine": "apertium"}
    with raises_error("unlabelled_input", InputError):
        spanferry.translate(examples_directory / "spanish.txt", **options)
    with raises_error("limit", InputError, match=r"source.jsonl:2: .*3,001"):
        translate([parse_record("Hi."), parse_record("a " * 3000 + "[Bo|PER]")], engine="apertium")
    with raises_error("output_is_input", OutputError):
        translate([parse_record("[Bo|PER]")], tmp_path / "source.jsonl", engine="apertium")
    monkeypatch.setenv("PATH", "")
    with raises_error("engine_not_installed", ModelError, match="apt install apertium"):
        spanferry.Translator("en", "es", "apertium")


def test_corrupt_cache_error_names_cache_file(translate, tmp_path):
    (tmp_path / "cache/translations").mkdir(parents=True)
    (tmp_path / "cache/translations/v1.sqlite").write_text("not a database, by any means")
    with raises_error("cache_unusable", OutputError, match=r"v1\.sqlite"):
        translate([parse_record("[Bo|PER] left.")], engine="apertium")


def test_cli_requires_engine_and_translates_without_encoder(
    examples_directory, tmp_path, monkeypatch
):
    monkeypatch.setenv("SPANFERRY_CACHE", str(tmp_path))  # strict placeholders need no encoder

    def run_translate(options=""):
        paths = examples_directory / "english.conll", "-o", tmp_path / "es.conll"
        return run_cli(f"translate --from en --to es {options}", *paths, in_subprocess=True)

    result = run_translate()
    assert (result.exit_status, result.error_code) == (2, "missing_parameter")
    assert "--engine nllb" in result.stderr
    result = run_translate("--engine apertium --strategy placeholders --strict --json")
    assert result.json["spans"] == {"in": 22, "out": 22}
    assert not (tmp_path / "encoders").exists()
