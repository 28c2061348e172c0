"""Thread pools and thread counts for CPU work."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache

from threadpoolctl import ThreadpoolController

from spanferry.core.validation import check_range

# The number of threads that the encoder may use for one batch. In a thread pool it is always 1.
intra_op_thread_count = ContextVar("intra_op_thread_count", default=1)
_MAX_INTRA_OP_THREADS = 4  # a single sentence cannot keep more threads busy


def get_cpu_count() -> int:
    """Return the number of cores that this process may use."""
    return os.process_cpu_count() or 1


def check_threads(threads: int | None) -> None:
    """Raise UsageError if `threads` is below 1; None means all cores."""
    check_range(threads, "threads", 1)


def tune_garbage_collector() -> None:
    """Collect garbage less often: records are many small tuples with few reference cycles.

    The setting is global, so call this only in a process that spanferry started.
    """
    gc.set_threshold(100_000)


def map_in_threads[Job, Result](
    function: Callable[[Job], Result], jobs: Sequence[Job], threads: int | None = None
) -> Iterator[Result]:
    """Yield `function(job)` for `jobs` in order. An error or Ctrl-C cancels the pending jobs."""
    if len(jobs) < 2:
        yield from map(function, jobs)
        return
    with ThreadPoolExecutor(threads or get_cpu_count()) as pool:
        yield from pool.map(function, jobs)


@contextmanager
def enable_intra_op_threads(threads: int | None) -> Iterator[None]:
    """Set intra-op threads to min(`threads`, 4) for single-sentence inference."""
    reset_token = intra_op_thread_count.set(min(threads or get_cpu_count(), _MAX_INTRA_OP_THREADS))
    try:
        yield
    finally:
        intra_op_thread_count.reset(reset_token)


@contextmanager
def set_torch_threads(threads: int | None) -> Iterator[None]:
    """Set torch's process-wide thread count to `threads`, and restore it on exit."""
    import torch

    previous_count = torch.get_num_threads()
    torch.set_num_threads(threads or previous_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()


def limit_blas_to_one_thread() -> AbstractContextManager[object]:
    """Return a context manager that limits BLAS to one thread.

    Threads slow down small matrix products, and make their rounding depend on the thread count.
    """
    limit: AbstractContextManager[object] = _get_threadpool_controller().limit(
        limits=1, user_api="blas"
    )
    return limit
