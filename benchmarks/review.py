"""The F1 that review gains on the report sets, and the server's speed.

python benchmarks/review.py --data DIRECTORY [curve] [speed]
"""

import tempfile
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
from command_line import run_parts
from common import BenchmarkContext, print_table
from msgspec.structs import replace
from review_client import serve_review_file, submit_answer

import spanferry
from spanferry import Record
from spanferry.evaluation.matching import get_labeled_range
from spanferry.review.comparison_projection import find_disagreements
from spanferry.review.decisions import DISAGREEMENT_QUEUE, GAIN_QUEUE, RANDOM_QUEUE
from spanferry.review.estimates import calibrate_error_probabilities
from spanferry.review.items import extract_items
from spanferry.review.queues import order_items
from spanferry.review.simulation.result import (
    BASELINE_CURVE_NAME,
    REPORTED_PERCENTAGES,
    ReviewCurve,
    plot_curves,
)
from spanferry.review.simulation.simulator import ReviewSimulator

_OPTIONS = {
    "--records": {"type": int, "default": 100_000, "help": "speed: the size of the served file"},
    "--answers": {"type": int, "default": 300, "help": "speed: the number of timed answers"},
}


def _load_projected_set(context: BenchmarkContext, name: str, method: str) -> list[Record]:
    """Return a projected set. Delete the cache, projected/, after changing the projector."""
    path = context.work_directory / "projected" / f"{name.replace('/', '-')}.{method}.jsonl"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        spanferry.write(context.project_set(name, method=method), path)
    return list(spanferry.read(path))


