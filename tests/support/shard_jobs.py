"""Shard jobs that report which process ran them. Worker processes import this module."""

import multiprocessing
import os
import signal
import uuid

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.shards.job import ShardJob
from spanferry.execution.shards.runner import run_shard_job

ERROR_ITEM, CRASH_ITEM = -1, -2


def _load_worker(execution):
    load_id = uuid.uuid4().hex

    def process_shard(shard, diagnostics):
        if ERROR_ITEM in shard:
            raise InputError("invalid item.", "numbers.txt", 7, code="invalid_value")
        if CRASH_ITEM in shard:
            os.kill(os.getpid(), signal.SIGKILL)
        diagnostics.increment_counter("odd numbers", sum(number % 2 for number in shard))
        return [(number * number, os.getpid(), load_id) for number in shard]

    return process_shard


def run_square_job(numbers, execution, shard_size=3):
    """Return a (square, process ID, load ID) tuple for each number, and the diagnostic lines."""
    job, diagnostics = (
        ShardJob(_load_worker, int, tuple[int, int, str], None, min_items_per_worker=shard_size),
        Diagnostics(),
    )
    shards = [numbers[start : start + shard_size] for start in range(0, len(numbers), shard_size)]
    with run_shard_job(
        job, shards, execution, diagnostics, output=None, description="", total=len(numbers)
    ) as results:
        return list(results), diagnostics.format_lines()


def kill_self_during_job():
    """Start two workers. At their first result, print their process IDs and send SIGKILL."""

    def kill_self(*arguments):
        print(*{child.pid for child in multiprocessing.active_children()})
        os.kill(os.getpid(), signal.SIGKILL)

    Diagnostics.merge_entries = kill_self
    run_square_job([*range(40)], ExecutionOptions(threads=2))
