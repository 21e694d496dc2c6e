"""Stage 2, Latent Rollout Decoding (Eq. 10 to 14): only the decoder learns."""

import torch
from torch import Tensor

from neuroworld.training.corpus import VALIDATION_BATCH, Batch, Corpus, masked_error, mean_loss
from neuroworld.training.loop import Session, Task, train_module
from neuroworld.world.decoder import STEP_BANDS, Decoder, parts_of, step_bands
from neuroworld.world.model import WorldModel
from neuroworld.world.probe import encoder_probe, rollout_probe

GAIN_HORIZON = 64  # far enough into the last band of steps
GAIN_SHRINKAGE = 0.002  # towards the plain rollout, as a share of each part's energy


class RolledOut:
    """A side's rollouts. The world model is frozen, so they are computed once, not every epoch."""

    @torch.no_grad()
    def __init__(self, world: WorldModel, decoder: Decoder, corpus: Corpus, starts: Tensor):
        steps = world.settings.window_tr
        self.corpus, self.starts = corpus, starts
        self.slot = torch.zeros_like(corpus.rows)
        self.slot[starts] = torch.arange(len(starts), device=corpus.device)
        self.states = corpus.bold.new_empty(len(starts), steps, world.latents)
        rows, valid = corpus.volumes(starts, steps + 1)
        self.rows, self.counted = rows[:, 1:], valid[:, 1:].clone()
        self.observed = corpus.observed[corpus.segment[starts]]
        for batch in corpus.batches(starts, VALIDATION_BATCH, world.personal):
            query, slots = (
                corpus.windows(batch, steps + 1, world.history_tr).query,
                self.slot[batch.starts],
            )
            self.states[slots] = decoder.read(world.roll_out(query))
            if not world.actions.reaches_back:
                self.counted[slots] &= query.lagged(corpus.info.lag_tr)[1]  # q of Eq. 13

    def loss(self, decoder: Decoder, batch: Batch) -> Tensor:
        """Eq. 13, divided by the number of parcels."""
        slots = self.slot[batch.starts]
        forecast = decoder(self.states[slots], batch.subject)
        truth = self.corpus.bold[self.rows[slots]]
        return masked_error(forecast, truth, self.counted[slots], self.observed[slots])


def learn_readout(
    world: WorldModel, decoder: Decoder, train: Corpus, val: Corpus, session: Session
) -> None:
    world.eval().requires_grad_(False)
    with torch.no_grad():
        whitening = world.settings.free_running  # the encoder was frozen at it
        probe = encoder_probe(world, train) if whitening else rollout_probe(world, train, val)[0]
        decoder.head.shared.weight.copy_(probe.T)
        if decoder.settings.step_gains:
            _fit_gains(world, decoder, val)
    if decoder.settings.schedule.epochs:
        train_module(readout_task(world, decoder, train, val), decoder.settings.schedule, session)


def readout_task(world: WorldModel, decoder: Decoder, train: Corpus, val: Corpus) -> Task:
    settings = decoder.settings
    judged = val.validation_batches(world.settings.window_tr, personal=True)
    fitting = RolledOut(world, decoder, train, train.starts(settings.stride_tr))
    judging = RolledOut(world, decoder, val, torch.cat([batch.starts for batch in judged]))
    return Task(
        "LRD",
        decoder,
        lambda rng: train.batches(fitting.starts, settings.schedule.batch_size, True, rng),
        lambda batch: fitting.loss(decoder, batch),
        lambda: {"val_loss": mean_loss(judged, lambda batch: judging.loss(decoder, batch))},
    )


def _fit_gains(world: WorldModel, decoder: Decoder, val: Corpus) -> None:
    """Least squares in each band of steps. On `train`, the fitted paths would look too good."""
    plain, bands = decoder.gains, step_bands(GAIN_HORIZON, val.device)
    products = val.bold.new_zeros(STEP_BANDS, plain.shape[1] + 1, plain.shape[1] + 1)
    for subject, starts in val.validation_batches(world.settings.window_tr, world.personal):
        for part in starts.split(32):
            windows = val.windows(Batch(subject, part), GAIN_HORIZON + 1, world.history_tr)
            truth = windows.bold[:, 1:]
            parts = parts_of(world.roll_out(windows.query))
            series = [decoder.head.shared(part).expand_as(truth) for part in parts]
            mask = windows.valid[:, 1:, None] & windows.observed[:, None]
            stacked = torch.stack([*series, truth], 2) * mask[:, :, None]
            products.index_add_(0, bands, (stacked @ stacked.mT).sum(0))
    gram, cross = products[:, :-1, :-1].double(), products[:, :-1, -1].double()
    # The truth's energy keeps a part that has all but died out from being blown up.
    energy = gram.diagonal(dim1=1, dim2=2) + products[:, -1:, -1]
    penalty = GAIN_SHRINKAGE * energy + 1e-9
    plain.copy_(torch.linalg.solve(gram + penalty.diag_embed(), cross + penalty * plain))
