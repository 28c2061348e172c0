"""Error analysis of one prediction, computed from the same labelled ranges as `score`."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, cast

from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.events import MentionResolver, list_event_references
from spanferry.core.records import Record
from spanferry.datasets.inputs import RecordInput, collect_notes
from spanferry.evaluation.aligned_records import AlignedRecordIterator
from spanferry.evaluation.api.score import reorder_by_gold_ids, score
from spanferry.evaluation.counting import ResamplingSettings, Scorer
from spanferry.evaluation.event_result import EventScore
from spanferry.evaluation.matching import LabeledRange, find_exact_matches
from spanferry.reports.confusion import ConfusionCounter
from spanferry.reports.error_types import find_span_mismatches
from spanferry.reports.examples import ExampleSampler, ScoredSentence
from spanferry.reports.metadata import MetadataResolver, MetadataTable
from spanferry.reports.name_swap import NameSwapSettings, NameSwapTester
from spanferry.reports.patterns import ErrorPatternCounter
from spanferry.reports.slice_attributes import (
    SliceAttribute,
    SpanAttributeExtractor,
    extract_sentence_attributes,
)
from spanferry.reports.slices import CORRECT, GOLD_ONLY, PREDICTED_ONLY, SliceScorer
from spanferry.reports.suspect_gold import GoldErrorDetector
from spanferry.reports.system_result import ErrorAnalysis
from spanferry.text.offsets import get_token_range
from spanferry.text.tokens import ensure_tokens

_RESAMPLE_COUNT = 10_000  # the default of `score`, so that the intervals are identical

AlignedRow = tuple[Sequence[Record], list[list[LabeledRange]]]


class SystemInputs(NamedTuple):
    """A prediction, its gold, and optional information about the tagger that produced it."""

    name: str
    predicted: RecordInput
    gold: RecordInput
    attribute_extractor: SpanAttributeExtractor = SpanAttributeExtractor()
    swap_settings: NameSwapSettings | None = None
    baseline: RecordInput | None = None  # another prediction of the same gold


def analyze_system(
    system: SystemInputs,
    labels: Collection[str] | None,
    metadata_table: MetadataTable | None,
    seed: int,
) -> ErrorAnalysis:
    """Analyse the errors of `system`, restricted to `labels` unless that is None.

    If `labels` are event types and not span labels, they select those events and their spans.
    """
    if not (labels and _are_event_types(labels, system.gold)):
        return _analyze_spans(system, labels, metadata_table, seed)
    predicted, gold, baseline = system.predicted, system.gold, system.baseline
    event_score = score(
        predicted, gold, labels, interval=True, against=baseline, seed=seed, events=True
    )
    filtered_system = system._replace(
        predicted=_filter_event_spans(predicted, labels),
        gold=_filter_event_spans(gold, labels),
        baseline=baseline and _filter_event_spans(baseline, labels),
    )
    analysis = _analyze_spans(filtered_system, None, metadata_table, seed)
    notes = list(dict.fromkeys([*analysis.notes, *event_score.notes]))
    return replace(analysis, events=cast("EventScore", event_score), notes=notes)


def _are_event_types(labels: Collection[str], gold: RecordInput) -> bool:
    if any(span.label in labels for record in gold for span in record.spans):
        return False
    return any(event.type in labels for record in gold for event in record.events)


def _filter_event_spans(record_input: RecordInput, event_types: Collection[str]) -> RecordInput:
    """Return `record_input` without events, keeping only the spans of events of `event_types`."""

    def filter_record(record: Record) -> Record:
        record = record_input.transform(record) if record_input.transform else record
        refs = (
            ref
            for event in record.events
            if event.type in event_types
            for ref in list_event_references(event)
        )
        span_ids = {span.id for span in MentionResolver(record)(refs)}
        return replace(
            record, spans=tuple(span for span in record.spans if span.id in span_ids), events=()
        )

    return RecordInput(record_input.records, record_input.name, filter_record)


def _analyze_spans(
    system: SystemInputs,
    labels: Collection[str] | None,
    metadata_table: MetadataTable | None,
    seed: int,
) -> ErrorAnalysis:
    """Update all error counters during the scorer's pass. The gold is read twice."""
    predictions = system.predicted, *filter(None, [system.baseline])
    untokenized_predictions = (
        prediction.without_tokens() if prediction.is_token_per_line else prediction
        for prediction in predictions
    )
    original_inputs = [system.gold, *untokenized_predictions]
    inputs = reorder_by_gold_ids(original_inputs)
    analyzer = _ErrorAnalyzer(system, AlignedRecordIterator(inputs, labels), metadata_table, seed)
    scorer = Scorer(
        _ObservedRecordIterator(inputs, labels, analyzer.add_row), "exact", score_events=True
    )
    scorer.count_records(ResamplingSettings(_RESAMPLE_COUNT, seed))
    span_score = scorer.compute_span_score(collect_notes(original_inputs))
    event_score = (
        scorer.compute_event_score([], validate_labels=False)
        if scorer.event_counter.gold_has_events
        else None
    )
    slices = analyzer.slice_scorer.score_slices(analyzer.metadata_resolver.find_excluded_facets())
    swap_result = (
        analyzer.name_swap_tester.run_test(analyzer.sampler) if analyzer.name_swap_tester else None
    )
    return ErrorAnalysis(
        name=system.name,
        gold=system.gold.name,
        score=span_score,
        events=event_score if event_score and event_score.events.gold else None,
        labels=analyzer.slice_scorer.score_labels(),
        patterns=analyzer.pattern_counter.rank_patterns(
            {slice_score.facet for slice_score in slices}
        ),
        span_confusion=analyzer.confusion_counter.get_span_cells(),
        tag_confusion=analyzer.confusion_counter.get_tag_cells(),
        slices=slices,
        swaps=swap_result,
        inconsistent=analyzer.gold_error_detector.find_inconsistencies(),
        disagreements=analyzer.gold_error_detector.find_disagreements(),
        notes=[
            *span_score.notes,
            *(event_score.notes if event_score else ()),
            *analyzer.diagnostics.format_lines(),
        ],
        sampler=analyzer.sampler,
    )


