"""One AdamW step. On a GPU, a step that recurs is recorded as a CUDA graph, and replayed."""

import logging
from collections import Counter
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
PLAIN_STEPS = 2  # of each kind before it is recorded: they load kernels and start Adam's moments


class Pace(NamedTuple):
    """A parameter's learning rate and weight decay, as multiples of the schedule's."""

    rate: float = 1.0
    decay: float = 1.0


class Step:
    """`loss` must neither read a value back from the device nor draw random numbers on the host.

    Steps here are hundreds of small kernels, so launching them one by one takes longer than
    running them. A replay gives the same numbers as a plain step.
    """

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
        self.peak_rates = torch.tensor([pace.rate * peak for pace in paced], device=self.device)
        self.rates, self.loss_sum = self.peak_rates.clone(), self.peak_rates.new_zeros(())
        groups = []
        for rate, (pace, group) in zip(self.rates, paced.items(), strict=True):
            most = MAX_SHRINKAGE / peak / max(1, pace.rate)
            decay = min(most, pace.decay * schedule.weight_decay)
            groups.append({"params": group, "lr": rate, "weight_decay": decay})
        self.on_gpu = self.device.type == "cuda"
        self.optimiser = torch.optim.AdamW(groups, fused=True, capturable=self.on_gpu)
        self.seen: Counter[tuple[int, int]] = Counter()
        self.graphs: dict[tuple[int, int], tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def __call__(self, batch: Batch, rate_factor: float, seed: int) -> None:
        """Take the step, and add its loss to `loss_sum`, which stays on the device."""
        torch.mul(self.peak_rates, rate_factor, out=self.rates)
        kind = batch.subject, len(batch.starts)
        self.seen[kind] += 1
        if self.on_gpu and self.seen[kind] == PLAIN_STEPS + 1 and self._has_room():
            graph, starts = torch.cuda.CUDAGraph(), batch.starts.clone()
            # No graph keeps anything between steps, so all can share one pool of memory.
            pool = next((other.pool() for other, _ in self.graphs.values()), None)
            with torch.cuda.graph(graph, pool):
                self._update(self._backward(Batch(batch.subject, starts)))
            self.graphs[kind] = graph, starts
        if kind in self.graphs:
            graph, starts = self.graphs[kind]
            starts.copy_(batch.starts)
            set_seed(self.device, seed)
            graph.replay()
        else:
            self._update(self._backward_in_memory(batch, seed))

    def restore(self, moments: dict[int, Any], loss_sum: float) -> None:
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = rate  # loading replaced it by a copy
        self.loss_sum.fill_(loss_sum)

    def _has_room(self) -> bool:
        """A graph holds a step's memory a second time."""
        free = torch.cuda.mem_get_info()[0]
        return not self.offloading and free > torch.cuda.max_memory_allocated()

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

    def _update(self, loss: Tensor) -> None:
        self.loss_sum += loss
        nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM, foreach=True)
        self.optimiser.step()


def set_seed(device: torch.device, seed: int) -> None:
    # `torch.manual_seed` would also record a stack trace for every absent device, at each step.
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)
