"""Agreement between labellers of the same sentences."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations
from operator import itemgetter

from spanferry.core.display import DEFAULT_EXAMPLE_COUNT, format_with_context
from spanferry.core.errors import UsageError
from spanferry.core.events import EVENT_LABELS
from spanferry.core.records import Range, Record
from spanferry.datasets.inputs import PathOrRecords, RecordInput, collect_notes, open_inputs
from spanferry.evaluation.agreement_result import (
    Agreement,
    AgreementMetrics,
    DisputedSpan,
    LabellerDisagreement,
    PairwiseAgreement,
)
from spanferry.evaluation.aligned_records import AlignedRecordIterator, merge_unknown_ranges
from spanferry.evaluation.kappa import compute_disagreement_ratio, compute_kappa, recode_ratings
from spanferry.evaluation.matching import LabeledRange, find_exact_matches, is_within_ranges
from spanferry.evaluation.metrics import MatchCounter
from spanferry.evaluation.roles import relabel_spans_by_role
from spanferry.formats import ReadOptions
from spanferry.text.offsets import get_token_range
from spanferry.text.tokens import ensure_tokens

# One labeller's rating of a token: a (label, is_first_token) pair for each span that covers it.
TokenTags = frozenset[tuple[str, bool]]
_OUTSIDE: TokenTags = frozenset()


def agree(
    *files: PathOrRecords,
    labels: str | Iterable[str] | None = None,
    examples: int = DEFAULT_EXAMPLE_COUNT,
    options: ReadOptions | None = None,
) -> Agreement:
    """Compute kappa, the disagreement ratio and span F1 between two or more labellers.

    Each path or iterable of records in `files` is one labeller, and so is each complete label
    column of a file. Spans that exist only as parts of events are compared by their roles.
    `examples` limits the disagreements listed by `str(result)`; the result's fields are complete.
    """
    file_inputs = open_inputs(
        ((f"input {input_number}", data) for input_number, data in enumerate(files, 1)), options
    )
    # With several files, `tag_columns` selects one labeller's columns, including nested spans.
    should_split_columns = len(file_inputs) == 1 or not (options and options.tag_columns)
    inputs = (
        [column for file in file_inputs for column in file.split_label_columns()]
        if should_split_columns
        else file_inputs
    )
    if len(inputs) < 2:
        raise UsageError(
            f"`files` must contain at least 2 labellers; got {len(inputs)}. Pass two or more "
            "files, or one file with several label columns.",
            code="too_few_labellers",
        )
    relabel_record = partial(relabel_spans_by_role, labels=EVENT_LABELS)
    inputs = [
        RecordInput(labeller.records, labeller.name, labeller.transform or relabel_record)
        for labeller in inputs
    ]
    aligned_records = AlignedRecordIterator(inputs, labels)
    tag_counts: Counter[tuple[TokenTags, ...]] = Counter()
    pair_counters = {pair: MatchCounter() for pair in combinations(range(len(inputs)), 2)}
    pooled_counter = MatchCounter()
    disagreements = []
    for records, ranges_by_input in aligned_records:
        reference, unknown_ranges = records[0], merge_unknown_ranges(records)
        token_tags, ranges_by_input = _exclude_unknown_tokens(
            ensure_tokens(reference), ranges_by_input, unknown_ranges, aligned_records
        )
        tag_counts.update(token_tags)
        for (first_index, second_index), counter in pair_counters.items():
            matches = find_exact_matches(
                ranges_by_input[first_index], ranges_by_input[second_index]
            )
            counter.add_sentence(
                matches, ranges_by_input[first_index], ranges_by_input[second_index]
            )
            pooled_counter.add_sentence(
                matches, ranges_by_input[first_index], ranges_by_input[second_index]
            )
        for start, end, spans in _find_disagreements(reference.text, ranges_by_input):
            location, example = (
                inputs[0].format_location(reference, start),
                format_with_context(reference.text, start, end),
            )
            disagreements.append(
                LabellerDisagreement(aligned_records.sentence_count - 1, location, example, spans)
            )
    counts_by_label = pooled_counter.get_counts_by_label()
    aligned_records.check_labels(counts_by_label)
    rating_counts = recode_ratings(
        tag_counts, lambda row: tuple(frozenset(label for label, _ in tag) for tag in row)
    )
    return Agreement(
        compute_kappa(rating_counts),
        compute_disagreement_ratio(rating_counts),
        pooled_counter.get_total_counts().f1,
        statistic="cohen" if len(inputs) == 2 else "fleiss",
        tag_kappa=compute_kappa(tag_counts),
        labellers=[labeller.name for labeller in inputs],
        sentences=aligned_records.sentence_count,
        tokens=tag_counts.total(),
        labels={
            label: _compute_label_agreement(rating_counts, label, counts.f1)
            for label, counts in counts_by_label.items()
        },
        pairs=[
            _compute_pairwise_agreement(rating_counts, pair, counter.get_total_counts().f1)
            for pair, counter in pair_counters.items()
        ],
        disagreements=disagreements,
        notes=(*collect_notes(inputs), *aligned_records.diagnostics.format_lines()),
        examples=examples,
    )


def _exclude_unknown_tokens(
    record: Record,
    ranges_by_input: list[list[LabeledRange]],
    unknown_ranges: Sequence[Range],
    aligned_records: AlignedRecordIterator,
) -> tuple[list[tuple[TokenTags, ...]], list[list[LabeledRange]]]:
    """Return each token's tags and each input's ranges, excluding those in `unknown_ranges`."""
    token_tags = list(
        zip(
            *(_compute_token_tags(ranges, record.tokens) for ranges in ranges_by_input), strict=True
        )
    )
    if not unknown_ranges:
        return token_tags, ranges_by_input
    tagged_tokens = zip(token_tags, record.tokens, strict=True)
    known_token_tags = [
        row for row, token in tagged_tokens if not is_within_ranges(*token, unknown_ranges)
    ]
    aligned_records.diagnostics.increment_counter(
        "tokens excluded because a label is unknown", len(token_tags) - len(known_token_tags)
    )
    return known_token_tags, [
        [
            labeled_range
            for labeled_range in ranges
            if not is_within_ranges(labeled_range[0], labeled_range[1], unknown_ranges)
        ]
        for ranges in ranges_by_input
    ]


def _compute_token_tags(ranges: Iterable[LabeledRange], tokens: Sequence[Range]) -> list[TokenTags]:
    tags = [_OUTSIDE] * len(tokens)
    for start, end, label in ranges:
        start_token_index, stop_token_index = get_token_range(tokens, start, end)
        for token_index in range(start_token_index, stop_token_index):
            tags[token_index] |= {(label, token_index == start_token_index)}
    return tags


def _find_disagreements(
    text: str, ranges_by_input: list[list[LabeledRange]]
) -> Iterator[tuple[int, int, list[list[DisputedSpan]]]]:
    """Yield (start, end, spans per labeller) for each group of overlapping non-unanimous spans."""
    unanimous_ranges = set(ranges_by_input[0]).intersection(*ranges_by_input[1:])
    disputed_ranges = sorted(
        (labeled_range, labeller_index)
        for labeller_index, ranges in enumerate(ranges_by_input)
        for labeled_range in ranges
        if labeled_range not in unanimous_ranges
    )
    spans_by_labeller: list[list[DisputedSpan]] = []
    group_start = group_end = 0
    for (start, end, label), labeller_index in disputed_ranges:
        if not spans_by_labeller or start >= group_end:
            if spans_by_labeller:
                yield group_start, group_end, spans_by_labeller
            group_start, spans_by_labeller = start, [[] for _ in ranges_by_input]
        group_end = max(group_end, end)
        spans_by_labeller[labeller_index].append(DisputedSpan(start, end, label, text[start:end]))
    if spans_by_labeller:
        yield group_start, group_end, spans_by_labeller


def _compute_label_agreement(
    rating_counts: Counter[tuple[frozenset[str], ...]], label: str, f1: float
) -> AgreementMetrics:
    binary_counts = recode_ratings(
        rating_counts, lambda row: tuple(label in rating for rating in row)
    )
    return AgreementMetrics(
        compute_kappa(binary_counts),
        compute_disagreement_ratio(
            {row: count for row, count in binary_counts.items() if any(row)}
        ),
        f1,
    )


def _compute_pairwise_agreement(
    rating_counts: Counter[tuple[frozenset[str], ...]], pair: tuple[int, int], f1: float
) -> PairwiseAgreement:
    pair_counts: Counter[tuple[frozenset[str], ...]] = recode_ratings(
        rating_counts, itemgetter(*pair)
    )
    return PairwiseAgreement(
        compute_kappa(pair_counts), compute_disagreement_ratio(pair_counts), f1, *pair
    )
