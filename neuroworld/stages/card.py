"""Give each job on a workstation a GPU of its own."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from neuroworld.artefacts.store import slug


@contextmanager
def own_card(cards: Sequence[str], folder: Path) -> Iterator[None]:
    """Show torch the first card that no other job holds; a killed job's lock goes with it."""
    for card in cards:
        with (folder / f"card-{slug(card)}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            os.environ["CUDA_VISIBLE_DEVICES"] = card
            yield
            return
    if cards:  # more jobs than cards were allowed, so they share
        os.environ["CUDA_VISIBLE_DEVICES"] = cards[os.getpid() % len(cards)]
    yield
