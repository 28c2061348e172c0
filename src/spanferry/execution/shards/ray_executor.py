"""Running shards on a Ray cluster. Ray retries a shard when its worker or node fails."""

import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import ray

from spanferry.core.errors import ModelError, SpanferryError, UsageError, summarize_exception
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.shards.job import ShardJob, ShardWorker
from spanferry.execution.shards.process_executor import WORKERS_PER_GPU
from spanferry.execution.threads import tune_garbage_collector

_MAX_RETRIES = 5
_CONNECT_TIMEOUT_SECONDS = 10  # Ray itself retries an unreachable address for many minutes


@contextmanager
def connect_to_cluster(address: str) -> Iterator[None]:
    """Connect to the cluster at `address`, unless the caller has already initialized Ray."""
    if ray.is_initialized():
        yield
        return
    try:
        if address != "auto":
            _check_connection(address)
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError) as error:
        raise ModelError(
            f"Cannot connect to a Ray cluster at {address} ({summarize_exception(error)}). "
            "Start one with `ray start --head`, on the same versions of Python and Ray.",
            code="cluster_unreachable",
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


def _check_connection(address: str) -> None:
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port):
        raise UsageError(
            f"`ray` must be auto or the head node's HOST:PORT; got {address!r}.",
            code="invalid_value",
        )
    socket.create_connection((host, port), _CONNECT_TIMEOUT_SECONDS).close()


def resolve_cluster_device(device: str) -> str:
    """Return "cpu" or "cuda" for `device`, based on the cluster's resources."""
    has_gpu = bool(_get_resource_total("GPU"))
    if device == "cuda" and not has_gpu:
        raise UsageError(
            '`device="cuda"` requires a GPU, but the Ray cluster has none.', code="gpu_unavailable"
        )
    return "cuda" if has_gpu and device != "cpu" else "cpu"


def _get_resource_total(resource: str) -> float:
    untyped_ray: Any = ray
    return float(untyped_ray.cluster_resources().get(resource, 0))


class RayExecutor:
    """A shard executor whose worker count follows the size of the cluster."""

    def __init__(
        self, job: ShardJob[Any, Any], fingerprint: str, execution: ExecutionOptions
    ) -> None:
        untyped_ray: Any = ray
        node_cpu_counts = (
            node["Resources"].get("CPU", 0) for node in untyped_ray.nodes() if node["Alive"]
        )
        # If no node has CPUs yet, assume that the autoscaler adds nodes with `cores_per_worker`.
        max_node_cpu_count = int(max(node_cpu_counts)) or job.cores_per_worker
        self._thread_count = min(execution.threads or job.cores_per_worker, max_node_cpu_count)
        self._remote_function = untyped_ray.remote(
            num_cpus=self._thread_count,
            num_gpus=0 if execution.device == "cpu" else 1 / WORKERS_PER_GPU,
            max_retries=_MAX_RETRIES,
            max_calls=0,  # Ray would otherwise stop a GPU worker after each task
        )(_run_shard)
        # Ray does not resolve a reference inside a list, so each worker fetches the job only once.
        self._task_arguments = (
            [ray.put(job)],
            fingerprint,
            ExecutionOptions(self._thread_count, execution.device),
        )

    def get_worker_count(self) -> int:
        """Return the number of shards that the cluster can run concurrently."""
        return max(1, int(_get_resource_total("CPU")) // self._thread_count)

    def submit(self, shard: bytes) -> Callable[[], bytes]:
        """Submit `shard`, and return a function that waits for its result."""
        return partial(_wait_for_result, self._remote_function.remote(*self._task_arguments, shard))


def _wait_for_result(result_reference: Any) -> bytes:
    try:
        return bytes(ray.get(result_reference))
    except ray.exceptions.RayError as error:
        if isinstance(cause := getattr(error, "cause", None), SpanferryError):
            raise cause from None
        last_line = str(error).strip().rpartition("\n")[2]
        raise ModelError(
            f"A shard failed on the Ray cluster ({last_line}). Every node needs this version of "
            "spanferry, and about 1 GB of memory for each worker.",
            code="shard_failed",
        ) from error


_worker_by_fingerprint: dict[str, ShardWorker] = {}


def _run_shard(
    job_references: list[Any], fingerprint: str, execution: ExecutionOptions, shard: bytes
) -> bytes:
    return _get_worker(job_references[0], fingerprint, execution)(shard)


def _get_worker(job_reference: Any, fingerprint: str, execution: ExecutionOptions) -> ShardWorker:
    """Return this process's worker. Ray reuses processes, so each loads the model once."""
    if fingerprint not in _worker_by_fingerprint:
        tune_garbage_collector()
        job: Any = ray.get(job_reference)
        worker = ShardWorker(job, execution)
        if job.compute_fingerprint(execution.device) != fingerprint:
            model_names = ", ".join(model.name for model in job.models)
            raise ModelError(
                f"The node {socket.gethostname()} has another version of spanferry, or of "
                f"{model_names or 'its settings'}. Install the same versions on every node.",
                code="node_mismatch",
            )
        _worker_by_fingerprint[fingerprint] = worker
    return _worker_by_fingerprint[fingerprint]
