"""Run one job: call its recipe's function with the rule's files, and log what happens."""

import errno
import fcntl
import logging
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any

from pydantic import validate_call

from neuroworld import __version__
from neuroworld.artefacts.fingerprint import fingerprint
from neuroworld.artefacts.store import digest, file_stamp, slug
from neuroworld.errors import InputError
from neuroworld.jobs.outputs import MARK, job_lock
from neuroworld.jobs.recipe import mark_finished, read_recipe
from neuroworld.settings import Compute, Job

log = logging.getLogger("neuroworld")

FAULT = "\nneuroworld: "  # in a job's log, what follows is the message for the user


def run_job(snakemake: Any) -> int:
    """The exit status. A user's fault is one message; only a fault of ours gets a traceback."""
    logging.raiseExceptions = False  # the log itself may be on the full disk
    log.setLevel(logging.INFO)
    log.propagate = False
    log.handlers = [console := logging.StreamHandler()]
    try:
        Path(snakemake.log[0]).unlink(missing_ok=True)
        log.addHandler(logging.FileHandler(snakemake.log[0], "w", "utf-8"))
        _call(snakemake)
        return 0
    except InputError as error:
        log.removeHandler(console)  # the workflow shows it last, where nothing buries it
        log.error("%s%s", FAULT, error)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            log.error("%sthe disk is full (%s). Free space and run again.", FAULT, error)
        else:
            log.exception("Unexpected failure")
    return 1


def _call(snakemake: Any) -> None:
    """A parameter is filled by the argument, output or input of its name, and checked by its type.

    The parameters `inputs` and `outputs` get all of them by name, and `job` gets a `Job`.
    """
    inputs: dict[str, Any] = {
        name: Path(files) if isinstance(files, str) else [*map(Path, files)]
        for name, files in snakemake.input.items()
    }
    outputs = {name: Path(file) for name, file in snakemake.output.items()}
    path = inputs.pop("recipe")
    recipe, resources = read_recipe(path), snakemake.resources
    code = fingerprint(recipe["modules"])
    stamps = digest([file_stamp(Path(file)) for file in snakemake.input if Path(file) != path])
    provenance = {"neuroworld": __version__, "settings": recipe["arguments"], "code": code}
    compute = Compute(**snakemake.config.get("compute", {}) | {"device": resources["device"]})
    job = Job(code, provenance | {"recipe": path.stem, "inputs": stamps}, compute)
    offered = {"inputs": inputs, "outputs": outputs, "job": job, **inputs, **outputs}
    offered |= recipe["arguments"]

    log.info("%s on device %s, threads: %d", recipe["function"], compute.device, snakemake.threads)
    cards = gpu_cards() if resources.get("machine_gpus") else []
    with job_lock(path.parents[1]), gpu_lock(cards, path.parents[1]):
        path.with_name(MARK).unlink(missing_ok=True)
        module, name = recipe["function"].split(":")
        function = getattr(import_module(f"neuroworld.{module}"), name)
        wanted = offered.keys() & signature(function).parameters
        validate_call(function)(**{name: offered[name] for name in wanted})
        if code == recipe["code"]:  # else the code was edited while the job waited
            mark_finished(path, list(outputs.values()))


def logged_faults(logs: Path, since_s: float) -> str:
    """The messages of the jobs that have failed since then, each once."""
    recent = [log for log in sorted(logs.rglob("*.log")) if log.stat().st_mtime >= since_s]
    faults = (log.read_text("utf-8", "replace").partition(FAULT)[2] for log in recent)
    return "".join(f"{FAULT}{fault}" for fault in dict.fromkeys(faults) if fault)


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
