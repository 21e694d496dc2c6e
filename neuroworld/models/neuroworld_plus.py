"""NeuroWorld on a linear core that is fitted in closed form. A network learns the remainder.

z[t+1] = evoked[t+1] + Σ_k (z[t-k] − evoked[t-k]) A_k + transformer(z[:t], a[:t])
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.linear.dynamics import LatentDynamics, Rollout, StepGains
from neuroworld.linear.response import Runs, StimulusResponse
from neuroworld.linear.ridge import Moments
from neuroworld.models import neuroworld
from neuroworld.models.catalogue import PlusDynamics
from neuroworld.training.corpus import Batch, Corpus, Query, Windows
from neuroworld.training.layers import autoregress, width_for, zeroed
from neuroworld.training.loop import Session, Task, train_module
from neuroworld.training.transformer import AdaLN, Cache, CausalTransformer
from neuroworld.world import ldl
from neuroworld.world.lrd import readout_task
from neuroworld.world.model import LatentModel

GAIN_HORIZON, GAIN_BATCH = 64, 32  # far enough into the last band of steps


class Actions(NamedTuple):
    """What the stimulus does at T positions."""

    modulation: Tensor  # (B, T, terms): the transformer's AdaLN shifts, scales and gates
    evoked: Tensor  # (B, T + 1, latents): that part of each volume, the last target included


class Remainder(nn.Module):
    """A nonlinear response to the stimulus, and an AdaLN transformer. Both start at zero."""

    def __init__(self, info: StudyInfo, settings: PlusDynamics, response: StimulusResponse):
        super().__init__()
        width, inputs = width_for(settings.transformer, info), response.plain
        latents = response.weights.shape[1]
        self.embed = nn.Parameter(torch.randn(inputs, width) / max(inputs, 1) ** 0.5)
        self.offset = nn.Parameter(torch.zeros(width))
        self.dropout = nn.Dropout(settings.transformer.dropout)
        self.token = nn.Linear(response.filters * width, width)
        self.adaln = AdaLN(width, settings.transformer)
        self.nonlinear = zeroed(nn.Linear(response.filters * width, latents, bias=False))
        self.enter = nn.Linear(latents, width)
        self.transformer = CausalTransformer(width, settings.transformer, settings.window_tr)
        self.leave = zeroed(nn.Linear(width, latents))

    def hidden(self, inputs: Tensor) -> Tensor:
        """(B, bins, inputs) to (B, bins, width)."""
        plain = inputs[..., : len(self.embed)]
        return self.dropout(functional.gelu(plain @ self.embed + self.offset))

    def forward(self, latents: Tensor, modulation: Tensor, cache: Cache | None = None) -> Tensor:
        return self.leave(self.transformer(self.enter(latents), modulation, cache))


class HybridWorld(LatentModel):
    settings: PlusDynamics

    def __init__(self, info: StudyInfo, settings: PlusDynamics, step_gains: bool) -> None:
        super().__init__(info, settings)
        latents, subjects, history_s = self.latents, len(info.subjects), settings.stimulus_history_s
        self.response = StimulusResponse(
            info, latents, history_s, settings.adaptation, settings.subject_responses
        )
        self.dynamics = LatentDynamics(subjects, latents, self.lags, settings.subject_dynamics)
        self.remainder = Remainder(info, settings, self.response)
        self.gains, self.step_gains = StepGains(), step_gains
        self.history_tr = max(self.response.history_tr, info.lag_tr)
        self.personal = settings.subject_dynamics or settings.subject_responses

    def shared_actions(self, query: Query) -> Actions:
        """The actions before any subject's correction."""
        response, remainder, inputs = self.response, self.remainder, self.response.inputs(query)
        hidden = response.design(remainder.hidden(inputs) * query.shown[..., None], query)
        evoked = response.design(inputs, query) @ response.weights + remainder.nonlinear(hidden)
        if not self.settings.stimulus_history_s:  # as in the paper, no action precedes the prefix
            evoked = functional.pad(evoked[:, 1:], (0, 0, 1, 0))
        return Actions(remainder.adaln(remainder.token(hidden[:, 1:])), evoked)

    def actions(self, query: Query) -> Actions:
        modulation, evoked = self.shared_actions(query)
        return Actions(modulation, self.response.personalised(evoked, query.subject))

    def teacher_forced(self, latents: Tensor, query: Query) -> Tensor:
        (modulation, evoked), maps = self.actions(query), self.dynamics.maps(query.subject)
        intrinsic, rest = latents - evoked[:, :-1], self.remainder(latents, modulation)
        return evoked[:, 1:] + (autoregress(intrinsic, maps, latents.shape[1]) + rest)

    def iterate(self, query: Query, actions: Actions | None = None) -> Rollout:
        """The rollout before its gains. With the KV cache, each step costs the same."""
        modulation, evoked = actions or self.actions(query)
        maps, cache = self.dynamics.maps(query.subject), Cache()
        latents, known = self.encoder(query.prefix), query.prefix.shape[1]
        intrinsic, states = latents - evoked[:, :known], [latents[:, -1:]]
        conditions = query.by_step(modulation)
        for condition, next_evoked in zip(conditions, evoked[:, known:].split(1, 1), strict=True):
            rest = self.remainder(latents, condition, cache)[:, -1:]
            newest = autoregress(intrinsic, maps, 1) + rest
            intrinsic = torch.cat([intrinsic[:, -self.lags :], newest], 1)
            states.append(latents := next_evoked + newest)
        return Rollout(torch.cat(states, 1), evoked[:, known - 1 :])

    def roll_out(self, query: Query) -> Tensor:
        rollout = self.iterate(query)
        return self.gains(rollout) if self.step_gains else rollout.latents[:, 1:]

    def runs(self, corpus: Corpus) -> Runs:
        return Runs(corpus, self.encoder, self.response, lambda q: self.shared_actions(q).evoked)

    def judged(self, corpus: Corpus) -> Iterator[Windows]:
        return corpus.validation_windows(self.settings.window_tr, self.history_tr, self.personal)


