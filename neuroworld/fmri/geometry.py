"""Where a study's parcels lie: its atlas as a labelled mesh, a label image, or centroids."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial import KDTree

from neuroworld.artefacts.manifest import read_manifests
from neuroworld.errors import InputError, reading
from neuroworld.fmri.atlas import Atlas, Grid, Volume, read_atlas, read_mesh, schaefer_atlas
from neuroworld.fmri.schaefer import FSLR_VERTICES, fslr_cortex, wheel_file
from neuroworld.fmri.settings import SCHAEFER
from neuroworld.fmri.spaces import DENSE_VERTICES, MESHES, sides_in_name

MNI_GRID = Grid((91, 109, 91), from_matvec(2 * np.eye(3), [-90, -126, -72]))
REACH_MM = 3.0  # from the middle of the cortex to a voxel that belongs to it


class Surface(NamedTuple):
    """Each field holds the left hemisphere's array and the right's."""

    vertices: Sequence[np.ndarray]  # (V, 3) in millimetres
    faces: Sequence[np.ndarray]  # (F, 3)
    labels: Sequence[np.ndarray]  # (V,) parcel ids, with 0 for none


def study_atlases(atlas: Path, parcels: pd.DataFrame) -> list[Atlas]:
    """A study's atlas in every space at hand, from its manifest. The first is the one to draw."""
    by_space: dict[str, list[Path]] = {}
    for key, file in read_manifests([atlas]).items():
        by_space.setdefault(key.partition("/")[0], []).append(file)
    size = SCHAEFER.get(parcels["atlas"].iloc[0])
    return [*([schaefer_atlas(size)] if size else []), *map(read_atlas, by_space.values())]


def hemisphere_labels(atlas: Atlas) -> list[np.ndarray]:
    """Left and right. An atlas of one hemisphere must say which in its file name."""
    if atlas.surface is None or not atlas.mesh:
        return []
    if len(atlas.mesh) == 2:
        return np.split(atlas.surface, atlas.mesh[:1])
    sides = sides_in_name(Path(atlas.name))
    return [atlas.surface * (sides[0] == side) for side in "lr"] if sides else []


def standard_surface(
    atlas: Atlas, kind: Literal["midthickness", "sphere"] = "midthickness"
) -> Surface | None:
    """The atlas on fs_LR 32k or fsaverage5; None if it is on no mesh that is known by its size."""
    labels = hemisphere_labels(atlas)
    sizes = set(atlas.mesh) if labels else set()
    if sizes == {FSLR_VERTICES}:
        vertices, faces = read_mesh(kind)
        return Surface(list(vertices), list(faces), labels)
    if sizes not in ({MESHES["fsaverage5"]}, {MESHES["fsaverage6"]}, {DENSE_VERTICES}):
        return None
    # The finer fsaverage meshes begin with the vertices of fsaverage5.
    surface = Surface(*_fsaverage5(kind), [side[: MESHES["fsaverage5"]] for side in labels])
    corners = np.concatenate([side[surface.faces[0]] for side in surface.labels if side.any()])
    scattered = (corners[:, 0] != corners[:, 1]).sum() > 0.7 * corners[:, :2].any(axis=1).sum()
    return None if sizes == {DENSE_VERTICES} and scattered else surface


def _fsaverage5(kind: str) -> tuple[list[np.ndarray], list[np.ndarray]]:
    def read(name: str, side: str, part: str) -> np.ndarray:
        path = wheel_file("nilearn", f"datasets/data/fsaverage5/{name}_{side}.gii.gz")
        return nib.GiftiImage.from_filename(path).agg_data(part)

    names, sides = ("sphere",) if kind == "sphere" else ("white", "pial"), ("left", "right")
    vertices = [np.mean([read(n, s, "pointset") for n in names], 0, float) for s in sides]
    return vertices, [read(names[0], side, "triangle") for side in sides]


