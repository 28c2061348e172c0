"""The Google Cloud Translation (Basic) engine, using Google's client library."""

import html
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from spanferry.core.errors import UsageError
from spanferry.core.extras import require_extra
from spanferry.core.progress import log
from spanferry.translation.detokenization import collapse_whitespace
from spanferry.translation.engines.base import EngineContext, EngineProfile, TranslationResponse
from spanferry.translation.engines.service import create_service_error, read_api_key, validate_url
from spanferry.translation.languages import resolve_engine_language_code
from spanferry.translation.markers import TAG_PATTERN
from spanferry.translation.settings import EngineOptions

_SERVICE_NAME = "Google Cloud Translation"
_API_KEY_VARIABLE, _CREDENTIALS_VARIABLE = "GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"
# The total timeout exceeds 60 seconds, so that a per-minute quota resets before it expires.
RETRY_BACKOFF_SECONDS: dict[str, Any] = {"initial": 1.0, "maximum": 30.0, "timeout": 150.0}
# The API accepts 128 texts and 100 kB per request, and recommends 5,000 characters. After HTML
# and JSON escaping, a character occupies at most 12 bytes.
_MAX_BATCH_TEXTS, _MAX_BATCH_CHARACTERS = 128, 5_000


class GoogleEngine:
    """The Google engine. Tagged texts are sent as HTML, so that tags move with their words."""

    def __init__(self, options: EngineOptions, context: EngineContext) -> None:
        self._url, self._context = validate_url(options.url), context
        self.profile = EngineProfile(
            name=_SERVICE_NAME,
            identity=("google", self._url, context.source_language, context.target_language),
            max_batch_texts=_MAX_BATCH_TEXTS,
            max_batch_characters=_MAX_BATCH_CHARACTERS,
            max_text_characters=_MAX_BATCH_CHARACTERS,
        )

    @cached_property
    def _client(self) -> Any:
        require_extra("google", '`engine="google"`')
        api_key = read_api_key(_API_KEY_VARIABLE)
        if not (api_key or os.environ.get(_CREDENTIALS_VARIABLE)):
            raise UsageError(
                f"Set {_API_KEY_VARIABLE} to an API key, "
                f"or {_CREDENTIALS_VARIABLE} to a credentials file.",
                code="missing_credentials",
            )
        from google.auth.exceptions import GoogleAuthError
        from google.cloud.translate_v2 import Client  # type: ignore[import-untyped]

        try:
            return Client(client_options={"api_key": api_key, "api_endpoint": self._url})
        except GoogleAuthError as error:
            raise create_service_error(
                _SERVICE_NAME, error, f"Check {_CREDENTIALS_VARIABLE}.", api_key
            ) from None

    @cached_property
    def _language_keywords(self) -> dict[str, str]:
        supported_codes = [
            entry["language"] for entry in self._call_with_retry(self._client.get_languages)
        ]
        return {
            "source_language": resolve_engine_language_code(
                self._context.source_language, supported_codes, _SERVICE_NAME
            ),
            "target_language": resolve_engine_language_code(
                self._context.target_language, supported_codes, _SERVICE_NAME
            ),
        }

    def translate(self, texts: Sequence[str]) -> list[TranslationResponse]:
        """Translate `texts` in one request: as escaped HTML if any has a tag, else as text."""
        client, language_keywords = self._client, self._language_keywords
        has_tags = any(map(TAG_PATTERN.search, texts))
        request_texts = [_escape_html_outside_tags(text) if has_tags else text for text in texts]
        request_format = "html" if has_tags else "text"
        results = self._call_with_retry(
            lambda: client.translate(request_texts, format_=request_format, **language_keywords)
        )
        translations = (result.get("translatedText") or "" for result in results)
        return [
            TranslationResponse(collapse_whitespace(html.unescape(text) if has_tags else text))
            for text in translations
        ]

    def _call_with_retry(self, send_request: Callable[[], Any]) -> Any:
        from google.api_core.exceptions import GoogleAPIError, RetryError
        from google.api_core.retry import Retry
        from google.auth.exceptions import GoogleAuthError

        try:
            return Retry(_is_transient_error, on_error=_log_retry, **RETRY_BACKOFF_SECONDS)(
                send_request
            )()
        except (GoogleAPIError, GoogleAuthError, OSError) as error:
            cause = error.cause if isinstance(error, RetryError) else error
            description = (
                "the response was incomplete"
                if isinstance(cause, _MALFORMED_RESPONSE_ERRORS)
                else cause
            )
            raise create_service_error(
                _SERVICE_NAME, description, _get_error_hint(cause), read_api_key(_API_KEY_VARIABLE)
            ) from None


# Raised by the client for a truncated response, or for null where a list is expected.
_MALFORMED_RESPONSE_ERRORS = (ValueError, TypeError, AttributeError)


def _is_transient_error(error: Exception) -> bool:
    """Return whether a retry may succeed after `error`.

    The per-minute and daily quotas both return status 403; only their messages differ.
    """
    status = getattr(error, "code", None)
    if isinstance(status, int):
        return status == 429 or status >= 500 or "rate limit exceeded" in str(error).lower()
    return isinstance(error, (OSError, *_MALFORMED_RESPONSE_ERRORS))


def _log_retry(error: Exception) -> None:
    log.info(f"{_SERVICE_NAME} is overloaded or unreachable; retrying.")


def _get_error_hint(error: Exception) -> str:
    if "daily limit exceeded" in str(error).lower():
        return "The daily quota is exhausted. Increase it, or wait until midnight, Pacific Time."
    if _is_transient_error(error):
        return "Check the connection, or try again later."
    return (
        f"Check {_API_KEY_VARIABLE} or {_CREDENTIALS_VARIABLE}, "
        "and that the project has the API and billing enabled."
    )


def _escape_html_outside_tags(text: str) -> str:
    segments, offset = [], 0
    for tag in TAG_PATTERN.finditer(text):
        segments += [html.escape(text[offset : tag.start()], quote=False), tag[0]]
        offset = tag.end()
    return "".join([*segments, html.escape(text[offset:], quote=False)])
