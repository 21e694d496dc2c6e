"""The configs and the workflow that come with the package."""

import os
import re
import subprocess
import sys
from pathlib import Path

from neuroworld.artefacts.store import copy_file, write_text
from neuroworld.errors import InputError

PACKAGE = Path(__file__).resolve().parent
# A wheel holds them inside the package, and a checkout beside it.
ROOT = PACKAGE if (PACKAGE / "workflow").is_dir() else PACKAGE.parent
SNAKEFILE = str(ROOT / "workflow/Snakefile")
SIZED = r"-[cje].*|--(cores|jobs|executor|profile)(=.*)?"  # options that decide the cores


def configs() -> dict[str, Path]:
    """The commented configs, by name."""
    files = sorted((ROOT / "config").glob("*.yaml"))
    return {"demo" if file.stem == "config" else file.stem: file for file in files}


def init(layout: str = "demo", out: str | os.PathLike[str] = "study.yaml") -> None:
    """Copy a commented config, but never over another file."""
    if layout not in configs():
        raise InputError(f"There is no config '{layout}'. Choose one of: {', '.join(configs())}.")
    if os.path.lexists(out):
        raise InputError(f"{out} already exists. Remove it, or name another file with --out.")
    copy_file(configs()[layout], Path(out))


def command(config: str | os.PathLike[str], *options: str) -> list[str]:
    """Snakemake's command line; `--slurm` stands for the packaged profile."""
    if not Path(config).is_file():
        raise InputError(f"There is no config {config}. Write one with `neuroworld init`.")
    from neuroworld.artefacts.user_table import read_text  # too slow to import for `--help`
    from neuroworld.config import read_config

    read_config(path := Path(config))  # before Snakemake does, whose errors name no line
    if (text := read_text(path)).split() != path.read_text("utf-8", "replace").split():
        write_text(config := Path(".snakemake", path.name), text)  # Snakemake reads only UTF-8
    profile = f"--profile={ROOT / 'workflow/profiles/slurm'}"
    words = [profile if option == "--slurm" else option for option in options]
    # With `=`, an option that takes several values cannot swallow the target after it.
    ours = [f"--snakefile={SNAKEFILE}", f"--configfile={config}"]
    if not any(re.fullmatch(SIZED, word) for word in words):
        ours.append("--cores=all")
    return [sys.executable, "-P", "-m", "snakemake", *ours, *words]


def run(config: str | os.PathLike[str], *options: str) -> int:
    """Run the workflow with Snakemake's targets and options; returns its exit status."""
    return subprocess.call(command(config, *options))
