"""NeuroWorld as the paper has it: a world model learnt by LDL, read out by LRD."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from neuroworld.artefacts.samples import AVERAGE, Samples, StudyInfo
from neuroworld.linear.ridge import Moments, best_penalty, half_decades
from neuroworld.models.base import Forecaster
from neuroworld.training.corpus import Corpus, Query
from neuroworld.training.layers import PerSubject
from neuroworld.training.loop import Session, train_module
from neuroworld.world.ldl import dynamics_task
from neuroworld.world.lrd import Decoder, RolledOut, readout_task
from neuroworld.world.model import LatentModel, WorldModel

FOLDS, MOST_ROLLOUTS = 5, 1000  # for a new person's head
# A few minutes of data mix a person's traits with their state at the time, and cross-validation
# within them cannot tell the two apart. So corrections from this much data count for half.
HALF_TRUSTED_S = 360.0


class Model(Forecaster):
    def __init__(self, info: StudyInfo, settings: Any) -> None:
        super().__init__(info, settings)
        self.world, self.decoder = self.new_parts()
        self.context_tr, self.history_tr = settings.dynamics.window_tr, self.world.history_tr

    def new_parts(self) -> tuple[LatentModel, Any]:
        """Its world model and its decoder."""
        world = WorldModel(self.info, self.settings.dynamics)
        return world, Decoder(self.info, world.latents, self.settings.readout.trunk_hidden)

    def fit(self, train: Corpus, val: Corpus, session: Session) -> None:
        """Both stages in one call; the workflow runs them as the rules `ldl` and `lrd`."""
        self.fit_dynamics(train, val, session)
        self.fit_readout(train, val, session)

    def fit_dynamics(self, train: Corpus, val: Corpus, session: Session) -> None:
        """Stage 1. It may change only `world`, and read only the settings' `dynamics`."""
        world, settings = self.world, self.settings.dynamics
        assert isinstance(world, WorldModel)
        world.encoder.start_at_whitening(train, settings.whitening)
        train_module(dynamics_task(world, train, val, session.autocast), settings.schedule, session)

    def fit_readout(self, train: Corpus, val: Corpus, session: Session) -> None:
        """Stage 2."""
        task = readout_task(self.world.eval(), self.decoder, self.settings.readout, train, val)
        train_module(task, self.settings.readout.schedule, session)

    def forecast(self, query: Query) -> Tensor:
        return self.decoder(self.world.roll_out(query), query.subject)

    @torch.no_grad()
    def latents(self, volumes: np.ndarray) -> np.ndarray:
        bold = torch.tensor(volumes, dtype=torch.float32, device=self.device)
        return self.world.encoder(bold).cpu().numpy()

    @torch.no_grad()
    def with_subject(self, name: str, samples: Samples | None = None) -> Forecaster:
        subject, grown = len(self.info.subjects), copy.deepcopy(self).requires_grad_(False)
        grown.info = replace(self.info, subjects=(*self.info.subjects, name))
        average = {part: part(AVERAGE) for part in grown.modules() if isinstance(part, PerSubject)}
        for part, start in average.items():
            part.values.append(nn.Parameter(start.clone(), requires_grad=False))
        if samples is not None:
            grown.add_subject(subject, Corpus(samples, self.device))
            seen_s = int(samples.valid.sum()) * self.info.tr_s
            for part, start in average.items():
                part(subject).lerp_(start, HALF_TRUSTED_S / (HALF_TRUSTED_S + seen_s))
        return grown

    def add_subject(self, subject: int, corpus: Corpus) -> None:
        """Correct a new subject's head, by a ridge from rolled-out states to what it gets wrong.

        They have no `val`, so the penalty is cross-validated over stretches of their data.
        """
        rolled = RolledOut(self.world, corpus, corpus.starts(1 + len(corpus.rows) // MOST_ROLLOUTS))
        hidden = self.decoder.trunk(rolled.states)
        errors = corpus.bold[rolled.rows] - self.decoder.head(hidden, subject)
        errors *= rolled.observed[:, None]
        # By target volume, since overlapping rollouts forecast each volume many times.
        fold = rolled.rows * FOLDS // len(corpus.rows)
        masks = [rolled.counted & (fold == index) for index in range(FOLDS)]
        folds = [Moments.of([(hidden[mask], errors[mask], mask[mask].float())]) for mask in masks]
        total = sum(folds[1:], folds[0])

        def error(penalty: float) -> float:
            return sum(held_out.error((total - held_out).solve(penalty)) for held_out in folds)

        scale = float(total.xx.diagonal().mean())
        penalty = best_penalty([scale * size for size in half_decades(-2, 4)], error)
        self.decoder.head.weight(subject).add_(total.solve(penalty).T)
