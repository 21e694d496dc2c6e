"""Autoregressions: of each series on its own past, and of all the latents on each other's."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from neuroworld.linear.ridge import Moments, best_penalty, half_decades
from neuroworld.training.layers import PerSubject

LAG_PENALTY_POWER = 1.5  # older latents matter less, so they are shrunk more
POWER_STEPS, MAX_RATE = 50, 0.995  # per step, so that a rollout of any length stays bounded

Series = tuple[Tensor, Tensor]  # one run: (T, width) values, and (T,) 1 where they are valid
Viewer = Callable[[int], Iterable[Series]]  # a subject's runs


class Judge(NamedTuple):
    subjects: Sequence[int]
    error: Callable[[], float]  # of those subjects on `val`, under the weights as they stand

    def best(self, penalties: Sequence[float], fit: Callable[[float], None]) -> float:
        def error(penalty: float) -> float:
            fit(penalty)
            return self.error()

        return best_penalty(penalties, error)


class OwnDynamics(nn.Module):
    """y[t+1] = Σ_k a_k y[t-k], with scalar coefficients for each column of a series."""

    maps: Tensor  # (lags, lags, width): row k is for when k + 1 values are known, newest first

    def __init__(self, width: int, lags: int) -> None:
        super().__init__()
        self.register_buffer("maps", torch.zeros(lags, lags, width))

    def forward(self, prefix: Tensor, steps: int) -> Tensor:
        """(B, known, width) to (B, steps, width)."""
        lags = len(self.maps)
        known = min(lags, prefix.shape[1])
        # Roll out a unit of each observed value, whatever the size of the batch.
        units = torch.eye(known, device=prefix.device).flip(1)[..., None]
        units = units.expand(-1, -1, prefix.shape[2])
        weights = []
        for _ in range(steps):
            order = units.shape[1]
            weights.append((units * self.maps[order - 1, :order]).sum(1))
            units = torch.cat([weights[-1][:, None], units[:, : lags - 1]], 1)
        return torch.einsum("bkw,hkw->bhw", prefix[:, -known:], torch.stack(weights))

    def fit(self, runs: Iterable[Series]) -> None:
        """Burg's method, which is always stable. Each column is shrunk towards the mean of all."""
        gapped = [(functional.pad(y, (0, 0, 0, 1)), functional.pad(v, (0, 1))) for y, v in runs]
        forward, valid = (torch.cat(parts) for parts in zip(*gapped, strict=True))
        backward, known = forward, self.maps[0, :0]
        for order, row in enumerate(self.maps):
            valid = valid[1:] * valid[:-1]
            forward, backward = forward[1:] * valid[:, None], backward[:-1] * valid[:, None]
            power = forward.square().sum(0) + backward.square().sum(0)
            own = 2 * (forward * backward).sum(0) / power.clamp(min=1e-20)
            reflection = _towards_mean(own, (power > 0).float(), valid.sum())
            forward, backward = forward - reflection * backward, backward - reflection * forward
            known = torch.cat([known - reflection * known.flip(0), reflection[None]])
            row[: order + 1] = known


def _towards_mean(correlations: Tensor, present: Tensor, count: Tensor) -> Tensor:
    """Keep as much of their differences as `count` samples do not explain by chance."""
    weights = present / present.sum().clamp(min=1)
    mean = weights @ correlations
    chance, spread = 2 * (1 - mean**2) / count.clamp(min=1), weights @ (correlations - mean) ** 2
    kept = (1 - chance / spread.clamp(min=1e-20)).clamp(0, 1) * present
    return (mean + kept * (correlations - mean)) * count / (count + 1)


