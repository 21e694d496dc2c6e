"""LDL and LRD, against the same model and steps in eager PyTorch with a DataLoader.

Both sides have the same precision, and validate after every epoch. The peer recomputes its rollouts
every epoch, though with the KV cache. Epochs are in the paper's ratio of 1 to 4. On a GPU, the
large size is Algonauts', and the peer is timed on a sample of its steps.
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from benchmarks.harness import Comparison, measure
from benchmarks.synthetic import Study, simulate
from neuroworld.artefacts.rows import Partition
from neuroworld.artefacts.samples import Samples
from neuroworld.hardware import choose_device, choose_dtype
from neuroworld.models.base import build
from neuroworld.models.neuroworld import Model
from neuroworld.settings import Compute
from neuroworld.training.corpus import Corpus, Query
from neuroworld.training.loop import Session, Task, rate_factor
from neuroworld.training.settings import Schedule
from neuroworld.world.ldl import dynamics_task
from neuroworld.world.lrd import readout_task
from neuroworld.world.model import WorldModel

SIZES = {
    "small": Study(subjects=8, parcels=267, features=80, runs=(4, 1, 1), volumes=481),
    "large": Study(subjects=4, parcels=1000, features=1536, runs=(10, 1, 1), volumes=481),
}
ALGONAUTS = Study("linear", 4, 1000, 11_008, runs=(228, 40, 1), volumes=470, tr_s=1.49)
PEER_STEPS = 40  # of each epoch, at that size
LDL_EPOCHS, WINDOW, BATCH = 5, 20, 16


class _Windows(Dataset):
    def __init__(self, samples: Samples, history_tr: int) -> None:
        self.samples, self.history_tr = samples, history_tr
        self.starts = [
            (s, t) for s in samples.segments for t in range(0, s.volumes - WINDOW, WINDOW)
        ]

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> tuple:
        segment, start = self.starts[index]
        bins = segment.bin_rows(torch.arange(start - self.history_tr, start + WINDOW).numpy())
        bold = self.samples.bold[segment.row + start :][: WINDOW + 1]
        return bold, self.samples.stimulus[bins], self.samples.shown[bins], segment.subject


def _plain_sigreg(latents: Tensor, directions: int) -> Tensor:
    axes = nn.functional.normalize(torch.randn(latents.shape[1], directions).to(latents), dim=0)
    knots = torch.linspace(0, 3, 17).to(latents)
    angles, normal = (latents @ axes)[..., None] * knots, torch.exp(-(knots**2) / 2)
    distance = (angles.cos().mean(0) - normal) ** 2 + angles.sin().mean(0) ** 2
    return 2 * len(latents) * torch.trapezoid(distance * normal, knots).mean()


def _plain_training(
    model: Model,
    sides: Mapping[Partition, Samples],
    train: Corpus,
    val: Corpus,
    autocast: bool,
    sample: int | None,
) -> float:
    """Returns the mean LRD loss of the last epoch. A `sample` of steps has no validation."""
    world, decoder, lag_tr = model.world, model.decoder, train.info.lag_tr
    loader = DataLoader(_Windows(sides["train"], world.history_tr), BATCH, shuffle=True)
    held_out = DataLoader(_Windows(sides["val"], world.history_tr), 256)

    precision = torch.autocast(model.device.type, torch.bfloat16, enabled=autocast)

    def batches(loader: DataLoader) -> Iterator[tuple[Tensor, Query, Tensor]]:
        for batch in loader:
            bold, bins, shown, subjects = (part.to(model.device) for part in batch)
            yield bold, Query(bold[:, :1], bins.float(), shown, 0, world.history_tr), subjects

    @precision
    def ldl(bold: Tensor, query: Query, _: Tensor) -> Tensor:
        latents, settings = world.encoder(bold), world.settings
        errors = (world.teacher_forced(latents[:, :-1], query) - latents[:, 1:]).square().sum(-1)
        with torch.autocast(model.device.type, enabled=False):
            regulariser = _plain_sigreg(latents.flatten(0, 1).float(), settings.sigreg_directions)
        weight = settings.sigreg_weight * world.latents
        return errors[query.lagged(lag_tr)[1]].mean() + weight * regulariser

    @precision
    def lrd(bold: Tensor, query: Query, subjects: Tensor) -> Tensor:
        with torch.no_grad():
            states = world.roll_out(query)
        forecast = torch.zeros_like(bold[:, 1:])
        for subject in subjects.unique().tolist():
            forecast[subjects == subject] = decoder(states[subjects == subject], subject).float()
        return (forecast - bold[:, 1:]).square()[query.lagged(lag_tr)[1]].mean()

    def run(task: Task, loss: Callable[..., Tensor], judge: Callable, schedule: Schedule) -> float:
        module, groups = task.module, defaultdict(list)
        assert task.pace
        for name, weights in module.named_parameters():
            groups[task.pace(name, weights)].append(weights)
        rate, decay = schedule.learning_rate, schedule.weight_decay
        optimiser = torch.optim.AdamW(
            {"params": group, "lr": rate * pace.rate, "weight_decay": decay * pace.decay}
            for pace, group in groups.items()
        )
        steps = schedule.epochs * len(loader)
        rates = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: rate_factor(step, steps, schedule.warmup_steps)
        )
        for _ in range(schedule.epochs):
            total = 0.0
            module.train()
            for batch in islice(batches(loader), sample):
                optimiser.zero_grad()
                (value := loss(*batch)).backward()
                nn.utils.clip_grad_norm_(module.parameters(), 1.0)
                optimiser.step()
                rates.step()
                total += value.item()
            module.eval()
            with torch.no_grad():
                if not sample:
                    judge()
        return total / len(loader)

    assert isinstance(world, WorldModel)
    world.encoder.start_at_whitening(train, world.settings.whitening)
    dynamics, readout = dynamics_task(world, train, val, autocast), model.settings.readout
    run(dynamics, ldl, dynamics.validate, world.settings.schedule)
    # Only its paces are used, so a few windows will do.
    task = readout_task(world, decoder, readout.model_copy(update={"stride_tr": 10**6}), train, val)
    return run(task, lrd, lambda: [lrd(*batch) for batch in batches(held_out)], readout.schedule)


def compare(size: Literal["small", "large"], scratch: Path) -> list[Comparison]:
    device = choose_device(Compute())
    study = ALGONAUTS if (size, device.type) == ("large", "cuda") else SIZES[size]
    sample, count = (PEER_STEPS, 1) if study is ALGONAUTS else (None, LDL_EPOCHS)
    sides = simulate(study)
    train, val = Corpus(sides["train"], device), Corpus(sides["val"], device)
    epochs = {"dynamics": count, "readout": 4 * count}
    changes = {
        stage: {"stride_tr": WINDOW, "schedule": {"epochs": each}} for stage, each in epochs.items()
    }
    model = build("neuroworld", train.info, changes).to(device)
    assert isinstance(model, Model)
    twin = copy.deepcopy(model)
    session = Session(0, choose_dtype(Compute(), device) == torch.bfloat16)

    def our_training() -> float:
        model.fit(train, val, session)
        return session.log[-1]["train_loss"]

    torch.optim.AdamW(model.parameters())  # the first optimiser spends seconds on imports
    ours = measure(our_training)
    scale = len(train.starts(WINDOW)) / BATCH / sample if sample else 1.0
    peer = measure(
        lambda: _plain_training(twin, sides, train, val, session.autocast, sample), scale=scale
    )
    gap = 0.0 if sample else abs(ours.result / peer.result - 1)
    agreement = "not compared" if sample else f"final loss within {gap:.1%}"
    stage = (
        f"LDL + LRD, {len(train.bold):,} × {study.parcels} parcels, {count} + {4 * count} epochs"
    )
    precision = "bfloat16" if session.autocast else "float32"
    return [Comparison(stage, f"Eager PyTorch, {precision}", ours, peer, agreement, gap < 0.05)]
