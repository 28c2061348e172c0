"""Labelling of monolingual text with a lexicon. Uncertain words are marked as unknown."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

from spanferry.core.records import Range, Record, Span
from spanferry.core.validation import iterate_typed_items
from spanferry.lexicon.capitalization import CapitalizationStatistics
from spanferry.lexicon.entries import APPROVED, LEXICON_ORIGIN, REJECTED, Lexicon, LexiconRow
from spanferry.lexicon.matching import FormMatch, FormMatcher, SearchableSentence
from spanferry.lexicon.normalization import compute_search_pattern, normalize_form
from spanferry.text.memoization import WordCache
from spanferry.text.offsets import get_char_range, split_tokens_at_spans
from spanferry.text.tokens import tokenize

_CONFIDENCE_DIGITS = 4
_MIN_ENTITY_PROBABILITY = 0.1  # at or below this, a form is treated as a common word
_get_start = attrgetter("start")


class _FormStatistics(NamedTuple):
    """Aggregate statistics of the rows that have the same search pattern."""

    label: str
    entity_probability: float  # the fraction of its occurrences that had `label`
    capitalized_probability: float  # as above, but ignoring uncapitalised unlabelled occurrences
    is_capitalized: bool  # whether the lexicon's forms are mostly capitalised
    is_approved: bool
    mention_count: int


class Labeller:
    """A tagger that labels the longest matches of a lexicon's target forms.

    `sample` is part of the text to label; its capitalisation identifies common words. With
    `split`, a span excludes a clitic in the same token.
    """

    def __init__(
        self,
        lexicon: Lexicon,
        sample: str | Record | Iterable[Record | str] = (),
        *,
        split: bool = False,
    ) -> None:
        self._lexicon, self._split_clitics = lexicon, split
        self._rows_by_pattern: defaultdict[str, list[LexiconRow]] = defaultdict(list)
        rows = lexicon.in_use()
        for row in rows:
            self._rows_by_pattern[compute_search_pattern(row.target)].append(row)
        self._rejected_forms = {
            normalize_form(row.target) for row in lexicon.rows if row.status == REJECTED
        }
        if self._rejected_forms:
            self._rejected_forms -= {normalize_form(row.target) for row in rows}
        self._get_form_statistics = cache(self._compute_form_statistics)
        self._matcher = FormMatcher(filter(self._is_candidate_pattern, self._rows_by_pattern))
        texts = iterate_typed_items(sample, (Record, str), "sample")
        self._capitalization = CapitalizationStatistics(
            Record(text) if isinstance(text, str) else text for text in texts
        )
        self._is_mostly_lowercase = WordCache(self._capitalization.is_mostly_lowercase).__getitem__
        self._is_name_like = WordCache(self._capitalization.is_name_like).__getitem__

    def _is_candidate_pattern(self, pattern: str) -> bool:
        """Return False for an unapproved common word that was only rarely labelled as a name."""
        if self._rows_by_pattern[pattern][0].unlabelled < 1 / _MIN_ENTITY_PROBABILITY:
            return True
        statistics = self._get_form_statistics(pattern)
        is_established = statistics.is_approved or (
            statistics.is_capitalized and statistics.mention_count > 2
        )
        return statistics.entity_probability > _MIN_ENTITY_PROBABILITY or (
            is_established and statistics.capitalized_probability > _MIN_ENTITY_PROBABILITY
        )

    def _compute_form_statistics(self, pattern: str) -> _FormStatistics:
        rows = self._rows_by_pattern[pattern]
        approved_rows = [row for row in rows if row.status == APPROVED]
        label_counts: Counter[str] = Counter()
        for row in approved_rows or rows:
            label_counts[self._lexicon.final_label(row)] += max(row.count, 1)
        label, mention_count = label_counts.most_common(1)[0]
        return _FormStatistics(
            label,
            mention_count / (label_counts.total() + max(row.unlabelled for row in rows)),
            mention_count
            / (label_counts.total() + max(row.unlabelled_with_capital for row in rows)),
            2 * sum(max(row.count, 1) for row in rows if row.target == row.target.lower())
            < label_counts.total(),
            bool(approved_rows),
            mention_count,
        )

    def __call__(self, record: Record | str) -> Record:
        """Return `record` with its spans. Unlabelled words that may be names go in `unknown`."""
        record = Record(record) if isinstance(record, str) else record
        text, tokens = record.text, record.tokens or tokenize(record.text)
        sentence = SearchableSentence(text, tokens)
        name_indices = {*compress(range(len(tokens)), map(self._is_name_like, sentence.words))}
        uncertain_indices = name_indices.copy()
        labelled_indices: set[int] = set()
        spans = []
        for match in self._matcher(sentence):
            token_indices = range(match.start_token, match.end_token)
            matched_text = text[match.start : match.end]
            if not labelled_indices.isdisjoint(token_indices) or (
                self._rejected_forms and normalize_form(matched_text) in self._rejected_forms
            ):
                continue
            confidence = self._compute_confidence(sentence, match, matched_text)
            if confidence > 0.5 and not self._is_inside_longer_name(sentence, match, name_indices):
                labelled_indices.update(token_indices)
                spans.append(self._create_span(tokens, match, confidence))
            elif self._get_form_statistics(match.pattern).entity_probability > 0.5 or not (
                matched_text.islower()
                or (
                    confidence <= _MIN_ENTITY_PROBABILITY
                    and self._has_only_common_words(sentence, match)
                )
            ):
                uncertain_indices.update(token_indices)
        spans.sort(key=_get_start)
        unknown_ranges = tuple(
            [tokens[index] for index in sorted(uncertain_indices - labelled_indices)]
        )
        if self._split_clitics and not record.tokens:
            tokens = split_tokens_at_spans(tokens, spans)
        return Record(
            text, tokens, tuple(spans), record.id, record.doc, (), unknown_ranges, meta=record.meta
        )

    def _create_span(self, tokens: Sequence[Range], match: FormMatch, confidence: float) -> Span:
        full_token_range = get_char_range(tokens, match.start_token, match.end_token)
        start, end = (match.start, match.end) if self._split_clitics else full_token_range
        label = self._get_form_statistics(match.pattern).label
        return Span(start, end, label, None, round(confidence, _CONFIDENCE_DIGITS), LEXICON_ORIGIN)

    def _compute_confidence(
        self, sentence: SearchableSentence, match: FormMatch, matched_text: str
    ) -> float:
        """Return the probability that `match` is the entity, and not a sequence of common words."""
        statistics = self._get_form_statistics(match.pattern)
        if sentence.is_capitalized(match) and not (
            matched_text.isupper() and self._has_only_common_words(sentence, match)
        ):
            return statistics.capitalized_probability
        # Capitalisation is uninformative here, so require more evidence from the lexicon.
        return (
            statistics.entity_probability
            if self._has_sufficient_evidence(statistics, sentence, match, matched_text.islower())
            else 0.0
        )

    def _has_sufficient_evidence(
        self,
        statistics: _FormStatistics,
        sentence: SearchableSentence,
        match: FormMatch,
        is_lowercase: bool,
    ) -> bool:
        """Return whether the form has enough mentions to be labelled with this capitalisation."""
        if (
            not statistics.is_capitalized
            or statistics.entity_probability <= _MIN_ENTITY_PROBABILITY
        ):
            return statistics.is_approved or statistics.mention_count > 1 or not is_lowercase
        # A lowercase match and a match of only common words are each evidence against a name.
        # A form with more than 2 mentions is labelled despite one of these, but not both.
        counterevidence_count = is_lowercase + self._has_only_common_words(sentence, match)
        return counterevidence_count == 0 or (
            counterevidence_count == 1 and statistics.mention_count > 2
        )

    def _has_only_common_words(self, sentence: SearchableSentence, match: FormMatch) -> bool:
        return all(
            map(self._is_mostly_lowercase, sentence.words[match.start_token : match.end_token])
        )

    def _is_inside_longer_name(
        self, sentence: SearchableSentence, match: FormMatch, name_indices: set[int]
    ) -> bool:
        """Return whether a one-word match adjoins another name word, as Obi does in Ada Obi.

        Such a span would have wrong boundaries. A multi-word match is assumed to be complete.
        """
        if match.end_token - match.start_token > 1:
            return False
        words = sentence.words
        previous_index = match.start_token - 1 - (words[match.start_token - 1] == "-")
        next_index = match.end_token + (words[match.end_token : match.end_token + 1] == ["-"])
        return (next_index in name_indices and words[next_index] != words[next_index].lower()) or (
            previous_index in name_indices
            and words[previous_index] != words[previous_index].lower()
            and not self._capitalization.is_title_like(words[previous_index])
        )
