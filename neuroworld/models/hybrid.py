"""The world of `neuroworld-plus`: a linear core and, given enough film, a network beside it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.linear.core import Core
from neuroworld.linear.gains import StepGains
from neuroworld.linear.response import StimulusResponse
from neuroworld.models.catalogue import PlusDynamics
from neuroworld.training.corpus import Query
from neuroworld.training.layers import autoregress, width_for, zeroed
from neuroworld.training.transformer import AdaLN, Cache, CausalTransformer
from neuroworld.world.model import LatentModel

MIN_LATENTS, VOLUMES_PER_LATENT = 300, 8  # unless there are fewer parcels
# Of `HybridWorld.parts`, before they are fitted: without own autoregressions, and with them.
PLAIN_GAINS, BLENDED_GAINS = (1.0, 1.0, 0.0, 0.0), (1.0, 0.6, 0.2, 0.2)


class Actions(NamedTuple):
    """What the stimulus does at T positions."""

    modulation: Tensor  # (B, T, terms): the transformer's AdaLN shifts, scales and gates, if any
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
    readout: Tensor  # (latents, parcels): the encoder's inverse

    def __init__(self, info: StudyInfo, settings: PlusDynamics, step_gains: bool) -> None:
        automatic = max(MIN_LATENTS, info.train_volumes // VOLUMES_PER_LATENT)
        latents = automatic if settings.latents == "auto" else settings.latents
        super().__init__(info, settings.model_copy(update={"latents": latents}))
        sizes = info, self.latents, self.lags, settings
        self.core = Core(*sizes)
        # The core before its second fit, whose errors on `val` are held out.
        self.first_core = Core(*sizes) if settings.second_fit and settings.free_running else None
        least_s = settings.network_from_s if settings.free_running else 0
        learns = least_s is not None and info.train_film_s >= least_s
        self.remainder = Remainder(info, settings, self.core.response) if learns else None
        self.gains = StepGains(BLENDED_GAINS if settings.own_lags else PLAIN_GAINS)
        self.step_gains = step_gains
        self.history_tr = max(self.core.response.history_tr, info.lag_tr)
        self.register_buffer("readout", torch.zeros(self.latents, info.parcels))

    def linear_response(self, query: Query) -> Tensor:
        return self._from_first_action(self.core.response(query))

    def shared_actions(self, query: Query) -> Actions:
        """The actions before any subject's correction."""
        if self.remainder is None:
            return Actions(query.stimulus[:, query.history_tr :, :0], self.linear_response(query))
        response, remainder = self.core.response, self.remainder
        inputs = response.inputs(query)
        hidden = response.design(remainder.hidden(inputs) * query.shown[..., None], query)
        evoked = response.design(inputs, query) @ response.weights + remainder.nonlinear(hidden)
        modulation = remainder.adaln(remainder.token(hidden[:, 1:]))
        return Actions(modulation, self._from_first_action(evoked))

    def actions(self, query: Query) -> Actions:
        modulation, evoked = self.shared_actions(query)
        return Actions(modulation, self.core.response.personalised(evoked, query.subject))

    def teacher_forced(self, latents: Tensor, query: Query) -> Tensor:
        modulation, evoked = self.actions(query)
        maps = self.core.dynamics.maps(query.subject, 1, self.lags)
        intrinsic = autoregress(latents - evoked[:, :-1], maps, latents.shape[1])
        rest = 0 if self.remainder is None else self.remainder(latents, modulation)
        return evoked[:, 1:] + (intrinsic + rest)

    def iterate(self, query: Query, actions: Actions | None = None) -> Tensor:
        """The (B, H, latents) rollout. With the KV cache, each step costs the same."""
        modulation, evoked = actions or self.actions(query)
        latents, known = self.encoder(query.prefix), query.prefix.shape[1]
        maps, cache = self.core.dynamics.maps(query.subject, known, query.positions), Cache()
        intrinsic, states = latents - evoked[:, :known], []
        conditions = query.by_step(modulation)
        for condition, next_evoked in zip(conditions, evoked[:, known:].split(1, 1), strict=True):
            newest = autoregress(intrinsic, maps, 1)
            if self.remainder is not None:
                newest = newest + self.remainder(latents, condition, cache)[:, -1:]
            intrinsic = torch.cat([intrinsic[:, -self.lags :], newest], 1)
            states.append(latents := next_evoked + newest)
        return torch.cat(states, 1)

    def parts(self, query: Query, actions: Actions) -> list[Tensor]:
        """What the gains blend, each (B, H or 1, latents).

        The rollout's evoked and intrinsic parts, then the own autoregressions of the intrinsic
        latents and of the measured parcels. With no `own_lags`, those two are the intrinsic state
        at the origin and at step 1, which do not decay.
        """
        before, evoked = actions.evoked.tensor_split([query.prefix.shape[1]], 1)
        past, intrinsic = self.encoder(query.prefix) - before, self.iterate(query, actions) - evoked
        if not self.settings.own_lags:
            return [evoked, intrinsic, past[:, -1:], intrinsic[:, :1]]
        parcels = self.core.own_parcels(query.prefix, query.horizon)
        return [
            evoked,
            intrinsic,
            self.core.own_latents(past, query.horizon),
            self.encoder(parcels),
        ]

    def roll_out(self, query: Query) -> Tensor:
        if not self.step_gains:
            return self.iterate(query)
        return self.gains(self.parts(query, self.actions(query)), query.prefix.shape[1])

    def _from_first_action(self, evoked: Tensor) -> Tensor:
        """With no stimulus history, as in the paper, no action precedes the prefix."""
        if self.settings.stimulus_history_s:
            return evoked
        return functional.pad(evoked[:, 1:], (0, 0, 1, 0))
