"""Stage 1, Latent Dynamics Learning (Eq. 6 to 9). It has no reconstruction term."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from neuroworld.errors import InputError
from neuroworld.linear.ridge import Moments, fit_ridge, half_decades
from neuroworld.training.corpus import Batch, Corpus, Query, Windows
from neuroworld.training.loop import Pace, Task
from neuroworld.world.model import LatentModel, WorldModel

KNOTS, LAST_KNOT = 17, 3.0
COLLAPSED_RANK = 1.5
PROBE_VOLUMES = 20_000
SHORT_FILM_S = 4500.0  # with more film than this, the weight decay of the networks falls


def prediction_loss(predicted: Tensor, latents: Tensor, counted: Tensor) -> Tensor:
    """Eq. 7: the squared distance to the next latent, over the (B, T) positions that count."""
    distance = (predicted - latents[:, 1:]).square().sum(-1)
    return (distance * counted).sum() / counted.sum().clamp(min=1)


def sigreg(latents: Tensor, directions: int, counted: Tensor) -> Tensor:
    """Eq. 8, SIGReg: the Epps-Pulley statistic of (N, d) latents, over random directions.

    It is about 1.052 for standard normal latents, and 0.402 N for constant ones. `counted` (N,)
    masks samples out.
    """
    with torch.autocast(latents.device.type, enabled=False):  # bfloat16 makes it spike
        axes = torch.randn(directions, latents.shape[1], device=latents.device)
        projections = torch.nn.functional.normalize(axes, dim=1) @ latents.float().T
        knots = torch.linspace(0, LAST_KNOT, KNOTS, device=latents.device)
        angles, normal = projections[:, None] * knots[:, None], torch.exp(-(knots**2) / 2)
        count = counted.sum().clamp(min=1)
        real, imaginary = angles.cos() @ (counted / count), angles.sin() @ (counted / count)
        distance = ((real - normal).square() + imaginary.square()) * normal
        return 2 * count * torch.trapezoid(distance, knots).mean()  # doubled for negative knots


def ldl_loss(world: LatentModel, windows: Windows) -> Tensor:
    """Eq. 9. The target is the encoder's own output, with no stop-gradient."""
    settings, latents = world.settings, world.encoder(windows.bold)
    _, real_action = windows.query.lagged(world.info.lag_tr)  # q of Eq. 6
    counted = real_action & windows.valid[:, :-1] & windows.valid[:, 1:]
    predicted = world.teacher_forced(latents[:, :-1], windows.query)
    regulariser = sigreg(latents.flatten(0, 1), settings.sigreg_directions, windows.valid.flatten())
    weight = settings.sigreg_weight * world.latents
    return prediction_loss(predicted, latents, counted) + weight * regulariser


def dynamics_task(world: WorldModel, train: Corpus, val: Corpus, autocast: bool = False) -> Task:
    """Minimise Eq. 9. A batch mixes subjects. With `autocast`, epochs are judged in bfloat16."""
    settings, history_tr = world.settings, world.history_tr
    epoch = train.epoch(settings.stride_tr, settings.schedule.batch_size, personal=False)

    def loss(batch: Batch) -> Tensor:
        return ldl_loss(world, train.windows(batch, settings.window_tr + 1, history_tr))

    @torch.autocast(train.device.type, torch.bfloat16, enabled=autocast)
    def roll_out(query: Query) -> Tensor:
        return world.roll_out(query).float()

    def error() -> float:
        fitting = train.validation_windows(settings.window_tr, history_tr, personal=False)
        judging = val.validation_windows(settings.window_tr, history_tr, personal=False)
        return rollout_probe(roll_out, fitting, judging)[1]

    def pace(name: str, weights: Tensor) -> Pace:
        if name.startswith("encoder"):
            return Pace(rate=settings.encoder_rate, decay=0)
        skip_pace = world.predictor.skip.pace(name, train.info.train_volumes)
        # All subjects see the same film, so it is the film that the networks can memorise.
        decay = 100 * SHORT_FILM_S / max(SHORT_FILM_S, train.info.train_film_s)
        return skip_pace or Pace(decay=decay if weights.ndim > 1 else 0)

    return Task("LDL", world, epoch, loss, validator(world, val, error), pace, keeps_start=False)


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


def effective_rank(latents: Tensor) -> float:
    """The exponential of the entropy of the (N, d) latents' variance spectrum; 0 if constant."""
    variances = torch.linalg.eigvalsh(torch.atleast_2d(latents.T.cov()).double()).clamp(min=0)
    if variances.sum() < 1e-10:
        return 0.0
    return float(torch.special.entr(variances / variances.sum()).sum().exp())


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
