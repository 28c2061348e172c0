"""The optimizer, learning rate schedule and mixed precision that all training loops share."""

import math
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn

from spanferry.core.errors import ModelError

_WARMUP_RATIO = 0.06  # the ratio of optimizer steps during which the learning rate increases
_WEIGHT_DECAY = 0.01


class OptimizerWrapper:
    """AdamW with warm-up and linear decay, or plain SGD; in mixed precision on a GPU.

    `learning_rate_multipliers` scales the AdamW learning rate of individual parameters.
    """

    def __init__(
        self,
        model: nn.Module,
        device: torch.device,
        learning_rate: float,
        max_gradient_norm: float,
        use_sgd: bool = False,
        *,
        learning_rate_multipliers: dict[nn.Parameter, float] | None = None,
    ) -> None:
        self._device, self._learning_rate, self._max_gradient_norm, self._use_sgd = (
            device,
            learning_rate,
            max_gradient_norm,
            use_sgd,
        )
        self._parameters = parameters = list(model.parameters())
        self.optimizer: torch.optim.Optimizer
        if use_sgd:
            self.optimizer = torch.optim.SGD(parameters, learning_rate)
        else:
            learning_rate_multipliers = learning_rate_multipliers or {}
            default_parameters = [
                parameter for parameter in parameters if parameter not in learning_rate_multipliers
            ]
            parameter_groups = [
                {
                    "params": [parameter for parameter in default_parameters if parameter.ndim > 1],
                    "weight_decay": _WEIGHT_DECAY,
                },
                {
                    "params": [
                        parameter for parameter in default_parameters if parameter.ndim <= 1
                    ],
                    "weight_decay": 0.0,
                },
                *(
                    {"params": [parameter], "weight_decay": 0.0, "lr_multiplier": multiplier}
                    for parameter, multiplier in learning_rate_multipliers.items()
                ),
            ]
            self.optimizer = torch.optim.AdamW(parameter_groups, learning_rate, fused=True)
        self._use_mixed_precision = device.type == "cuda"
        # float16 with loss scaling works on every GPU, and cuDNN's LSTM autocasts to it anyway.
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._use_mixed_precision)

    def get_scaler_state(self) -> dict[str, int | float]:
        """Return the loss scale and its growth counter; empty without mixed precision."""
        return self._scaler.state_dict()

    def restore_scaler_state(self, scaler_state: dict[str, int | float]) -> None:
        """Load a checkpoint's `scaler_state`, so that a resumed run keeps its loss scale."""
        if scaler_state:
            self._scaler.load_state_dict(scaler_state)

    def autocast(self) -> AbstractContextManager[object]:
        """Return the mixed-precision context for the forward pass; a no-op on a CPU."""
        return torch.autocast(self._device.type, torch.float16, enabled=self._use_mixed_precision)

    def backward(self, loss: Tensor) -> float:
        """Accumulate the gradients of `loss` and return its value, which must be finite."""
        if not math.isfinite(loss_value := loss.item()):
            raise ModelError(
                f"Training diverged: the loss is {loss_value}. Retry with a lower `learning_rate`.",
                code="training_diverged",
            )
        torch.autograd.backward(self._scaler.scale(loss))
        return loss_value

    def step(self, completed_ratio: float) -> None:
        """Clip the gradients and update the weights. `completed_ratio` sets the learning rate."""
        if not self._use_sgd:  # SGD has a constant learning rate
            schedule_factor = min(
                completed_ratio / _WARMUP_RATIO, (1 - completed_ratio) / (1 - _WARMUP_RATIO)
            )
            for group in self.optimizer.param_groups:
                group["lr"] = self._learning_rate * schedule_factor * group.get("lr_multiplier", 1)
        self._scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self._parameters, self._max_gradient_norm)
        self._scaler.step(self.optimizer)
        self._scaler.update()
        self.optimizer.zero_grad()
