"""The on-disk translation cache, which avoids sending (and paying for) a text twice."""

import hashlib
from collections.abc import Iterable, Mapping

import msgspec

from spanferry.execution.cache_directory import get_cache_directory
from spanferry.execution.sqlite_cache import SqliteCache
from spanferry.translation.engines.base import TRUNCATED, TranslationResponse

_SCHEMA_VERSION = 1  # the version of the table and key format; part of the file name
_RESPONSE_DECODER = msgspec.json.Decoder(TranslationResponse)


class TranslationCache:
    """The cached responses of one engine `identity`. Thread-safe and process-safe."""

    def __init__(self, identity: object) -> None:
        path = get_cache_directory() / "translations" / f"v{_SCHEMA_VERSION}.sqlite"
        self._database = SqliteCache(path, "replies", "reply")
        self._engine_identity = identity

    def _compute_key(self, text: str) -> bytes:
        return hashlib.sha256(msgspec.json.encode([self._engine_identity, text])).digest()

    def read_responses(self, texts: Iterable[str]) -> dict[str, TranslationResponse]:
        """Return the cached response for each of `texts` that has one."""
        values_by_text = self._database.read_values(texts, self._compute_key)
        try:
            return {text: _RESPONSE_DECODER.decode(value) for text, value in values_by_text.items()}
        except msgspec.DecodeError as error:
            raise self._database.make_error(error) from error

    def write_responses(self, responses_by_text: Mapping[str, TranslationResponse]) -> None:
        """Store the responses atomically. Empty or truncated ones are omitted, to be retried."""
        rows = [
            (self._compute_key(text), msgspec.json.encode(response))
            for text, response in responses_by_text.items()
            if response.text and TRUNCATED not in response.flags
        ]
        self._database.write_values(rows)
