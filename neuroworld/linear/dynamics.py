"""Linear rollouts: an autoregression on what the stimulus leaves, and gains by step ahead."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from neuroworld.linear.response import Runs
from neuroworld.linear.ridge import Moments, best_penalty, half_decades
from neuroworld.training.corpus import Windows
from neuroworld.training.layers import PerSubject

LAG_PENALTY_POWER = 1.5  # older latents matter less, so they are shrunk more
POWER_STEPS, MAX_RATE = 100, 0.995  # per step, so that a rollout of any length stays bounded
BAND_ENDS = (1, 2, 4, 8, 16, 32)  # the last band has all later steps
PLAIN_GAINS = (1.0, 1.0, 0.0, 0.0)
SHRINKAGE = 0.002  # towards the plain rollout, as a share of each part's energy


class LatentDynamics(nn.Module):
    """y[t+1] = Σ_k y[t-k] A_k, with a map for each number of lags: see `layers.autoregress`."""

    penalty: Tensor  # of a subject's correction, as chosen on `val`; a new person gets the same

    def __init__(self, subjects: int, latents: int, lags: int, personal: bool) -> None:
        super().__init__()
        sizes = [(order * latents, latents) for order in range(1, lags + 1)]
        self.shared = nn.ParameterList(torch.zeros(size) for size in sizes)
        self.personal = nn.ModuleList(PerSubject(subjects, *size) for size in sizes if personal)
        self.register_buffer("penalty", torch.ones(()))

    def maps(self, subject: int) -> list[Tensor]:
        """The (lags × latents, latents) maps, with that subject's corrections."""
        maps = list(self.shared)
        for order, correction in enumerate(self.personal):
            maps[order] = maps[order] + correction(subject)
        return maps

    def fit(self, train: Runs, val_error: Callable[[], float]) -> None:
        """Fit the shared maps, then the corrections, each with the penalty of least `val_error`."""
        personal, pooled = {}, None
        for subject in train.subjects:
            moments = self._transitions(train, subject)
            pooled = moments if pooled is None else pooled + moments
            if len(self.personal) and len(train.subjects) > 1:
                personal[subject] = moments
        assert pooled is not None

        def share(penalty: float) -> None:
            for weights in self.shared:
                weights.copy_(_solve(pooled, penalty, torch.zeros_like(weights)))

        def personalise(penalty: float) -> None:
            for subject, moments in personal.items():
                self._correct(subject, moments, penalty)

        def fit_best(fit: Callable[[float], None]) -> float:
            def error(penalty: float) -> float:
                fit(penalty)
                return val_error()

            fit(best := best_penalty(options, error))
            return best

        # Penalties are in volumes of prior evidence, so a subject with less data is shrunk more.
        options = [len(self.shared[0]) * size for size in half_decades(-3, 4)]
        fit_best(share)
        self.shared[-1].copy_(_damped(self.shared[-1]))
        self.penalty.fill_(fit_best(personalise) if personal else options[len(options) // 2])
        for subject in personal:
            self._stabilise(subject)

    def add_subject(self, subject: int, runs: Runs) -> None:
        """Fit a new subject's corrections."""
        if len(self.personal):
            self._correct(subject, self._transitions(runs, subject), self.penalty)
            self._stabilise(subject)

    def _transitions(self, runs: Runs, subject: int) -> Moments:
        """The regression of each intrinsic latent on those before it, where all are valid."""
        lags = len(self.shared)

        def windows(intrinsic: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            past, known = (functional.pad(x, (0, 0, lags, 0)) for x in (intrinsic, valid[:, None]))
            spans = [slice(lags - lag, -lag) for lag in range(1, lags + 1)]
            whole = valid * torch.cat([known[span] for span in spans], 1).amin(1)
            return torch.cat([past[span] for span in spans], 1), intrinsic, whole

        return Moments.of(windows(intrinsic, valid) for _, intrinsic, valid in runs.of(subject))

    def _correct(self, subject: int, transitions: Moments, penalty: Tensor | float) -> None:
        for shared, correction in zip(self.shared, self.personal, strict=True):
            correction(subject).copy_(_solve(transitions, penalty, shared) - shared)

    def _stabilise(self, subject: int) -> None:
        """Only the map of all the lags is iterated, so only it can make a rollout diverge."""
        shared, correction = self.shared[-1], self.personal[-1](subject)
        correction.copy_(_damped(shared + correction) - shared)


def _ages(weights: Tensor) -> Tensor:
    """For each row of a (lags × d, d) map, how many steps before the target its latent lies."""
    return 1 + torch.arange(len(weights), device=weights.device) // weights.shape[1]


def _solve(transitions: Moments, penalty: Tensor | float, prior: Tensor) -> Tensor:
    """A map with as many lags as `prior`, and shrunk towards it."""
    kept = slice(len(prior))
    moments = Moments(transitions.xx[kept, kept], transitions.xy[kept], transitions.count)
    return prior + moments.around(prior).solve(penalty * _ages(prior) ** LAG_PENALTY_POWER)


def _damped(weights: Tensor) -> Tensor:
    """Slow the fastest-growing mode of a map until it decays, if it does not."""
    inputs, latents = weights.shape
    state, growth = torch.arange(inputs, device=weights.device).sin(), []
    for _ in range(2 * POWER_STEPS):
        state = torch.cat([state @ weights, state[:-latents]])
        growth.append(state.norm().clamp(min=1e-20))
        state = state / growth[-1]
    rate = torch.stack(growth[POWER_STEPS:]).log().mean().exp()
    return weights * (MAX_RATE / rate).clamp(max=1) ** _ages(weights)[:, None]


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
    """How much each part of a rollout counts at each step ahead, the same for all subjects."""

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
