"""Check a scan by its headers and sidecar tables, without reading an image's values."""

from dataclasses import dataclass
from functools import cache

from neuroworld.artefacts.rows import Scan
from neuroworld.fmri.arrays import open_array
from neuroworld.fmri.atlas import read_atlas, read_volume
from neuroworld.fmri.bold import open_bold
from neuroworld.fmri.confounds import read_nuisance
from neuroworld.fmri.matching import check_own_atlas, schaefer_space
from neuroworld.fmri.settings import Parcellation
from neuroworld.fmri.spaces import is_parcel_array

_read_atlas_once = cache(read_atlas)


@dataclass(frozen=True)
class ScanInfo:
    volumes: int
    columns: int | None  # of a parcel array whose columns join by position
    header_tr_s: float | None  # often wrong, so never used in place of a sidecar's
    column_names: tuple[str, ...] = ()


def inspect_scan(scan: Scan, settings: Parcellation) -> ScanInfo:
    """Raise `InputError` for a file that is missing, cut short, or of the wrong space or length."""
    if is_parcel_array(scan):
        array = open_array(scan, shape_only=True)
        volumes, columns = array.values.shape
        names = () if array.header_ids else tuple(name.lower() for name in array.header)
        info = ScanInfo(volumes, None if array.header_ids else columns, None, names)
    else:
        bold = open_bold(scan)
        if files := settings.atlas_files:
            check_own_atlas(scan, bold, _read_atlas_once(files), files, settings.atlas_space)
        else:
            schaefer_space(scan, bold)
        if scan.mask and bold.grid:
            read_volume(scan.mask)
        info = ScanInfo(bold.volumes, None, bold.header_tr_s)
    read_nuisance(scan, info.volumes, settings)
    return info
