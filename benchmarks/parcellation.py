"""Parcel means of a gzipped 2 mm run, beside nilearn's NiftiLabelsMasker."""

from functools import partial
from pathlib import Path
from typing import Literal

import nibabel as nib
import numpy as np
from isal import igzip
from nilearn.maskers import NiftiLabelsMasker
from scipy.spatial import KDTree

from benchmarks.harness import Comparison, measure
from neuroworld.fmri.parcellate import parcellate_files

SHAPE = (97, 115, 97)  # MNI152NLin2009cAsym at 2 mm
AFFINE = np.diag([2.0, 2.0, 2.0, 1.0])
VOLUMES = {"small": 60, "large": 300}


def compare(size: Literal["small", "large"], scratch: Path) -> list[Comparison]:
    rng = np.random.default_rng(0)
    atlas, brain = write_atlas(scratch / "atlas.nii.gz", rng)
    comparisons = []
    for kind, inside in (("brain-masked", brain), ("unmasked", np.ones(SHAPE, bool))):
        bold = write_run(scratch / "bold.nii.gz", inside, VOLUMES[size], rng)
        ours = measure(partial(parcellate_files, bold, atlas))
        masker = NiftiLabelsMasker(atlas, standardize=None)
        peer = measure(partial(masker.fit_transform, bold))
        error = np.abs(ours.result.to_numpy() / peer.result - 1).max()
        stage = f"Parcellation, {VOLUMES[size]} {kind} volumes"
        agreement = f"relative difference {error:.0e}"
        comparisons.append(
            Comparison(stage, "NiftiLabelsMasker", ours, peer, agreement, error < 1e-5)
        )
    return comparisons


def write_atlas(path: Path, rng: np.random.Generator) -> tuple[Path, np.ndarray]:
    """1,000 parcels in the shell of an ellipsoid; both have as many voxels as the real thing."""
    offsets = np.moveaxis(np.indices(SHAPE), 0, -1) - np.divide(SHAPE, 2)
    radius = np.linalg.norm(offsets / (36, 45, 35), axis=-1)
    voxels = np.argwhere((radius > 0.76) & (radius < 1))
    labels = np.zeros(SHAPE, np.int16)
    labels[tuple(voxels.T)] = KDTree(rng.choice(voxels, 1000, replace=False)).query(voxels)[1] + 1
    nib.Nifti1Image(labels, AFFINE).to_filename(path)
    return path, radius < 1


def write_run(path: Path, inside: np.ndarray, volumes: int, rng: np.random.Generator) -> Path:
    """One volume at a time, so that making the input leaves no freed memory to be reused."""
    header = nib.Nifti1Image(np.zeros((1, 1, 1, 1), np.float32), AFFINE).header
    header.set_data_shape((*SHAPE, volumes))
    header.set_data_offset(header.single_vox_offset)
    volume, inside = np.zeros(inside.size, np.float32), inside.ravel("F")
    with igzip.open(path, "wb") as file:
        header.write_to(file)
        for _ in range(volumes):
            volume[inside] = 1000 + 20 * rng.standard_normal(inside.sum(), np.float32)
            file.write(volume.tobytes())
    return path
