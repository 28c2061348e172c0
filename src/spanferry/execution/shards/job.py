"""The picklable description of a sharded job, and the worker that runs it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from spanferry.core.diagnostics import DiagnosticEntry, Diagnostics
from spanferry.execution.batching import batch_items
from spanferry.execution.fingerprint import compute_fingerprint
from spanferry.execution.options import ExecutionOptions

type ShardFunction[Item, Output] = Callable[[list[Item], Diagnostics], Iterable[Output]]
type ShardResult[Output] = tuple[list[Output], list[DiagnosticEntry]]

_CHARACTERS_PER_ITEM = 256  # a shard's character limit is `max_items` times this value

# Generic types that are parameterized at run time.
_SHARD_TYPE: Any = list
_SHARD_RESULT_TYPE: Any = ShardResult


class ModelReference(NamedTuple):
    """A model that a job loads.

    Attributes:
        name: a hub name or an absolute path.
        identify_model: maps `name` to data that changes with the weights. It is called only when a
            fingerprint is needed, on the machine that needs it, and must be picklable.
    """

    name: str
    identify_model: Callable[[str], object]


@dataclass(frozen=True)
class ShardJob[Item, Output]:
    """A job that maps shards of `Item` to `Output`. It must be picklable.

    Attributes:
        load_shard_function: creates the shard function. It is called once in each process.
        input_type: the run-time type of `Item`. Items are sent to workers as JSON.
        output_type: the run-time type of `Output`. Outputs are returned and stored as JSON.
        settings: everything that a result depends on, apart from `models` and the shard.
        models: the models that `load_shard_function` loads.
        cores_per_worker: the number of cores that one process can keep busy, given the GIL.
        min_items_per_worker: the item count that justifies the cost of starting a process.
    """

    load_shard_function: Callable[[ExecutionOptions], ShardFunction[Item, Output]]
    input_type: Any
    output_type: Any
    settings: object
    models: Sequence[ModelReference] = ()
    cores_per_worker: int = 1
    min_items_per_worker: int = 10_000

    def compute_fingerprint(self, device: str) -> str:
        """Return a hash of the program version, `settings`, `device` and the models' weights."""
        identities = [model.identify_model(model.name) for model in self.models]
        return compute_fingerprint(self.settings, device, identities)

    def decode_result(self, data: bytes) -> ShardResult[Output]:
        """Decode a shard's result from the JSON in `data`."""
        result: ShardResult[Output] = msgspec.json.decode(
            data, type=_SHARD_RESULT_TYPE[self.output_type]
        )
        return result


def resolve_model_path(model: str) -> str:
    """Make a directory `model` absolute, because a worker's working directory may differ."""
    return str(Path(model).resolve()) if Path(model).is_dir() else model


def process_shard[Item, Output](
    shard_function: ShardFunction[Item, Output], shard: list[Item]
) -> ShardResult[Output]:
    """Return the outputs of `shard_function` for `shard`, and its diagnostic entries."""
    diagnostics = Diagnostics()
    outputs = list(shard_function(shard, diagnostics))
    return outputs, diagnostics.get_entries()


class ShardWorker:
    """A loaded job in a worker process, which maps a JSON shard to a JSON result."""

    def __init__(self, job: ShardJob[Any, Any], execution: ExecutionOptions) -> None:
        self._run_shard_function = job.load_shard_function(execution)
        self._decode_shard = msgspec.json.Decoder(_SHARD_TYPE[job.input_type]).decode

    def __call__(self, shard: bytes) -> bytes:
        return msgspec.json.encode(
            process_shard(self._run_shard_function, self._decode_shard(shard))
        )


def split_into_shards[Item](
    items: Iterable[Item], get_length: Callable[[Item], int], max_items: int = 2048
) -> Iterator[list[Item]]:
    """Yield shards of `max_items` consecutive items, or fewer if they have many characters."""
    return batch_items(
        items, get_length, max_size=max_items * _CHARACTERS_PER_ITEM, max_items=max_items
    )
