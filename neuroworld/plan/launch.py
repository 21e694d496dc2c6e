"""How the workflow starts a stage, and how it hears of a fault."""

import shlex
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from neuroworld.artefacts.recipes import write_order
from neuroworld.artefacts.store import Header, atomic, digest
from neuroworld.plan.fingerprint import PACKAGE

FAULT = "\nneuroworld: "  # in a job's log, what follows is the message for the user


def interpreter(results: Path, in_conda: bool) -> str:
    """The shell words for a Python that imports this very package."""
    if not in_conda:
        return shlex.quote(sys.executable)
    # The package's parent may be the caller's site-packages, which would shadow the environment.
    versions = {name: version(name) for name in ("neuroworld", "snakemake")}
    folder = results.absolute() / ".recipes" / f"package-{digest([PACKAGE, versions])}"
    for name, number in versions.items():  # the report names these, which only the caller has
        with atomic(folder / f"{name}-{number}.dist-info/METADATA") as scratch:
            scratch.write_text(f"Name: {name}\nVersion: {number}\n")
    with suppress(FileExistsError):
        (folder / PACKAGE.name).symlink_to(PACKAGE)
    return f"PYTHONPATH={shlex.quote(str(folder))} python -s -P"


def order_file(order: Header) -> Path:
    """Store a job's files and how to run it, beside its recipe; Snakemake echoes only the path."""
    path = Path(order["inputs"]["recipe"][0]).with_name(f"order-{digest(order)}.json")
    if not path.exists():
        write_order(path, order)
    return path


def logged_faults(logs: Path, since_s: float) -> str:
    """The messages of the jobs that have failed since then, each once."""
    recent = [log for log in sorted(logs.rglob("*.log")) if log.stat().st_mtime >= since_s]
    faults = (log.read_text("utf-8").partition(FAULT)[2] for log in recent)
    return "".join(f"{FAULT}{fault}" for fault in dict.fromkeys(faults) if fault)
