"""Stage 1, Latent Dynamics Learning (Eq. 4 to 9). It has no reconstruction term."""

import torch
from torch import Tensor, nn

from neuroworld.errors import InputError
from neuroworld.training.corpus import Batch, Corpus, Windows
from neuroworld.training.loop import Session, Task, train_module
from neuroworld.world.model import WorldModel
from neuroworld.world.probe import PROBE_VOLUMES, rollout_error, rollout_probe
from neuroworld.world.sigreg import effective_rank, sigreg
from neuroworld.world.start import start_in_closed_form

COLLAPSED_RANK = 1.5


def prediction_loss(predicted: Tensor, latents: Tensor, counted: Tensor) -> Tensor:
    """Eq. 7: the squared distance to the next latent, over the (B, T) positions that count."""
    distance = (predicted - latents[:, 1:]).square().sum(-1)
    return (distance * counted).sum() / counted.sum().clamp(min=1)


def ldl_loss(world: WorldModel, windows: Windows, lag_tr: int) -> Tensor:
    """Eq. 9. The target is the encoder's own output, with no stop-gradient."""
    settings, latents = world.settings, world.encoder(windows.bold)
    _, real_action = windows.query.lagged(lag_tr)  # q of Eq. 6
    counted = real_action & windows.valid[:, :-1] & windows.valid[:, 1:]
    predicted = world.teacher_forced(latents[:, :-1], windows.query)
    regulariser = sigreg(latents.flatten(0, 1), settings.sigreg_directions, windows.valid.flatten())
    weight = settings.sigreg_weight * world.latents
    return prediction_loss(predicted, latents, counted) + weight * regulariser


def free_running_loss(world: WorldModel, windows: Windows) -> Tensor:
    """Eq. 7 on the model's own rollout. The encoder is frozen, so nothing can collapse."""
    predicted = world.roll_out(windows.query).latents[:, 1:]
    return prediction_loss(predicted, world.encoder(windows.bold), windows.valid[:, 1:])


def learn_dynamics(world: WorldModel, train: Corpus, val: Corpus, session: Session) -> None:
    start_in_closed_form(world, train, val)
    train_module(dynamics_task(world, train, val), world.settings.schedule, session)


def dynamics_task(world: WorldModel, train: Corpus, val: Corpus) -> Task:
    settings, actions, predictor = world.settings, world.actions, world.predictor
    frozen: list[nn.Module | Tensor | None] = [predictor.personal, actions.where]
    if settings.free_running:
        frozen += [world.encoder, actions.axes, actions.linear, predictor.shared]
    for part in frozen:
        if part is not None:
            part.requires_grad_(False)
    sample = val.bold[val.valid][:: 1 + len(val.bold) // PROBE_VOLUMES]
    ranks: list[float] = []

    def batches(generator: torch.Generator) -> list[Batch]:
        starts = train.starts(settings.stride_tr, generator)
        return train.batches(starts, settings.schedule.batch_size, world.personal, generator)

    def loss(batch: Batch) -> Tensor:
        windows = train.windows(batch, settings.window_tr + 1, world.history_tr)
        if settings.free_running:
            return free_running_loss(world, windows)
        return ldl_loss(world, windows, train.info.lag_tr)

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
        if settings.free_running:
            error = rollout_error(world, train, val)()
        else:
            _, error = rollout_probe(world, train, val)
        return {"val_loss": error, "effective_rank": ranks[-1]}

    return Task("LDL", world, batches, loss, validate)
