"""API key, URL and error handling for the engines that call an HTTP service."""

import os
from urllib.parse import urlsplit

from spanferry.core.errors import ModelError, UsageError

_MAX_CAUSE_CHARACTERS = 300


def read_api_key(variable_name: str) -> str | None:
    """Return the stripped value of the environment variable `variable_name`; None if empty."""
    api_key = os.environ.get(variable_name, "").strip()
    if not (api_key.isascii() and api_key.isprintable()):
        raise UsageError(
            f"{variable_name} contains non-ASCII or control characters. Set it to a valid API key.",
            code="invalid_api_key",
        )
    return api_key or None


def validate_url(url: str | None) -> str | None:
    """Return `url` without trailing slashes; raise UsageError unless it is a plain HTTP(S) URL.

    Credentials, queries and fragments are rejected because the URL is displayed and stored.
    """
    if url is None:
        return None
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or "@" in parts.netloc or parts.query or parts.fragment:
        raise UsageError(
            '`engine_options["url"]` must be an HTTP(S) URL such as http://localhost:8080/v1, '
            "with no credentials, query or fragment. The API key is read from the environment.",
            code="invalid_url",
        )
    return url.rstrip("/")


def create_service_error(
    service_name: str, cause: object, hint: str, api_key: str | None
) -> ModelError:
    """Return a ModelError for `cause`, with `api_key` redacted.

    Raise it `from None`, because the client's exception may contain the key.
    """
    cause_text = " ".join((str(cause).replace(api_key, "[key]") if api_key else str(cause)).split())
    return ModelError(
        f"{service_name} failed: {cause_text[:_MAX_CAUSE_CHARACTERS].rstrip('.')}. {hint} "
        "Completed translations are cached, so a rerun sends only the remaining texts.",
        code="engine_failed",
    )
