"""Refuse a results folder that would overwrite something of the user's, before writing to it."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from neuroworld.artefacts.store import refuse_overlap
from neuroworld.config import Config
from neuroworld.errors import InputError

SHARED = ("logs", "tables", "backbones", "literature", "feature_cache", ".recipes", "report.html")
REMEDY = "Name another folder as `results`, or give the data set another name."


def output_paths(config: Config) -> list[Path]:
    """All that the workflow writes to, or below."""
    return [*(config.results / name for name in SHARED), *map(config.folder_of, config.datasets)]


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
    if not (results / ".recipes").exists():
        foreign += [*results.glob("report.html"), *results.glob("tables/table[123].*")]
    for folder in map(config.folder_of, config.datasets):
        if not (
            (results / "logs" / folder.name).exists() or (folder / "atlas/files.json").exists()
        ):
            names = ("runs.tsv", "stimuli.tsv", "parcels.tsv", "scores.tsv", "figures/*", "bold/*")
            foreign += [path for name in names for path in folder.glob(name)]
    if foreign:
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
