"""Encoder training: gradient accumulation over the objectives, and the held-out loss."""

from collections import defaultdict

import msgspec
import numpy as np
import torch

from spanferry.core.arrays import IntArray
from spanferry.execution.devices import convert_out_of_memory_error
from spanferry.pretraining.examples import PretrainingDataset
from spanferry.pretraining.network import PretrainingNetwork
from spanferry.pretraining.objectives import PretrainingObjectives
from spanferry.pretraining.settings import PretrainingSettings
from spanferry.training.checkpoint import Checkpoint, TrainingState
from spanferry.training.loop import Trainer
from spanferry.training.optimizer import OptimizerWrapper

_MAX_GRADIENT_NORM = 1.0
_HELD_OUT_BATCH_SIZE = 8


class PretrainingState(TrainingState):
    """The training state with each objective's held-out loss, initially and after each epoch."""

    held_out_losses: list[dict[str, float]] = msgspec.field(default_factory=list, name="held_out")


class _EncoderTrainer(Trainer[list[IntArray], PretrainingState]):
    """The pretraining loop. A batch is up to `settings.accumulate` arrays of example indices."""

    def __init__(
        self,
        network: PretrainingNetwork,
        objectives: PretrainingObjectives,
        dataset: PretrainingDataset,
        settings: PretrainingSettings,
        seed: int,
        device: torch.device,
        checkpoint: Checkpoint,
    ) -> None:
        network.to(device)
        multipliers = {network.embeddings.weight: settings.embedding_pace}
        optimizer = OptimizerWrapper(
            network,
            device,
            settings.learning_rate,
            _MAX_GRADIENT_NORM,
            learning_rate_multipliers=multipliers,
        )
        super().__init__(network, optimizer, checkpoint, PretrainingState, seed)
        self._objectives, self._dataset, self._settings = objectives, dataset, settings

    def create_batches(self, epoch_index: int) -> list[list[IntArray]]:
        dataset, micro_batch_count = self._dataset, self._settings.accumulate
        batches = dataset.create_batches(
            dataset.training_indices, self._settings.batch_size, self.seed, epoch_index
        )
        return [
            batches[start_index : start_index + micro_batch_count]
            for start_index in range(0, len(batches), micro_batch_count)
        ]

    def get_epoch_count(self, steps_per_epoch: int) -> int:
        return self._settings.epochs

    def accumulate_gradients(self, batch: list[IntArray]) -> None:
        step, forward_passes = self.state.step, self._objectives.forward_passes
        rng = np.random.default_rng([self.seed, step])
        # Alternating between the two forward passes halves the cost of an epoch.
        for compute_losses in (
            forward_passes if self._settings.full else [forward_passes[step % len(forward_passes)]]
        ):
            for micro_batch in batch:
                examples = [self._dataset.examples[index] for index in micro_batch]
                with self.optimizer.autocast():
                    losses = compute_losses(examples, rng)
                self.optimizer.backward(torch.stack([*losses.values()]).sum() / len(batch))

    def validate_epoch(self) -> str:
        losses = _compute_held_out_losses(self._objectives, self._dataset)
        self.state.held_out_losses.append(losses)
        return "held-out loss " + ", ".join(f"{name} {loss:.3f}" for name, loss in losses.items())


@convert_out_of_memory_error(training=True)
def fit_encoder(
    network: PretrainingNetwork,
    objectives: PretrainingObjectives,
    dataset: PretrainingDataset,
    settings: PretrainingSettings,
    seed: int,
    device: torch.device,
    checkpoint: Checkpoint,
) -> PretrainingState:
    """Train `network`, resuming from `checkpoint`."""
    trainer = _EncoderTrainer(network, objectives, dataset, settings, seed, device, checkpoint)
    if not trainer.state.held_out_losses:
        network.eval()
        trainer.validate_epoch()
    trainer.run_epochs(settings.max_steps)
    return trainer.state


@torch.no_grad()
def _compute_held_out_losses(
    objectives: PretrainingObjectives, dataset: PretrainingDataset
) -> dict[str, float]:
    """Return each objective's mean loss. The masked subwords do not depend on the run's seed."""
    rng = np.random.default_rng(0)
    batches = dataset.create_batches(dataset.held_out_indices, _HELD_OUT_BATCH_SIZE, 0, 0)
    subword_counts = [dataset.examples.lengths[batch].sum() for batch in batches]
    losses_by_objective = defaultdict(list)
    for batch in batches:
        for compute_losses in objectives.forward_passes:
            examples = [dataset.examples[index] for index in batch]
            for name, loss in compute_losses(examples, rng).items():
                losses_by_objective[name].append(loss.item())
    return {
        name: float(np.average(losses, weights=subword_counts))
        for name, losses in losses_by_objective.items()
    }
