"""Tagger training: the loss, selection of the best epoch, and early stopping."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np
import torch

from spanferry.core.display import format_percentage
from spanferry.execution.devices import convert_out_of_memory_error
from spanferry.tagger.settings import TaggerSettings
from spanferry.tagger.training.examples import TaggerExample
from spanferry.tagger.training.trainable import TrainableTagger
from spanferry.training.batching import create_epoch_batches
from spanferry.training.checkpoint import Checkpoint, TrainingState
from spanferry.training.loop import Trainer
from spanferry.training.optimizer import OptimizerWrapper


class EpochMetrics(msgspec.Struct, frozen=True):
    """The mean training loss and the dev score of one epoch."""

    loss: float
    dev_f1: float


class TaggerTrainingState(TrainingState):
    """The training state with the current epoch's step losses and the completed epochs' metrics."""

    losses: list[float] = msgspec.field(default_factory=list)
    epochs: list[EpochMetrics] = msgspec.field(default_factory=list)

    @property
    def best_epoch(self) -> int:
        """The one-based number of the epoch with the highest `dev_f1`; the last one in a tie."""
        return max(
            (epoch.dev_f1, epoch_number) for epoch_number, epoch in enumerate(self.epochs, 1)
        )[1]


class _TaggerTrainer(Trainer[list[int], TaggerTrainingState]):
    """The training loop of a tagger. A batch is a list of indices into `examples`."""

    def __init__(
        self,
        network: TrainableTagger,
        examples: Sequence[TaggerExample],
        compute_dev_f1: Callable[[], float],
        settings: TaggerSettings,
        seed: int,
        device: torch.device,
        checkpoint: Checkpoint,
    ) -> None:
        use_sgd = settings.optimizer == "sgd"
        optimizer = OptimizerWrapper(
            network.to(device), device, settings.learning_rate, settings.clip, use_sgd
        )
        super().__init__(network, optimizer, checkpoint, TaggerTrainingState, seed)
        self._network, self._examples, self._settings = network, examples, settings
        self._compute_dev_f1 = compute_dev_f1
        self._lengths = [len(example.words) for example in examples]

    def create_batches(self, epoch_index: int) -> list[list[int]]:
        return create_epoch_batches(
            self._lengths, self._settings.batch_size, self.seed, epoch_index
        )

    def get_epoch_count(self, steps_per_epoch: int) -> int:
        return self._settings.get_epoch_count(sum(self._lengths), steps_per_epoch)

    def accumulate_gradients(self, batch: list[int]) -> None:
        examples = [self._examples[index] for index in batch]
        loss = self._network.compute_batch_loss(examples, self.optimizer.autocast)
        self.state.losses.append(self.optimizer.backward(loss))

    def validate_epoch(self) -> str:
        state = self.state
        metrics = EpochMetrics(float(np.mean(state.losses)), self._compute_dev_f1())
        state.epochs.append(metrics)
        state.losses.clear()
        if state.best_epoch == len(state.epochs):
            weights = self._network.state_dict()
            self.best_weights = {key: values.cpu().clone() for key, values in weights.items()}
        return f"loss {metrics.loss:.3f}, dev F1 {format_percentage(metrics.dev_f1)}"

    def should_stop_early(self) -> bool:
        """Return whether `settings.patience` epochs have passed since the best nonzero score."""
        scores = [epoch.dev_f1 for epoch in self.state.epochs]
        if self._settings.patience is None or not any(scores):
            return False
        return len(scores) - 1 - scores.index(max(scores)) >= self._settings.patience


@convert_out_of_memory_error(training=True)
def fit_tagger(
    network: TrainableTagger,
    examples: Sequence[TaggerExample],
    compute_dev_f1: Callable[[], float],
    settings: TaggerSettings,
    seed: int,
    device: torch.device,
    checkpoint: Checkpoint,
) -> TaggerTrainingState:
    """Train `network`, resuming from `checkpoint`, and load the weights of its best epoch."""
    trainer = _TaggerTrainer(network, examples, compute_dev_f1, settings, seed, device, checkpoint)
    trainer.run_epochs(settings.max_steps)
    network.load_state_dict(trainer.best_weights)
    network.eval()
    return trainer.state
