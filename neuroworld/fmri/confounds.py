"""The confounds to remove and the volumes to keep, from a confounds table and a censor list."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from neuroworld.artefacts.rows import Scan, outliers_beside
from neuroworld.artefacts.user_table import numbers, read_text, read_user_table
from neuroworld.errors import InputError, listing, reading
from neuroworld.fmri.arrays import read_numbers
from neuroworld.fmri.settings import Parcellation

Table: TypeAlias = Path | pd.DataFrame | pd.Series | np.ndarray | None

MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
TISSUE = ("white_matter", "csf")
COMPONENTS = 5  # of anatomical CompCor
DIFFERENCE = "derivative|displacement|dvars|rmsd"  # undefined at volume 0
# What early versions of fMRIPrep called the columns, in lower case.
OLD_NAMES = {
    "^([xyz])$": r"trans_\1",
    "^rot([xyz])$": r"rot_\1",
    "^(white|global|std|framewise)(matter|signal|dvars|displacement)$": r"\1_\2",
    "^nonsteadystateoutlier": "non_steady_state_outlier",
    "^acompcor": "a_comp_cor_",
}
KEEPS = r"keep|kept|included?|good|valid"  # headers under which 1 keeps a volume
CENSORS = r".*outlier.*|censored|excluded?|bad|spike.*|framewise_displacement|denoising"
LEAST_KEPT = 0.25  # a list with no header that keeps less is more likely inverted than true
FORMS = (
    "A censor list has a 0 or 1 for each volume, under the header `keep` if 1 keeps the volume or "
    "`outlier` if 1 censors it."
)


def _expanded(names: tuple[str, ...]) -> tuple[str, ...]:
    endings = ("", "_derivative1", "_power2", "_derivative1_power2")
    return tuple(name + ending for name in names for ending in endings)


STRATEGIES = {
    "none": (),
    "basic": MOTION + TISSUE,
    "simple": _expanded(MOTION) + TISSUE,
    "scrubbing": _expanded(MOTION + TISSUE),
    "compcor": _expanded(MOTION),
}


@dataclass(frozen=True)
class Nuisance:
    confounds: np.ndarray  # (T, C) float32, finite
    names: tuple[str, ...]
    keep: np.ndarray  # (T,) bool
    stored: np.ndarray  # (T,) bool; False for a censored volume that was deleted from the run


def read_nuisance(scan: Scan, rows: int, settings: Parcellation) -> Nuisance:
    """A scan with no confounds table has no confounds."""
    return nuisance_of(scan.bold[0], rows, settings, scan.confounds, scan.censor)


def nuisance_of(
    run: Path | str, rows: int, settings: Parcellation, source: Table, censor: Table
) -> Nuisance:
    """For a run of so many `rows`. All the columns of a table that names none are confounds."""
    keep = volumes_to_keep(censor, run, rows)
    volumes, stored = len(keep), keep | (len(keep) == rows)
    if source is None:
        if settings.motion_limits and censor is None:
            raise InputError(
                f"{run} has no confounds table, which motion censoring needs. Give it "
                "`confounds` or `censor`, or turn motion censoring off under `parcellation`."
            )
        return Nuisance(np.zeros((volumes, 0), np.float32), (), keep, stored)
    path = source if isinstance(source, Path) else f"the confounds table of {run}"
    chosen = settings.confounds
    table = _read_table(source, path)
    if all(name.isdecimal() for name in table.columns) and chosen != "none":
        chosen = tuple(table.columns)
    if len(table) != volumes:
        raise InputError(
            f"{path} has {len(table)} rows, but its run has {volumes} volumes. Check that it "
            "belongs to this run. If volumes were deleted from the run, list them as `censor`."
        )
    flags = table.filter(regex="^non_steady_state_outlier")
    settling = sum((numbers(table, name, path) > 0 for name in flags), np.zeros(volumes)) > 0
    keep = keep & ~settling
    for name, limit in settings.motion_limits.items():
        keep &= ~(_column(table, name, path, settling) > limit)

    names = STRATEGIES[chosen] if isinstance(chosen, str) else tuple(n.lower() for n in chosen)
    if settings.global_signal and "global_signal" not in names:
        names += ("global_signal",)
    columns = names
    if chosen == "compcor":
        columns += _components(table, path)
        names += tuple(f"a_comp_cor_{rank:02}" for rank in range(COMPONENTS))
    confounds = np.zeros((volumes, len(columns)), np.float32)
    for index, name in enumerate(columns):
        confounds[:, index] = _column(table, name, path, settling)
    keep &= ~np.isnan(confounds).any(axis=1)
    return Nuisance(np.nan_to_num(confounds), names, keep, stored)


def _read_table(source: Table, name: Path | str) -> pd.DataFrame:
    """Columns with old names also get today's."""
    if isinstance(source, Path) and not re.search("[a-df-z]", read_text(source), re.I):
        source = read_numbers(source)  # no header, as SPM, FSL and AFNI write motion
    table = read_user_table(source if isinstance(source, Path) else pd.DataFrame(source), name=name)
    renamed = table.columns
    for pattern, replacement in OLD_NAMES.items():
        renamed = renamed.str.replace(pattern, replacement, regex=True)
    pairs = zip(table.columns, renamed, strict=True)
    return table.assign(**{new: table[old] for old, new in pairs if new not in table})


