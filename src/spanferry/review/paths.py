"""Paths of the review database, index and lexicon that belong to a projected file."""

from pathlib import Path

from spanferry.core.errors import InputError, UsageError
from spanferry.io.input import STDIO_PATH, PathLike
from spanferry.io.output import SIDECAR_SUFFIX

_STORE_SUFFIX = ".review.sqlite"


class ReviewPaths:
    """The database and lexicon paths. Each defaults to the projected path plus a suffix."""

    def __init__(
        self, projected: PathLike, store: PathLike | None, lexicon: PathLike | None = None
    ) -> None:
        path = Path(projected)
        if str(projected) == STDIO_PATH or (
            path.exists() and not (path.is_file() or path.is_dir())
        ):
            raise UsageError(
                f"`projected` must be a regular file or a directory, not a pipe; got {projected}.",
                code="pipe_unsupported",
            )
        if not path.exists():
            raise InputError("no such file. Check the path.", projected, code="file_not_found")
        self.store = Path(store or get_store_path(projected))
        self.lexicon = Path(lexicon or _get_default_lexicon_path(path))


def get_store_path(projected: PathLike) -> Path:
    """Return the default review database path, which is the same for a file and its sidecar."""
    return Path(f"{Path(projected)}".removesuffix(SIDECAR_SUFFIX) + _STORE_SUFFIX)


def get_index_path(store: PathLike) -> Path:
    """Return the path of the hidden index beside `store`."""
    return Path(store).with_name(f".{Path(store).name}.index")


def _get_default_lexicon_path(projected: Path) -> Path:
    """Return the default lexicon path; inside a `build` output directory, that build's lexicon."""
    directory = projected.resolve().parent
    if (
        directory.name == "stages"
        and (build_lexicon := directory.with_name("lexicon.tsv")).is_file()
    ):
        return build_lexicon
    return Path(f"{projected}".removesuffix(SIDECAR_SUFFIX) + ".lexicon.tsv")
