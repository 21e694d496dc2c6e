"""The fMRI encoder E (Eq. 1)."""

import torch
from torch import Tensor, nn

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.linear.ridge import eigen
from neuroworld.training.corpus import Corpus
from neuroworld.training.layers import ByNetwork, residual_branch

SHRINKAGE = 0.02  # of the mean variance: whitening must not amplify directions that are all noise


class FmriEncoder(nn.Module):
    """z = E(x): each functional network is encoded alone, then the codes are mixed."""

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
