"""Label images in any format, the label at any place in a volume, and the mesh for maps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation, ornt_transform

from neuroworld.errors import InputError, reading
from neuroworld.fmri.arrays import check_parcel_count, nibabel_image
from neuroworld.fmri.schaefer import FSLR_VERTICES, fslr_labels, fslr_mesh_paths
from neuroworld.fmri.spaces import check_left_then_right

CORTEX = ("CIFTI_STRUCTURE_CORTEX_LEFT", "CIFTI_STRUCTURE_CORTEX_RIGHT")
OBLIQUE_RAD = 1e-3
IMAGE_ENDING = r"\.(nii|img|hdr|mgh|mgz|head|brik|mnc)(\.gz|\.bz2)?$"


class Grid(NamedTuple):
    shape: tuple[int, ...]
    affine: np.ndarray  # from voxel indices to millimetres

    @property
    def oblique(self) -> bool:
        return bool(nib.affines.obliquity(self.affine).max() > OBLIQUE_RAD)

    def nearest(self, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The voxel (N, 3) nearest to each point, and whether it is inside the grid."""
        # The nudge settles exact ties, which grids offset by half a voxel are full of.
        voxels = np.floor(apply_affine(np.linalg.inv(self.affine), points_mm) + 0.5001).astype(int)
        return voxels, ((voxels >= 0) & (voxels < self.shape)).all(axis=1)


class Volume(NamedTuple):
    values: np.ndarray  # 3D
    grid: Grid

    def at(self, points_mm: np.ndarray) -> np.ndarray:
        """The nearest value to each point; 0 outside the image."""
        voxels, inside = self.grid.nearest(points_mm)
        found = np.zeros(len(voxels), self.values.dtype)
        found[inside] = self.values[tuple(voxels[inside].T)]
        return found

    def turned(self, like: np.ndarray) -> "Volume":
        """The same image, stored with its axes pointing as those of an affine do."""
        order = ornt_transform(io_orientation(self.grid.affine), io_orientation(like))
        values = apply_orientation(self.values, order)
        affine = self.grid.affine @ inv_ornt_aff(order, self.grid.shape)
        return Volume(values, Grid(values.shape, affine))

    def on(self, grid: Grid) -> np.ndarray:
        """The nearest value to every voxel of another grid, in Fortran order."""
        values, (shape, affine) = self.turned(grid.affine)
        if shape == grid.shape and np.allclose(affine, grid.affine, atol=1e-3):
            return values.ravel("F")
        plane = np.indices((*grid.shape[:2], 1)).reshape(3, -1, order="F").T
        plane_mm, step_mm = apply_affine(grid.affine, plane), grid.affine[:3, 2]
        return np.concatenate([self.at(plane_mm + k * step_mm) for k in range(grid.shape[2])])


@dataclass(frozen=True)
class Atlas:
    """Parcel ids, with 0 for the background. A CIFTI atlas may have both parts."""

    name: str
    volume: Volume | None = None
    surface: np.ndarray | None = None  # each vertex of the left hemisphere, then of the right
    mesh: tuple[int, ...] = ()  # vertices in each hemisphere; empty if no vertex has a label
    listed: tuple[int, ...] = ()  # ids in the file's own label table, which may have no vertex

    def __post_init__(self) -> None:
        check_parcel_count(self.name, len(self.ids))

    @cached_property
    def ids(self) -> np.ndarray:
        parts = (self.volume.values if self.volume else None, self.surface, np.array(self.listed))
        ids = np.concatenate([np.unique(part[part > 0]) for part in parts if part is not None])
        return np.unique(ids).astype(np.int64)


def read_atlas(files: Sequence[Path]) -> Atlas:
    """One volume or CIFTI file, or .annot or GIFTI labels for one or both hemispheres."""
    path = files[0]
    if len(files) == 2:
        check_left_then_right(*files)
    if len(files) == 2 or path.suffix in (".annot", ".gii"):
        sides = [_read_hemisphere(file) for file in files]
        if len(sides) == 2 and np.intersect1d(sides[0], sides[1]).any():  # each counts from 1
            sides[1] = np.where(sides[1] > 0, sides[1] + sides[0].max(), 0)
        return Atlas(str(path), surface=np.concatenate(sides), mesh=tuple(map(len, sides)))
    with reading(path, "label image"):
        image = load_image(path)
        if isinstance(image, nib.Cifti2Image):
            return _read_cifti(path, image)
    volume = read_volume(path)
    return Atlas(str(path), Volume(_whole(path, volume.values), volume.grid))


def read_volume(path: Path) -> Volume:
    """A 3D image, turned to one orientation so that how it was stored cannot matter."""
    with reading(path, "3D image"):
        image = load_image(path)
        if len(image.shape) < 3 or np.prod(image.shape[3:]) > 1:
            raise InputError(f"{path} has shape {image.shape}. An atlas or mask is one 3D image.")
        grid = grid_of(path, image)
        values = np.asanyarray(image.dataobj).reshape(grid.shape)
    return Volume(values, grid).turned(np.eye(4))


def load_image(path: Path) -> Any:
    """Its header alone."""
    if path.is_dir() or not re.search(IMAGE_ENDING, path.name, re.I):
        raise InputError(
            f"{path} is not in an image format that is read: NIfTI, CIFTI, GIFTI, MGH, Analyze or "
            "AFNI. Convert it to NIfTI, or save parcel series as .npy or .tsv."
        )
    image = nibabel_image(path)
    if image.get_data_dtype().kind not in "fiu":
        raise InputError(f"{path} holds complex or colour values. Give real numbers.")
    return image


