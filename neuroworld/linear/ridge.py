"""Ridge regression from running sums, so that memory does not grow with the data.

`Moments` solves for one penalty, or one for each input. `Spectrum` solves for many at once, or
one for each output.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

Option = TypeVar("Option")


@dataclass(frozen=True)
class Moments:
    """Sums over samples of a regression from X to Y."""

    xx: Tensor  # (inputs, inputs)
    xy: Tensor  # (inputs, outputs)
    count: float

    @classmethod
    def of(cls, chunks: Iterable[tuple[Tensor, Tensor, Tensor]]) -> "Moments":
        """From chunks of x (n, inputs), y (n, outputs) and each sample's weight (n,)."""
        total = None
        for x, y, weight in chunks:
            weighted = (x * weight[:, None]).T
            if total is None:
                total = cls(weighted @ x, weighted @ y, float(weight.sum()))
            else:
                xx, xy = total.xx.addmm_(weighted, x), total.xy.addmm_(weighted, y)
                total = cls(xx, xy, total.count + float(weight.sum()))
        assert total is not None, "no samples"
        return total

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.xx + other.xx, self.xy + other.xy, self.count + other.count)

    def __sub__(self, other: "Moments") -> "Moments":
        return Moments(self.xx - other.xx, self.xy - other.xy, self.count - other.count)

    def around(self, weights: Tensor) -> "Moments":
        """The regression of what `weights` leave unexplained."""
        return Moments(self.xx, self.xy - self.xx @ weights, self.count)

    def factor(self, penalty: Tensor | float) -> Tensor:
        """The Cholesky factor of the penalised Gram matrix."""
        gram = self.xx.clone()
        # Below this, rounding in float32 sums could make the matrix indefinite.
        floor = 1e-5 * self.xx.diagonal() + 1e-12
        gram.diagonal().add_(floor.clamp(min=torch.as_tensor(penalty).to(floor)))
        lower, failed = torch.linalg.cholesky_ex(gram)
        return self.factor(penalty + 100 * floor) if failed and gram.isfinite().all() else lower

    def solve(self, penalty: Tensor | float) -> Tensor:
        """Weights (inputs, outputs), for a penalty on the summed squared error."""
        return torch.cholesky_solve(self.xy, self.factor(penalty))

    def error(self, weights: Tensor) -> float:
        """The summed squared error, less the constant sum of squares of Y."""
        return float((weights * (self.xx @ weights - 2 * self.xy)).sum())


class Spectrum:
    """One factorisation of a Gram matrix, for any targets and any number of penalties."""

    def __init__(self, gram: Tensor) -> None:
        self.variances, self.axes = eigen(gram)

    def solve(self, xy: Tensor, penalty: Tensor | float) -> Tensor:
        """Weights (inputs, outputs), for one penalty or one for each output."""
        return self.axes @ (self.axes.T @ xy / (self.variances[:, None] + penalty))

    def output_errors(self, xy: Tensor, x: Tensor, y: Tensor, penalties: list[float]) -> Tensor:
        """(penalties, outputs): the summed squared error on held-out samples `x` and `y`."""
        turned, rotated = x @ self.axes, self.axes.T @ xy
        forecasts = (turned / (self.variances + penalty) @ rotated for penalty in penalties)
        return torch.stack([(forecast - y).square().sum(0) for forecast in forecasts])


def fit_ridge(fitting: Moments, judging: Moments, penalties: Sequence[Tensor | float]) -> Tensor:
    """The weights under that penalty which has the least error on `judging`."""
    return fitting.solve(best_penalty(penalties, lambda p: judging.error(fitting.solve(p))))


def eigen(gram: Tensor) -> tuple[Tensor, Tensor]:
    """The variances and axes of a Gram matrix, largest first.

    In float32 the solver can fail on the many zeros that masked parcels leave.
    """
    variances, axes = torch.linalg.eigh(gram.double())
    return variances.flip(0).clamp(min=0).to(gram), axes.flip(1).to(gram)


def best_penalty(options: Sequence[Option], error: Callable[[Option], float]) -> Option:
    """The best of ordered options, walking downhill from the middle: errors here are U-shaped."""
    best = len(options) // 2
    errors = {best: error(options[best])}
    for step in (1, -1):
        while 0 <= (next_ := best + step) < len(options) and next_ not in errors:
            errors[next_] = error(options[next_])
            if not errors[next_] < errors[best]:
                break
            best = next_
    return options[best]


def half_decades(lowest: float, highest: float) -> list[float]:
    """Powers of ten from `lowest` to `highest`, in steps of a half."""
    return [10 ** (step / 2) for step in range(round(2 * lowest), round(2 * highest) + 1)]
