"""The rollout decoder (Eq. 12): a shared trunk D, and a linear head G for each subject."""

import torch
from torch import Tensor, nn

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.training.layers import SubjectHead, residual_branch
from neuroworld.world.model import Rollout
from neuroworld.world.settings import Readout

BAND_ENDS = (1, 2, 4, 8, 16, 32)  # the last band has all later steps
STEP_BANDS = len(BAND_ENDS) + 1
PLAIN_GAINS = (1.0, 1.0, 0.0, 0.0)


def step_bands(horizon: int, device: torch.device) -> Tensor:
    """The band of each step from 1 to `horizon`."""
    steps = torch.arange(1, horizon + 1, device=device)
    return torch.bucketize(steps, steps.new_tensor(BAND_ENDS))


def parts_of(rollout: Rollout) -> list[Tensor]:
    """A rollout's evoked and intrinsic parts, then the intrinsic state at its seed and step 1.

    The last two do not decay, so they can carry a slow state, such as a run's own offset.
    """
    intrinsic = rollout.latents - rollout.drive
    return [rollout.drive[:, 1:], intrinsic[:, 1:], intrinsic[:, :1], intrinsic[:, 1:2]]


class Decoder(nn.Module):
    gains: Tensor

    def __init__(self, info: StudyInfo, settings: Readout, latents: int) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("gains", torch.tensor(PLAIN_GAINS).repeat(STEP_BANDS, 1))
        hidden = settings.trunk_hidden
        self.branch = residual_branch(latents, hidden) if hidden else None
        self.head = SubjectHead(info, latents)

    def read(self, rollout: Rollout) -> Tensor:
        """The (B, H, latents) states to decode."""
        states = rollout.latents[:, 1:]
        if not self.settings.step_gains:
            return states
        gains = self.gains[step_bands(states.shape[1], states.device)]
        weighted = [part * gains[:, i, None] for i, part in enumerate(parts_of(rollout))]
        return sum(weighted[1:], weighted[0])

    def trunk(self, states: Tensor) -> Tensor:
        return states if self.branch is None else states + self.branch(states)

    def forward(self, states: Tensor, subject: int) -> Tensor:
        """(B, H, latents) to (B, H, parcels)."""
        return self.head(self.trunk(states), subject)
