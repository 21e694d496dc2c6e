"""Which volumes to keep, from a list as CBIG, AFNI, FSL, XCP-D or the user writes it."""

import re
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from neuroworld.artefacts.user_table import read_text
from neuroworld.errors import InputError, listing
from neuroworld.fmri.arrays import read_numbers

Table: TypeAlias = Path | pd.DataFrame | pd.Series | np.ndarray | None

KEEPS = r"keep|kept|included?|good|valid"  # headers under which 1 keeps a volume
CENSORS = r".*outlier.*|censored|excluded?|bad|spike.*|framewise_displacement|denoising"
FORMS = (
    "A censor list has a 0 or 1 for each volume, under the header `keep` if 1 keeps the volume or "
    "`outlier` if 1 censors it."
)


def volumes_to_keep(source: Table, run: Path | str, rows: int) -> np.ndarray:
    """(T,) bool. It is longer than the run's `rows` if the censored volumes were deleted."""
    source = _xcpd_outliers(run) if source is None else source
    if source is None:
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
    if 2 * marks.sum() <= len(marks):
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


def _xcpd_outliers(run: Path | str) -> Path | None:
    """XCP-D deletes or interpolates the outliers of a run, and lists them beside it."""
    if isinstance(run, str) or not run.name.startswith("sub-"):
        return None
    stem = re.split(r"_(?:hemi|space|atlas|seg|res|den|stat|desc)-", run.name)[0]
    path = run.with_name(f"{stem}_outliers.tsv")
    return path if path.exists() and "framewise_displacement" in read_text(path) else None
