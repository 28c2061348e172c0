"""Corpus-level reconciliation of projected labels, which reduces noise in training data.

A source tagger processes one sentence at a time, so it mislabels or misses some mentions of a
name that it usually labels correctly. Only labels predicted by a source tagger are changed.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Range, Record, Span, Unplaced
from spanferry.tagger.features import normalize_word
from spanferry.text.clitics import strip_clitics
from spanferry.text.offsets import get_char_range, get_token_range

NameKey = tuple[str, ...]  # the normalised words of a name

COMMON_WORDS = "common_words"  # the `Unplaced` reason of a name translated by lowercase words

# CoNLL's MISC includes nationalities, which many languages translate with the country's name.
_MISC_LABEL, _MISC_VOTE_WEIGHT = "MISC", 0.3
_MIN_MAJORITY_RATIO = 0.6
_MAX_NAME_WORDS = 6  # maximum length of a name that is searched for outside the spans
# A label counts as capitalised if less than this ratio of its spans is lowercased in the target.
_MAX_LOWERCASED_RATIO = 0.2


@lru_cache(maxsize=1 << 17)
def _normalize_name_word(word: str) -> str:
    """Return `word` without clitics and diacritics, prefixed by a space if it starts lowercase."""
    stem = word[slice(*strip_clitics(word, 0, len(word), ""))]
    return " " * stem[:1].islower() + normalize_word(stem)


def _iterate_predicted_spans(record: Record) -> Iterator[tuple[Span, NameKey]]:
    """Yield (span, name key) for each unreviewed span that was projected from a tagger's span."""
    words = record.words
    for span in record.spans:
        has_predicted_source = span.source and (span.source.origin, span.source.label) == (
            "model",
            span.label,
        )
        if has_predicted_source and span.origin not in ("person", "lexicon"):
            span_words = words[slice(*get_token_range(record.tokens, span.start, span.end))]
            yield span, tuple(map(_normalize_name_word, span_words))


def _is_lowercased_in_target(record: Record, span: Span) -> bool:
    """Return whether a capitalised source span, such as "Senate", is lowercase in the target."""
    source_text = record.source and span.source and record.source.text_of(span.source)
    return record.text_of(span).islower() and bool(source_text and not source_text.islower())


class NameLabelReconciler:
    """The majority label of each name in a corpus. `read_records` is called twice."""

    def __init__(self, read_records: Callable[[], Iterable[Record]]) -> None:
        votes_by_name: defaultdict[NameKey, dict[str, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        labelled_count_by_name: Counter[NameKey] = Counter()
        span_count_by_label: Counter[str] = Counter()
        lowercased_count_by_label: Counter[str] = Counter()
        for record in read_records():
            for span, name in _iterate_predicted_spans(record):
                vote_weight = _MISC_VOTE_WEIGHT if span.label == _MISC_LABEL else 1.0
                votes_by_name[name][span.label] += vote_weight * (
                    (span.source and span.source.confidence) or 1.0
                )
                labelled_count_by_name[name] += 1
                span_count_by_label[span.label] += 1
                lowercased_count_by_label[span.label] += _is_lowercased_in_target(record, span)
        self._majority_label_by_name = {
            name: label
            for name, votes_by_label in votes_by_name.items()
            for label, vote_total in votes_by_label.items()
            if vote_total >= _MIN_MAJORITY_RATIO * sum(votes_by_label.values())
        }
        # Excludes labels that are normally lowercase: dates, or every label of a lowercased text.
        self._capitalized_labels = {
            label
            for label in span_count_by_label
            if lowercased_count_by_label[label] < _MAX_LOWERCASED_RATIO * span_count_by_label[label]
        }
        # Start with every labelled name, because `_find_unlabelled_mentions` searches this set.
        self._frequently_labelled_names = set(labelled_count_by_name)
        unlabelled_count_by_name = Counter(
            name for record in read_records() for name, _ in self._find_unlabelled_mentions(record)
        )
        self._frequently_labelled_names = {
            name
            for name, count in labelled_count_by_name.items()
            if count > unlabelled_count_by_name[name] and count > 1
        }

    def _find_unlabelled_mentions(self, record: Record) -> Iterator[tuple[NameKey, Range]]:
        """Yield the longest matches of frequently labelled names outside the record's spans."""
        word_keys = tuple(map(_normalize_name_word, record.words))
        covered_indices = {
            index
            for span in record.spans
            for index in range(*get_token_range(record.tokens, span.start, span.end))
        }
        start_index = 0
        while start_index < len(word_keys):
            for stop_index in range(
                min(start_index + _MAX_NAME_WORDS, len(word_keys)), start_index, -1
            ):
                if word_keys[
                    start_index:stop_index
                ] in self._frequently_labelled_names and covered_indices.isdisjoint(
                    range(start_index, stop_index)
                ):
                    yield word_keys[start_index:stop_index], (start_index, stop_index)
                    start_index = stop_index - 1
                    break
            start_index += 1

    def reconcile_record(self, record: Record, diagnostics: Diagnostics) -> Record:
        """Return `record` with each name's majority label.

        Unlabelled mentions of frequently labelled names, and names that were translated by
        lowercase words, become `unknown` ranges.
        """
        unknown_ranges = [
            get_char_range(record.tokens, *word_range)
            for _, word_range in self._find_unlabelled_mentions(record)
        ]
        diagnostics.increment_counter(
            "unlabelled mentions of usually labelled names, marked unknown", len(unknown_ranges)
        )
        spans, unplaced = list(record.spans), list(record.unplaced)
        for span, name in _iterate_predicted_spans(record):
            label = self._majority_label_by_name.get(name, span.label)
            if (
                span.source
                and label in self._capitalized_labels
                and _is_lowercased_in_target(record, span)
            ):
                diagnostics.increment_counter("names translated by lowercase words, marked unknown")
                spans.remove(span)
                unplaced.append(Unplaced(span.source, COMMON_WORDS, span.alternatives))
                unknown_ranges.append((span.start, span.end))
            elif label != span.label:
                diagnostics.increment_counter("spans relabelled with their name's majority label")
                spans[spans.index(span)] = replace(span, label=label)
        return replace(
            record,
            spans=tuple(spans),
            unplaced=tuple(unplaced),
            unknown=tuple(sorted({*record.unknown, *unknown_ranges})),
        )
