"""Resolution of a model name to one immutable revision on the Hugging Face hub."""

import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from spanferry.execution.cache_directory import get_cache_directory
from spanferry.execution.fingerprint import hash_path
from spanferry.io.output import convert_write_errors, open_atomic_output

# A tagger stored without `encoder_revision` runs on the revision listed here, so changing an
# encoder's entry changes the output of such taggers.
PINNED_REVISIONS = {
    "sentence-transformers/LaBSE": "836121a0533e5664b21c7aacc5d22951f2b8b25b",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
    ),
    "dslim/bert-base-NER": "d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc",
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    "FacebookAI/xlm-roberta-base": "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089",
    "FacebookAI/xlm-roberta-large": "c23d21b0620b635a76227c604d44e43a9f0ee389",
    "google-t5/t5-small": "df1b051c49625cf57a3d0d8d3863ed4d13564fe4",
    "facebook/nllb-200-distilled-600M": "f8d333a098d19b4fd9a8b18f94170487ad3f821d",
    "facebook/m2m100_418M": "55c2e61bbf05dfb8d7abccdc3fae6fc8512fd636",
    "google/madlad400-3b-mt": "fa184c675da0b5c9e1c8694fccd4e12e2d422094",
}
_COMMIT_HASH_PATTERN = re.compile(r"[0-9a-f]{40}")


class ModelSource(NamedTuple):
    """A hub repository with a commit hash, or a local directory with `revision` None."""

    name: str
    revision: str | None


def resolve_model(name: str) -> ModelSource:
    """Resolve a directory, `REPOSITORY` or `REPOSITORY@REVISION`.

    A name that is neither pinned nor a commit hash is resolved on the hub once. The result is
    stored in the cache, so that later runs use the same weights and need no network.
    """
    if Path(name).is_dir():
        return ModelSource(name, None)
    repository, _, revision = name.partition("@")
    revision = revision or PINNED_REVISIONS.get(repository, "main")
    if _COMMIT_HASH_PATTERN.fullmatch(revision):
        return ModelSource(repository, revision)
    revision_path = get_cache_directory() / "revisions" / quote(f"{repository}@{revision}", safe="")
    if not revision_path.is_file():
        from spanferry.encoder.hub import fetch_commit_hash

        commit_hash = fetch_commit_hash(repository, revision)
        with convert_write_errors(revision_path):
            revision_path.parent.mkdir(parents=True, exist_ok=True)
        with open_atomic_output(revision_path) as stream:
            stream.write(commit_hash.encode())
    return ModelSource(repository, revision_path.read_text(encoding="ascii").strip())


def identify_encoder(name: str) -> object:
    """Return data that changes with the weights: a directory's content hash, or a hub revision."""
    return hash_path(name) or resolve_model(name)


def pin_model_name(name: str, revision: str | None) -> str:
    """Return a name that resolves to `revision`; `name` itself if `revision` is None."""
    return name if revision is None else f"{name.partition('@')[0]}@{revision}"
