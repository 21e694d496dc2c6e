"""Linear ways back from latents to BOLD: they judge a world model, and start its decoder.

No gradient passes through them. A judge in latent space would reward a latent that forgets
whatever is hard to predict.
"""

import torch
from torch import Tensor

from neuroworld.training.corpus import Batch, Corpus, mean_loss
from neuroworld.training.ridge import Moments, descend, half_decades
from neuroworld.world.model import WorldModel

PROBE_VOLUMES = 20_000


def encoder_probe(world: WorldModel, train: Corpus) -> Tensor:
    """(latents, parcels): the inverse of an encoder that is still its whitening."""
    bold = train.bold[:: 1 + len(train.bold) // PROBE_VOLUMES]
    moments = Moments.of([(world.encoder(bold), bold, torch.ones_like(bold[:, 0]))])
    return moments.solve(1e-4 * moments.xx.diagonal().mean())


def rollout_probe(world: WorldModel, train: Corpus, val: Corpus) -> tuple[Tensor, float]:
    """A ridge from rolled-out latents to BOLD, and its mean squared error on `val`.

    A trained encoder may be nearly singular, so that its inverse would magnify rollout errors.
    """
    (fitting, _), (judging, energy) = _rolled_out(world, train), _rolled_out(world, val)
    scale = float(fitting.xx.diagonal().mean())
    penalties = [scale * size for size in half_decades(-4, 2)]
    weights = fitting.solve(descend(penalties, lambda p: judging.error(fitting.solve(p))))
    return weights, (energy + judging.error(weights)) / max(1, judging.count * weights.shape[1])


def rollout_error(world: WorldModel, readout: Tensor, val: Corpus) -> float:
    """The mean squared error of `val` rollouts under a fixed readout."""
    window_tr = world.settings.window_tr

    def error(batch: Batch) -> Tensor:
        windows = val.windows(batch, window_tr + 1, world.history_tr)
        return windows.error(world.roll_out(windows.query).latents[:, 1:] @ readout)

    return mean_loss(val.validation_batches(window_tr, world.personal), error)


def _rolled_out(world: WorldModel, corpus: Corpus) -> tuple[Moments, float]:
    """The regression of BOLD on a sample of rollouts, and the sum of squares of that BOLD."""
    window_tr, chunks = world.settings.window_tr, []
    for batch in corpus.validation_batches(window_tr, world.personal):
        windows = corpus.windows(batch, window_tr + 1, world.history_tr)
        states, valid = world.roll_out(windows.query).latents[:, 1:], windows.valid[:, 1:].float()
        chunks.append((states.flatten(0, 1), windows.bold[:, 1:].flatten(0, 1), valid.flatten()))
    return Moments.of(chunks), sum(float(bold.square().sum()) for _, bold, _ in chunks)
