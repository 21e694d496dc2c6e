"""Each map as CIFTI, GIFTI or NIfTI, for Connectome Workbench and FSLeyes."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.cifti2 import BrainModelAxis, ScalarAxis
from nibabel.gifti import GiftiDataArray, GiftiMetaData

from neuroworld.artefacts.manifest import write_manifest
from neuroworld.artefacts.store import atomic, slug
from neuroworld.artefacts.tsv import read_tsv
from neuroworld.fmri.atlas import CORTEX, Atlas
from neuroworld.fmri.geometry import hemisphere_labels, study_atlases
from neuroworld.fmri.schaefer import FSLR_VERTICES
from neuroworld.settings import Job


def images(atlas: Atlas, values: pd.Series, name: str, background: float) -> dict[str, Any]:
    """By file ending: `values`, indexed by id, in the atlas's own space. No data is NaN."""

    def painted(labels: np.ndarray) -> np.ndarray:
        by_row = np.append(values.to_numpy(np.float32), np.float32("nan"))
        found = np.full(labels.shape, background, np.float32)
        found[labels > 0] = by_row[values.index.get_indexer(labels[labels > 0])]
        return found

    volume, sides = atlas.volume, hemisphere_labels(atlas)
    if volume and atlas.surface is None:
        nifti = nib.Nifti1Image(painted(volume.values), volume.grid.affine)
        nifti.header.set_xyzt_units("mm")
        return {".nii.gz": nifti}
    if not (volume or atlas.mesh == (FSLR_VERTICES, FSLR_VERTICES)):
        return {
            f".{side[0]}.func.gii": nib.GiftiImage(
                meta=GiftiMetaData(AnatomicalStructurePrimary=f"Cortex{side}"),
                darrays=[GiftiDataArray(painted(labels), meta=GiftiMetaData(Name=name))],
            )
            for labels, side in zip(sides, ("Left", "Right"), strict=False)
        }
    named = zip(sides, CORTEX, strict=False)
    parts = [(BrainModelAxis.from_mask(ids > 0, side), ids) for ids, side in named if ids.any()]
    if volume:
        voxels = BrainModelAxis.from_mask(volume.values > 0, "other", volume.grid.affine)
        parts.append((voxels, volume.values))
    brain = sum((axis for axis, _ in parts[1:]), parts[0][0])
    row = painted(np.concatenate([ids[ids > 0] for _, ids in parts]))
    cifti = nib.Cifti2Image(row[None], (ScalarAxis([name]), brain))
    cifti.nifti_header.set_intent("ConnDenseScalar")
    return {".dscalar.nii": cifti}


def write_maps(
    tests: Path, atlas: Path, parcels: Path, split: str, manifest: Path, job: Job
) -> None:
    """The value and the q of each contrast, in each format that the study's atlas is at hand in."""
    table, files = read_tsv(tests), {}
    atlases = study_atlases(atlas, read_tsv(parcels))
    for contrast, rows in table[table["split"] == split].set_index("parcel").groupby("contrast"):
        stem = contrast if contrast.isidentifier() else slug(contrast)
        # Outside the atlas a q is 1, so that no threshold lets the background pass.
        for name, column, background in ((stem, "value", 0), (f"{stem}_q", "q", 1)):
            title = f"{name}: {rows['model'].iloc[0]}, {split} split, {rows['data'].iloc[0]} data"
            made = (images(each, rows[column], title, background) for each in reversed(atlases))
            for ending, image in {k: v for found in made for k, v in found.items()}.items():
                files[name + ending] = manifest.with_name(name + ending)
                with atomic(files[name + ending]) as scratch:
                    image.to_filename(scratch)
    write_manifest(manifest, files, job.provenance)
