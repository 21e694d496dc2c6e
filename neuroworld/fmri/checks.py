"""What `check` learns from each scan without reading an image's values, and from all together."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from neuroworld.artefacts.rows import Scan, Viewing
from neuroworld.errors import listing
from neuroworld.fmri.arrays import ParcelArray, as_parcel_array, open_array
from neuroworld.fmri.atlas import read_atlas, read_volume
from neuroworld.fmri.bold import open_bold
from neuroworld.fmri.clean import Units, unit_faults, units_of
from neuroworld.fmri.confounds import read_nuisance
from neuroworld.fmri.parcellate import array_series
from neuroworld.fmri.settings import Cleaning, Parcellation
from neuroworld.fmri.spaces import (
    NATIVE_SPACES,
    check_own_atlas,
    is_parcel_array,
    schaefer_space,
    volume_space,
)

_read_atlas_once = cache(read_atlas)


@dataclass(frozen=True)
class ScanInfo:
    volumes: int  # with those that are `restored`
    columns: int | None  # of a parcel array whose columns join by position
    header_tr_s: float | None  # often wrong, so never used in place of a sidecar's
    column_names: tuple[str, ...] = ()
    restored: int = 0  # volumes that were deleted from the file, and are put back as censored
    space: str | None = None  # of voxels under the user's own atlas
    affine: bytes = b""  # of those voxels
    units: Units | None = field(default=None, compare=False)  # of a parcel array
    looks_transposed: bool = False  # time seems to run along its rows


def inspect_scan(
    scan: Scan, settings: Parcellation, data: Callable[[Path | None], Any] = lambda path: path
) -> ScanInfo:
    """Raise `InputError` for a file that is missing, cut short, or of the wrong space or length.

    `data` gives the array or table that is held in memory under a path's name, or else the path.
    """
    held = not isinstance(values := data(scan.bold[0]), Path)
    if held or is_parcel_array(scan):
        array = as_parcel_array(values, str(scan.bold[0])) if held else open_array(scan)
        series = array_series(array, data(scan.confounds), data(scan.censor), None, settings)
        names = () if array.header_ids else tuple(name.lower() for name in array.header)
        return ScanInfo(
            volumes=len(series.keep),
            columns=None if array.header_ids else array.values.shape[1],
            header_tr_s=None,
            column_names=names,
            restored=len(series.keep) - len(array.values),
            units=units_of(series, names),
            looks_transposed=not array.header and _looks_transposed(array),
        )
    bold, space = open_bold(scan), None
    if files := settings.atlas_files:
        check_own_atlas(scan, bold, _read_atlas_once(files), files, settings.atlas_space)
        space = volume_space(scan, bold)
    else:
        schaefer_space(scan, bold)
    if scan.mask and bold.grid:
        read_volume(scan.mask)
    volumes = len(read_nuisance(scan, bold.volumes, settings).keep)
    affine = bold.grid.affine.tobytes() if bold.grid else b""
    return ScanInfo(volumes, None, bold.header_tr_s, (), volumes - bold.volumes, space, affine)


def _looks_transposed(array: ParcelArray) -> bool:
    """Neighbouring volumes are more alike than neighbouring parcels, once the levels are gone."""
    values = np.nan_to_num(array.values[:300, :300].astype(float), posinf=0, neginf=0)
    values -= values.mean(axis=0)
    values /= np.maximum(values.std(axis=0), 1e-30)
    values -= values.mean(axis=1, keepdims=True)
    power = max((values**2).sum(), 1e-30)
    across = (values[:, 1:] * values[:, :-1]).sum() / power
    down = (values[1:] * values[:-1]).sum() / power
    return bool(across > max(0.3, down + 0.1))


def compare_scans(scans: Mapping[Viewing, ScanInfo], cleaning: Cleaning) -> list[str]:
    """A subject's arrays must share their units, and runs under one atlas their space."""
    units: dict[str, dict[str, Units]] = defaultdict(dict)
    in_space: dict[str, str] = {}
    first_on_grid: dict[bytes, str] = {}
    for viewing, info in scans.items():
        name = ":".join(filter(None, (str(viewing.scan.bold[0]), viewing.scan.key)))
        if info.units:
            units[viewing.subject][name] = info.units
        if info.space in NATIVE_SPACES:
            subject = viewing.subject
            if info.space == "scanner":  # inferred; subjects on one grid were resampled to it
                subject = first_on_grid.setdefault(info.affine, subject)
            in_space[f"the native space of subject {subject}"] = name
        elif info.space:
            in_space[info.space] = name
    faults = [fault for runs in units.values() for fault in unit_faults(runs, cleaning)]
    if len(in_space) > 1:
        places = listing((f"{name} is in {space}" for space, name in in_space.items()), 3)
        faults.append(
            f"One atlas cannot fit every run: {places}. Use runs in the atlas's template and name "
            "it in a `space` column, or parcellate each with its own atlas and give the arrays."
        )
    return faults
