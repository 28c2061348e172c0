"""Likely errors in the gold itself."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import Struct

from spanferry.core.records import Range, Record
from spanferry.datasets.inputs import RecordInput
from spanferry.evaluation.character_offsets import normalize_mention_text
from spanferry.evaluation.consistency import LabelConsistencyChecker, LabelInconsistency
from spanferry.evaluation.matching import LabeledRange, get_labeled_range
from spanferry.reports.error_types import SPURIOUS, WRONG_LABEL, SpanMismatch
from spanferry.reports.examples import (
    MAX_EXAMPLES_PER_SURFACE_FORM,
    AnnotatedText,
    ExampleKey,
    ExampleSampler,
    ReportExample,
    ScoredSentence,
    format_record_location,
)

MIN_CONFIDENCE = 0.9

# A string, its gold label if any, and its predicted label.
_DisagreementKey = tuple[str, str | None, str]


class GoldDisagreement(Struct, frozen=True):
    """A string whose predicted label differs from the gold label and may be the correct one."""

    text: str
    gold: str | None
    predicted: str
    count: int
    confidence: float | None  # the maximum over all occurrences; None if there are no confidences
    elsewhere: int  # the number of gold mentions of `text` that have the predicted label
    place: str  # the file location of the first occurrence

    @property
    def example_key(self) -> ExampleKey:
        """The key of this disagreement's examples in the ExampleSampler."""
        return "disagreement", self.text, self.gold, self.predicted


@dataclass
class _DisagreementStatistics:
    first_location: str
    count: int = 0
    max_confidence: float | None = None


class GoldErrorDetector:
    """A detector of likely gold errors, which needs two passes over the gold.

    Call `add_labelled_mentions` in the first pass and `add_unlabelled_mentions` in the second.
    """

    def __init__(self, gold: RecordInput, sampler: ExampleSampler) -> None:
        self._gold, self._sampler = gold, sampler
        self._consistency_checker = LabelConsistencyChecker(self._sample_mention)
        self._disagreement_statistics: dict[_DisagreementKey, _DisagreementStatistics] = {}

    def _sample_mention(
        self, text: str, label: str | None, record: Record, focus_range: Range
    ) -> None:
        if self._sampler.should_sample(key := ("use", text, label)):
            ranges = list(map(get_labeled_range, record.spans))
            annotated_text = AnnotatedText(record.text, (), ranges, focus_range)
            self._sampler.add_example(
                key,
                ReportExample(format_record_location(self._gold, record), (annotated_text,)),
                MAX_EXAMPLES_PER_SURFACE_FORM,
            )

    def add_labelled_mentions(self, record: Record) -> None:
        """Count the spans of the tokenised gold `record`."""
        self._consistency_checker.add_labelled_mentions(self._gold, record)

    def add_unlabelled_mentions(self, record: Record) -> None:
        """Count unlabelled mentions, in the tokenised gold `record`, of labelled strings."""
        self._consistency_checker.add_unlabelled_mentions(self._gold, record)

    def add_mismatch(
        self,
        sentence: ScoredSentence,
        mismatch: SpanMismatch,
        confidence_by_range: Mapping[LabeledRange, float | None],
    ) -> None:
        """Count `mismatch`. Boundary errors are skipped: most reflect annotation conventions."""
        if mismatch.error_type not in (SPURIOUS, WRONG_LABEL):
            return
        [predicted_range] = mismatch.predicted
        if (
            confidence := confidence_by_range[predicted_range]
        ) is not None and confidence < MIN_CONFIDENCE:
            return
        text = normalize_mention_text(sentence.record.text[predicted_range[0] : predicted_range[1]])
        key = text, mismatch.gold[0][2] if mismatch.gold else None, predicted_range[2]
        if key not in self._disagreement_statistics:
            self._disagreement_statistics[key] = _DisagreementStatistics(
                self._gold.format_location(sentence.record, predicted_range[0])
            )
        statistics = self._disagreement_statistics[key]
        statistics.count += 1
        if confidence is not None:
            statistics.max_confidence = max(confidence, statistics.max_confidence or 0)
        sentence.sample_example(
            ("disagreement", *key), predicted_range[:2], MAX_EXAMPLES_PER_SURFACE_FORM
        )

    def find_inconsistencies(self) -> list[LabelInconsistency]:
        """Return the strings that the gold labels in more than one way."""
        return self._consistency_checker.find_inconsistencies()

    def find_disagreements(self) -> list[GoldDisagreement]:
        """Return the disagreements in which the predicted label may be the correct one.

        Those whose predicted label is the string's majority label in the gold come first. The
        others are included only if they have a confidence, which is at least MIN_CONFIDENCE.
        """
        majority_supported, high_confidence = [], []
        for (text, gold, predicted), statistics in self._disagreement_statistics.items():
            label_counts = self._consistency_checker.get_label_counts(text)
            disagreement = GoldDisagreement(
                text,
                gold,
                predicted,
                statistics.count,
                statistics.max_confidence,
                label_counts[predicted],
                statistics.first_location,
            )
            if 2 * label_counts[predicted] > label_counts.total():
                majority_supported.append(disagreement)
            elif statistics.max_confidence is not None:
                high_confidence.append(disagreement)
        return [
            *sorted(majority_supported, key=lambda item: -item.elsewhere / item.count),
            *sorted(high_confidence, key=lambda item: -(item.confidence or 0)),
        ]
