"""The name-swap test, which attributes a tagger's errors to the name or to the context."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from spanferry.core.diagnostics import CommandResult, Diagnostics
from spanferry.core.errors import UsageError
from spanferry.core.records import Range, Record, Span
from spanferry.evaluation.matching import LabeledRange, get_labeled_range
from spanferry.evaluation.metrics import compute_ratio
from spanferry.reports.confusion import NO_SPAN, OTHER_BOUNDARIES
from spanferry.reports.error_types import overlaps_any
from spanferry.reports.examples import (
    AnnotatedText,
    ExampleSampler,
    ReportExample,
    ScoredSentence,
    format_record_location,
)
from spanferry.reports.slice_attributes import SliceAttribute
from spanferry.text.normalization import make_sentence_key
from spanferry.text.offsets import split_tokens_at_spans

NAMES_PER_MENTION = 3  # the maximum; the outcome is a majority vote over these names
# The outcome by (correct as written, correct with most replacement names).
OUTCOMES = {
    (False, True): "name",
    (False, False): "context",
    (True, False): "fragile",
    (True, True): "steady",
}


class ReplacementName(NamedTuple):
    """A name to swap in, with its tokens."""

    label: str
    text: str
    tokens: tuple[Range, ...]


class NameSwapSettings(NamedTuple):
    """Test settings. Without `names` or `source_slice`, correctly tagged gold names are used."""

    tag_records: Callable[[Sequence[Record]], Iterable[Record]]
    mention_count: int
    names: Sequence[ReplacementName] = ()
    # The slice of the gold whose names are substituted into the other sentences.
    source_slice: SliceAttribute | None = None
    description: str = "gold names that were always tagged correctly"


class NameSwapCounts(CommandResult, frozen=True):
    """Mention counts, by correctness as written and with the majority of replacement names."""

    name: int = 0  # incorrect as written, correct with replacements
    context: int = 0  # incorrect in both cases
    fragile: int = 0  # correct as written, incorrect with replacements
    steady: int = 0  # correct in both cases
    swaps: int = 0
    changed: int = 0  # swaps that changed the prediction

    @property
    def mentions(self) -> int:
        """The number of mentions tested."""
        return self.name + self.context + self.fragile + self.steady

    @property
    def changed_ratio(self) -> float:
        """The ratio of swaps that changed the prediction."""
        return compute_ratio(self.changed, self.swaps)


class NameSwapResult(NameSwapCounts, frozen=True, kw_only=True):
    """The outcome counts overall and per label. `names` describes the replacement names."""

    TRAILING_KEYS = ("mentions",)

    names: str
    labels: dict[str, NameSwapCounts]


class _SampledMention(NamedTuple):
    record: Record
    labeled_range: LabeledRange
    location: str


def extract_name(record: Record, labeled_range: LabeledRange) -> ReplacementName:
    """Return the name at `labeled_range` in the tokenised `record`."""
    start, end, label = labeled_range
    tokens = split_tokens_at_spans(record.tokens, [Span(*labeled_range)])
    name_tokens = tuple(
        (token_start - start, token_end - start)
        for token_start, token_end in tokens
        if start <= token_start and token_end <= end
    )
    return ReplacementName(label, record.text[start:end], name_tokens)


def replace_name(
    record: Record, labeled_range: LabeledRange, name: ReplacementName
) -> tuple[Record, LabeledRange]:
    """Return `record` with `labeled_range` replaced by `name`, and the new name's range."""
    start, end, label = labeled_range
    tokens, offset_shift = (
        split_tokens_at_spans(record.tokens, [Span(*labeled_range)]),
        start + len(name.text) - end,
    )
    new_tokens = (
        *((token_start, token_end) for token_start, token_end in tokens if token_end <= start),
        *((token_start + start, token_end + start) for token_start, token_end in name.tokens),
        *(
            (token_start + offset_shift, token_end + offset_shift)
            for token_start, token_end in tokens
            if token_start >= end
        ),
    )
    text = record.text[:start] + name.text + record.text[end:]
    return Record(text, new_tokens), (start, end + offset_shift, label)


