"""Hub revisions are pinned, and are part of a model's identity in every cache."""

import os
import subprocess
import sys

import pytest

import spanferry
from spanferry.core.errors import ModelError
from spanferry.encoder import hub
from spanferry.encoder.cache import ENCODER_CACHE_NAME, get_cache_entry_path
from spanferry.encoder.defaults import DEFAULT_ENCODER, ENCODER_ALIASES
from spanferry.encoder.revisions import PINNED_REVISIONS, identify_encoder, resolve_model
from spanferry.tagger import storage
from spanferry.tagger.settings import DEFAULT_TAGGER, PRESETS
from spanferry.translation.engines.families import MODEL_FAMILIES
from spanferry.translation.engines.registry import open_engine
from support.errors import raises_error
from support.tiny_models import make_toy_sentences

OTHER_REVISION = "0" * 40
UNPINNED_MODEL = "distilbert/distilbert-base-uncased"


def test_every_default_model_is_pinned():
    translation_models = [
        family.default_model
        for family in MODEL_FAMILIES.values()
        if "{}" not in family.default_model
    ]
    default_models = {
        *ENCODER_ALIASES.values(),
        DEFAULT_TAGGER,
        PRESETS["finetune"]["encoder"],
        *translation_models,
    }
    assert default_models <= PINNED_REVISIONS.keys()


def test_cache_keys_change_with_the_revision(monkeypatch):
    def compute_keys():
        engine = open_engine("t5", None, "en", "de")
        return (
            get_cache_entry_path(ENCODER_CACHE_NAME, DEFAULT_ENCODER),
            identify_encoder(DEFAULT_ENCODER),
            engine.profile.identity,
        )

    original_keys = compute_keys()
    for name in PINNED_REVISIONS:
        monkeypatch.setitem(PINNED_REVISIONS, name, OTHER_REVISION)
    assert all(
        old_key != new_key for old_key, new_key in zip(original_keys, compute_keys(), strict=True)
    )


def test_explicit_pinned_revision_shares_the_cache_entry():
    assert get_cache_entry_path(
        ENCODER_CACHE_NAME, f"{DEFAULT_ENCODER}@{PINNED_REVISIONS[DEFAULT_ENCODER]}"
    ) == get_cache_entry_path(ENCODER_CACHE_NAME, DEFAULT_ENCODER)


@pytest.mark.model
def test_unpinned_model_is_resolved_once(tmp_path, monkeypatch):
    monkeypatch.setenv("SPANFERRY_CACHE", str(tmp_path))
    source = resolve_model(UNPINNED_MODEL)
    assert len(source.revision) == 40
    monkeypatch.setattr(hub, "fetch_commit_hash", lambda *_: OTHER_REVISION)
    assert resolve_model(UNPINNED_MODEL) == source
    assert resolve_model(f"{UNPINNED_MODEL}@v2").revision == OTHER_REVISION


@pytest.mark.model
def test_tagger_keeps_the_encoder_revision_it_was_trained_on(tmp_path, monkeypatch):
    spanferry.train([make_toy_sentences()[:30]], tmp_path / "model", epochs=1, layer=1, hidden=4)
    assert (
        storage.read_metadata(tmp_path / "model").encoder_revision
        == PINNED_REVISIONS[DEFAULT_ENCODER]
    )
    expected = list(spanferry.Tagger(tmp_path / "model").tag(["Ada went to Lagos ."]))

    def reject_download(*arguments):
        raise ModelError(f"unexpected download: {arguments}", code="download_failed")

    monkeypatch.setitem(PINNED_REVISIONS, DEFAULT_ENCODER, OTHER_REVISION)
    monkeypatch.setattr(hub, "download_file", reject_download)
    assert list(spanferry.Tagger(tmp_path / "model").tag(["Ada went to Lagos ."])) == expected
    with raises_error("download_failed", ModelError, match=OTHER_REVISION):
        spanferry.Aligner()


@pytest.mark.model
def test_download_accepts_a_very_long_metadata_timeout(tmp_path):
    script = (
        "import huggingface_hub; from spanferry.encoder.download import locate_model_file\n"
        "for filename in ('config.json', 'tokenizer_config.json'):\n"
        f"    assert locate_model_file({DEFAULT_TAGGER!r}, filename).is_file()\n"
        "    huggingface_hub.close_session()"
    )
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_ETAG_TIMEOUT": str(2**31)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
