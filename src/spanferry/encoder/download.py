"""Location of a model's files, in a local directory or in the hub's cache."""

from itertools import chain
from pathlib import Path

from spanferry.core.progress import log
from spanferry.encoder import hub
from spanferry.encoder.checkpoint import read_config
from spanferry.encoder.revisions import resolve_model

_WEIGHTS_FILE_NAME = "model.safetensors"
_TOKENIZER_FILE_SETS = (("tokenizer.json",), ("vocab.txt", "tokenizer_config.json"))


def locate_model_file(name: str, filename: str) -> Path:
    """Return the path of one file of the model `name`, downloading only that file."""
    repository, revision = resolve_model(name)
    if revision is None:
        return Path(name, filename)
    return hub.download_file(repository, revision, filename)


def fetch_model_directory(name: str) -> Path:
    """Return the directory `name`, or download the encoder into the hub's cache."""
    repository, revision = resolve_model(name)
    if revision is None:
        return Path(name)
    directory = hub.download_file(repository, revision, "config.json").parent
    existing_filenames = {path.name for path in directory.iterdir()}
    if any(
        existing_filenames >= {_WEIGHTS_FILE_NAME, *filenames} for filenames in _TOKENIZER_FILE_SETS
    ):
        return directory
    read_config(directory, name)  # rejects an unsupported architecture before the large download
    log.warning(f"Downloading {name} from the Hugging Face hub (first use only).")
    return hub.download_snapshot(
        repository, revision, [_WEIGHTS_FILE_NAME, *chain(*_TOKENIZER_FILE_SETS)]
    )
