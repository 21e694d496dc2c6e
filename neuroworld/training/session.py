"""What one fit carries along: its seed, its log, and where it saves its state."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from neuroworld.artefacts.checkpoint import read_checkpoint, write_checkpoint
from neuroworld.artefacts.store import Header
from neuroworld.errors import InputError

State = tuple[dict[str, Tensor], Header]


@dataclass
class Session:
    seed: int = 0
    autocast: bool = False  # bfloat16 matrix products
    folder: Path | None = None  # for checkpoints; None keeps none
    key: str = ""  # of the settings, code and inputs: a checkpoint with another is ignored
    save_every_s: float = 120.0
    log: list[dict[str, Any]] = field(default_factory=list)

    def restore(self, stage: str) -> State | None:
        found = self.folder and read_checkpoint(self.folder / f"{stage}.safetensors", self.key)
        if not found:
            return None
        return {name: torch.from_numpy(array) for name, array in found[0].items()}, found[1]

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
                write_checkpoint(folder / f"{stage}.safetensors", self.key, arrays, progress)
                saved_at = time.monotonic()
            if stopping:
                raise InputError("Training was told to stop. Run again to resume where it was.")

        previous = signal.signal(signal.SIGTERM, lambda *_: terminated.set())
        try:
            yield between_steps
            between_steps()
        finally:
            signal.signal(signal.SIGTERM, previous)
