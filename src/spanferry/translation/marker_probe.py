"""The probe: it translates sample sentences to select a marker style that the engine preserves."""

from collections.abc import Iterable, Sequence
from itertools import islice

from spanferry.core.diagnostics import Diagnostics
from spanferry.translation.client import CachingTranslationClient
from spanferry.translation.detokenization import DetokenizedText
from spanferry.translation.markers import (
    STYLES_BY_NAME,
    DamagedMarkersError,
    has_markable_spans,
    remove_markers,
)
from spanferry.translation.settings import MARKER_STYLES

_PROBE_SENTENCE_COUNT = 12
# Below 1 because an engine that supports a style still damages it in difficult sentences.
_MIN_INTACT_RATIO = 0.75


def select_probe_sentences(sentences: Iterable[DetokenizedText]) -> list[DetokenizedText]:
    """Return the first `_PROBE_SENTENCE_COUNT` sentences that every style can mark."""
    markable_sentences = (
        sentence
        for sentence in sentences
        if has_markable_spans(sentence)
        and all(STYLES_BY_NAME[style_name].can_mark(sentence.text) for style_name in MARKER_STYLES)
    )
    return list(islice(markable_sentences, _PROBE_SENTENCE_COUNT))


def create_probe_texts(sentences: Sequence[DetokenizedText], style_name: str) -> list[str]:
    """Return the request texts for `sentences`, with markers of the style `style_name`."""
    return [
        text
        for sentence in sentences
        for text in STYLES_BY_NAME[style_name].insert_markers(sentence)
    ]


def select_marker_style(
    client: CachingTranslationClient,
    sentences: Sequence[DetokenizedText],
    diagnostics: Diagnostics,
    *,
    send: bool = True,
) -> str | None:
    """Return "tags" if enough of them are preserved, otherwise the better-preserved style.

    Tags are preferred because they identify their spans. If `send` is False, only the cache is
    queried, and the result is None if a probe text is not cached.
    """
    intact_counts_by_style = dict.fromkeys(MARKER_STYLES, 0)
    for style_name in MARKER_STYLES:
        texts = create_probe_texts(sentences, style_name)
        if not send and client.find_uncached_segments(texts):
            return None
        responses = client.translate(texts, diagnostics)
        for sentence, text in zip(sentences, texts, strict=True):
            try:
                remove_markers(STYLES_BY_NAME[style_name], sentence, [responses[text].text])
            except DamagedMarkersError:
                continue
            intact_counts_by_style[style_name] += 1
        if intact_counts_by_style[style_name] >= _MIN_INTACT_RATIO * len(sentences):
            break
    best_style_name = max(intact_counts_by_style, key=intact_counts_by_style.__getitem__)
    if sentences:
        diagnostics.add_message(
            f"{best_style_name} are used: intact in {intact_counts_by_style[best_style_name]} of "
            f"{len(sentences)} probe sentences"
        )
    return best_style_name
