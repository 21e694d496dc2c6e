"""Choose confound columns, and the volumes to keep, from fMRIPrep's table and a censor list."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from neuroworld.artefacts.rows import Scan
from neuroworld.artefacts.user_table import (
    numbers,
    parse_numbers,
    read_rows,
    read_text,
    read_user_table,
)
from neuroworld.errors import InputError, reading
from neuroworld.fmri.settings import Parcellation

MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
TISSUE = ("white_matter", "csf")
COMPONENTS = 5  # of anatomical CompCor
DIFFERENCE = "derivative|framewise_displacement|dvars|rmsd"  # undefined at volume 0

Table: TypeAlias = Path | pd.DataFrame | np.ndarray | None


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


def read_nuisance(scan: Scan, volumes: int, settings: Parcellation) -> Nuisance:
    """A scan with no confounds table has no confounds."""
    return nuisance_of(scan.bold[0], volumes, settings, scan.confounds, scan.censor)


def nuisance_of(
    run: Path | str, volumes: int, settings: Parcellation, source: Table, censor: Table
) -> Nuisance:
    """From files or arrays. All the columns of a confounds array that names none are used."""
    keep = np.ones(volumes, bool) if censor is None else _read_censor_list(censor, run, volumes)
    if source is None:
        if _motion_limits(settings) and censor is None:
            raise InputError(
                f"{run} has no confounds table, which motion censoring needs. Give it "
                "`confounds` or `censor`, or turn motion censoring off under `parcellation`."
            )
        return Nuisance(np.zeros((volumes, 0), np.float32), (), keep)
    path = source if isinstance(source, Path) else f"the confounds table of {run}"
    chosen = settings.confounds
    table = read_user_table(source if isinstance(source, Path) else pd.DataFrame(source), name=path)
    if all(name.isdecimal() for name in table.columns) and chosen != "none":
        chosen = tuple(table.columns)
    _check_length(path, len(table), volumes)
    settling = np.zeros(volumes, bool)
    for name in table.columns[table.columns.str.startswith("non_steady_state_outlier")]:
        settling |= numbers(table, name, path) > 0
    keep &= ~settling
    for name, limit in _motion_limits(settings).items():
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
    return Nuisance(np.nan_to_num(confounds), names, keep)


def _motion_limits(settings: Parcellation) -> dict[str, float]:
    scrubbing = settings.confounds == "scrubbing"
    limits = {
        "framewise_displacement": settings.max_fd_mm or (0.5 if scrubbing else None),
        "std_dvars": settings.max_std_dvars or (1.5 if scrubbing else None),
    }
    return {name: limit for name, limit in limits.items() if limit}


def _column(table: pd.DataFrame, name: str, path: Path | str, settling: np.ndarray) -> np.ndarray:
    """NaN is left only at volume 0 and before steady state."""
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
    if isinstance(path, str):
        raise InputError(f"`compcor` needs the JSON sidecar of {path}. Give the table's file.")
    sidecar = path.with_suffix(".json")
    with reading(sidecar, "JSON sidecar"):  # older tables number three masks' components together
        described = json.loads(read_text(sidecar))
        names = [name for name in names if described.get(name, {}).get("Mask") == "combined"]
    if len(names) < COMPONENTS:
        raise InputError(
            f"{path} has {len(names)} anatomical CompCor components of the combined mask, and "
            f"`compcor` needs {COMPONENTS}. Choose another strategy."
        )
    return tuple(sorted(names, key=lambda name: int(name.rpartition("_")[2]))[:COMPONENTS])


def _read_censor_list(source: Table, run: Path | str, volumes: int) -> np.ndarray:
    if isinstance(source, Path):
        name, cells = str(source), [c for row in read_rows(source, source)[0].values() for c in row]
        cells = " ".join(cells).lower().split()
    else:
        name, cells = (
            f"the censor list of {run}",
            [str(1 * v) for v in np.asarray(source).ravel().tolist()],
        )
    # Any other header could mean that 1 marks an outlier.
    cells = cells[1:] if cells[:1] == ["keep"] else cells
    marks, _ = parse_numbers(cells, "")
    if len(strays := np.flatnonzero(~np.isin(marks, (0, 1)))):
        raise InputError(
            f"{name} holds '{cells[strays[0]]}'. A censor list has one line per volume, 1 to keep "
            "it and 0 to censor it, and no header but `keep`."
        )
    _check_length(name, len(marks), volumes)
    return marks == 1


def _check_length(path: Path | str, rows: int, volumes: int) -> None:
    if rows != volumes:
        raise InputError(
            f"{path} has {rows} rows, but its run has {volumes} volumes. "
            "Check that it belongs to this run and has one row per volume."
        )
