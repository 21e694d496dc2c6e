"""NeuroWorld on a linear core that is fitted in closed form. A network learns the remainder.

z[t+1] = evoked[t+1] + Σ_k (z[t-k] − evoked[t-k]) A_k + transformer(z[:t], a[:t])

The controls `ar` and `arx` are this model with other settings.
"""

import copy
from dataclasses import replace
from typing import TypeVar

import torch
from torch import Tensor, nn

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.linear.dynamics import Judge
from neuroworld.linear.gains import PREFIXES
from neuroworld.linear.lags import autocorrelation
from neuroworld.linear.response import JUDGED_SUBJECTS
from neuroworld.linear.ridge import Moments
from neuroworld.models import neuroworld
from neuroworld.models.catalogue import Plus
from neuroworld.models.hybrid import Actions, HybridWorld
from neuroworld.training.corpus import Batch, Corpus, Query, Windows
from neuroworld.training.loop import Session, Task, train_module
from neuroworld.world import ldl
from neuroworld.world.lrd import Decoder, readout_task

GAIN_STEPS = 41  # far enough into the last band of steps
# Enough to choose a few numbers: this many windows, or with few parcels, this many origin values.
JUDGED_WINDOWS, JUDGED_VALUES = 400, 20_000
BATCH_VALUES = 2**18  # of the stimulus and BOLD, at one step of a batch of windows

Whole = TypeVar("Whole", bound=nn.Module)


