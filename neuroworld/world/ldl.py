"""Stage 1, Latent Dynamics Learning (Eq. 6 to 9). It has no reconstruction term."""

from collections.abc import Callable, Iterable

from torch import Tensor

from neuroworld.errors import InputError
from neuroworld.linear.ridge import Moments, fit_ridge, half_decades
from neuroworld.training.corpus import Corpus, Query, Windows
from neuroworld.world.model import LatentModel
from neuroworld.world.sigreg import effective_rank, sigreg

COLLAPSED_RANK = 1.5
PROBE_VOLUMES = 20_000


def prediction_loss(predicted: Tensor, latents: Tensor, counted: Tensor) -> Tensor:
    """Eq. 7: the squared distance to the next latent, over the (B, T) positions that count."""
    distance = (predicted - latents[:, 1:]).square().sum(-1)
    return (distance * counted).sum() / counted.sum().clamp(min=1)


def ldl_loss(world: LatentModel, windows: Windows) -> Tensor:
    """Eq. 9. The target is the encoder's own output, with no stop-gradient."""
    settings, latents = world.settings, world.encoder(windows.bold)
    _, real_action = windows.query.lagged(world.info.lag_tr)  # q of Eq. 6
    counted = real_action & windows.valid[:, :-1] & windows.valid[:, 1:]
    predicted = world.teacher_forced(latents[:, :-1], windows.query)
    regulariser = sigreg(latents.flatten(0, 1), settings.sigreg_directions, windows.valid.flatten())
    weight = settings.sigreg_weight * world.latents
    return prediction_loss(predicted, latents, counted) + weight * regulariser


def validator(
    world: LatentModel, val: Corpus, error: Callable[[], float]
) -> Callable[[], dict[str, float]]:
    """What to log after each epoch: `error` and the latent's rank. A collapse stops training."""
    sample = val.bold[val.valid][:: 1 + len(val.bold) // PROBE_VOLUMES]
    ranks: list[float] = []

    def validate() -> dict[str, float]:
        latents = world.encoder(sample)
        if not latents.isfinite().all():
            return {"val_loss": float("nan")}
        ranks.append(effective_rank(latents))
        if ranks[-1] < min(COLLAPSED_RANK, ranks[0] / 2):
            raise InputError(
                f"The latent collapsed: its effective rank fell from {ranks[0]:.1f} to "
                f"{ranks[-1]:.1f}. Raise `sigreg_weight`, or lower the LDL `learning_rate`."
            )
        return {"val_loss": error(), "effective_rank": ranks[-1]}

    return validate


def rollout_probe(
    roll_out: Callable[[Query], Tensor], train: Iterable[Windows], val: Iterable[Windows]
) -> tuple[Tensor, float]:
    """A ridge from rolled-out latents to BOLD, and its mean squared error on `val`.

    It judges an epoch, and passes no gradient. A judge in latent space would reward a latent that
    forgets whatever is hard to predict.
    """

    def regression(batches: Iterable[Windows]) -> tuple[Moments, float]:
        chunks = []
        for windows in batches:
            parts = roll_out(windows.query), windows.bold[:, 1:], windows.valid[:, 1:].float()
            states, bold, valid = (part.flatten(0, 1) for part in parts)
            chunks.append((states, bold, valid))
        return Moments.of(chunks), sum(float(bold.square().sum()) for _, bold, _ in chunks)

    (fitting, _), (judging, energy) = regression(train), regression(val)
    scale = float(fitting.xx.diagonal().mean())
    weights = fit_ridge(fitting, judging, [scale * size for size in half_decades(-4, 2)])
    return weights, (energy + judging.error(weights)) / max(1, judging.count * weights.shape[1])
