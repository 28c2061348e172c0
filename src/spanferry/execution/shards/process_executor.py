"""Running shards in worker processes on this machine."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, Protocol

from spanferry.core.errors import ModelError
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.shards.job import ShardJob, ShardWorker
from spanferry.execution.threads import tune_garbage_collector

WORKERS_PER_GPU = 4  # each worker holds a copy of the model in GPU memory


class ShardExecutor(Protocol):
    """A pool of workers that run shards outside this process."""

    def get_worker_count(self) -> int:
        """Return the number of shards that can run concurrently."""

    def submit(self, shard: bytes) -> Callable[[], bytes]:
        """Submit `shard`, and return a function that waits for its result."""


class _ProcessExecutor:
    def __init__(self, executor: Any, worker_count: int) -> None:
        self._executor, self._worker_count = executor, worker_count

    def get_worker_count(self) -> int:
        return self._worker_count

    def submit(self, shard: bytes) -> Callable[[], bytes]:
        wait_for_result: Callable[[], bytes] = self._executor.submit(_run_shard, shard).result
        return wait_for_result


@contextmanager
def create_process_executor(
    job: ShardJob[Any, Any], worker_count: int, execution: ExecutionOptions
) -> Iterator[ShardExecutor]:
    """Yield an executor with `worker_count` processes.

    It uses loky because, unlike `multiprocessing`, loky does not re-run the user's script.
    """
    from loky import ProcessPoolExecutor

    create_worker = partial(ShardWorker, job, execution)
    executor = ProcessPoolExecutor(
        worker_count, initializer=_initialize_worker, initargs=(create_worker, os.getpid())
    )
    try:
        yield _ProcessExecutor(executor, worker_count)
    except BrokenExecutor:
        raise ModelError(
            "A worker process was killed, probably because memory ran out. Run again with "
            "fewer `threads`.",
            code="worker_killed",
        ) from None
    finally:
        executor.shutdown(kill_workers=True)


_get_worker: Callable[[], ShardWorker]


def _initialize_worker(create_worker: Callable[[], ShardWorker], parent_pid: int) -> None:
    global _get_worker
    # The job is loaded with the first shard, so that a load error reaches the parent process.
    _get_worker = cache(create_worker)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process handles Ctrl-C
    tune_garbage_collector()
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(0.5)
    os._exit(1)


def _run_shard(shard: bytes) -> bytes:
    return _get_worker()(shard)
