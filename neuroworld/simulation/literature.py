"""A small simulated literature in Neurosynth's format, whose terms mark the planted parcels."""

from collections.abc import Callable
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from neuroworld.artefacts.manifest import write_manifest
from neuroworld.artefacts.store import atomic
from neuroworld.fmri.schaefer import fslr_labels, fslr_mesh_paths
from neuroworld.settings import Job
from neuroworld.simulation.brain import planted_parcels

PLANTED_TERMS = {
    "video": ("visual", "motion", "scenes"),
    "audio": ("auditory", "sounds", "pitch"),
    "text": ("language", "sentences", "semantic"),
}
# Each marks a patch of cortex, in both hemispheres, that responds to nothing.
OTHER_TERMS = (  # noqa: SIM905
    "anxiety arithmetic attention conflict decision empathy fear finger grasping inhibition "
    "learning memory navigation pain planning reasoning reward risk saccade sleep stress "
    "switching taste touch"
).split()
STUDIES_PER_TERM, PEAKS_ON_TOPIC, PEAKS_ANYWHERE = 40, 10, 3
PATCH_MM, CLEARANCE_MM = 18.0, 10.0
GRID, VOXEL_MM, ORIGIN_MM = (91, 109, 91), 2.0, np.array([-90.0, -126.0, -72.0])


def write_literature(folder: Path, parcels: int) -> dict[str, Path]:
    """Write the four files of a literature, and a volume atlas traced from the fs_LR surface."""
    meshes = (nib.GiftiImage.from_filename(path) for path in fslr_mesh_paths("midthickness"))
    vertices_mm = np.vstack([mesh.agg_data("pointset") for mesh in meshes])
    random = np.random.default_rng(0)
    regions = _regions(vertices_mm, random)
    cortex = np.flatnonzero(fslr_labels(1000))
    topics = np.repeat(list(regions), STUDIES_PER_TERM)
    peaks = [
        [*random.choice(regions[term], PEAKS_ON_TOPIC), *random.choice(cortex, PEAKS_ANYWHERE)]
        for term in topics
    ]
    coordinates = pd.DataFrame(vertices_mm[np.ravel(peaks)].round(), columns=[*"xyz"])
    coordinates.insert(0, "id", np.repeat(range(len(topics)), len(peaks[0])))
    studies = pd.DataFrame({"id": range(len(topics)), "space": "MNI", "title": "Simulated study"})
    uses = topics[:, None] == np.array(list(regions))
    weights = sparse.csc_matrix(uses * random.uniform(0.1, 0.4, uses.shape))

    writers: dict[str, Callable[[Path], object]] = {
        "coordinates.tsv.gz": lambda path: coordinates.to_csv(path, sep="\t", index=False),
        "metadata.tsv.gz": lambda path: studies.to_csv(path, sep="\t", index=False),
        "features.npz": lambda path: sparse.save_npz(path, weights),
        "vocabulary.txt": lambda path: path.write_text("\n".join(regions) + "\n"),
        "atlas.nii.gz": _traced_atlas(vertices_mm, parcels).to_filename,
    }
    for name, write in writers.items():
        with atomic(folder / f"simulated_{name}") as scratch:
            write(scratch)
    return {name.partition(".")[0]: folder / f"simulated_{name}" for name in writers}


def _regions(vertices_mm: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
    """The vertices at which each term's studies report peaks."""
    labels = fslr_labels(1000)
    regions: dict[str, np.ndarray] = {}
    free = labels > 0
    for modality, ids in planted_parcels().items():
        regions |= dict.fromkeys(PLANTED_TERMS[modality], np.flatnonzero(np.isin(labels, ids)))
        free &= KDTree(vertices_mm[np.isin(labels, ids)]).query(vertices_mm)[0] > CLEARANCE_MM
    folded_mm = np.c_[np.abs(vertices_mm[:, 0]), vertices_mm[:, 1:]]
    for term in OTHER_TERMS:
        distances_mm = np.linalg.norm(folded_mm - random.choice(folded_mm[free]), axis=1)
        regions[term] = np.flatnonzero(free & (distances_mm < PATCH_MM))
    return regions


def _traced_atlas(vertices_mm: np.ndarray, parcels: int) -> nib.Nifti1Image:
    volume = np.zeros(GRID, np.int16)
    voxels = np.round((vertices_mm - ORIGIN_MM) / VOXEL_MM).astype(int)
    volume[tuple(voxels.T)] = fslr_labels(parcels)
    return nib.Nifti1Image(volume, nib.affines.from_matvec(VOXEL_MM * np.eye(3), ORIGIN_MM))


def write_sources(parcels: int | None, sources: Path, job: Job) -> None:
    write_manifest(sources, write_literature(sources.parent, parcels or 1000), job.provenance)
