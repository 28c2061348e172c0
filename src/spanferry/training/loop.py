"""The epoch, checkpoint and optimizer loop that trains every model."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from spanferry.core.progress import log, track_progress
from spanferry.training.checkpoint import Checkpoint, TrainingState
from spanferry.training.optimizer import OptimizerWrapper


class Trainer[Batch, State: TrainingState](ABC):
    """A loop of one optimizer step per `Batch`. Subclasses supply batches, loss and validation.

    The random state of a step depends only on `seed` and the step number, so a resumed run
    produces the same weights as an uninterrupted one.

    Attributes:
        state: the step number and the metrics, restored from `checkpoint` if it matches.
        best_weights: a state dict that a subclass may set; it is checkpointed with `state`.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: OptimizerWrapper,
        checkpoint: Checkpoint,
        state_type: type[State],
        seed: int,
    ) -> None:
        self._model, self._checkpoint = model, checkpoint
        self.optimizer, self.seed = optimizer, seed
        self.best_weights, self.state = checkpoint.restore(state_type, model, optimizer.optimizer)
        optimizer.restore_scaler_state(self.state.scaler_state)

    @abstractmethod
    def create_batches(self, epoch_index: int) -> Sequence[Batch]:
        """Return the batches of the zero-based `epoch_index`. The batch count must not vary."""

    @abstractmethod
    def get_epoch_count(self, steps_per_epoch: int) -> int:
        """Return the maximum number of epochs."""

    @abstractmethod
    def accumulate_gradients(self, batch: Batch) -> None:
        """Run the forward and backward passes of one optimizer step."""

    @abstractmethod
    def validate_epoch(self) -> str:
        """Add the epoch's metrics to `state`, and return them formatted for the log."""

    def should_stop_early(self) -> bool:
        """Return whether to skip the remaining epochs. Called before each epoch."""
        return False

    def run_epochs(self, max_steps: int | None) -> None:
        """Train from `state.step` to the last epoch, or to `max_steps` if that comes first."""
        state, steps_per_epoch = self.state, len(self.create_batches(0))
        total_steps = steps_per_epoch * self.get_epoch_count(steps_per_epoch)
        total_steps = min(total_steps, max_steps or total_steps)
        start_time, first_step = time.monotonic(), state.step
        while state.step < total_steps and not self.should_stop_early():
            epoch_index, batch_index = divmod(state.step, steps_per_epoch)
            batch_stop = total_steps - epoch_index * steps_per_epoch
            batches = self.create_batches(epoch_index)[batch_index:batch_stop]
            epoch_title = f"Epoch {epoch_index + 1} of {math.ceil(total_steps / steps_per_epoch)}"
            self._model.train()
            with track_progress(epoch_title, len(batches)) as advance:
                for batch in batches:
                    self._run_step(batch, total_steps)
                    advance(1)
            self._model.eval()
            formatted_metrics = self.validate_epoch()
            seconds_per_step = (time.monotonic() - start_time) / (state.step - first_step)
            minutes, seconds = divmod(seconds_per_step * (total_steps - state.step), 60)
            log.info(f"{epoch_title}: {formatted_metrics}, {minutes:.0f} min {seconds:.0f} s left")

    def _run_step(self, batch: Batch, total_steps: int) -> None:
        state, optimizer = self.state, self.optimizer
        self._checkpoint.save_if_due(self._model, optimizer.optimizer, self.best_weights, state)
        torch.manual_seed(np.random.SeedSequence([self.seed, state.step]).generate_state(1)[0])
        self.accumulate_gradients(batch)
        optimizer.step((state.step + 0.5) / total_steps)
        state.scaler_state = optimizer.get_scaler_state()
        state.step += 1
