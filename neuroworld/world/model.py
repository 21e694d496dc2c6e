"""The world model: what it is made of (Eq. 1 to 5), and its rollout (Eq. 10 and 11)."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.linear.ridge import eigen
from neuroworld.samples.align import volumes_in
from neuroworld.training.corpus import Corpus, Query
from neuroworld.training.layers import ByNetwork, residual_branch
from neuroworld.world.settings import Dynamics

SHRINKAGE = 0.02  # of the mean variance: whitening must not amplify directions that are all noise
VOLUMES_PER_LATENT = 16
LAG_SPAN_S, MIN_LAGS, MAX_LAGS = 6.0, 3, 5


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


class LatentModel(nn.Module, ABC):
    """What LDL trains and LRD reads out: an encoder, and a transition between its latents."""

    history_tr: int  # the bins that it needs from before the first observed volume

    def __init__(self, info: StudyInfo, settings: Dynamics) -> None:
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
