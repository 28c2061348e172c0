"""Simulated review of a projected file, with gold annotations supplying the answers."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError, UsageError
from spanferry.core.records import Record, Span
from spanferry.core.validation import check_choice, parse_names
from spanferry.datasets.inputs import PathOrRecords, RecordInput, collect_notes, open_inputs
from spanferry.evaluation.aligned_records import AlignedRecordIterator
from spanferry.evaluation.link_scoring import is_link_file
from spanferry.evaluation.matching import LabeledRange
from spanferry.execution.options import ExecutionOptions
from spanferry.formats import ReadOptions
from spanferry.io.input import PathLike, get_format_extension
from spanferry.io.output import check_output, open_atomic_output
from spanferry.review.comparison_projection import (
    check_comparison_options,
    extract_sentence_pairs,
    find_disagreements,
    project_with_method,
    read_comparison_projection,
)
from spanferry.review.decisions import DISAGREEMENT_QUEUE, GAIN_QUEUE, RANDOM_QUEUE
from spanferry.review.items import extract_items
from spanferry.review.queues import order_items, parse_budget, validate_budget_and_seed
from spanferry.review.simulation.result import (
    BASELINE_CURVE_NAME,
    ReviewCurve,
    SimulationResult,
    plot_curves,
)
from spanferry.review.simulation.simulator import GoldAnnotation, ReviewSimulator
from spanferry.text.offsets import split_tokens_at_spans
from spanferry.text.tokens import tokenize

SIMULATED_QUEUES = GAIN_QUEUE, DISAGREEMENT_QUEUE, RANDOM_QUEUE

_DEFAULT_READ_OPTIONS = ReadOptions()


def simulate_review(
    projected: PathOrRecords,
    gold: PathOrRecords,
    output: PathLike | None = None,
    *,
    queues: str | Iterable[str] = SIMULATED_QUEUES,
    budget: int | str | None = None,
    rival: PathLike | None = None,
    encoder: PathLike | None = None,
    threads: int | None = None,
    device: str = "auto",
    links_base: int | None = None,
    seed: int = 0,
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
) -> SimulationResult:
    """Return F1 against the number of spans reviewed, with `gold` supplying the answers.

    `gold` is the labelled translation, or a file of word links whose indices start at
    `links_base`. If `output` is set, an SVG plot is written to it. `budget`, `rival` and
    `encoder` are as in `serve_review`.
    """
    queues = list(dict.fromkeys(parse_names(queues)))
    for queue in queues or [""]:
        check_choice(queue, SIMULATED_QUEUES, "queues")
    validate_budget_and_seed(budget, seed)
    execution = ExecutionOptions(threads, device)
    check_comparison_options(DISAGREEMENT_QUEUE in queues, rival, encoder)
    projected_input, gold_input = inputs = open_inputs(
        [("projected", projected), ("gold", gold)], reading
    )
    input_paths = [
        *(record_input.name for record_input in inputs if record_input.reader),
        *filter(None, [rival]),
    ]
    if output is not None:
        if get_format_extension(output) != ".svg":
            raise UsageError(
                f"`output` must have the extension .svg; got {output}.", code="invalid_extension"
            )
        check_output(output, input_paths)
    notes = Diagnostics()
    needs_reprojection = DISAGREEMENT_QUEUE in queues and not rival
    records, gold_annotations = _read_records_and_gold(
        projected_input, gold_input, links_base, reading, notes, keep_tokens=needs_reprojection
    )
    simulators_by_method = {"projected": ReviewSimulator(records, gold_annotations)}
    disagreement_keys: set[tuple[str, str]] = set()
    if rival:
        disagreement_keys = find_disagreements(
            records, read_comparison_projection(rival, records, reading)
        )
    elif needs_reprojection:
        records_by_method = {
            method_name: project_with_method(method_name, records, encoder, execution)
            for method_name in ("links", "nearest")
        }
        disagreement_keys = find_disagreements(*records_by_method.values())
        simulators_by_method |= {
            method: ReviewSimulator(method_records, gold_annotations)
            for method, method_records in records_by_method.items()
        }

    def compute_curve(simulator: ReviewSimulator, queue: str) -> ReviewCurve:
        f1_scores = simulator.compute_curve(
            queue, seed, simulator.create_item_mask(disagreement_keys)
        ).tolist()
        return ReviewCurve(
            f1_scores[: (parse_budget(budget, len(f1_scores) - 1) or len(f1_scores)) + 1]
        )

    curves_by_name = {
        queue: compute_curve(simulators_by_method["projected"], queue) for queue in queues
    }
    if "links" in simulators_by_method and budget is None:
        curves_by_name[BASELINE_CURVE_NAME] = compute_curve(
            simulators_by_method["links"], DISAGREEMENT_QUEUE
        )
    if output is not None:
        with open_atomic_output(output, input_paths) as stream:
            stream.write(plot_curves(curves_by_name))
    similarity_counts = {
        method: simulator.count_similarity_classes()
        for method, simulator in simulators_by_method.items()
    }
    plot_path = None if output is None else str(output)
    return SimulationResult(
        curves_by_name,
        similarity_counts,
        plot_path,
        [*collect_notes(inputs), *notes.format_lines()],
    )


def apply_gold_answers(
    projected: PathOrRecords, gold: PathOrRecords, rival: PathOrRecords | None = None
) -> list[Record]:
    """Return the projected records after a review in which `gold` supplies the answers.

    If `rival`, another projection, is set, only the spans on which the two differ are answered.
    """
    projected_input, gold_input = open_inputs(
        [("projected", projected), ("gold", gold)], _DEFAULT_READ_OPTIONS
    )
    records, gold_annotations = _read_records_and_gold(
        projected_input, gold_input, None, _DEFAULT_READ_OPTIONS, Diagnostics(), keep_tokens=True
    )
    simulator, disagreement_mask = ReviewSimulator(records, gold_annotations), None
    if rival is not None:
        (comparison_input,) = open_inputs([("rival", rival)], _DEFAULT_READ_OPTIONS)
        disagreement_mask = simulator.create_item_mask(
            find_disagreements(records, comparison_input)
        )
    queue_indices = order_items(
        simulator.item_table,
        GAIN_QUEUE if rival is None else DISAGREEMENT_QUEUE,
        0,
        disagreement_mask,
    )
    return simulator.correct_records(queue_indices.tolist())


def _read_records_and_gold(
    projected_input: RecordInput,
    gold_input: RecordInput,
    links_base: int | None,
    reading: ReadOptions,
    notes: Diagnostics,
    *,
    keep_tokens: bool,
) -> tuple[list[Record], Sequence[GoldAnnotation]]:
    """Return the projected records, and the gold annotation of each in that record's offsets."""
    projected_input.require_labels()
    if is_link_file(gold_input):
        records = list(projected_input.records)
        return records, _project_gold_links(records, gold_input.name, links_base, reading.encoding)
    if links_base is not None:
        raise UsageError(
            f"`links_base` applies only to gold word links, but {gold_input.name} contains labels.",
            code="conflicting_parameters",
        )
    records, gold_ranges_by_record, ids_and_events_by_record, aligned_records = (
        [],
        [],
        [],
        AlignedRecordIterator([projected_input, gold_input], None),
    )
    for (record, gold_record), (_, labeled_ranges) in aligned_records:
        records.append(record if keep_tokens else _remove_tokens(record))
        gold_ranges_by_record.append(labeled_ranges)
        ids_and_events_by_record.append(
            ([span.id for span in gold_record.spans], gold_record.events)
        )
        notes.increment_counter(
            "gold sentences with unknown ranges, used unchanged", not gold_record.complete
        )
    for note in aligned_records.diagnostics.format_lines():
        notes.add_message(note)
    if not any(gold_events for _, gold_events in ids_and_events_by_record):
        return records, gold_ranges_by_record
    return records, [
        Record(
            record.text,
            spans=tuple(map(_create_span, labeled_ranges, span_ids, strict=False)),
            events=gold_events,
        )
        for record, labeled_ranges, (span_ids, gold_events) in zip(
            records, gold_ranges_by_record, ids_and_events_by_record, strict=True
        )
    ]