class NameSwapTester:
    """A reservoir sample of gold mentions, and the candidate names to replace them with."""

    def __init__(self, settings: NameSwapSettings, seed: int, diagnostics: Diagnostics) -> None:
        self._settings, self._random, self._diagnostics = settings, random.Random(seed), diagnostics
        self._sampled_mentions: list[_SampledMention] = []
        self._candidate_count = 0
        # The key of a name is its (label, text) pair.
        self._names_by_key = {name[:2]: name for name in settings.names}
        self._mistagged_names: set[tuple[str, str]] = set()

    def add_sentence(
        self,
        sentence: ScoredSentence,
        correct: Sequence[LabeledRange],
        attributes: Sequence[SliceAttribute],
    ) -> None:
        """Sample the mentions and collect the names of `sentence`, which has `attributes`."""
        settings, is_name_source = self._settings, self._settings.source_slice in attributes
        for labeled_range in (
            labeled_range for labeled_range in sentence.gold if labeled_range[0] < labeled_range[1]
        ):
            key = labeled_range[2], sentence.record.text[labeled_range[0] : labeled_range[1]]
            if not (settings.names or settings.source_slice) and labeled_range not in correct:
                self._mistagged_names.add(key)
            elif key not in self._names_by_key and (
                is_name_source or not (settings.names or settings.source_slice)
            ):
                self._names_by_key[key] = extract_name(sentence.record, labeled_range)
            if not is_name_source:
                self._candidate_count += 1
                is_reservoir_full = len(self._sampled_mentions) == settings.mention_count
                reservoir_index = (
                    self._random.randrange(self._candidate_count)
                    if is_reservoir_full
                    else len(self._sampled_mentions)
                )
                if reservoir_index < settings.mention_count:
                    mention = _SampledMention(
                        sentence.record,
                        labeled_range,
                        format_record_location(sentence.gold_input, sentence.record),
                    )
                    self._sampled_mentions[reservoir_index : reservoir_index + 1] = [mention]

    def _generate_variants(
        self,
    ) -> Iterator[tuple[_SampledMention, list[tuple[Record, LabeledRange]]]]:
        """Yield each mention with its variants: the original sentence, then one per new name."""
        names_by_label: defaultdict[str, list[ReplacementName]] = defaultdict(list)
        for key, name in self._names_by_key.items():
            names_by_label[name.label] += [name] * (key not in self._mistagged_names)
        for mention in self._sampled_mentions:
            record, labeled_range, _ = mention
            original_key, candidates = (
                make_sentence_key(record.text[labeled_range[0] : labeled_range[1]]),
                names_by_label[labeled_range[2]],
            )
            sampled_names = self._random.sample(
                candidates, min(len(candidates), NAMES_PER_MENTION + 1)
            )
            if names := [
                name for name in sampled_names if make_sentence_key(name.text) != original_key
            ][:NAMES_PER_MENTION]:
                yield (
                    mention,
                    [
                        (record, labeled_range),
                        *(replace_name(record, labeled_range, name) for name in names),
                    ],
                )
            else:
                self._diagnostics.increment_counter(
                    f"{labeled_range[2]} mentions not swapped because there is no other name"
                )

    def run_test(self, sampler: ExampleSampler) -> NameSwapResult | None:
        """Tag all variants, after the last `add_sentence`. Return None if nothing was swapped."""
        if (source_slice := self._settings.source_slice) and not self._names_by_key:
            raise UsageError(
                f"no gold span has {source_slice.facet}={source_slice.value}. `swap_names` must "
                "be a file, or a value in the records' metadata or in `meta`, such as region=Asia.",
                code="unknown_slice",
            )
        mention_variants = list(self._generate_variants())
        tagged_records = list(
            self._settings.tag_records(
                [record for _, variants in mention_variants for record, _ in variants]
            )
        )
        model_labels = {span.label for record in tagged_records for span in record.spans}
        tagged_iterator = iter(tagged_records)
        counts_by_label: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for mention, variants in mention_variants:
            label, annotated_texts, predicted_labels = mention.labeled_range[2], [], []
            for record, labeled_range in variants:
                predicted_ranges = map(get_labeled_range, next(tagged_iterator).spans)
                overlapping_ranges = [
                    predicted_range
                    for predicted_range in predicted_ranges
                    if overlaps_any(predicted_range, [labeled_range])
                ]
                annotated_texts.append(
                    AnnotatedText(
                        record.text, overlapping_ranges, [labeled_range], labeled_range[:2]
                    )
                )
                predicted_labels.append(_get_predicted_label(labeled_range, overlapping_ranges))
            if label not in model_labels:
                note = "mentions not tested with other names: the model never predicted the label"
                self._diagnostics.increment_counter(
                    f"{label} {note} (--map can rename the model's labels)"
                )
                continue
            original_label, *swapped_labels = predicted_labels
            outcome = OUTCOMES[
                original_label == label, 2 * swapped_labels.count(label) > len(swapped_labels)
            ]
            changed_count = len(swapped_labels) - swapped_labels.count(original_label)
            counts_by_label[label].update(
                {outcome: 1, "swaps": len(swapped_labels), "changed": changed_count}
            )
            sampler.start_sentence()
            for key in (("swap", outcome), ("swap", outcome, label)):
                sampler.add_example(key, ReportExample(mention.location, annotated_texts))
        if not counts_by_label:
            if not mention_variants:
                self._diagnostics.add_message(
                    f"nothing was swapped: there are no usable {self._settings.description}"
                )
            return None
        results_by_label = {
            label: NameSwapCounts(**counts_by_label[label]) for label in sorted(counts_by_label)
        }
        total_counts = sum(counts_by_label.values(), Counter[str]())
        return NameSwapResult(
            **total_counts, names=self._settings.description, labels=results_by_label
        )


def _get_predicted_label(
    labeled_range: LabeledRange, overlapping_ranges: Sequence[LabeledRange]
) -> str:
    exact_labels = (
        predicted_range[2]
        for predicted_range in overlapping_ranges
        if predicted_range[:2] == labeled_range[:2]
    )
    return next(exact_labels, OTHER_BOUNDARIES if overlapping_ranges else NO_SPAN)
