"""The blend of a rollout's parts, by step ahead and by the number of observed volumes."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

BAND_ENDS = (1, 2, 4, 8, 16, 32)  # the last band has all later steps
PREFIXES = (1, 2, 4, 8)  # any other has the gains of the next shorter one
PRIOR_VOLUMES = 5.0  # what the starting gains are worth, in volumes of `val`


class StepGains(nn.Module):
    """How much each part counts, the same for all subjects."""

    values: Tensor  # (prefixes, bands, parts)

    def __init__(self, start: Sequence[float]) -> None:
        super().__init__()
        self.start = tuple(start)
        values = torch.tensor(start).repeat(len(PREFIXES), len(BAND_ENDS) + 1, 1)
        self.register_buffer("values", values)

    def forward(self, parts: Sequence[Tensor], known: int) -> Tensor:
        """The weighted sum of (B, H, latents) parts, from `known` observed volumes."""
        gains = self.values[bisect_right(PREFIXES, known) - 1, self._bands(parts[0].shape[1])]
        weighted = [part * gains[:, i, None] for i, part in enumerate(parts)]
        return sum(weighted[1:], weighted[0])

    def fit(self, known: int, cases: Iterable[Tensor], volumes: int) -> None:
        """Least squares in each band. Give it `val`: on `train`, fitted parts look too good.

        A case is (B, H, parts + 1, parcels): each part, then the truth, zero where it is masked.
        """
        bands, parts = self.values.shape[1:]
        products = self.values.new_zeros(bands, parts + 1, parts + 1, dtype=torch.float64)
        for case in cases:
            products.index_add_(0, self._bands(case.shape[1]), (case @ case.mT).double().sum(0))
        gram, cross, energy = products[:, :-1, :-1], products[:, :-1, -1], products[:, -1, -1]
        start, identity = gram.new_tensor(self.start), torch.eye(parts).to(gram)
        # The prior is weighed against the error that no blend can remove.
        best = torch.linalg.solve(gram + (1e-6 * energy + 1e-9)[:, None, None] * identity, cross)
        noise = (energy - (best * cross).sum(1)).clamp(min=0)
        penalty = (noise * PRIOR_VOLUMES / volumes + 1e-6 * energy + 1e-9)[:, None]
        solved = torch.linalg.solve(gram + penalty[..., None] * identity, cross + penalty * start)
        self.values[PREFIXES.index(known)] = solved.float()

    def _bands(self, steps: int) -> Tensor:
        ahead = torch.arange(1, steps + 1, device=self.values.device)
        return torch.bucketize(ahead, ahead.new_tensor(BAND_ENDS))