def own_surface(atlas: Atlas, files: Sequence[Path]) -> Surface:
    """The atlas on the user's left and right GIFTI or FreeSurfer surfaces."""
    vertices, faces = [], []
    for path in files:
        with reading(path, "surface"):
            if path.suffix == ".gii":
                mesh = nib.GiftiImage.from_filename(path).agg_data(("pointset", "triangle"))
            else:
                mesh = nib.freesurfer.read_geometry(path)
        vertices.append(np.array(mesh[0], float))
        faces.append(np.array(mesh[1], int))
    labels, sizes = hemisphere_labels(atlas), [len(side) for side in vertices]
    if [len(side) for side in labels] != sizes:
        raise InputError(
            f"{files[0]} and {files[1]} have {sizes[0]} + {sizes[1]} vertices, but the atlas "
            f"{atlas.name} has {' + '.join(map(str, atlas.mesh)) or 'none'}. Give the surfaces "
            "that it was drawn on as `parcellation.mesh`."
        )
    return Surface(vertices, faces, labels)


def projected(volume: Volume) -> Surface:
    """A label image in MNI space on fs_LR: each vertex takes the nearest label within reach."""
    vertices, faces = read_mesh("midthickness")
    labels = np.zeros(2 * FSLR_VERTICES, int)
    points_mm, ids = _labelled_voxels(volume)
    labels[fslr_cortex()] = _nearest(points_mm, ids, vertices.reshape(-1, 3)[fslr_cortex()])
    return Surface(list(vertices), list(faces), np.split(labels, 2))


def label_image(atlas: Atlas) -> nib.Nifti1Image:
    """The atlas as voxels. Labels on a standard mesh are traced into a 2 mm grid in MNI space."""
    if atlas.volume and not atlas.mesh:
        return nib.Nifti1Image(atlas.volume.values, atlas.volume.grid.affine)
    voxels_mm = apply_affine(MNI_GRID.affine, np.indices(MNI_GRID.shape).reshape(3, -1).T)
    ids = _nearest(*_labelled_vertices(atlas), voxels_mm)
    if atlas.volume:
        below = atlas.volume.at(voxels_mm)
        ids = np.where(below > 0, below, ids)
    return nib.Nifti1Image(ids.reshape(MNI_GRID.shape).astype(np.int32), MNI_GRID.affine)


def centroids_mm(atlas: Atlas) -> pd.DataFrame:
    """The mean `x`, `y` and `z` by `id`, for each parcel that has a voxel or a vertex."""
    parts = [_labelled_voxels(atlas.volume)] if atlas.volume else []
    parts += [_labelled_vertices(atlas)] if atlas.mesh else []
    points_mm, ids = map(np.concatenate, zip(*parts, strict=True))
    points = pd.DataFrame(points_mm, pd.Index(ids, name="id"), [*"xyz"])
    return points[ids > 0].groupby("id").mean()


def _labelled_voxels(volume: Volume) -> tuple[np.ndarray, np.ndarray]:
    voxels = np.argwhere(volume.values)
    return apply_affine(volume.grid.affine, voxels), volume.values[tuple(voxels.T)]


def _labelled_vertices(atlas: Atlas) -> tuple[np.ndarray, np.ndarray]:
    """With the unlabelled vertices, so that no label spreads into the medial wall."""
    if not (surface := standard_surface(atlas)):
        raise InputError(
            f"{atlas.name} is on neither fs_LR 32k nor fsaverage, so its place in MNI space is "
            "not known. Resample it to one of those, or set `decoding.enabled` to false."
        )
    return np.concatenate(surface.vertices), np.concatenate(surface.labels)


def _nearest(known_mm: np.ndarray, ids: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
    """The id of the known point nearest to each point; 0 where none is within reach."""
    tree = KDTree(known_mm, balanced_tree=False)
    return np.append(ids, 0)[tree.query(points_mm, distance_upper_bound=REACH_MM)[1]]