class _ObservedRecordIterator(AlignedRecordIterator):
    """An iterator that also passes each sentence's gold and first prediction to `on_row`."""

    def __init__(
        self,
        inputs: Sequence[RecordInput],
        labels: Collection[str] | None,
        on_row: Callable[[AlignedRow], None],
    ) -> None:
        super().__init__(inputs, labels)
        self._on_row = on_row

    def __iter__(self) -> Iterator[AlignedRow]:
        for records, ranges_by_input in super().__iter__():
            self._on_row((records[:2], ranges_by_input[:2]))
            yield records, ranges_by_input


class _ErrorAnalyzer:
    """All error counters except the scorer.

    `aligned_records` only selects and groups spans; this class does not iterate over it.
    """

    def __init__(
        self,
        system: SystemInputs,
        aligned_records: AlignedRecordIterator,
        metadata_table: MetadataTable | None,
        seed: int,
    ) -> None:
        self._gold = gold = system.gold
        self._aligned_records = aligned_records
        self.diagnostics, self.sampler = Diagnostics(), ExampleSampler(seed)
        self.metadata_resolver, self.confusion_counter = (
            MetadataResolver(metadata_table, self.diagnostics),
            ConfusionCounter(self.diagnostics),
        )
        self.slice_scorer, self.gold_error_detector = (
            SliceScorer(system.attribute_extractor, seed),
            GoldErrorDetector(gold, self.sampler),
        )
        self.pattern_counter = ErrorPatternCounter(self.slice_scorer)
        self.name_swap_tester = system.swap_settings and NameSwapTester(
            system.swap_settings, seed, self.diagnostics
        )
        for record in gold:
            self.sampler.start_sentence()
            self.gold_error_detector.add_labelled_mentions(self._filter_and_tokenize(record))

    def _filter_and_tokenize(self, record: Record) -> Record:
        spans = self._aligned_records.get_selected_spans(record)
        is_unfiltered = len(spans) == len(record.spans)
        return ensure_tokens(
            record if is_unfiltered else replace(record, spans=tuple(spans), events=())
        )

    def add_row(self, row: AlignedRow) -> None:
        records, ranges_by_input = row
        aligned_records, reference = self._aligned_records, ensure_tokens(records[0])
        path, _ = self._gold.get_location(reference)
        attributes = [
            *extract_sentence_attributes(reference),
            *self.metadata_resolver.resolve_attributes(records, path),
        ]
        self.sampler.start_sentence()
        self.slice_scorer.start_sentence(attributes, ranges_by_input[0])
        self.gold_error_detector.add_unlabelled_mentions(reference)
        token_ranges = {
            labeled_range: get_token_range(reference.tokens, *labeled_range[:2])
            for labeled_range in {*ranges_by_input[0], *ranges_by_input[1]}
        }
        sentence = ScoredSentence(reference, [], [], token_ranges, self._gold, self.sampler)
        for question_ranges in aligned_records.group_by_question(records, ranges_by_input):
            gold, predicted = aligned_records.exclude_unknown_predictions(
                reference, question_ranges
            )
            sentence.gold.extend(gold)
            sentence.predicted.extend(predicted)
            if gold or predicted:
                question_sentence = ScoredSentence(
                    reference, gold, predicted, token_ranges, self._gold, self.sampler
                )
                self._add_spans(question_sentence, records[1], ranges_by_input[1], attributes)
        self.confusion_counter.add_tags(sentence)

    def _add_spans(
        self,
        sentence: ScoredSentence,
        prediction: Record,
        predicted_ranges: Sequence[LabeledRange],
        attributes: Sequence[SliceAttribute],
    ) -> None:
        correct = find_exact_matches(sentence.predicted, sentence.gold)
        self.slice_scorer.add_spans(sentence, correct, CORRECT)
        is_fully_correct = len(correct) == len(sentence.gold) == len(sentence.predicted)
        mismatches = (
            []
            if is_fully_correct
            else find_span_mismatches(sentence.gold, sentence.predicted, correct)
        )
        self.confusion_counter.add_spans(sentence, correct, mismatches)
        if self.name_swap_tester:
            self.name_swap_tester.add_sentence(sentence, correct, attributes)
        if is_fully_correct:
            return
        confidences = (
            span.confidence for span in self._aligned_records.get_selected_spans(prediction)
        )
        confidence_by_range = dict(zip(predicted_ranges, confidences, strict=True))
        for mismatch in mismatches:
            self.slice_scorer.add_spans(sentence, mismatch.gold, GOLD_ONLY)
            self.slice_scorer.add_spans(sentence, mismatch.predicted, PREDICTED_ONLY)
            self.pattern_counter.add_mismatch(sentence, mismatch)
            self.gold_error_detector.add_mismatch(sentence, mismatch, confidence_by_range)