class LatentDynamics(nn.Module):
    """y[t+1] = Σ_k y[t-k] A_k, with a map for each number of lags: see `layers.autoregress`."""

    penalty: Tensor  # of a subject's correction to each map, from `val`; a new person gets the same

    def __init__(self, subjects: int, latents: int, lags: int, own_inputs: int) -> None:
        """A subject's correction reads the first `own_inputs` latents."""
        super().__init__()
        orders = range(1, lags + 1)
        self.shared = nn.ParameterList(torch.zeros(order * latents, latents) for order in orders)
        self.personal = nn.ModuleList(
            PerSubject(subjects, order * own_inputs, latents) for order in orders if own_inputs
        )
        self.shared_penalty = 1.0
        self.register_buffer("penalty", torch.ones(lags))

    def maps(self, subject: int, first: int, last: int) -> list[Tensor]:
        """The (lags × latents, latents) maps: the subject's own for `first` to `last` lags."""
        maps, lags = list(self.shared), len(self.personal)
        for order in range(min(first, lags), min(last, lags) + 1) if lags else ():
            correction = self.personal[order - 1](subject).unflatten(0, (order, -1))
            maps[order - 1] = own = maps[order - 1].clone()
            own.unflatten(0, (order, -1))[:, : correction.shape[1]] += correction
        return maps

    def fit(
        self, subjects: Sequence[int], runs: Viewer, stride: int, own: Tensor, judge: Judge | None
    ) -> None:
        """Fit the shared maps, shrunk towards the maps `own` of `OwnDynamics`, then corrections.

        The shared maps see every `stride`-th volume. With no `judge`, the penalties stay as they
        were chosen.
        """
        windows = (window for subject in subjects for window in self._windows(runs(subject)))
        pooled = Moments.of((x[::stride], y[::stride], w[::stride]) for x, y, w in windows)
        latents, priors = pooled.xy.shape[1], [torch.zeros_like(weights) for weights in self.shared]
        for order, (prior, scalars) in enumerate(zip(priors, own, strict=False), 1):
            prior.copy_(scalars[:order].diag_embed().flatten(0, 1))
        left = [_first_lags(pooled, len(prior)).around(prior) for prior in priors]

        def share(penalty: float) -> None:
            for weights, prior, moments in zip(self.shared, priors, left, strict=True):
                weights.copy_(prior + moments.solve(penalty * _ages(prior, latents)))
            slowed = MAX_RATE / self._growth_rates(None).clamp(min=MAX_RATE)
            self.shared[-1].mul_(slowed ** _ages(priors[-1], latents, power=1)[:, None])

        def personalise(penalty: float) -> None:
            lags = len(self.shared)  # a map with fewer inputs is shrunk less
            self.penalty.copy_(penalty * torch.arange(1, lags + 1) / lags)
            for subject, moments in judged.items():
                self._correct(subject, moments)

        # Penalties are in volumes of prior evidence, so a subject with less data is shrunk more.
        options = [latents * size for size in half_decades(-3, 5)]
        personal = subjects if len(self.personal) and len(subjects) > 1 else []
        if judge:
            self.shared_penalty = judge.best(options, share)
        share(self.shared_penalty)
        judged = {s: self._unexplained(runs(s)) for s in personal if judge and s in judge.subjects}
        if judge:
            personalise(judge.best(options, personalise))
        self.add_subjects(personal, runs, judged)

    def add_subjects(
        self, subjects: Sequence[int], runs: Viewer, fitted: Container[int] = ()
    ) -> None:
        """Correct those not yet `fitted`, and weaken what would make a rollout diverge."""
        if not len(self.personal):
            return
        for subject in (subject for subject in subjects if subject not in fitted):
            self._correct(subject, self._unexplained(runs(subject)))
        iterated = [self.personal[-1](subject) for subject in subjects]
        for factor in (0.5, 0.5, 0.5, 0.0):
            rates = self._growth_rates(torch.stack(iterated)).tolist() if iterated else []
            iterated = [c.mul_(factor) for c, rate in zip(iterated, rates, strict=True) if rate > 1]

    def _windows(self, runs: Iterable[Series]) -> Iterable[tuple[Tensor, Tensor, Tensor]]:
        """The regression of each latent on those before it, where all are valid."""
        lags = len(self.shared)
        spans = [slice(lags - lag, -lag) for lag in range(1, lags + 1)]
        for values, valid in runs:
            past, known = (functional.pad(x, (0, 0, lags, 0)) for x in (values, valid[:, None]))
            whole = valid * torch.cat([known[span] for span in spans], 1).amin(1)
            yield torch.cat([past[span] for span in spans], 1), values, whole

    def _unexplained(self, runs: Iterable[Series]) -> list[Moments]:
        """For each number of lags, the regression of what the shared map leaves."""
        lags, (inputs, latents) = len(self.shared), self.personal[0](0).shape

        def read(past: Tensor) -> Tensor:
            return past.unflatten(1, (lags, latents))[..., :inputs].flatten(1)

        sums = self.penalty.new_zeros(lags * inputs, (lags + 1) * latents)
        for past, values, whole in self._windows(runs):
            sums.addmm_((read(past) * whole[:, None]).T, torch.cat([past, values], 1))
        xx, left = read(sums[:, :-latents]), []
        for order, shared in enumerate(self.shared, 1):
            kept = slice(order * inputs)
            xy = sums[kept, -latents:] - sums[kept, : len(shared)] @ shared
            left.append(Moments(xx[kept, kept], xy, 0.0))
        return left

    def _correct(self, subject: int, left: Sequence[Moments]) -> None:
        for correction, moments, penalty in zip(self.personal, left, self.penalty, strict=True):
            correction(subject).copy_(moments.solve(penalty * _ages(moments.xy, len(left[0].xy))))

    def _growth_rates(self, corrections: Tensor | None) -> Tensor:
        """Per step, of the fastest mode of the iterated map, with each of some corrections."""
        shared, lags, growth = self.shared[-1], len(self.shared), []
        state = torch.arange(len(shared), device=shared.device).sin().view(1, lags, -1)
        state = state if corrections is None else state.expand(len(corrections), -1, -1)
        for _ in range(2 * POWER_STEPS):
            newest = state.flatten(1)[:, None] @ shared
            if corrections is not None:
                read = state[..., : corrections.shape[1] // lags]
                newest = newest + read.flatten(1)[:, None] @ corrections
            state = torch.cat([newest, state[:, :-1]], 1)
            growth.append(state.norm(dim=(1, 2)).clamp(min=1e-20))
            state = state / growth[-1][:, None, None]
        return torch.stack(growth[POWER_STEPS:]).log().mean(0).exp()


def _ages(weights: Tensor, per_lag: int, power: float = LAG_PENALTY_POWER) -> Tensor:
    """For each row of a map, a power of how many steps before the target its latent lies."""
    return (1 + torch.arange(len(weights), device=weights.device) // per_lag) ** power


def _first_lags(moments: Moments, inputs: int) -> Moments:
    return Moments(moments.xx[:inputs, :inputs], moments.xy[:inputs], moments.count)
