"""Association maps and ROI profiles of every term and parcel at once, by sparse products.

They equal NiMARE's `MKDAChi2` and `ROIAssociationDecoder`, which take one term or parcel a fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.affines import apply_affine, voxel_sizes
from nibabel.spatialimages import SpatialImage
from nilearn.image import resample_to_img
from nimare.utils import get_template
from scipy import sparse
from tqdm import tqdm

from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.fmri.geometry import label_image, study_atlases
from neuroworld.interpretation.neurosynth import Literature, read_literature
from neuroworld.interpretation.terms import choose_terms, read_term_table

RADIUS_MM = 10.0
TERM_BLOCK = 32  # terms whose voxel maps are held at once


@dataclass(frozen=True)
class StudyMaps:
    """Where each of S studies reports activity, in the V voxels of P parcels."""

    active: sparse.csr_array  # (S, V) ones within RADIUS_MM of a peak
    members: sparse.csr_array  # (V, P) ones

    def parcel_means(self, voxels: np.ndarray | sparse.csr_array) -> np.ndarray:
        """(n, V) to (n, P), with NaN for a parcel that has no voxel."""
        sums = voxels @ self.members
        sizes = self.members.sum(axis=0)
        dense = sums.toarray() if sparse.issparse(sums) else sums
        return dense / np.where(sizes > 0, sizes, np.nan)


def study_maps(literature: Literature, atlas: SpatialImage, parcels: int) -> StudyMaps:
    """The MKDA map of every study, within NiMARE's brain mask and an atlas labelled 1 to P."""
    mask = get_template("mni152_2mm", mask="brain")
    # By affine, not by index: FSL's atlases have the mask's shape but are its mirror image.
    on_grid = resample_to_img(atlas, mask, interpolation="nearest")
    labels = np.asarray(on_grid.dataobj).astype(np.int32) * (np.asarray(mask.dataobj) > 0)
    radius = round(RADIUS_MM / voxel_sizes(mask.affine)[0])
    labels = np.pad(labels, 2 * radius)  # room for the sphere of any peak that reaches the grid
    voxels = np.flatnonzero(labels)
    column = np.full(labels.size, len(voxels), np.int32)  # one spare column for all the rest
    column[voxels] = np.arange(len(voxels))

    strides = np.array([labels.shape[1] * labels.shape[2], labels.shape[2], 1])
    cube = np.indices([2 * radius + 1] * 3).reshape(3, -1).T - radius
    sphere = cube[(cube**2).sum(axis=1) <= radius**2] @ strides
    peaks = np.round(apply_affine(np.linalg.inv(mask.affine), literature.peaks_mm)) + 2 * radius
    near = ((peaks >= radius) & (peaks < np.array(labels.shape) - radius)).all(axis=1)
    order = np.flatnonzero(near)[np.argsort(literature.peak_study[near])]
    counts = np.bincount(literature.peak_study[order], minlength=literature.weights.shape[0])
    by_study = np.split(peaks[order].astype(int) @ strides, np.cumsum(counts)[:-1])

    rows = []
    for centres in tqdm(by_study, desc="study maps", disable=None):
        covered = np.zeros(len(voxels) + 1, bool)
        covered[column[centres[:, None] + sphere]] = True
        rows.append(np.flatnonzero(covered[:-1]).astype(np.int32))
    return StudyMaps(
        active=_ones(np.concatenate(rows), [len(row) for row in rows], len(voxels)),
        members=_ones(labels.flat[voxels] - 1, [1] * len(voxels), parcels),
    )


def _ones(columns: np.ndarray, row_lengths: list[int], width: int) -> sparse.csr_array:
    """All in 32 bits: a product would otherwise copy its 100 million entries to a wider type."""
    starts = np.cumsum([0, *row_lengths], dtype=np.int32)
    ones = np.ones(len(columns), np.int32)
    return sparse.csr_array((ones, columns, starts), shape=(len(row_lengths), width))


def association_z(
    maps: StudyMaps, weights: np.ndarray, min_weight: float, min_z: float
) -> np.ndarray:
    """Parcel means of each term's voxelwise z, zeroed unless above `min_z`: (S, T) to (T, P).

    z is the signed root of the chi-square of studies using the term against studies active.
    """
    studies = len(weights)
    active = (sparse.csr_array(np.ones((1, studies), np.int32)) @ maps.active).toarray() * 1.0
    blocks = []
    for first in tqdm(range(0, weights.shape[1], TERM_BLOCK), desc="term maps", disable=None):
        uses = (weights[:, first : first + TERM_BLOCK] >= min_weight).T
        using = uses.sum(axis=1, keepdims=True, dtype=float)
        both = (sparse.csr_array(uses, dtype=np.int32) @ maps.active).toarray().astype(float)
        spread = np.sqrt(active * (studies - active) * (using * (studies - using) / studies))
        z = (both * studies - active * using) / np.where(spread > 0, spread, np.inf)
        blocks.append(maps.parcel_means(np.where(z > min_z, z, 0.0)))
    return np.concatenate(blocks)


def roi_profiles(maps: StudyMaps, weights: np.ndarray) -> np.ndarray:
    """Correlation across studies of a term's weight and a parcel's active share: (T, P)."""
    return _unit_columns(weights).T @ _unit_columns(maps.parcel_means(maps.active))


def _unit_columns(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=0)
    norms = np.linalg.norm(centred, axis=0)
    return centred / np.where(norms > 0, norms, np.nan)


def write_term_tables(
    parcels: int | None,
    sources: list[Path],
    min_weight: float,
    min_z: float,
    outputs: dict[str, Path],
    table: Path | None = None,
    terms: Path | None = None,
    own_atlas: Sequence[Path] = (),
) -> None:
    """Every term's association map and ROI profiles, from a literature or the user's `table`.

    They are for that many `parcels` of Schaefer's, or else for a study's `own_atlas`: its manifest
    and its parcels.tsv.
    """
    ids = list(range(1, parcels + 1) if parcels else read_tsv(own_atlas[1])["id"])
    if table:
        maps = profiles = read_term_table(table, ids)
    else:
        files = read_manifests(sources)
        literature, listed = read_literature(files), terms or files.get("terms")
        columns = choose_terms(listed, literature.terms) if listed else slice(None)
        names = pd.Index(literature.terms, name="term")[columns]
        weights = literature.weights[:, columns].toarray()
        if parcels:
            atlas = nib.Nifti1Image.from_filename(files["atlas"])
        else:
            image = label_image(study_atlases(own_atlas[0], read_tsv(own_atlas[1]))[0])
            places = pd.Index(ids).get_indexer(np.ravel(image.dataobj)).reshape(image.shape)
            atlas = nib.Nifti1Image(places.astype(np.int32) + 1, image.affine)
        studies = study_maps(literature, atlas, len(ids))
        maps = pd.DataFrame(association_z(studies, weights, min_weight, min_z), names, ids)
        profiles = pd.DataFrame(roi_profiles(studies, weights), names, ids)
    write_tsv(outputs["maps"], maps.reset_index())
    write_tsv(outputs["profiles"], profiles.reset_index())
