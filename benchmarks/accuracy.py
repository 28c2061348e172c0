"""F1 and confidence calibration on the report sets, the held-out data in projection/report."""

import random
from collections.abc import Callable, Sequence
from statistics import mean

import numpy as np
import peers
from common import BenchmarkContext, Pairs, compute_f1, print_table, remove_target_spans
from msgspec.structs import replace

from spanferry import Projector, Record, Span
from spanferry.evaluation.matching import get_labeled_range
from spanferry.formats.links import parse_links
from spanferry.io.input import read_lines
from spanferry.review.simulation.oracle import find_overlapping_gold, select_gold_answer

_REVIEWED_RATIO = 0.1
_RANDOM_SAMPLE_COUNT = 20


def _print_scores_by_set(
    context: BenchmarkContext, systems: dict[str, Callable[[str], float]]
) -> None:
    scores_by_set = {
        name: [score_system(name) for score_system in systems.values()]
        for name in context.report_sets
    }
    rows = [[name.removeprefix("report/"), *row] for name, row in scores_by_set.items()]
    for title, name_filter in (("Europarl mean", "europarl"), ("mean", "")):
        selected_rows = [row for name, row in scores_by_set.items() if name_filter in name]
        rows.append(
            [title, *(f"{mean(column):.2f}" for column in zip(*selected_rows, strict=True))]
        )
    print_table(["set", *systems], rows)


def _compute_peer_f1(context: BenchmarkContext, name: str, *variants: str) -> float:
    """Return the best F1 over the peer's `variants` and over `max_gap` None and 1."""
    pairs = context.read_pairs(name)
    # eflomal is trained on all pairs; the other peers align only the pairs that have a span.
    pair_indices = [
        i for i, (source, _) in enumerate(pairs) if source.spans or peers.EFLOMAL in variants
    ]
    words = [(pairs[index][0].words, pairs[index][1].words) for index in pair_indices]
    scores = []
    for variant in variants:
        lines = read_lines(context.peers.get_links_file(variant, words))
        links_by_index = dict(
            zip(pair_indices, parse_links(lines, "the peer's links"), strict=True)
        )
        links = [
            sorted(links_by_index[i].all_links) if i in links_by_index else []
            for i in range(len(pairs))
        ]
        for max_gap in (None, 1):
            projector = Projector("links", max_gap=max_gap)
            scores.append(compute_f1(projector.project(remove_target_spans(pairs), links), pairs))
    return max(scores)


def compare_with_peers(context: BenchmarkContext) -> None:
    """Print the F1 of the default method and of each peer."""
    simalign = peers.SIMALIGN_ARGMAX, peers.SIMALIGN_ITERMAX
    systems = {
        peers.EFLOMAL: lambda name: _compute_peer_f1(context, name, peers.EFLOMAL),
        "SimAlign": lambda name: _compute_peer_f1(context, name, *simalign),
        peers.AWESOME: lambda name: _compute_peer_f1(context, name, peers.AWESOME),
        peers.AWESOME_LABSE: lambda name: _compute_peer_f1(context, name, peers.AWESOME_LABSE),
        "spanferry": context.score_set,
    }
    _print_scores_by_set(context, systems)


def score_published_methods(context: BenchmarkContext) -> None:
    """Print the F1 of the links and nearest methods with the default encoder."""
    systems = {
        "links": lambda name: context.score_set(name, method="links"),
        "nearest": lambda name: context.score_set(name, method="nearest"),
    }
    _print_scores_by_set(context, systems)


def score_small_encoder(context: BenchmarkContext) -> None:
    """Print F1 and calibration with the small encoder, on which the scorer was not fitted."""
    _print_scores_by_set(context, {"small": lambda name: context.score_set(name, encoder="small")})
    print()
    measure_calibration(context, encoder="small")


def measure_calibration(context: BenchmarkContext, **options: str) -> None:
    """Print the calibration error, and the F1 gained by correcting 10% of the placed spans."""
    rows = []
    for name_filter in ("europarl", "xsid", ""):
        names = [name for name in context.report_sets if name_filter in name]
        sets = [(context.project_set(name, **options), context.read_pairs(name)) for name in names]
        outcomes = [
            item for projected, pairs in sets for item in _collect_outcomes(projected, pairs)
        ]
        ranked_gain, random_gain = (
            mean(gains)
            for gains in zip(
                *(_compute_review_gains(*scored_set) for scored_set in sets), strict=True
            )
        )
        cells = (
            f"{_compute_calibration_error(outcomes):.3f}",
            f"{ranked_gain:.2f}",
            f"{random_gain:.2f}",
        )
        rows.append([name_filter or "all", *cells, ranked_gain / random_gain])
    print_table(["sets", "ECE", "gain, least confident", "gain, random", "ratio"], rows)


def _collect_outcomes(projected: Sequence[Record], pairs: Pairs) -> list[tuple[float, bool]]:
    return [
        (span.confidence or 0, get_labeled_range(span) in map(get_labeled_range, gold.spans))
        for record, (_, gold) in zip(projected, pairs, strict=True)
        for span in record.spans
    ]


def _compute_calibration_error(outcomes: Sequence[tuple[float, bool]]) -> float:
    """Return the expected calibration error over ten bins of equal width."""
    confidences, is_correct = np.array(outcomes).T
    bin_indices = (confidences * 10).astype(int).clip(max=9)
    return float(np.abs(np.bincount(bin_indices, confidences - is_correct)).sum() / len(outcomes))


def _compute_review_gains(projected: Sequence[Record], pairs: Pairs) -> tuple[float, float]:
    """Return the F1 gained by correcting the least confident spans, and as many random ones."""
    spans = [(index, span) for index, record in enumerate(projected) for span in record.spans]
    review_count = round(_REVIEWED_RATIO * len(spans))

    def score_after_review(selection: Sequence[tuple[int, Span]]) -> float:
        records = list(projected)
        for index, span in selection:
            records[index] = _correct_span(records[index], span, pairs[index][1])
        return compute_f1(records, pairs)

    least_confident = sorted(spans, key=lambda item: item[1].confidence or 0)[:review_count]
    random_f1 = mean(
        score_after_review(random.Random(seed).sample(spans, review_count))
        for seed in range(_RANDOM_SAMPLE_COUNT)
    )
    return score_after_review(least_confident) - score_after_review(
        []
    ), random_f1 - score_after_review([])


def _correct_span(record: Record, span: Span, gold: Record) -> Record:
    """Return `record` with the simulated reviewer's answer for `span` applied."""
    remaining_spans = tuple(other_span for other_span in record.spans if other_span is not span)
    gold_ranges = [*map(get_labeled_range, gold.spans)]
    overlapping_ranges = find_overlapping_gold(get_labeled_range(span), span.label, gold_ranges)
    same_label_ranges = [gold_range for gold_range in gold_ranges if gold_range[2] == span.label]
    answer = select_gold_answer(
        overlapping_ranges, same_label_ranges, [*map(get_labeled_range, remaining_spans)]
    )
    return replace(record, spans=(*remaining_spans, Span(*answer)) if answer else remaining_spans)
