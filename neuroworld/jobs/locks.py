"""One run at a time in a results folder, and one job at a time on a workstation's GPU.

The system drops a killed process's locks. Some cluster disks keep locks to one node, so a run also
signs the lock file and keeps it fresh.
"""

import atexit
import errno
import fcntl
import os
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from neuroworld.artefacts.store import slug
from neuroworld.errors import InputError

RUN_BYTE, JOB_BYTE = 0, 1  # of the lock file: the run holds one, and its jobs share the other
REFRESH_S, STALE_S = 10, 90


def lock_results(results: Path) -> None:
    """Hold the folder until this process ends."""
    path, host = results / ".recipes/lock", socket.gethostname()
    path.parent.mkdir(exist_ok=True)
    file = path.open("a+", encoding="utf-8")
    alone = _take(file, fcntl.LOCK_EX, RUN_BYTE) and _take(file, fcntl.LOCK_EX, JOB_BYTE)
    file.seek(0)
    owner, fresh = file.read(), time.time() - path.stat().st_mtime < STALE_S
    if not alone or (owner and fresh and not owner.startswith(f"{host}, ")):
        file.close()
        raise InputError(
            f"{results} is in use by another run or its jobs ({owner or 'just started'}). Wait for "
            f"them, or name another folder as `results`. A killed run lets go within {STALE_S} s."
        )
    _take(file, fcntl.LOCK_UN, JOB_BYTE)
    file.truncate(0)
    print(f"{host}, process {os.getpid()}, in {Path.cwd()}", end="", file=file, flush=True)
    atexit.register(file.truncate, 0)

    def refresh() -> None:
        while True:
            time.sleep(REFRESH_S)
            os.utime(file.fileno())

    threading.Thread(target=refresh, daemon=True).start()


@contextmanager
def job_lock(recipes: Path) -> Iterator[None]:
    """Keep a new run out while a job that has outlived its own is still writing."""
    with (recipes / "lock").open("a+") as file:
        _take(file, fcntl.LOCK_SH, JOB_BYTE)
        yield


def _take(file: IO[str], kind: int, byte: int) -> bool:
    """False if another process holds it; true as well on a disk that has no locks."""
    try:
        fcntl.lockf(file, kind if kind == fcntl.LOCK_UN else kind | fcntl.LOCK_NB, 1, byte)
    except OSError as error:
        return error.errno not in (errno.EACCES, errno.EAGAIN)
    return True


def gpu_cards() -> list[str]:
    """The values of CUDA_VISIBLE_DEVICES that each select one card; torch is not imported."""
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listing = shutil.which(query[0]) and subprocess.run(query, capture_output=True, text=True)
    if not listing or listing.returncode:
        return []
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(listing.stdout.split()))
    return [card for card in chosen.split(",") if card and not card.startswith("-")]


@contextmanager
def gpu_lock(cards: Sequence[str], folder: Path) -> Iterator[None]:
    """Show torch the first card that no other job holds."""
    for card in cards:
        with (folder / f"card-{slug(card)}.lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            os.environ["CUDA_VISIBLE_DEVICES"] = card
            yield
            return
    if cards:  # more jobs than cards were allowed, so they share
        os.environ["CUDA_VISIBLE_DEVICES"] = cards[os.getpid() % len(cards)]
    yield
