"""Small BOLD files in every format, and a way to run the two jobs on them."""

import nibabel as nib
import numpy as np
from neuroworld.plan import fmri as plan_fmri
from neuroworld.plan.project import Project, Study
from neuroworld.stages import fetch_atlas, parcellate
from neuroworld.stages.job import Job
from pydantic_core import to_jsonable_python

from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.rows import Scan, Viewing
from neuroworld.artefacts.series import read_series
from neuroworld.artefacts.tsv import read_tsv
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import Tables
from neuroworld.fmri.schaefer import FSLR_VERTICES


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


def project_of(folder, scans, parcels=None, fixed_atlas=None, **parcellation):
    """`scans` holds a scan or a path for each (subject, run)."""
    viewings = tuple(
        Viewing(
            subject=subject,
            run=run,
            stimulus="film",
            scan=scan if isinstance(scan, Scan) else Scan(bold=(scan,)),
            tr_s=2,
        )
        for (subject, run), scan in scans.items()
    )
    values = to_jsonable_python(parcellation)
    settings = Dataset(layout="table", root=folder, parcellation=values)
    tables = Tables(viewings, {}, (), parcels, fixed_atlas)
    return Project(None, {"study": Study("study", settings, tables, folder / "results")})


def run_jobs(folder, *scans, **options):
    """The parcel table, and the series of each scan."""
    project = project_of(folder, {("a", f"run{i}"): s for i, s in enumerate(scans)}, **options)
    results = folder / "results"
    fetched = {"parcels": results / "parcels.tsv", "atlas": results / "atlas/files.json"}
    recipe = plan_fmri.atlas(project, "study")
    fetch_atlas.run(Job(to_jsonable_python(recipe.settings), "code", {}, fetched))
    recipe = plan_fmri.series(project, "study", "a")
    inputs = {name: [path] for name, path in fetched.items()}
    manifest = results / "bold/a.json"
    parcellate.run(Job(to_jsonable_python(recipe.settings), "code", inputs, {"manifest": manifest}))
    return read_tsv(fetched["parcels"]), *map(read_series, read_manifests([manifest]).values())
