"""Segmentation, deduplication, batching and caching of requests to a translation engine."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import ModelError
from spanferry.core.progress import log, track_progress
from spanferry.execution.batching import batch_items
from spanferry.translation.cache import TranslationCache
from spanferry.translation.detokenization import join_segments
from spanferry.translation.engines.base import TranslationEngine, TranslationResponse
from spanferry.translation.segmentation import segment_text


class CachingTranslationClient:
    """A wrapper that sends only uncached text segments to `engine`."""

    def __init__(self, engine: TranslationEngine) -> None:
        self.engine, self.profile = engine, engine.profile
        identity = self.profile.identity
        self._cache = None if identity is None else TranslationCache(identity)

    def _segment_text(self, text: str) -> list[str]:
        return segment_text(
            text, self.profile.max_text_characters, self.profile.requires_single_sentences
        )

    def _partition_by_cache(
        self, segments: Iterable[str]
    ) -> tuple[dict[str, TranslationResponse], list[str]]:
        """Return the cached responses and the uncached segments; omit segments without letters."""
        translatable_segments = [
            segment for segment in dict.fromkeys(segments) if any(map(str.isalpha, segment))
        ]
        cached_responses = self._cache.read_responses(translatable_segments) if self._cache else {}
        return cached_responses, [
            segment for segment in translatable_segments if segment not in cached_responses
        ]

    def find_uncached_segments(self, texts: Iterable[str]) -> list[str]:
        """Return the segments that translating `texts` would send to the engine."""
        return self._partition_by_cache(
            segment for text in texts for segment in self._segment_text(text)
        )[1]

    def translate(
        self, texts: Iterable[str], diagnostics: Diagnostics
    ) -> dict[str, TranslationResponse]:
        """Return the response for each of `texts`. Each batch is cached when it completes."""
        segments_by_text = {text: self._segment_text(text) for text in texts}
        responses_by_segment, uncached_segments = self._partition_by_cache(
            segment for segments in segments_by_text.values() for segment in segments
        )
        diagnostics.increment_counter("texts found in the cache", len(responses_by_segment))
        if uncached_segments:
            responses_by_segment |= self._send_batches(uncached_segments)
        diagnostics.increment_counter(
            f"characters sent to {self.profile.name}", sum(map(len, uncached_segments))
        )
        return {
            text: _merge_responses(
                [
                    responses_by_segment.get(segment) or TranslationResponse(segment)
                    for segment in segments
                ]
            )
            for text, segments in segments_by_text.items()
        }

    def _send_batches(self, texts: Sequence[str]) -> dict[str, TranslationResponse]:
        responses_by_text: dict[str, TranslationResponse] = {}
        with (
            ThreadPoolExecutor(self.profile.worker_count) as pool,
            track_progress("Texts", len(texts)) as advance_progress,
        ):
            try:
                for batch_responses in pool.map(self._send_batch, self._create_batches(texts)):
                    responses_by_text |= batch_responses
                    advance_progress(len(batch_responses))
            except KeyboardInterrupt:
                log.warning(f"Waiting for {self.profile.name}, to cache the pending responses.")
                raise
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
        return responses_by_text

    def _create_batches(self, texts: Sequence[str]) -> Iterator[list[str]]:
        profile = self.profile
        # Sorting by length reduces padding: a model pads a batch to its longest sentence.
        return batch_items(
            sorted(texts, key=len) if profile.requires_single_sentences else texts,
            len,
            max_size=profile.max_batch_characters,
            max_items=profile.max_batch_texts,
            allow_overflow=False,
        )

    def _send_batch(self, batch: Sequence[str]) -> dict[str, TranslationResponse]:
        responses = self.engine.translate(batch)
        if len(responses) != len(batch):
            raise ModelError(
                f"{self.profile.name} returned {len(responses):,} translations for "
                f"{len(batch):,} texts.",
                code="translation_count_mismatch",
            )
        batch_responses = dict(zip(batch, responses, strict=True))
        if self._cache:
            self._cache.write_responses(batch_responses)
        return batch_responses


def _merge_responses(responses: Sequence[TranslationResponse]) -> TranslationResponse:
    """Join the responses for one text's segments. One empty segment makes the text empty."""
    texts = [response.text for response in responses]
    return TranslationResponse(
        join_segments(texts) if all(texts) else "",
        tuple(dict.fromkeys(flag for response in responses for flag in response.flags)),
        "".join(response.unknown_characters for response in responses),
    )
