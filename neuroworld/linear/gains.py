"""How much each part of a rollout counts at each step ahead. All subjects share the gains."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from neuroworld.training.corpus import Windows

BAND_ENDS = (1, 2, 4, 8, 16, 32)  # the last band has all later steps
PLAIN_GAINS = (1.0, 1.0, 0.0, 0.0)
SHRINKAGE = 0.002  # towards the plain rollout, as a share of each part's energy


class Rollout(NamedTuple):
    """The origin and the H steps after it, each (B, 1 + H, latents)."""

    latents: Tensor
    evoked: Tensor

    def parts(self) -> list[Tensor]:
        """Its evoked and intrinsic parts, then the intrinsic state at its origin and at step 1.

        The last two do not decay, so they can carry a slow state, such as a run's offset.
        """
        intrinsic = self.latents - self.evoked
        return [self.evoked[:, 1:], intrinsic[:, 1:], intrinsic[:, :1], intrinsic[:, 1:2]]


class StepGains(nn.Module):
    values: Tensor  # (bands, parts)

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("values", torch.tensor(PLAIN_GAINS).repeat(len(BAND_ENDS) + 1, 1))

    def forward(self, rollout: Rollout) -> Tensor:
        """The (B, H, latents) states to decode."""
        gains = self.values[self._bands(rollout)]
        weighted = [part * gains[:, i, None] for i, part in enumerate(rollout.parts())]
        return sum(weighted[1:], weighted[0])

    def fit(
        self, rollouts: Iterable[tuple[Windows, Rollout]], decode: Callable[[Tensor], Tensor]
    ) -> None:
        """Least squares in each band. Give it `val`: on `train`, fitted parts look too good."""
        bands, parts = self.values.shape
        products = self.values.new_zeros(bands, parts + 1, parts + 1)
        for windows, rollout in rollouts:
            truth = windows.bold[:, 1:]
            series = [decode(part).expand_as(truth) for part in rollout.parts()]
            mask = windows.valid[:, 1:, None] & windows.observed[:, None]
            stacked = torch.stack([*series, truth], 2) * mask[:, :, None]
            products.index_add_(0, self._bands(rollout), (stacked @ stacked.mT).sum(0))
        gram, cross = products[:, :-1, :-1].double(), products[:, :-1, -1].double()
        # The truth's energy keeps a part that has all but died out from being blown up.
        energy = gram.diagonal(dim1=1, dim2=2) + products[:, -1:, -1]
        penalty = SHRINKAGE * energy + 1e-9
        shrunk = cross + penalty * self.values
        self.values.copy_(torch.linalg.solve(gram + penalty.diag_embed(), shrunk))

    def _bands(self, rollout: Rollout) -> Tensor:
        """The band of each step."""
        steps = torch.arange(1, rollout.latents.shape[1], device=self.values.device)
        return torch.bucketize(steps, steps.new_tensor(BAND_ENDS))
