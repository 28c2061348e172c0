"""Application of a lexicon's approved and rejected forms to a projection."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Range, Record, Span
from spanferry.lexicon.cascade import find_form_matches
from spanferry.lexicon.entries import APPROVED, LEXICON_ORIGIN, REJECTED, Lexicon, get_source_form
from spanferry.lexicon.matching import SearchableSentence
from spanferry.lexicon.normalization import normalize_form
from spanferry.projection.decoder import CandidateDistribution
from spanferry.projection.tokenized_pair import TokenizedPair
from spanferry.text.clitics import strip_clitics

_APPROVED_PROBABILITY = 0.999
# Limits renormalisation, so that rejecting a form does not promote an improbable candidate.
_MIN_REMAINING_PROBABILITY = 0.12


def find_rejected_spans(source: Record, lexicon: Lexicon) -> frozenset[int]:
    """Return the indices of the spans of `source` that `lexicon` marks as non-entities."""
    return frozenset(
        index
        for index, span in enumerate(source.spans)
        if lexicon.dismisses(get_source_form(source, span), span.label)
    )


def list_mentions(pair: TokenizedPair) -> list[tuple[str, str]]:
    """Return the source form and label of each projectable span."""
    source = pair.source
    spans = [source.spans[index] for index in pair.projectable_span_indices]
    return [(get_source_form(source, span), span.label) for span in spans]


def _list_reviewed_forms(
    pair: TokenizedPair, lexicon: Lexicon
) -> list[tuple[Sequence[str], Sequence[str]]]:
    return [
        (lexicon.forms(*mention, APPROVED), lexicon.forms(*mention, REJECTED))
        for mention in list_mentions(pair)
    ]


def _find_word_ranges(
    sentence: SearchableSentence, approved_forms: Sequence[str], rejected_forms: Sequence[str]
) -> list[Range]:
    return [
        (match.start_token, match.end_token)
        for match in find_form_matches(sentence, approved_forms, rejected_forms)
    ]


def find_approved_ranges(pair: TokenizedPair, lexicon: Lexicon) -> list[list[Range]]:
    """Return, for each projectable span, the target word ranges that match an approved form."""
    sentence = SearchableSentence(pair.target.text, pair.target_char_ranges)
    return [_find_word_ranges(sentence, *forms) for forms in _list_reviewed_forms(pair, lexicon)]


def apply_lexicon_constraints(
    distributions: Sequence[CandidateDistribution], pair: TokenizedPair, lexicon: Lexicon
) -> list[CandidateDistribution]:
    """Return `distributions` with rejected forms at probability 0 and approved ones near 1."""
    sentence = SearchableSentence(pair.target.text, pair.target_char_ranges)
    probability_maps = [*map(_map_range_probabilities, distributions)]
    confident_ranges = {
        word_range
        for probability_by_range in probability_maps
        for word_range, probability in probability_by_range.items()
        if probability > 0.5
    }
    constrained = []
    reviewed_forms = _list_reviewed_forms(pair, lexicon)
    for (approved_forms, rejected_forms), distribution, probability_by_range in zip(
        reviewed_forms, distributions, probability_maps, strict=True
    ):
        if approved_forms or rejected_forms:
            approved_ranges = _find_word_ranges(sentence, approved_forms, rejected_forms)
            rejected_ranges = {
                (match.start_token, match.end_token)
                for form in rejected_forms
                for match in sentence.find_form(form)
                if normalize_form(sentence.text[match.start : match.end]) == normalize_form(form)
            }
            other_ranges = [
                word_range
                for word_range in confident_ranges
                if probability_by_range.get(word_range, 0) <= 0.5
            ]
            # Do not assign a separate mention of Nigeria to the word inside Bank of Nigeria.
            approved_ranges = [
                approved_range
                for approved_range in approved_ranges
                if probability_by_range.get(approved_range, 0) > 0.1
                or not _is_nested(approved_range, other_ranges)
            ]
            distribution = _reweight_distribution(
                probability_by_range, approved_ranges, rejected_ranges
            )
        constrained.append(distribution)
    return constrained


def _map_range_probabilities(distribution: CandidateDistribution) -> dict[Range, float]:
    ranges = zip(distribution.starts.tolist(), distribution.stops.tolist(), strict=True)
    return dict(zip(ranges, distribution.probabilities.tolist(), strict=True))


def _is_nested(word_range: Range, other_ranges: Sequence[Range]) -> bool:
    return any(
        other_range != word_range
        and other_range[0] <= word_range[0]
        and word_range[1] <= other_range[1]
        for other_range in other_ranges
    )


def _reweight_distribution(
    probability_by_range: dict[Range, float],
    approved_ranges: Sequence[Range],
    rejected_ranges: set[Range],
) -> CandidateDistribution:
    remaining_probability = 1 - sum(
        probability_by_range.get(word_range, 0) for word_range in rejected_ranges
    )
    scale = (1 - _APPROVED_PROBABILITY if approved_ranges else 1) / max(
        remaining_probability, _MIN_REMAINING_PROBABILITY
    )
    reweighted = {
        word_range: 0 if word_range in rejected_ranges else scale * probability
        for word_range, probability in probability_by_range.items()
    }
    # The scorer's probabilities rank the approved ranges.
    weights = {
        word_range: probability_by_range.get(word_range, 0) + 0.01 for word_range in approved_ranges
    }
    reweighted |= {
        word_range: _APPROVED_PROBABILITY * weight / sum(weights.values())
        for word_range, weight in weights.items()
    }
    starts, stops = np.array([*reweighted]).T
    return CandidateDistribution(starts, stops, np.array([*reweighted.values()]))


def apply_lexicon_labels(
    record: Record, lexicon: Lexicon, diagnostics: Diagnostics | None
) -> Record:
    """Return `record` with the lexicon's label corrections, and its origin on approved spans."""
    source = record.source or record

    def update_span(span: Span) -> Span:
        source_form = get_source_form(source, span.source or span)
        start, end = strip_clitics(record.text, span.start, span.end, source_form)
        target_form = record.text[start:end]
        label = lexicon.label_of(source_form, span.label, target_form)
        if diagnostics and label != span.label:
            diagnostics.increment_counter(f"{span.label} spans that the lexicon relabelled {label}")
        is_approved = normalize_form(target_form) in map(
            normalize_form, lexicon.forms(source_form, span.label, APPROVED)
        )
        return replace(span, label=label, origin=LEXICON_ORIGIN if is_approved else span.origin)

    return replace(record, spans=tuple(map(update_span, record.spans)))
