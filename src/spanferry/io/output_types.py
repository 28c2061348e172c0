"""The types of output directories, each with the file names that belong to it."""

from collections.abc import Iterable

from spanferry.io.directory import OutputDirectory
from spanferry.io.input import PathLike

_DATASET_FILES = r"(train|dev|test)(\..*)?"
# Every file that transformers would load as part of a model.
_MODEL_FILES = (
    r"(config|tokenizer|tokenizer_config|special_tokens_map|added_tokens)\.json"
    r"|model\.safetensors|vocab\.(txt|json)|merges\.txt"
)


def create_dataset_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> OutputDirectory:
    """Return the output that `split` writes in the directory `path`."""
    return OutputDirectory(path, "dataset", _DATASET_FILES, inputs)


def create_tagger_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> OutputDirectory:
    """Return the output that `train` writes in the directory `path`."""
    return OutputDirectory(path, "tagger", rf"{_MODEL_FILES}|tagger\.json", inputs)


def create_encoder_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> OutputDirectory:
    """Return the output that `pretrain` writes in the directory `path`."""
    return OutputDirectory(path, "encoder", rf"{_MODEL_FILES}|pretraining\.json", inputs)
