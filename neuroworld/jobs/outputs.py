"""Guard the results folder: it overwrites nothing of the user's, and has one run at a time.

The system drops a killed process's locks. Some cluster disks keep locks to one node, so a run also
signs the lock file and keeps it fresh.
"""

import atexit
import errno
import fcntl
import os
import socket
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from neuroworld.artefacts.store import read_json, refuse_overlap
from neuroworld.config import Config
from neuroworld.errors import InputError

SHARED = ("logs", "tables", "backbones", "literature", "feature_cache", ".recipes", "report.html")
REMEDY = "Name another folder as `results`, or give the data set another name."
MARK, FINISHED = "finished.json", ("finished job", 1)  # lists the files that a job last wrote
# Outputs whose names a user may well have used, each with the log of the job that writes it.
SHARED_LOGS = {"report.html": "report.log", "tables/table[123].*": "tables.log"}
STUDY_LOGS = dict.fromkeys(["runs.tsv", "stimuli.tsv"], "stage.log") | {
    "parcels.tsv": "fetch_atlas.log",
    "scores.tsv": "collect.log",
    "figures/*.*": "collect.log",
    "maps/*.*": "collect.log",
    "bold/*.json": "parcellate",
}
RUN_BYTE, JOB_BYTE = 0, 1  # of the lock file: the run holds one, and its jobs share the other
REFRESH_S, STALE_S = 10, 90


def output_paths(config: Config) -> list[Path]:
    """All that the workflow writes to, or below."""
    return [*(config.results / name for name in SHARED), *map(config.folder_of, config.datasets)]


def finished_outputs(results: Path) -> list[str]:
    marks = results.glob(f".recipes/*/{MARK}")
    return [os.path.normpath(m.parent / f) for m in marks for f in read_json(m, *FINISHED)["sizes"]]


def refuse_overwriting(config: Config, inputs: Iterable[Path]) -> None:
    outputs = output_paths(config)
    linked = [
        p for out in outputs for level in ("*", "*/*") for p in out.glob(level) if p.is_symlink()
    ]
    caches = config.cache_folder.glob("*-" + 16 * "[0-9a-f]")
    refuse_overlap([*outputs, *caches, *filter(Path.is_dir, linked)], inputs, REMEDY)


def claim_results(config: Config) -> None:
    """Refuse files that have the names of outputs but were not made here, and a full disk."""
    results, foreign = config.results, []
    places = {"": SHARED_LOGS} | {config.folder_of(d).name: STUDY_LOGS for d in config.datasets}
    for name, logs in places.items():
        unlogged = (
            pattern for pattern in logs if not (results / "logs" / name / logs[pattern]).exists()
        )
        foreign += [str(path) for pattern in unlogged for path in (results / name).glob(pattern)]
    if foreign := foreign and sorted(
        {*map(os.path.normpath, foreign)} - {*finished_outputs(results)}
    ):
        raise InputError(f"{foreign[0]} is not a result, but lies where results go. {REMEDY}")
    try:
        (results / ".recipes").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=results / ".recipes") as trial:
            trial.write(bytes(2**20))  # this meets quotas too, which free space does not show
    except OSError as error:
        raise InputError(
            f"{results} cannot be written to: {error}. Free space, ask its owner for access, or "
            "name another folder as `results`."
        ) from error


def lock_results(results: Path) -> None:
    """Hold the folder until this process ends."""
    path, host = results / ".recipes/lock", socket.gethostname()
    path.parent.mkdir(exist_ok=True)
    file = path.open("a+", encoding="utf-8")
    taken = [_take(file, fcntl.LOCK_EX, byte) for byte in (RUN_BYTE, JOB_BYTE)]
    file.seek(0)
    owner, fresh = file.read(), time.time() - path.stat().st_mtime < STALE_S
    if False in taken or (owner and fresh and not (all(taken) and owner.startswith(f"{host}, "))):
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


def _take(file: IO[str], kind: int, byte: int) -> bool | None:
    """False if another process holds it, and None on a disk that has no locks."""
    try:
        fcntl.lockf(file, kind if kind == fcntl.LOCK_UN else kind | fcntl.LOCK_NB, 1, byte)
    except OSError as error:
        return False if error.errno in (errno.EACCES, errno.EAGAIN) else None
    return True
