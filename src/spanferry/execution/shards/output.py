"""Running a job and writing the records that it produces."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from spanferry import formats
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Record
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.shards.job import ShardJob
from spanferry.execution.shards.runner import run_shard_job
from spanferry.formats import Pairs, Reader, WriteOptions
from spanferry.io.input import PathLike


class JobOutput(NamedTuple):
    """The result of `write_job_output`.

    Attributes:
        path: the output path, or None if the records are in `records`.
        record_count: the number of records written or collected.
        records: the records if there is no output path; otherwise empty.
        notes: the messages of the reader, the job and the writer, in that order.
    """

    path: str | None
    record_count: int
    records: list[Record]
    notes: list[str]


def write_job_output[Item](
    job: ShardJob[Item, Record],
    shards: Iterable[list[Item]],
    execution: ExecutionOptions,
    diagnostics: Diagnostics,
    *,
    reader: Reader | Pairs,
    total: int,
    description: str,
    transform: Callable[[Iterator[Record]], Iterable[Record]],
    output: PathLike | None,
    writing: WriteOptions,
    inputs: Iterable[PathLike],
) -> JobOutput:
    """Run `job` over `shards`, and write the records to `output`, or collect them if it is None.

    `shards` hold `total` items from `reader`. `description` labels the progress bar. `transform`
    receives the record stream in this process, to count or filter it. No path in `inputs` is
    overwritten.
    """
    with run_shard_job(
        job, shards, execution, diagnostics, output=output, description=description, total=total
    ) as results:
        if output is None:
            records = list(transform(results))
            result = JobOutput(None, len(records), records, [])
        else:
            write_result = formats.write(transform(results), output, writing, inputs=inputs)
            result = JobOutput(write_result.path, write_result.records, [], write_result.notes)
    return result._replace(notes=[*reader.notes(), *diagnostics.format_lines(), *result.notes])
