"""The one training loop: AdamW, warm-up and cosine decay, resuming, and the epoch best on `val`."""

import logging
import math
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from neuroworld.artefacts.arrays import read_arrays, write_arrays
from neuroworld.artefacts.store import Header
from neuroworld.errors import InputError
from neuroworld.training.corpus import Batch, Epoch
from neuroworld.training.settings import Schedule
from neuroworld.training.step import Pace, Step, set_seed

log = logging.getLogger("neuroworld")

KIND, VERSION = "checkpoint", 1

State = tuple[dict[str, Tensor], Header]


@dataclass
class Session:
    """How one fit is run, where it keeps its checkpoints, and its log of epochs."""

    seed: int = 0
    autocast: bool = False  # bfloat16 matrix products
    folder: Path | None = None  # for checkpoints; None keeps none
    key: str = ""  # of the settings, code and inputs: a checkpoint with another is ignored
    save_every_s: float = 120.0
    log: list[dict[str, Any]] = field(default_factory=list)

    def restore(self, stage: str) -> State | None:
        """None unless there is a whole checkpoint of the same settings, code and inputs."""
        if self.folder is None:
            return None
        try:
            arrays, header = read_arrays(self.folder / f"{stage}.safetensors", KIND, VERSION)
        except InputError:
            return None
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return (tensors, header["progress"]) if header["key"] == self.key else None

    @contextmanager
    def saving(self, stage: str, state: Callable[[], State]) -> Iterator[Callable[[], None]]:
        """Yield a call to make between steps. It saves on a timer, and on SIGTERM, then stops."""
        folder = self.folder
        if folder is None or threading.current_thread() is not threading.main_thread():
            yield lambda: None
            return
        terminated, saved_at = threading.Event(), time.monotonic()

        def between_steps() -> None:
            nonlocal saved_at
            stopping = terminated.is_set()
            if stopping or time.monotonic() - saved_at > self.save_every_s:
                tensors, progress = state()
                arrays = {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
                header = {"key": self.key, "progress": progress}
                write_arrays(folder / f"{stage}.safetensors", KIND, VERSION, arrays, header)
                saved_at = time.monotonic()
            if stopping:
                raise InputError("Training was told to stop. Run again to resume where it was.")

        previous = signal.signal(signal.SIGTERM, lambda *_: terminated.set())
        try:
            yield between_steps
            between_steps()
        finally:
            signal.signal(signal.SIGTERM, previous)


@dataclass(frozen=True)
class Task:
    """What to train, and on what."""

    stage: str  # names it in the log and in checkpoints
    module: nn.Module  # those of its parameters that require a gradient are trained
    batches: Epoch
    loss: Callable[[Batch], Tensor]
    validate: Callable[[], dict[str, float]]  # `val_loss`, and anything else worth logging
    pace: Callable[[str, Tensor], Pace] | None = None  # from a parameter's name and value
    keeps_start: bool = True  # if no epoch does better on `val`


@dataclass
class Progress:
    epoch: int = 0  # epochs finished
    batch: int = 0  # batches finished in this epoch
    step: int = 0
    loss_sum: float = 0.0
    best_epoch: int = 0
    rows: list[dict[str, Any]] = field(default_factory=list)  # epoch 0 is the starting point


def rate_factor(step: int, steps: int, warmup_steps: int) -> float:
    """The share of the peak learning rate at a step (paper, section 4.1.5)."""
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    decayed = min(1, (step - warmup_steps) / max(1, steps - warmup_steps))
    return (1 + math.cos(math.pi * decayed)) / 2


@torch.enable_grad()
def train_module(task: Task, schedule: Schedule, session: Session) -> None:
    """Leave the module with its best weights, in evaluation mode, and add its epochs to the log.

    Every random draw follows from the seed and the step, so a resumed run ends exactly where an
    uninterrupted one would.
    """
    module = task.module
    weights = {name: p for name, p in module.named_parameters() if p.requires_grad}
    paced = defaultdict(list)
    for name, parameter in weights.items():
        paced[task.pace(name, parameter) if task.pace else Pace()].append(parameter)
    step = Step(task.loss, paced, schedule, session.autocast)
    progress, best = Progress(), _copy(weights)

    def batches(epoch: int) -> Sequence[Batch]:
        return task.batches(torch.Generator().manual_seed(_mix(session.seed, epoch)))

    def evaluate(train_loss: float | None) -> None:
        set_seed(step.device, session.seed)
        module.eval()
        with torch.no_grad():
            row = {"stage": task.stage, "epoch": progress.epoch, "train_loss": train_loss}
            progress.rows.append(row | task.validate())
        losses = [train_loss or 0.0, progress.rows[-1]["val_loss"]]
        if not all(map(math.isfinite, losses)):
            raise InputError(
                f"The {task.stage} loss is not finite in epoch {progress.epoch}. Lower its "
                "`learning_rate`, or set compute.precision to float32."
            )
        first = progress.epoch == 1 and not task.keeps_start
        if first or losses[1] < progress.rows[progress.best_epoch]["val_loss"]:
            progress.best_epoch = progress.epoch
            best.update(_copy(weights))

    def state() -> State:
        moments = step.optimiser.state_dict()["state"]
        tensors = {f"adam/{i}/{k}": v for i, kept in moments.items() for k, v in kept.items()}
        tensors |= {f"now/{k}": v for k, v in weights.items()}
        tensors |= {f"best/{k}": v for k, v in best.items()}
        return tensors, asdict(progress) | {"loss_sum": float(step.loss_sum)}

    if saved := session.restore(task.stage):
        progress = Progress(**saved[1])
        log.info("Resuming %s after step %d", task.stage, progress.step)
        module.load_state_dict(_under("now", saved[0]), strict=False)
        best.update(_under("best", saved[0]))
        moments = {i: m for i in range(len(weights)) if (m := _under(f"adam/{i}", saved[0]))}
        step.restore(moments, progress.loss_sum)
    else:
        evaluate(None)

    steps = schedule.epochs * len(batches(0))
    patience = schedule.patience or schedule.epochs
    bar = tqdm(desc=task.stage, total=steps, initial=progress.step, mininterval=5, delay=5)
    with bar, session.saving(task.stage, state) as between_steps:
        while progress.epoch < min(schedule.epochs, progress.best_epoch + patience):
            module.train()
            for batch in batches(progress.epoch)[progress.batch :]:
                factor = rate_factor(progress.step, steps, schedule.warmup_steps)
                step(batch, factor, _mix(session.seed, progress.step))
                progress.step, progress.batch = progress.step + 1, progress.batch + 1
                bar.update()
                between_steps()
            progress.epoch += 1
            evaluate(float(step.loss_sum) / progress.batch)
            progress.batch = 0
            step.loss_sum.zero_()
    torch.manual_seed(session.seed)  # for whatever follows, resumed or not
    module.load_state_dict(best, strict=False)
    module.eval()
    session.log += [row | {"kept": row["epoch"] == progress.best_epoch} for row in progress.rows]


def _copy(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().clone() for name, tensor in weights.items()}


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    head = f"{prefix}/"
    return {name.removeprefix(head): t for name, t in tensors.items() if name.startswith(head)}


def _mix(seed: int, count: int) -> int:
    return (seed * 1_000_003 + count) % 2**32
