"""The second projection for the disagreement queue (Behzad et al. 2023)."""

from collections.abc import Iterable, Iterator

from spanferry.core.errors import InputError, UsageError
from spanferry.core.progress import iterate_with_progress
from spanferry.core.records import Record
from spanferry.execution.options import ExecutionOptions
from spanferry.formats import ReadOptions, read
from spanferry.io.input import PathLike
from spanferry.review.items import compute_pair_key, extract_items


def extract_sentence_pairs(records: Iterable[Record]) -> Iterator[tuple[Record, Record]]:
    """Yield the source record and the unlabelled target record of each projected record."""
    for record_number, record in enumerate(records, 1):
        if record.source is None:
            raise InputError(
                f"record {record_number:,} has no source, so it cannot be reprojected. Pass a file "
                "that `spanferry project` wrote, or use the gain or random queue.",
                code="missing_source",
            )
        yield record.source, Record(record.text, record.tokens)


def project_with_method(
    method: str, records: list[Record], encoder: PathLike | None, execution: ExecutionOptions
) -> list[Record]:
    """Reproject `records` with `method`, unless all their spans already have that origin."""
    if {span.origin for record in records for span in record.spans} == {method}:
        return records
    from spanferry.projection.projector import Projector

    pairs = list(extract_sentence_pairs(records))
    projector = Projector(method, encoder=encoder, **execution.to_keywords())
    description = f"Projecting with {method}"
    return list(iterate_with_progress(projector.project(pairs), description, len(pairs)))


def read_comparison_projection(
    path: PathLike, records: Iterable[Record], options: ReadOptions
) -> list[Record]:
    """Read the projection at `path`. Raise InputError if it lacks any pair of `records`."""
    comparison_records = list(read(path, options))
    pair_keys = {*map(compute_pair_key, records)}
    if missing_count := len(pair_keys.difference(map(compute_pair_key, comparison_records))):
        message = f"lacks {missing_count:,} sentence pairs. Project the same two files again."
        raise InputError(message, path, code="missing_pairs")
    return comparison_records


def find_disagreements(
    first_records: Iterable[Record], second_records: Iterable[Record]
) -> set[tuple[str, str]]:
    """Return the pair key and item key of each span whose range differs between projections."""

    def index_ranges(records: Iterable[Record]) -> dict[tuple[str, str], tuple[int, int] | None]:
        return {
            (pair_key, item.key): item.labeled_range and item.labeled_range[:2]
            for record in records
            for pair_key in [compute_pair_key(record)]
            for item in extract_items(record)
        }

    first_ranges, second_ranges = index_ranges(first_records), index_ranges(second_records)
    return {
        key
        for key, char_range in first_ranges.items()
        if second_ranges.get(key, char_range) != char_range
    }


def check_comparison_options(
    has_disagreement_queue: bool, rival: PathLike | None, encoder: PathLike | None
) -> None:
    """Raise UsageError if `rival` or `encoder` is set without the disagreement queue."""
    if not has_disagreement_queue and (rival or encoder):
        raise UsageError(
            "`rival` and `encoder` apply only to the disagreement queue.",
            code="conflicting_parameters",
        )
