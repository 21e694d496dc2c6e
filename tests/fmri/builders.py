"""Small BOLD files in every format, and a way to run the two jobs on them."""

import nibabel as nib
import numpy as np

from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.rows import Scan, Viewing
from neuroworld.artefacts.series import read_series
from neuroworld.artefacts.tsv import read_tsv
from neuroworld.fmri.arrays import as_parcel_array
from neuroworld.fmri.parcellate import array_series, write_subject
from neuroworld.fmri.parcels import fetch_atlas
from neuroworld.fmri.schaefer import FSLR_VERTICES
from neuroworld.fmri.settings import AtlasSource, Parcellation
from neuroworld.fmri.spaces import is_parcel_array, possible_spaces
from neuroworld.settings import Job


def nifti(path, values, affine=None, dtype=np.float32):
    nib.Nifti1Image(np.asarray(values, dtype), np.eye(4) if affine is None else affine).to_filename(
        path
    )
    return path


def brain_axis(vertices, size=FSLR_VERTICES):
    """`vertices` count through the left hemisphere, then the right."""
    surface = nib.cifti2.BrainModelAxis.from_surface
    left, right = vertices[vertices < size], vertices[vertices >= size] - size
    return surface(left, size, "cortex_left") + surface(right, size, "cortex_right")


def cifti(path, values, brain):
    time = nib.cifti2.SeriesAxis(0, 2.0, len(values))
    nib.Cifti2Image(np.asarray(values, np.float32), (time, brain)).to_filename(path)
    return path


def gifti(path, rows, dtype=np.float32):
    arrays = [nib.gifti.GiftiDataArray(np.asarray(row, dtype)) for row in rows]
    nib.GiftiImage(darrays=arrays).to_filename(path)
    return path


def annot(path, labels):
    path.parent.mkdir(parents=True, exist_ok=True)
    index = np.arange(labels.max() + 1)
    colours = np.column_stack([index % 250 + 1, index // 250, np.zeros((len(index), 2), int)])
    nib.freesurfer.write_annot(path, labels, colours, [f"parcel{i}" for i in index])
    return path


def text(path, *lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def series_of(bold, confounds=None, censor=None, settings=None):
    array = as_parcel_array(bold, "the array")
    return array_series(array, confounds, censor, None, settings or Parcellation())


def viewing(subject, bold):
    return Viewing(subject=subject, run=bold.name, stimulus="film", scan=Scan(bold=(bold,)), tr_s=2)


def run_jobs(folder, *scans, parcels=None, **parcellation):
    """The parcel table, and the series of each scan or path. `parcels` orders arrays' columns."""
    scans = [scan if isinstance(scan, Scan) else Scan(bold=(scan,)) for scan in scans]
    settings = Parcellation(**{k: str(v) if k == "atlas" else v for k, v in parcellation.items()})
    images = [scan for scan in scans if not is_parcel_array(scan)]
    size = settings.schaefer_size if images or "atlas" in parcellation else None
    spaces = [possible_spaces(scan) for scan in images if size]
    source = AtlasSource(
        files=settings.atlas_files,
        schaefer_size=size,
        spaces={space: {space} in spaces for options in spaces for space in options},
        labels=parcels or settings.labels,
        labels_give_order=bool(parcels),
        example=None if images else scans[0],
    )
    table, atlas, manifest = (
        folder / "results" / name for name in ("parcels.tsv", "atlas/files.json", "bold/a.json")
    )
    fetch_atlas(source, table, atlas, Job())
    runs = {f"run{i}": scan for i, scan in enumerate(scans)}
    write_subject(runs, settings, table, atlas, manifest, Job())
    return read_tsv(table), *map(read_series, read_manifests([manifest]).values())