def grid_of(path: Path, image: Any) -> Grid:
    """Where the voxels lie, unless the file leaves that to be guessed."""
    if fault := _orientation_fault(path, image):
        raise InputError(
            f"{path} {fault}, so its place in the head would be a guess. Save it as NIfTI with "
            "the right affine as both sform and qform (nibabel's `set_sform`, or `fslorient`)."
        )
    return Grid(tuple(map(int, image.shape[:3])), image.affine)


def _orientation_fault(path: Path, image: Any) -> str | None:
    if not np.isfinite(image.affine).all() or not np.linalg.det(image.affine):
        return "has an affine that cannot be inverted"
    if isinstance(image, nib.Nifti1Pair):
        (sform, s_code), (qform, q_code) = image.get_sform(True), image.get_qform(True)
        if not (s_code and q_code):
            return None if s_code or q_code else "has no orientation (qform and sform codes are 0)"
        s_axes, q_axes = ("".join(map(str, nib.aff2axcodes(form))) for form in (sform, qform))
        if s_axes != q_axes:
            return f"has axes {s_axes} by its sform but {q_axes} by its qform"
        # Forms into different spaces differ by a registration, and code 2 names no one space.
        apart_mm = np.linalg.norm((sform - qform) @ [*np.divide(image.shape[:3], 2), 1])
        if s_code == q_code != 2 and apart_mm > nib.affines.voxel_sizes(sform).max():
            return f"has a qform and an sform that name one space but lie {apart_mm:.0f} mm apart"
    elif isinstance(image, nib.AnalyzeImage) and not path.with_suffix(".mat").exists():
        return "is in the Analyze format, which does not record left and right"
    elif isinstance(image, nib.MGHImage):
        with nib.openers.ImageOpener(str(path)) as file:  # nibabel overwrites this flag
            return None if any(file.read(30)[28:]) else "has no orientation (goodRASFlag is 0)"
    return None


def cifti_points(brain: Any) -> tuple[tuple[int, int], np.ndarray]:
    """The mesh of a CIFTI axis, and each grayordinate's place in it, or -1 outside the cortex."""
    sizes = [brain.nvertices.get(name) for name in CORTEX]
    left, right = sizes[0] or sizes[1] or 0, sizes[1] or sizes[0] or 0
    sides = [brain.name == name for name in CORTEX]
    return (left, right), np.select(sides, [brain.vertex, brain.vertex + left], -1)


def _read_cifti(path: Path, image: Any) -> Atlas:
    if image.shape[0] != 1:
        raise InputError(f"{path} holds {image.shape[0]} maps. Give a file with one label map.")
    maps, brain = image.header.get_axis(0), image.header.get_axis(1)
    labels = _whole(path, np.asanyarray(image.dataobj)[0])
    mesh, vertices = cifti_points(brain)
    surface = np.zeros(sum(mesh), labels.dtype)
    surface[vertices[vertices >= 0]] = labels[vertices >= 0]
    volume = None
    if brain.volume_mask.any():
        values = np.zeros(brain.volume_shape, labels.dtype)
        values[tuple(brain.voxel[brain.volume_mask].T)] = labels[brain.volume_mask]
        volume = Volume(values, Grid(values.shape, brain.affine))
    listed = tuple(maps.label[0]) if isinstance(maps, nib.cifti2.LabelAxis) else ()
    return Atlas(str(path), volume, surface, mesh if surface.any() else (), listed)


def _read_hemisphere(path: Path) -> np.ndarray:
    with reading(path, "surface label file"):
        if path.suffix == ".annot":
            return _whole(path, nib.freesurfer.read_annot(path)[0])
        return _whole(path, nib.GiftiImage.from_filename(path).darrays[0].data)


def _whole(path: Path, values: np.ndarray) -> np.ndarray:
    """Ids as integers; NaN and negative numbers are background."""
    labelled = values > 0
    ids = np.zeros(values.shape, np.int32)
    ids[labelled] = np.rint(values[labelled])
    # Scaled integers miss whole numbers slightly; an interpolated image misses by far more.
    if not labelled.any() or np.abs(values[labelled] - ids[labelled]).max() > 0.05:
        raise InputError(
            f"{path} does not hold whole-number labels. Give an image of parcel ids; if you "
            "resampled it, use nearest-neighbour interpolation."
        )
    return ids


def read_mesh(kind: Literal["midthickness", "sphere"]) -> tuple[np.ndarray, np.ndarray]:
    """Vertices (2, V, 3) in millimetres, and faces (2, F, 3)."""
    meshes = [nib.GiftiImage.from_filename(path) for path in fslr_mesh_paths(kind)]
    vertices, faces = zip(*(m.agg_data(("pointset", "triangle")) for m in meshes), strict=True)
    return np.array(vertices, float), np.array(faces)


def schaefer_atlas(size: int) -> Atlas:
    """One of `FSLR_SIZES`, on fs_LR."""
    return Atlas(f"schaefer{size}", None, fslr_labels(size), (FSLR_VERTICES, FSLR_VERTICES))


def vertex_labels(parcels: int) -> np.ndarray:
    """(2, V) Schaefer ids; 0 is the medial wall."""
    return fslr_labels(parcels).reshape(2, -1)
