"""A job's recipe, which names its function, arguments and code; and the running of it.

Snakemake sees no edit to an imported module, and forgets `params` when `.snakemake/` is deleted.
So each job has its recipe file among its inputs. The file is named by what decides the result,
and is written anew unless it is the one that the job last finished.
"""

import errno
import fcntl
import json
import logging
import os
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any

from pydantic import validate_call
from pydantic_core import to_jsonable_python

from neuroworld import __version__
from neuroworld.artefacts.fingerprint import fingerprint
from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.stamps import stamped
from neuroworld.artefacts.store import (
    digest,
    file_stamp,
    read_json,
    slug,
    write_json,
    write_text,
)
from neuroworld.config import Config
from neuroworld.errors import InputError
from neuroworld.jobs.outputs import FINISHED, MARK, job_lock, output_paths
from neuroworld.settings import Compute, Job

log = logging.getLogger("neuroworld")

RECIPE = ("recipe", 2)
FAULT = "\nneuroworld: "  # in a job's log, what follows is the message for the user


def write_recipe(
    config: Config, job: str, function: str, plugins: Iterable[str], arguments: dict[str, Any]
) -> Path:
    """`function` is `module:name`, and `plugins` are the modules that it imports by name."""
    modules = [function.partition(":")[0], *plugins]
    call = {"function": function, "modules": modules, "code": fingerprint(modules)}
    made_in = tuple(f"{path.absolute()}{os.sep}" for path in output_paths(config))
    key = digest([call, to_jsonable_python(stamped(arguments, made_in))])
    path = config.results / ".recipes" / job / f"{key}.json"
    # Kept apart, since a path in them may change while the result does not.
    values, stored = to_jsonable_python(arguments), path.with_suffix(".arguments")
    if not stored.exists() or stored.read_text("utf-8") != json.dumps(values):
        write_text(stored, json.dumps(values))
    if not (path.exists() and is_finished(path)):
        # The time tells Snakemake, which also compares checksums, that the file is new.
        write_json(path, *RECIPE, call | {"asked_ns": time.time_ns()})
    return path


def listed_files(path: Path) -> list[Path]:
    """The files that a manifest lists; none for any other file."""
    with suppress(InputError):
        return list(read_manifests([path]).values()) if path.suffix == ".json" else []
    return []


def mark_finished(recipe: Path, outputs: list[Path]) -> None:
    """Record the size of each output, and of each file that it lists."""
    files = (file for output in outputs for file in (output, *listed_files(output)))
    sizes = {os.path.relpath(file, recipe.parent): file.stat().st_size for file in files}
    write_json(recipe.with_name(MARK), *FINISHED, {"recipe": recipe.name, "sizes": sizes})


def is_finished(recipe: Path) -> bool:
    """Whether the job last ran this recipe, and all its files are there and whole."""
    with suppress(InputError, FileNotFoundError):
        mark = read_json(recipe.with_name(MARK), *FINISHED)
        sizes = {file: (recipe.parent / file).stat().st_size for file in mark["sizes"]}
        return (mark["recipe"], mark["sizes"]) == (recipe.name, sizes)
    return False


def run_job(snakemake: Any) -> int:
    """The exit status. A user's fault is one message; only a fault of ours gets a traceback."""
    logging.raiseExceptions = False  # the log itself may be on the full disk
    log.setLevel(logging.INFO)
    log.propagate = False
    log.handlers = [console := logging.StreamHandler()]
    console.setLevel(os.environ.get("NEUROWORLD_CONSOLE", "INFO"))  # the log file keeps everything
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
    recipe, resources = read_json(path, *RECIPE), snakemake.resources
    arguments = json.loads(path.with_suffix(".arguments").read_bytes())
    code = fingerprint(recipe["modules"])
    stamps = digest([file_stamp(Path(file)) for file in snakemake.input if Path(file) != path])
    provenance = {"neuroworld": __version__, "settings": arguments, "code": code}
    compute = Compute(**snakemake.config.get("compute", {}) | {"device": resources["device"]})
    job = Job(code, provenance | {"recipe": path.stem, "inputs": stamps}, compute)
    offered = {"inputs": inputs, "outputs": outputs, "job": job, **inputs, **outputs, **arguments}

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