class Model(neuroworld.Model):
    world: HybridWorld

    def new_world(self) -> HybridWorld:
        return HybridWorld(self.info, self.settings.dynamics, self.settings.readout.step_gains)

    def fit_dynamics(self, train: Corpus, val: Corpus, session: Session) -> None:
        """Whiten, regress on the stimulus, model what it leaves, then train the remainder."""
        world, settings = self.world.eval(), self.world.settings
        with torch.no_grad():
            world.encoder.start_at_whitening(train, settings.whitening)
            world.response.fit(train, val, world.encoder, settings.relevance)
            runs = world.runs(train)
            world.response.fit_subjects(runs, world.runs(val))
            world.dynamics.fit(runs, self._rollout_error(train, val))
        train_module(self._remainder_task(train, val), settings.schedule, session)

    def fit_readout(self, train: Corpus, val: Corpus, session: Session) -> None:
        """Start the shared head at a ridge, fit the gains, then run LRD if it has any epochs."""
        world, head = self.world.eval(), self.decoder.head.shared
        with torch.no_grad():
            if world.settings.free_running:
                head.weight.copy_(self._inverse_encoder(train).T)
            else:  # a trained encoder may be nearly singular, and its inverse magnify errors
                head.weight.copy_(self._probe(train, val)[0].T)
            if world.step_gains:
                windows = (
                    val.windows(Batch(subject, part), GAIN_HORIZON + 1, world.history_tr)
                    for subject, starts in val.validation_batches(self.context_tr, world.personal)
                    for part in starts.split(GAIN_BATCH)
                )
                world.gains.fit(((part, world.iterate(part.query)) for part in windows), head)
        if (settings := self.settings.readout).schedule.epochs:
            task = readout_task(world, self.decoder, settings, train, val)
            train_module(replace(task, pace=None, keeps_start=True), settings.schedule, session)

    def add_subject(self, subject: int, corpus: Corpus) -> None:
        runs = self.world.runs(corpus)
        self.world.response.add_subject(subject, runs)
        self.world.dynamics.add_subject(subject, runs)
        if self.settings.readout.schedule.epochs:  # otherwise all subjects share one head
            super().add_subject(subject, corpus)

    def _remainder_task(self, train: Corpus, val: Corpus) -> Task:
        """With `free_running`, Eq. 7 on its own rollouts. Otherwise LDL, of all that is shared."""
        world, settings = self.world, self.world.settings
        for name, weights in world.named_parameters():
            shared = "personal" not in name and "subject_maps" not in name
            weights.requires_grad_("remainder" in name if settings.free_running else shared)

        def loss(batch: Batch) -> Tensor:
            windows = train.windows(batch, settings.window_tr + 1, world.history_tr)
            if not settings.free_running:
                return ldl.ldl_loss(world, windows)
            predicted = world.iterate(windows.query).latents[:, 1:]
            return ldl.prediction_loss(predicted, world.encoder(windows.bold), windows.valid[:, 1:])

        def error() -> float:
            if settings.free_running:
                return self._rollout_error(train, val)()
            return self._probe(train, val)[1]

        epoch = train.epoch(settings.stride_tr, settings.schedule.batch_size, world.personal)
        return Task("LDL", world, epoch, loss, ldl.validator(world, val, error))

    def _probe(self, train: Corpus, val: Corpus) -> tuple[Tensor, float]:
        world = self.world
        return ldl.rollout_probe(
            lambda query: world.iterate(query).latents[:, 1:], *map(world.judged, (train, val))
        )

    def _inverse_encoder(self, train: Corpus) -> Tensor:
        """(latents, parcels), for an encoder that is still its whitening."""
        bold = train.bold[:: 1 + len(train.bold) // ldl.PROBE_VOLUMES]
        moments = Moments.of([(self.world.encoder(bold), bold, torch.ones_like(bold[:, 0]))])
        return moments.solve(1e-4 * moments.xx.diagonal().mean())

    def _rollout_error(self, train: Corpus, val: Corpus) -> Callable[[], float]:
        """The mean squared error in BOLD of `val` rollouts, as a function.

        The actions are computed once, so it follows changes to the dynamics alone.
        """
        readout, cases = self._inverse_encoder(train), []
        for windows in self.world.judged(val):
            blank = replace(windows.query, stimulus=windows.query.stimulus[..., :0].clone())
            cases.append((replace(windows, query=blank), self.world.actions(windows.query)))

        def error(windows: Windows, actions: Actions) -> float:
            forecast = self.world.iterate(windows.query, actions).latents[:, 1:] @ readout
            return float(windows.error(forecast)) * len(forecast)

        return lambda: sum(error(*case) for case in cases) / sum(len(w.bold) for w, _ in cases)
