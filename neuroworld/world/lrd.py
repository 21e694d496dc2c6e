"""Stage 2, Latent Rollout Decoding (Eq. 12 to 14): only the decoder learns."""

import torch
from torch import Tensor, nn

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.training.corpus import VALIDATION_BATCH, Batch, Corpus, masked_error, mean_loss
from neuroworld.training.layers import SubjectHead, residual_branch, ridge_decay
from neuroworld.training.loop import Pace, Task
from neuroworld.world.model import LatentModel
from neuroworld.world.settings import Readout


class Decoder(nn.Module):
    """Eq. 12: a shared trunk D, and a linear head G for each subject."""

    def __init__(self, info: StudyInfo, latents: int, hidden: int) -> None:
        super().__init__()
        self.branch = residual_branch(latents, hidden) if hidden else None
        self.head = SubjectHead(info, latents)

    def trunk(self, states: Tensor) -> Tensor:
        return states if self.branch is None else states + self.branch(states)

    def forward(self, states: Tensor, subject: int) -> Tensor:
        """(B, H, latents) to (B, H, parcels)."""
        return self.head(self.trunk(states), subject)


class RolledOut:
    """Rollouts from `starts`. The world model is frozen, so they are computed only once."""

    @torch.no_grad()
    def __init__(self, world: LatentModel, corpus: Corpus, starts: Tensor) -> None:
        steps = world.settings.window_tr
        self.corpus, self.starts = corpus, starts
        self.slot = torch.zeros_like(corpus.rows)
        self.slot[starts] = torch.arange(len(starts), device=corpus.device)
        self.states = corpus.bold.new_empty(len(starts), steps, world.latents)
        rows, valid = corpus.volumes(starts, steps + 1)
        self.rows, self.counted = rows[:, 1:], valid[:, 1:].clone()
        self.observed = corpus.observed[corpus.segment[starts]]
        for batch in corpus.batches(starts, VALIDATION_BATCH, personal=True):
            query, slots = corpus.query(batch, 1, steps, world.history_tr), self.slot[batch.starts]
            self.states[slots] = world.roll_out(query)
            self.counted[slots] &= query.lagged(corpus.info.lag_tr)[1]  # q of Eq. 13

    def loss(self, decoder: Decoder, batch: Batch) -> Tensor:
        """Eq. 13, divided by the number of parcels."""
        slots = self.slot[batch.starts]
        forecast = decoder(self.states[slots], batch.subject)
        truth = self.corpus.bold[self.rows[slots]]
        return masked_error(forecast, truth, self.counted[slots], self.observed[slots])


def readout_task(
    world: LatentModel, decoder: Decoder, settings: Readout, train: Corpus, val: Corpus
) -> Task:
    """Eq. 14. A batch is of one subject."""
    judged = val.validation_batches(world.settings.window_tr, personal=True)
    fitting = RolledOut(world, train, train.starts(settings.stride_tr))
    judging = RolledOut(world, val, torch.cat([batch.starts for batch in judged]))

    def pace(name: str, _: Tensor) -> Pace:
        volumes, subjects = train.info.train_volumes, len(train.info.subjects)
        if name.startswith("head.shared"):
            return Pace(decay=ridge_decay(world.latents, volumes))
        if name.startswith("head"):  # a subject's correction: small, and from their volumes alone
            return Pace(rate=0.3, decay=ridge_decay(3 * world.latents, volumes / subjects))
        return Pace(decay=ridge_decay(20 * world.latents, volumes))

    return Task(
        "LRD",
        decoder,
        lambda rng: train.batches(fitting.starts, settings.schedule.batch_size, True, rng),
        lambda batch: fitting.loss(decoder, batch),
        lambda: {"val_loss": mean_loss(judged, lambda batch: judging.loss(decoder, batch))},
        pace,
        keeps_start=False,
    )