def _remove_tokens(record: Record) -> Record:
    """Return `record` without tokens, which account for most of its memory use."""
    return replace(record, tokens=(), source=record.source and _remove_tokens(record.source))


def _create_span(labeled_range: LabeledRange, span_id: str | None) -> Span:
    return Span(*labeled_range, span_id)


def _project_gold_links(
    records: list[Record], path: str, links_base: int | None, encoding: str
) -> list[GoldAnnotation]:
    from spanferry.projection.inputs import LinksFile
    from spanferry.projection.projector import Projector

    pairs = list(extract_sentence_pairs(records))
    # If `project` generated the tokens, the user's links index whitespace-separated words instead.
    if all(
        record.tokens == split_tokens_at_spans(tokenize(record.text), record.spans)
        for record in records
    ):
        pairs = [(source, Record(target.text)) for source, target in pairs]
    links = LinksFile(path, links_base, encoding, len(pairs))
    projector = Projector("links")
    gold_annotations: list[GoldAnnotation] = []
    for line_number, (pair, pair_links) in enumerate(zip(pairs, links, strict=True), 1):
        try:
            (projected_record,) = projector.project([pair], [pair_links])
        except InputError as error:
            raise InputError(error.message, path, line_number, code=error.code) from None
        gold_annotations.append(
            {
                item.key: item.labeled_range
                for item in extract_items(projected_record)
                if item.labeled_range
            }
        )
    return gold_annotations
