"""Checks for optional dependencies, which run before any work starts."""

from importlib.util import find_spec

from spanferry.core.errors import ModelError

_PACKAGES_BY_EXTRA = {
    "train": ("torch", "transformers"),
    "translate": ("ctranslate2", "sentencepiece"),
    "google": ("google.cloud.translate_v2",),
    "openai": ("openai", "language_data"),
    "spacy": ("spacy",),
    "ray": ("ray",),
}


def _is_installed(package: str) -> bool:
    try:
        return find_spec(package) is not None
    except ModuleNotFoundError:  # the parent package of a dotted name is missing
        return False


def require_extra(extra: str, feature: str) -> None:
    """Raise ModelError unless the packages of `extra` are installed, without importing them.

    `feature` is the subject of the message: a phrase, or a parameter in backticks.
    """
    if missing_packages := [
        package for package in _PACKAGES_BY_EXTRA[extra] if not _is_installed(package)
    ]:
        raise ModelError(
            f"{feature} requires {' and '.join(missing_packages)}. "
            f"Run: pip install 'spanferry[{extra}]'",
            code="missing_extra",
        )