def _column(table: pd.DataFrame, name: str, path: Path | str, settling: np.ndarray) -> np.ndarray:
    """NaN is left only at volume 0 and before steady state."""
    base, _, ending = name.rpartition("_")
    if name not in table and ending in ("power2", "derivative1"):  # older tables lack these
        values = _column(table, base, path, settling)
        return values**2 if ending == "power2" else np.diff(values, prepend=values[0])
    if name not in table:
        raise InputError(
            f"{path} has no column '{name}'. Add it, or choose other confounds or censoring under "
            "`parcellation`; `confounds` also takes a list of columns, or `none`."
        )
    values = numbers(table, name, path)
    if np.isnan(values[0]) and re.search(DIFFERENCE, name):
        values[0] = 0  # copying the next row, as is usual, would look ahead
    holes = np.isnan(values[1:]) & ~settling[1:]
    if holes.any():
        raise InputError(
            f"{path}, line {table.index[1:][holes][0]}: '{name}' has no value, which is allowed "
            "only at the start of a run. Fill it in, or leave that column out."
        )
    return values


def _components(table: pd.DataFrame, path: Path | str) -> tuple[str, ...]:
    """The leading components of the combined white-matter and CSF mask."""
    names = [name for name in table.columns if name.startswith("a_comp_cor_")]
    if "acompcor00" not in table:  # later tables number three masks' components together
        if isinstance(path, str):
            raise InputError(f"`compcor` needs the JSON sidecar of {path}. Give the table's file.")
        with reading(sidecar := path.with_suffix(".json"), "JSON sidecar"):
            described = json.loads(read_text(sidecar))
            names = [name for name in names if described.get(name, {}).get("Mask") == "combined"]
    if len(names) < COMPONENTS:
        raise InputError(
            f"{path} has {len(names)} anatomical CompCor components of the combined mask, and "
            f"`compcor` needs {COMPONENTS}. Choose another strategy."
        )
    return tuple(sorted(names, key=lambda name: int(name.rpartition("_")[2]))[:COMPONENTS])


def volumes_to_keep(source: Table, run: Path | str, rows: int) -> np.ndarray:
    """(T,) bool. It is longer than the run's `rows` if the censored volumes were deleted."""
    if source is None:
        source = outliers_beside(run) if isinstance(run, Path) else None
        if not (source and source.exists() and "framewise_displacement" in read_text(source)):
            return np.ones(rows, bool)
    if isinstance(source, Path):
        name, table = str(source), read_numbers(source, ids=False)
    else:
        name, table = f"the censor list of {run}", pd.DataFrame(source)
    keep = _read_marks(table.dropna(axis=1, how="all"), name)
    if rows not in (len(keep), keep.sum()):
        raise InputError(
            f"{name} has {len(keep)} rows and keeps {keep.sum()}, but its run has {rows} volumes. "
            "Check that it belongs to this run and has one row per volume."
        )
    return keep


def _read_marks(table: pd.DataFrame, name: str) -> np.ndarray:
    if not all(str(header).isdecimal() for header in table.columns):
        keeps, censors = (table.filter(regex=f"(?i)^({headers})$") for headers in (KEEPS, CENSORS))
        if keeps.empty and censors.empty:
            raise InputError(f"{name} holds '{listing(table.columns, 3)}'. {FORMS}")
        return (~_flags(keeps, name)).sum(axis=1) + _flags(censors, name).sum(axis=1) == 0
    marks = _flags(table.T if len(table) == 1 else table, name)
    if marks.shape[1] != 1:  # FSL's and SPM's spike regressors: a column for each outlier
        if not marks.size or (marks.sum(axis=0) != 1).any():
            raise InputError(f"{name} has {marks.shape[1]} columns and no header. {FORMS}")
        return marks.sum(axis=1) == 0
    if marks.mean() < LEAST_KEPT:
        raise InputError(
            f"{name} would censor {(~marks).sum()} of {len(marks)} volumes, so its 1s may mark "
            f"the outliers. Say which. {FORMS}"
        )
    return marks[:, 0]


def _flags(table: pd.DataFrame, name: str) -> np.ndarray:
    cells = table.astype(object).where(table.notna(), np.nan).to_numpy()
    if len(strays := cells[(cells != 0) & (cells != 1)]):
        raise InputError(f"{name} holds '{str(strays[0]).removesuffix('.0')}'. {FORMS}")
    return cells.astype(bool)