class Model(neuroworld.Model):
    world: HybridWorld

    def __init__(self, info: StudyInfo, settings: Plus) -> None:
        super().__init__(info, settings)
        attended = 0 if self.world.remainder is None else self.context_tr
        self.context_tr = max(attended, self.world.lags, settings.dynamics.own_lags)

    def new_parts(self) -> tuple[HybridWorld, Decoder | None]:
        """With no epochs of LRD, all subjects share the world's own linear readout."""
        settings = self.settings.readout
        world = HybridWorld(self.info, self.settings.dynamics, settings.step_gains)
        learnt = settings.schedule.epochs
        return world, Decoder(self.info, world.latents, settings.trunk_hidden) if learnt else None

    def forecast(self, query: Query) -> Tensor:
        world = self.world
        if self.decoder is not None:
            return super().forecast(query)
        forecast = world.roll_out(query) @ world.readout
        if world.settings.own_lags and len(world.readout) < self.info.parcels:
            # What the latents do not hold is left to each parcel's own autoregression.
            own = world.core.own_parcels(query.prefix, query.horizon)
            forecast = forecast + own - world.encoder(own) @ world.readout
        return forecast

    def without_val(self) -> "Model":
        if self.world.first_core is None:
            return self
        first = _with_parts(self.world, core=self.world.first_core, first_core=None)
        return _with_parts(self, world=first)

    def fit_dynamics(self, train: Corpus, val: Corpus, session: Session) -> None:
        """Whiten, fit the core, train any network on what it leaves, then fit the core again."""
        world, settings = self.world.eval(), self.world.settings
        with torch.no_grad():
            world.encoder.start_at_whitening(train, settings.whitening)
            bold = train.bold[:: 1 + len(train.bold) // ldl.PROBE_VOLUMES]
            inverse = Moments.of([(world.encoder(bold), bold, torch.ones_like(bold[:, 0]))])
            world.readout.copy_(inverse.solve(1e-4 * inverse.xx.diagonal().mean()))
            world.core.response.scale_on(train)
            self._fit_core([train], val)
        if bands := world.core.response.bands:
            kind = "a banded ridge" if settings.relevance else "a ridge"
            self.note("response", f"{kind} on {', '.join(dict.fromkeys(map(str, bands)))}")
        self.note("dynamics", f"an autoregression of {world.latents} latents on {world.lags} lags")
        if world.remainder is not None:
            train_module(self._remainder_task(train, val), settings.schedule, session)
        with torch.no_grad():
            if not settings.free_running:  # a trained encoder's inverse may magnify errors
                world.readout.copy_(self._probe(train, val)[0])
            if world.first_core is not None:
                world.first_core.load_state_dict(world.core.state_dict())
                self._fit_core([train, val], None)
                self.note("second fit", "the response and dynamics again, on train and val")

    def fit_readout(self, train: Corpus, val: Corpus, session: Session) -> None:
        """Fit the gains, then run LRD if it has any epochs. Both see only the first fit."""
        world = self.eval().without_val().world
        with torch.no_grad():
            if world.step_gains:
                cases = self._cases(world, val, GAIN_STEPS)
                for known in PREFIXES:
                    stacks = (self._decoded_parts(world, *case, known) for case in cases)
                    world.gains.fit(known, stacks, int(val.valid.sum()))
                self.note("gains", "a blend of the rollout's parts by step ahead, on val")
        if self.decoder is not None:
            self.decoder.head.shared.weight.data.copy_(world.readout.T)
            task = readout_task(world, self.decoder, self.settings.readout, train, val)
            schedule = self.settings.readout.schedule
            train_module(replace(task, pace=None, keeps_start=True), schedule, session)

    def add_subject(self, subject: int, corpus: Corpus) -> None:
        world = self.world
        runs = world.core.runs([corpus], world.encoder, lambda q: world.shared_actions(q).evoked)
        world.core.add_subject(subject, corpus, runs)
        if self.decoder is not None:
            super().add_subject(subject, corpus)

    def _fit_core(self, corpora: list[Corpus], val: Corpus | None) -> None:
        """With no `val`, the penalties that were chosen on it stay."""
        core, encode, evoke = self.world.core, self.world.encoder, self.world.linear_response
        core.response.fit(corpora, encode)
        runs = core.runs(corpora, encode, evoke)
        core.response.fit_subjects(runs, autocorrelation(corpora[0]))
        core.fit_dynamics(runs, self._judge(val) if val else None)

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
            predicted = world.iterate(windows.query)
            return ldl.prediction_loss(predicted, world.encoder(windows.bold), windows.valid[:, 1:])

        def error() -> float:
            return self._judge(val).error() if settings.free_running else self._probe(train, val)[1]

        personal = settings.subject_dynamics or settings.subject_responses
        epoch = train.epoch(settings.stride_tr, settings.schedule.batch_size, personal)
        return Task("LDL", world, epoch, loss, ldl.validator(world, val, error))

    def _probe(self, train: Corpus, val: Corpus) -> tuple[Tensor, float]:
        world, steps = self.world, self.world.settings.window_tr
        sides = (side.validation_windows(steps, world.history_tr, True) for side in (train, val))
        return ldl.rollout_probe(world.iterate, *sides)

    def _judge(self, val: Corpus) -> Judge:
        """Some subjects, and the mean squared error in BOLD of their rollouts, as a function.

        The actions are computed once, so it follows changes to the dynamics alone.
        """
        world = self.world
        cases = self._cases(world, val, world.settings.window_tr)

        def error(windows: Windows, actions: Actions) -> float:
            forecast = world.iterate(windows.query, actions) @ world.readout
            return float(windows.error(forecast)) * len(forecast)

        count = sum(len(windows.bold) for windows, _ in cases)
        subjects = sorted({windows.query.subject for windows, _ in cases})
        return Judge(subjects, lambda: sum(error(*case) for case in cases) / count)

    @staticmethod
    def _cases(world: HybridWorld, val: Corpus, steps: int) -> list[tuple[Windows, Actions]]:
        """Windows that are spread evenly over some subjects, and their actions."""
        starts, cases = val.starts(1), []
        subjects = val.subject[starts].unique()
        judged = subjects[:: 1 + (len(subjects) - 1) // JUDGED_SUBJECTS]
        starts = starts[torch.isin(val.subject[starts], judged)]
        starts = starts[
            :: 1 + len(starts) // max(JUDGED_WINDOWS, JUDGED_VALUES // val.info.parcels)
        ]
        size = 1 + BATCH_VALUES // (val.info.features + val.info.parcels)
        for batch in val.batches(starts, size, personal=True):
            windows = val.windows(batch, steps + 1, world.history_tr)
            blank = replace(windows.query, stimulus=windows.query.stimulus[..., :0].clone())
            cases.append((replace(windows, query=blank), world.actions(windows.query)))
        return cases

    @staticmethod
    def _decoded_parts(
        world: HybridWorld, windows: Windows, actions: Actions, known: int
    ) -> Tensor:
        """What `StepGains.fit` takes, for rollouts from each window's first `known` volumes."""
        prefix, truth = windows.bold.tensor_split([known], 1)
        parts = world.parts(replace(windows.query, prefix=prefix), actions)
        series = [(part @ world.readout).expand_as(truth) for part in parts]
        counted = windows.valid[:, known:] & windows.valid[:, :known].all(1, keepdim=True)
        mask = counted[..., None] & windows.observed[:, None]
        return torch.stack([*series, truth], 2) * mask[:, :, None]


def _with_parts(whole: Whole, **parts: nn.Module | None) -> Whole:
    """A module with some of its parts replaced. It shares all the others."""
    changed = copy.copy(whole)
    changed._modules = whole._modules | parts
    return changed
