"""Running a job over the shards of a corpus. Results do not depend on where a shard runs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial

import msgspec

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.progress import ProgressBar, log, track_progress
from spanferry.execution.devices import resolve_device
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.shards.job import ShardJob, ShardResult, process_shard
from spanferry.execution.shards.journal import JournalEntry, delete_journal, has_journal_entries
from spanferry.execution.shards.process_executor import (
    WORKERS_PER_GPU,
    ShardExecutor,
    create_process_executor,
)
from spanferry.io.input import PathLike
from spanferry.io.output import is_persistent_path

_PENDING_SHARDS_PER_WORKER = 2  # a queued shard keeps a worker busy while a slower one finishes


@contextmanager
def run_shard_job[Item, Output](
    job: ShardJob[Item, Output],
    shards: Iterable[list[Item]],
    execution: ExecutionOptions,
    diagnostics: Diagnostics,
    *,
    output: PathLike | None,
    description: str,
    total: int,
) -> Iterator[Iterator[Output]]:
    """Yield an iterator over the job's outputs, in order, for the block to write to `output`.

    `total` is the number of items. If the block fails, the next run for `output` resumes from
    the journal of finished shards.
    """
    journaled_output_path = output if output is not None and is_persistent_path(output) else None
    with ExitStack() as stack:
        runner = _ShardRunner(job, execution, total, journaled_output_path, stack)
        try:
            with track_progress(description, total) as progress_bar:
                yield runner.iterate_outputs(shards, diagnostics, progress_bar)
        except BaseException:
            if journaled_output_path is not None and has_journal_entries(journaled_output_path):
                log.info("The finished shards are kept: run the same command to resume.")
            raise
    if journaled_output_path is not None:
        delete_journal(journaled_output_path)


class _ShardRunner[Item, Output]:
    """A runner that selects an executor and reuses shard results from the journal."""

    def __init__(
        self,
        job: ShardJob[Item, Output],
        execution: ExecutionOptions,
        item_count: int,
        journaled_output_path: PathLike | None,
        stack: ExitStack,
    ) -> None:
        self._job, self._item_count, self._journaled_output_path = (
            job,
            item_count,
            journaled_output_path,
        )
        requested_device = execution.device if job.models else "cpu"
        if execution.ray is None:
            device = local_device = resolve_device(requested_device)
        else:
            from spanferry.execution.shards import ray_executor

            stack.enter_context(ray_executor.connect_to_cluster(execution.ray))
            device, local_device = ray_executor.resolve_cluster_device(requested_device), "cpu"
        self._get_shard_function = cache(
            partial(job.load_shard_function, ExecutionOptions(execution.threads, local_device))
        )
        self._get_fingerprint = cache(partial(job.compute_fingerprint, device))
        if job.models:  # download the models and validate the settings before any worker starts
            self._get_shard_function()
        local_core_count = execution.thread_count
        worker_count = min(
            local_core_count // job.cores_per_worker, item_count // job.min_items_per_worker
        )
        worker_count = worker_count if device == "cpu" else min(worker_count, WORKERS_PER_GPU)
        self._executor: ShardExecutor | None = None
        if execution.ray is not None:
            worker_options = ExecutionOptions(execution.threads, device)
            self._executor = ray_executor.RayExecutor(job, self._get_fingerprint(), worker_options)
        elif worker_count > 1:
            worker_options = ExecutionOptions(local_core_count // worker_count, device)
            self._executor = stack.enter_context(
                create_process_executor(job, worker_count, worker_options)
            )
        if self._executor:
            self._get_shard_function.cache_clear()

    def iterate_outputs(
        self, shards: Iterable[list[Item]], diagnostics: Diagnostics, progress_bar: ProgressBar
    ) -> Iterator[Output]:
        for outputs, entries in self._iterate_shard_results(shards, diagnostics, progress_bar):
            diagnostics.merge_entries(entries)
            yield from outputs

    def _iterate_shard_results(
        self, shards: Iterable[list[Item]], diagnostics: Diagnostics, progress_bar: ProgressBar
    ) -> Iterator[ShardResult[Output]]:
        pending_results: deque[Callable[[], ShardResult[Output]]] = deque()
        for shard_index, shard in enumerate(shards):
            pending_results.append(
                self._submit_shard(shard_index, shard, diagnostics, progress_bar)
            )
            while len(pending_results) > (
                _PENDING_SHARDS_PER_WORKER * self._executor.get_worker_count()
                if self._executor
                else 0
            ):
                yield pending_results.popleft()()
        while pending_results:
            yield pending_results.popleft()()

    def _submit_shard(
        self,
        shard_index: int,
        shard: list[Item],
        diagnostics: Diagnostics,
        progress_bar: ProgressBar,
    ) -> Callable[[], ShardResult[Output]]:
        """Return a function that waits for the shard's result, or computes it in this process."""
        job, shard_size = self._job, len(shard)
        encode_shard = cache(partial(msgspec.json.encode, shard))
        journal_entry = None
        if self._journaled_output_path is not None and shard_size < self._item_count:
            journal_entry = JournalEntry(
                self._journaled_output_path, shard_index, self._get_fingerprint(), encode_shard()
            )
            if (stored_result := journal_entry.read_result()) is not None:
                diagnostics.increment_counter("shards reused from an interrupted run")
                progress_bar.skip(shard_size)
                return partial(job.decode_result, stored_result)
        wait_for_worker = self._executor.submit(encode_shard()) if self._executor else None

        def finish_shard() -> ShardResult[Output]:
            encoded_result = wait_for_worker() if wait_for_worker else None
            result = (
                process_shard(self._get_shard_function(), shard)
                if encoded_result is None
                else job.decode_result(encoded_result)
            )
            if journal_entry:
                journal_entry.write_result(encoded_result or msgspec.json.encode(result))
            progress_bar(shard_size)
            return result

        return finish_shard
