"""Linear ways back from latents to BOLD: they judge a world model, and start its decoder.

No gradient passes through them. A judge in latent space would reward a latent that forgets
whatever is hard to predict.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from neuroworld.linear.ridge import Moments, best_penalty, half_decades
from neuroworld.training.corpus import Corpus, Windows
from neuroworld.world.action import Actions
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
    weights = fitting.solve(best_penalty(penalties, lambda p: judging.error(fitting.solve(p))))
    return weights, (energy + judging.error(weights)) / max(1, judging.count * weights.shape[1])


def rollout_error(world: WorldModel, train: Corpus, val: Corpus) -> Callable[[], float]:
    """The mean squared error of `val` rollouts under the encoder's probe, as a function.

    The actions are computed once, so it follows changes to the predictor alone.
    """
    window_tr, readout, cases = world.settings.window_tr, encoder_probe(world, train), []
    for batch in val.validation_batches(window_tr, world.personal):
        windows = val.windows(batch, window_tr + 1, world.history_tr)
        blank = replace(windows.query, stimulus=windows.query.stimulus[..., :0].clone())
        cases.append((replace(windows, query=blank), world.actions(windows.query)))

    def error(windows: Windows, actions: Actions) -> float:
        forecast = world.roll_out(windows.query, actions).latents[:, 1:] @ readout
        return float(windows.error(forecast)) * len(forecast)

    return lambda: sum(error(*case) for case in cases) / sum(len(own.bold) for own, _ in cases)


def _rolled_out(world: WorldModel, corpus: Corpus) -> tuple[Moments, float]:
    """The regression of BOLD on a sample of rollouts, and the sum of squares of that BOLD."""
    window_tr, chunks = world.settings.window_tr, []
    for batch in corpus.validation_batches(window_tr, world.personal):
        windows = corpus.windows(batch, window_tr + 1, world.history_tr)
        states, valid = world.roll_out(windows.query).latents[:, 1:], windows.valid[:, 1:].float()
        chunks.append((states.flatten(0, 1), windows.bold[:, 1:].flatten(0, 1), valid.flatten()))
    return Moments.of(chunks), sum(float(bold.square().sum()) for _, bold, _ in chunks)
