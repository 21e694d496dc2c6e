"""The world model: what it is made of (Eq. 1 to 5), and its rollout (Eq. 10 and 11)."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.linear.ridge import eigen
from neuroworld.samples.align import volumes_in
from neuroworld.training.corpus import Corpus, Query
from neuroworld.training.layers import (
    ByNetwork,
    Memory,
    SkipPath,
    residual_branch,
    width_for,
    zeroed,
)
from neuroworld.training.transformer import AdaLN, CausalTransformer
from neuroworld.world.settings import Dynamics, Latent

SHRINKAGE = 0.02  # of the mean variance: whitening must not amplify directions that are all noise
VOLUMES_PER_LATENT = 16
LAG_SPAN_S, MIN_LAGS, MAX_LAGS = 6.0, 3, 5
OFFSET_SD = 3.0
MAX_LATENT = 10.0  # SIGReg makes latents standard normal, so this only stops an overflow


class FmriEncoder(nn.Module):
    """Eq. 1, z = E(x): each functional network is encoded alone, then the codes are mixed."""

    def __init__(self, info: StudyInfo, latents: int, hidden: int) -> None:
        super().__init__()
        self.by_network = ByNetwork(info.networks)
        sizes = self.by_network.sizes
        self.linear = nn.ParameterList(torch.eye(size) for size in sizes)
        self.nonlinear = nn.ModuleList(residual_branch(size, hidden) for size in sizes if hidden)
        self.mix = nn.Parameter(torch.zeros(info.parcels, latents))

    def forward(self, bold: Tensor) -> Tensor:
        """(..., parcels) to (..., latents). Volumes never mix, so nothing leaks over time."""
        parts = self.by_network.split(bold)
        codes = [part @ weight for part, weight in zip(parts, self.linear, strict=True)]
        for network, branch in enumerate(self.nonlinear):
            codes[network] = codes[network] + branch(parts[network])
        return torch.cat(codes, -1) @ self.mix

    @torch.no_grad()
    def start_at_whitening(self, train: Corpus, whitening: float) -> None:
        """Keep the leading principal axes, even out their variances, and scale them to mean 1."""
        order = self.by_network.order
        covariance = (train.bold.T @ train.bold)[order][:, order] / train.valid.sum()
        variances, axes = eigen(covariance)
        kept = variances[: self.mix.shape[1]]
        gain = (kept + SHRINKAGE * kept.mean()) ** (-whitening / 2)
        self.mix.copy_(axes[:, : len(kept)] * gain / (kept * gain**2).mean().sqrt())


class ActionEncoder(nn.Module):
    """Eq. 2, a = A(s): a linear map of one bin of all the modalities, plus a perceptron."""

    def __init__(self, features: int, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.embed = nn.Parameter(torch.randn(features, 3 * width) / max(3 * features, 1) ** 0.5)
        self.offset = nn.Parameter(torch.zeros(2 * width))
        self.nonlinear = zeroed(nn.Linear(2 * width, width))

    def forward(self, bins: Tensor) -> Tensor:
        """(..., features) to (..., width)."""
        linear, hidden = (self.dropout(bins) @ self.embed).tensor_split([-len(self.offset)], -1)
        return linear + self.nonlinear(functional.gelu(hidden + self.offset))


class Predictor(nn.Module):
    """Eq. 3, z[t+1] = P(z[:t], a[:t]): a causal transformer that actions steer through AdaLN.

    A linear skip path from the last few latents and actions runs beside it. Both start at zero.
    """

    def __init__(self, latents: int, lags: int, width: int, settings: Latent) -> None:
        super().__init__()
        self.enter, self.leave = nn.Linear(latents, width), zeroed(nn.Linear(width, latents))
        # Rolled-out latents fade. Without an offset, layer norm would blow them up again.
        nn.init.normal_(self.enter.bias, std=OFFSET_SD)
        self.adaln = AdaLN(width, settings.transformer)
        self.transformer = CausalTransformer(width, settings.transformer, settings.window_tr)
        self.skip = SkipPath(latents, width, lags)

    def forward(self, latents: Tensor, actions: Tensor, memory: Memory) -> Tensor:
        """The next latent at each of (B, T) new positions; `memory` moves on."""
        hidden = self.transformer(self.enter(latents), self.adaln(actions), memory.cache)
        return self.leave(hidden) + self.skip(latents, actions, memory)


class LatentModel(nn.Module, ABC):
    """What LDL trains and LRD reads out: an encoder, and a transition between its latents."""

    history_tr: int  # the bins that it needs from before the first observed volume

    def __init__(self, info: StudyInfo, settings: Latent) -> None:
        super().__init__()
        latents, lags = settings.latents, settings.latent_lags
        if latents == "auto":
            latents = max(32, info.train_volumes // VOLUMES_PER_LATENT)
        if lags == "auto":
            lags = min(MAX_LAGS, max(MIN_LAGS, volumes_in(LAG_SPAN_S, info.tr_s)))
        self.info, self.settings = info, settings
        self.latents, self.lags = min(latents, info.parcels), lags
        self.encoder = FmriEncoder(info, self.latents, settings.encoder_hidden)

    @abstractmethod
    def teacher_forced(self, latents: Tensor, query: Query) -> Tensor:
        """Eq. 5: from the measured latents of volumes 0 to T - 1, those of volumes 1 to T."""

    @abstractmethod
    def roll_out(self, query: Query) -> Tensor:
        """Eq. 10 and 11: the (B, H, latents) states that follow the observed prefix."""


class WorldModel(LatentModel):
    """E, A and P. Action t holds bin t - `lag_tr`, and predicts volume t + 1."""

    settings: Dynamics

    def __init__(self, info: StudyInfo, settings: Dynamics) -> None:
        super().__init__(info, settings)
        self.history_tr, width = info.lag_tr, width_for(settings.transformer, info)
        self.action_encoder = ActionEncoder(info.features, width, settings.action_dropout)
        self.predictor = Predictor(self.latents, self.lags, width, settings)

    def actions(self, query: Query) -> Tensor:
        return self.action_encoder(query.lagged(self.info.lag_tr)[0])

    def teacher_forced(self, latents: Tensor, query: Query) -> Tensor:
        return self.predictor(latents, self.actions(query), Memory())

    def roll_out(self, query: Query) -> Tensor:
        latents, memory, states = self.encoder(query.prefix), Memory(), []
        for actions in query.by_step(self.actions(query)):
            predicted = self.predictor(latents, actions, memory)[:, -1:]
            states.append(latents := predicted.clamp(-MAX_LATENT, MAX_LATENT))
        return torch.cat(states, 1)
