"""Find fMRIPrep's runs, in one space, and the events table of each."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neuroworld.artefacts.rows import Scan
from neuroworld.datasets.table import surface_pair
from neuroworld.datasets.tables import listing
from neuroworld.errors import InputError

# Those that the Schaefer atlas comes in, the quickest to read first.
SPACES = ("fsLR", "fsaverage6", "fsaverage5", "MNI152NLin6Asym", "MNI152NLin2009cAsym")
EXTENSIONS = (".dtseries.nii", ".func.gii", ".nii.gz", ".nii")
OUTPUT_PARTS = r"_(hemi|space|cohort|res|den|desc)-[^_]+|_bold\..*"

Entities = dict[str, Any]


@dataclass(frozen=True)
class Run:
    name: str  # the raw file's name without its suffix, such as `sub-01_task-movie_run-1`
    entities: Entities
    forms: dict[str, Path]  # its preprocessed files, by space as fMRIPrep's options spell it


def functional_files(root: Path, ending: str) -> list[Path]:
    """Files at every level from which a run can inherit, including links with no content."""
    levels = ("", "sub-*/", "sub-*/ses-*/", "sub-*/func/", "sub-*/ses-*/func/")
    paths = (path for level in levels for path in root.glob(f"{level}*{ending}"))
    return sorted(path for path in paths if not path.name.startswith("."))


def _entities(paths: Iterable[Path]) -> dict[Path, Entities]:
    from bids.layout import Config, parse_file_entities

    known = [e for name in ("bids", "derivatives") for e in Config.load(name).entities.values()]
    return {path: parse_file_entities(f"/{path.name}", known) for path in paths}


def find_runs(files: Iterable[Path]) -> list[Run]:
    """The runs of these `_bold` files."""
    runs: dict[str, Run] = {}
    for path, entities in _entities(files).items():
        if (
            entities.get("extension") in EXTENSIONS
            and entities.get("desc", "preproc") == "preproc"
            and "space" in entities
        ):
            name = re.sub(OUTPUT_PARTS, "", path.name)
            grid = "".join(f":{key}-{entities[key]}" for key in ("res", "den") if key in entities)
            run = runs.setdefault(name, Run(name, entities, {}))
            run.forms.setdefault(entities["space"] + grid, path)
    return list(runs.values())


def choose_form(runs: list[Run], space: str | None) -> str:
    """The one space that all runs are read in: that which most of them have."""
    counts: dict[str, int] = defaultdict(int)
    for run in runs:
        for form in run.forms:
            counts[form] += 1
    for_space = [f for f in counts if space in (f, f.split(":")[0])]
    usable = for_space if space else [f for f in counts if f.split(":")[0] in SPACES]
    if not usable:
        raise InputError(
            f"space: the runs are in {listing(sorted(counts))}, not in {space or listing(SPACES)}. "
            "Name one of theirs, with an atlas in it, or run fMRIPrep with other --output-spaces."
        )

    def rank(form: str) -> tuple[int, int, bool, str]:
        order = 0 if space else SPACES.index(form.split(":")[0])
        return -counts[form], order, not form.endswith("den-91k"), form

    return min(usable, key=rank)


def scan_of(run: Run, form: str) -> Scan:
    bold = run.forms[form]
    confounds, older = (
        bold.with_name(f"{run.name}_desc-confounds_{suffix}.tsv")
        for suffix in ("timeseries", "regressors")
    )
    mask = bold.with_name(bold.name.replace("desc-preproc_bold", "desc-brain_mask"))
    return Scan(
        bold=surface_pair((bold,)),
        space=form.split(":")[0],
        mask=mask if mask != bold and os.path.lexists(mask) else None,
        confounds=older if os.path.lexists(older) else confounds,
    )


def find_events(runs: Iterable[Run], files: Iterable[Path]) -> dict[str, Path]:
    """By BIDS inheritance: the most specific table all of whose entities the run shares."""
    by_subject = defaultdict(list)
    for path, entities in _entities(files).items():
        own = {k: v for k, v in entities.items() if k not in ("suffix", "extension")}
        by_subject[own.get("subject")].append((len(own), path, own))
    found = {}
    for run in runs:
        tables = by_subject[run.entities.get("subject")] + by_subject[None]
        fitting = [
            (size, path)
            for size, path, own in tables
            if all(run.entities.get(key) == value for key, value in own.items())
        ]
        if fitting:
            found[run.name] = max(fitting)[1]
    return found