def _count_remaining_errors(simulator: ReviewSimulator, records: list[Record]) -> tuple[float, int]:
    """Return the estimated and the true error count after 10% of the gain queue."""
    queue_indices = order_items(simulator.item_table, GAIN_QUEUE)
    predicted_ranges = [item.labeled_range for record in records for item in extract_items(record)]
    is_wrong = np.array(
        [
            predicted != expected
            for predicted, expected in zip(
                predicted_ranges, simulator.simulate_answers(queue_indices)[1], strict=True
            )
        ]
    )
    reviewed_indices, unreviewed_indices = np.split(queue_indices, [len(queue_indices) // 10])
    error_probabilities = simulator.item_table.error_probabilities
    estimate = calibrate_error_probabilities(
        error_probabilities[unreviewed_indices],
        error_probabilities[reviewed_indices],
        is_wrong[reviewed_indices],
    ).sum()
    return float(estimate), int(is_wrong[unreviewed_indices].sum())


def compare_queues(context: BenchmarkContext) -> None:
    """Print each set's review gains against the paper's method, and the mean curves."""
    rows: list[list[Any]] = []
    curves_by_set = []
    for name in context.report_sets:
        projected, links, nearest = (
            _load_projected_set(context, name, method) for method in ("spans", "links", "nearest")
        )
        gold = [[*map(get_labeled_range, record.spans)] for _, record in context.read_pairs(name)]
        disagreements, simulator, baseline_simulator = (
            find_disagreements(links, nearest),
            ReviewSimulator(projected, gold),
            ReviewSimulator(links, gold),
        )
        curves_by_name = {
            queue: ReviewCurve(
                simulator.compute_curve(
                    queue, 0, simulator.create_item_mask(disagreements)
                ).tolist()
            )
            for queue in (GAIN_QUEUE, DISAGREEMENT_QUEUE, RANDOM_QUEUE)
        }
        curves_by_name[BASELINE_CURVE_NAME] = ReviewCurve(
            baseline_simulator.compute_curve(
                DISAGREEMENT_QUEUE, 0, baseline_simulator.create_item_mask(disagreements)
            ).tolist()
        )
        (context.work_directory / f"review-{Path(name).name}.svg").write_bytes(
            plot_curves(curves_by_name)
        )
        curves_by_set.append(curves_by_name)
        baseline_end, gain_curve = (
            curves_by_name[BASELINE_CURVE_NAME].points[-1],
            curves_by_name[GAIN_QUEUE],
        )
        required_count, (estimate, remaining_count) = (
            gain_curve.find_min_answer_count(baseline_end.f1),
            _count_remaining_errors(simulator, projected),
        )
        percentage = (
            "never" if required_count is None else f"{required_count / baseline_end.reviewed:.1%}"
        )
        baseline_cells = (
            len(simulator.item_table.error_probabilities),
            baseline_end.reviewed,
            100 * baseline_end.f1,
        )
        f1_at_half = 100 * gain_curve.f1[baseline_end.reviewed // 2]
        row = (
            *baseline_cells,
            100 * gain_curve.f1[0],
            f1_at_half,
            required_count,
            percentage,
            f"{estimate:.0f} / {remaining_count}",
        )
        rows.append([Path(name).name, *row])
    headings = "set", "spans", "paper: reviewed", "paper: F1", "ours: F1 unreviewed", "F1 at half"
    print_table(
        [*headings, "reviewed for the paper's F1", "share", "errors left: estimate / real"], rows
    )

    baseline_total, spanferry_total = (
        sum(row[column_index] or 0 for row in rows) for column_index in (2, 6)
    )
    if all(row[6] is not None for row in rows):
        ratio = spanferry_total / baseline_total
        print(
            f"\nReaching the paper's F1 takes {spanferry_total:,} answers in total, "
            f"{ratio:.1%} of the paper's {baseline_total:,}."
        )

    def compute_mean_f1(queue: str, percentage: int) -> float:
        """Return the mean F1 after as many answers as `percentage` of the disagreements."""
        answer_counts = [
            round(percentage * (len(curves_by_name[BASELINE_CURVE_NAME].f1) - 1) / 100)
            for curves_by_name in curves_by_set
        ]
        scores = [curves_by_name[queue].f1 for curves_by_name in curves_by_set]
        return 100 * mean(
            f1[min(answer_count, len(f1) - 1)]
            for f1, answer_count in zip(scores, answer_counts, strict=True)
        )

    print()
    rows = [
        [
            queue,
            *(f"{compute_mean_f1(queue, percentage):.2f}" for percentage in REPORTED_PERCENTAGES),
        ]
        for queue in curves_by_set[0]
    ]
    print_table(
        [
            "mean F1 at a share of the paper's spans",
            *(f"{percentage}%" for percentage in REPORTED_PERCENTAGES),
        ],
        rows,
    )


def time_server(context: BenchmarkContext) -> None:
    """Time the server on copies of the report sets, made distinct by a trailing number."""
    records = [
        record
        for name in context.report_sets
        for record in _load_projected_set(context, name, "spans")
    ]
    record_count = context.arguments.records
    numbered_records = enumerate(islice(cycle(records), record_count))
    with tempfile.TemporaryDirectory(dir=context.work_directory) as directory:
        path = Path(directory, "many.jsonl")
        spanferry.write(
            (
                replace(record, text=f"{record.text} {record_index}")
                for record_index, record in numbered_records
            ),
            path,
        )
        milliseconds_by_step: dict[str, list[float]] = {}
        with serve_review_file(path) as (client, start_seconds):
            for answer_index in range(context.arguments.answers):
                for step, seconds in submit_answer(client, answer_index):
                    milliseconds_by_step.setdefault(step, []).append(1000 * seconds)
        with serve_review_file(path) as (client, restart_seconds):
            progress = client("get_item")["progress"]
        index_bytes = next(Path(directory).glob("*.index")).stat().st_size
        megabytes = path.stat().st_size / 1e6
        print(f"{record_count:,} records, {megabytes:.0f} MB; index {index_bytes / 1e6:.0f} MB")
    decided_count = progress["answered"] + progress["carried"]
    print(
        f"First start {start_seconds:.1f} s. "
        f"Second start, with {decided_count:,} spans decided: {restart_seconds:.1f} s.\n"
    )
    rows = [
        [step, median(milliseconds), np.percentile(milliseconds, 99), max(milliseconds)]
        for step, milliseconds in milliseconds_by_step.items()
    ]
    print_table(["milliseconds to", "median", "99th percentile", "maximum"], rows)


if __name__ == "__main__":
    run_parts(
        __doc__, BenchmarkContext, _OPTIONS, parts={"curve": compare_queues, "speed": time_server}
    )
