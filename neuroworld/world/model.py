"""The world model: encoder, action encoder and predictor, and their rollout (Eq. 10 and 11)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.training.corpus import Query
from neuroworld.training.layers import width_for
from neuroworld.world.action import ActionEncoder, Actions
from neuroworld.world.encoder import FmriEncoder
from neuroworld.world.predictor import Predictor
from neuroworld.world.settings import Dynamics

VOLUMES_PER_LATENT = 16
LAG_SPAN_S, MIN_LAGS, MAX_LAGS = 6.0, 3, 5


class Rollout(NamedTuple):
    """The last observed volume and the H steps after it, each (B, 1 + H, latents)."""

    latents: Tensor
    drive: Tensor


class WorldModel(nn.Module):
    penalties: Tensor

    def __init__(self, info: StudyInfo, settings: Dynamics) -> None:
        super().__init__()
        latents, lags = settings.latents, settings.latent_lags
        if latents == "auto":
            latents = max(32, info.train_volumes // VOLUMES_PER_LATENT)
        if lags == "auto":
            lags = min(MAX_LAGS, max(MIN_LAGS, round(LAG_SPAN_S / info.tr_s)))
        self.settings, self.latents = settings, min(latents, info.parcels)
        self.personal = settings.subject_dynamics or settings.subject_responses
        width = width_for(settings.transformer, info)
        self.encoder = FmriEncoder(info, self.latents, settings.encoder_hidden)
        self.actions = ActionEncoder(info, settings, self.latents, width)
        self.predictor = Predictor(settings, len(info.subjects), self.latents, lags, width)
        self.history_tr = self.actions.history_tr
        # As chosen on `val` for subjects' responses and dynamics; a new person gets the same.
        self.register_buffer("penalties", torch.ones(2))

    def teacher_forced(self, latents: Tensor, query: Query) -> Tensor:
        """Eq. 5: from the measured latents of volumes 0 to T - 1, those of volumes 1 to T."""
        (modulation, drive), memory = self.actions(query), self.predictor.start(query.subject)
        return drive[:, 1:] + self.predictor(latents - drive[:, :-1], latents, modulation, memory)

    def roll_out(self, query: Query, actions: Actions | None = None) -> Rollout:
        """Eq. 10 and 11, with a KV cache: each step costs the same, whatever the horizon."""
        modulation, drive = actions or self.actions(query)
        memory = self.predictor.start(query.subject)
        latents, known = self.encoder(query.prefix), query.prefix.shape[1]
        intrinsic, states = latents - drive[:, :known], [latents[:, -1:]]
        conditions = modulation.split([known] + [1] * (query.horizon - 1), 1)
        for condition, evoked in zip(conditions, drive[:, known:].split(1, 1), strict=True):
            intrinsic = self.predictor(intrinsic, latents, condition, memory)[:, -1:]
            latents = evoked + intrinsic
            states.append(latents)
        return Rollout(torch.cat(states, 1), drive[:, known - 1 :])
