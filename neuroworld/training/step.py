"""One AdamW step, with clipped gradients and each parameter at its own pace."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from neuroworld.training.corpus import Batch
from neuroworld.training.settings import Schedule

log = logging.getLogger("neuroworld")

MAX_GRADIENT_NORM = 1.0
MAX_SHRINKAGE = 0.5  # of a weight in one step: a stronger decay would overshoot zero


class Pace(NamedTuple):
    """A parameter's learning rate and weight decay, as multiples of the schedule's."""

    rate: float = 1.0
    decay: float = 1.0


class Step:
    def __init__(
        self,
        loss: Callable[[Batch], Tensor],
        paced: Mapping[Pace, Sequence[Tensor]],
        schedule: Schedule,
        autocast: bool,
    ) -> None:
        self.loss, self.autocast, self.offloading = loss, autocast, False
        self.parameters = [parameter for group in paced.values() for parameter in group]
        self.device, peak = self.parameters[0].device, schedule.learning_rate
        self.peak_rates, groups = [pace.rate * peak for pace in paced], []
        for pace, group in paced.items():
            most = MAX_SHRINKAGE / peak / max(1, pace.rate)
            decay = min(most, pace.decay * schedule.weight_decay)
            groups.append({"params": group, "weight_decay": decay})
        self.optimiser = torch.optim.AdamW(groups, fused=True)
        self.loss_sum = torch.zeros((), device=self.device)  # summed on the device: no waiting

    def __call__(self, batch: Batch, rate_factor: float, seed: int) -> None:
        for group, peak in zip(self.optimiser.param_groups, self.peak_rates, strict=True):
            group["lr"] = peak * rate_factor
        self.loss_sum += self._backward_in_memory(batch, seed)
        nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM, foreach=True)
        self.optimiser.step()

    def restore(self, moments: dict[int, Any], loss_sum: float) -> None:
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.loss_sum.fill_(loss_sum)

    def _backward_in_memory(self, batch: Batch, seed: int) -> Tensor:
        """A smaller batch would change the result, so a full GPU moves activations to the CPU."""
        while True:
            set_seed(self.device, seed)
            try:
                return self._backward(batch)
            except torch.OutOfMemoryError:
                if self.offloading:
                    raise
                log.warning("The GPU is out of memory; going on with activations on the CPU")
                self.offloading = True

    def _backward(self, batch: Batch) -> Tensor:
        self.optimiser.zero_grad()
        with (
            torch.autograd.graph.save_on_cpu() if self.offloading else nullcontext(),
            torch.autocast(self.device.type, torch.bfloat16, enabled=self.autocast),
        ):
            loss = self.loss(batch)
        loss.backward()
        return loss.detach()


def set_seed(device: torch.device, seed: int) -> None:
    # `torch.manual_seed` would also record a stack trace for every absent device, at each step.
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)
