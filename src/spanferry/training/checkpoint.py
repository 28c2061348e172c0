"""Checkpoints: the state of an unfinished run in one safetensors file, for resuming it."""

import time
from collections import defaultdict
from pathlib import Path
from typing import Any, cast

import msgspec
import safetensors.torch
import torch
from torch import Tensor, nn

from spanferry.core.progress import log
from spanferry.io.output import convert_write_errors
from spanferry.io.temporary import create_temporary_path
from spanferry.training.weight_keys import KeyMap, convert_from_stored_keys, convert_to_stored_keys

_MIN_SAVE_INTERVAL_SECONDS = 10.0
_MAX_SAVE_TIME_RATIO = 0.03  # the maximum ratio of training time that is spent on saving


class TrainingState(msgspec.Struct):
    """The JSON part of a checkpoint. Subclasses add the metrics of the completed epochs."""

    step: int = 0  # the number of completed optimizer steps
    resumed_at_step: int | None = msgspec.field(default=None, name="resumed_at")
    scaler_state: dict[str, int | float] = msgspec.field(default_factory=dict)  # empty on a CPU


class Checkpoint:
    """A checkpoint file, which only a run with the same `fingerprint` restores."""

    def __init__(self, path: Path, fingerprint: str, key_map: KeyMap) -> None:
        self.path, self._fingerprint, self._key_map = path, fingerprint, key_map
        self._next_save_time: float | None = None

    @classmethod
    def from_output_directory(
        cls, output_directory: Path, fingerprint: str, key_map: KeyMap
    ) -> Checkpoint:
        """Return the checkpoint that is stored as a hidden sibling of `output_directory`."""
        resolved_path = output_directory.resolve()
        return cls(
            resolved_path.with_name(f".{resolved_path.name}.checkpoint.safetensors"),
            fingerprint,
            key_map,
        )

    def save_if_due(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        best_weights: dict[str, Tensor],
        state: TrainingState,
    ) -> None:
        """Save if the save interval has elapsed. The interval grows with the time a save takes."""
        now = time.monotonic()
        if self._next_save_time is None:
            self._next_save_time = now + _MIN_SAVE_INTERVAL_SECONDS
        elif now >= self._next_save_time:
            self.save(model, optimizer, best_weights, state)
            self._next_save_time = now + max(
                _MIN_SAVE_INTERVAL_SECONDS, (time.monotonic() - now) / _MAX_SAVE_TIME_RATIO
            )

    def save(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        best_weights: dict[str, Tensor],
        state: TrainingState,
    ) -> None:
        """Write the checkpoint file atomically."""
        tensors_by_group = {
            "model": convert_to_stored_keys(model.state_dict(), self._key_map),
            "best": convert_to_stored_keys(best_weights, self._key_map),
            **optimizer.state_dict()["state"],
        }
        tensors = {
            f"{group}/{name}": values.cpu().contiguous()
            for group, group_tensors in tensors_by_group.items()
            for name, values in group_tensors.items()
        }
        metadata = {"run": self._fingerprint, "progress": msgspec.json.encode(state).decode()}
        with convert_write_errors(self.path), create_temporary_path(self.path) as temporary_path:
            safetensors.torch.save_file(tensors, temporary_path, metadata)
            temporary_path.replace(self.path)

    def restore[State: TrainingState](
        self, state_type: type[State], model: nn.Module, optimizer: torch.optim.Optimizer
    ) -> tuple[dict[str, Tensor], State]:
        """Load `model` and `optimizer`, and return the best weights and the training state.

        If the file is missing, corrupt or from another run, return no weights and a new state.
        """
        if not self.path.exists():
            return {}, state_type()
        tensors_by_group: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with cast("Any", safetensors.safe_open)(self.path, "pt") as file:
                metadata = file.metadata() or {}
                if metadata.get("run") != self._fingerprint:
                    log.warning(
                        "The checkpoint has different data or settings; restarting training."
                    )
                    return {}, state_type()
                for key in file.keys():  # noqa: SIM118 (`file` is not a dict)
                    group, _, name = key.partition("/")
                    tensors_by_group[group][name] = file.get_tensor(key).clone()
        except OSError, safetensors.SafetensorError:
            log.warning(f"{self.path} is corrupt; restarting training.")
            return {}, state_type()
        model.load_state_dict(
            convert_from_stored_keys(tensors_by_group.pop("model"), self._key_map)
        )
        best_weights = convert_from_stored_keys(tensors_by_group.pop("best", {}), self._key_map)
        optimizer_state = {
            int(parameter_index): values for parameter_index, values in tensors_by_group.items()
        }
        optimizer.load_state_dict(optimizer.state_dict() | {"state": optimizer_state})
        state = msgspec.json.decode(metadata["progress"], type=state_type)
        state.resumed_at_step = state.step
        log.warning(f"Resuming an unfinished run at step {state.step:,}.")
        return best_weights, state
