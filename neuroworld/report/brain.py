"""Any atlas as flat views, in which each pixel holds a parcel id: the cortex, and axial slices."""

from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine
from PIL import Image, ImageDraw
from scipy import sparse

from neuroworld.artefacts.tsv import read_tsv
from neuroworld.fmri import geometry
from neuroworld.fmri.atlas import Atlas, read_volume, schaefer_atlas
from neuroworld.fmri.schaefer import FSLR_VERTICES, wheel_file

SMOOTHING_STEPS = 200  # for fs_LR 32k; other meshes take steps in proportion to their vertices
AMBIENT = 0.62  # brightness of the surface where it turns away
MIN_PROJECTED = 0.25  # the share of the cortex that a volume must cover to be drawn on it
SLICES, SLICE_PX = 6, 360
TEMPLATE = "datasets/data/mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz"  # nilearn's MNI152


class View(NamedTuple):
    title: str
    ids: np.ndarray  # (height, width), with 0 for no parcel; no two parcels are blended
    light: np.ndarray  # the brightness of each pixel, and 0 outside the brain


class Brain:
    """A volume in MNI space is also projected onto fs_LR, and its slices get the template."""

    def __init__(self, atlas: Atlas, in_mni: bool = False, mesh: Sequence[Path] = ()) -> None:
        self.atlas, self.in_mni, self.mesh = atlas, in_mni, mesh
        self.view = cache(self._view)

    @cached_property
    def surface(self) -> geometry.Surface | None:
        """Inflated; None if the atlas has no mesh to be drawn on."""
        atlas = self.atlas
        if self.mesh:
            folded = geometry.own_surface(atlas, self.mesh)
        elif atlas.volume and self.in_mni and not atlas.mesh:
            folded = geometry.projected(atlas.volume)
            if np.mean(np.array(folded.labels) > 0) < MIN_PROJECTED:
                return None
        elif standard := geometry.standard_surface(atlas):
            folded = standard
        else:
            return None
        return folded._replace(vertices=list(map(_inflated, folded.vertices, folded.faces)))

    def _view(self, hemisphere: int, view: str, width_px: int) -> View:
        """The `lateral` or `medial` view of the left (0) or right (1) hemisphere."""
        assert self.surface
        everything = np.concatenate(self.surface.vertices)[:, 1:]
        centre, size = (everything.max(0) + everything.min(0)) / 2, np.ptp(everything, axis=0) + 4
        vertices, faces, labels = (both[hemisphere] for both in self.surface)
        eye_x = -1 if (hemisphere == 0) == (view == "lateral") else 1
        facing = eye_x * _normals(vertices, faces)[:, 0]
        places = ((vertices[:, 1:] - centre) * [eye_x, -1] + size / 2) * width_px / size[0]
        faces = faces[(facing[faces] > 0).any(axis=1)]
        faces = faces[np.argsort(eye_x * vertices[faces, 0].mean(axis=1))]  # the nearest is last
        image = Image.new("I", (width_px, round(width_px * size[1] / size[0])), -1)
        draw = ImageDraw.Draw(image)
        for index, corners in enumerate(places[faces].reshape(-1, 6).tolist()):
            draw.polygon(corners, index)
        face = np.asarray(image)
        ids = np.append(np.median(labels[faces], axis=1).astype(int), 0)
        light = AMBIENT + (1 - AMBIENT) * facing[faces].mean(axis=1).clip(0, 1) ** 0.8
        title = f"{('Left', 'Right')[hemisphere]} {view}"
        return View(title, ids[face], np.append(light, 0)[face])

    @cached_property
    def slices(self) -> list[View]:
        """Left is on the left. None for an atlas without voxels."""
        if not (volume := self.atlas.volume):
            return []
        voxels = np.argwhere(volume.values)
        points_mm = apply_affine(volume.grid.affine, voxels)
        margin_mm = np.abs(volume.grid.affine[:2, :3]).sum(axis=1)
        low, high = points_mm[:, :2].min(0) - margin_mm, points_mm[:, :2].max(0) + margin_mm
        if template := read_volume(wheel_file("nilearn", TEMPLATE)) if self.in_mni else None:
            low, high = np.minimum(low, (-74, -108)), np.maximum(high, (74, 76))
        step_mm = (high - low).max() / SLICE_PX
        y, x = np.mgrid[high[1] : low[1] : -step_mm, low[0] : high[0] : step_mm]
        views = []
        for z_mm in self._levels_mm(points_mm[:, 2], volume.values[tuple(voxels.T)]):
            plane_mm = np.column_stack([x.ravel(), y.ravel(), np.full(x.size, z_mm)])
            ids = volume.at(plane_mm).reshape(x.shape)
            tissue = template.at(plane_mm) / template.values.max() if template else 0 * x
            light = np.where(tissue > 0, 1.05 + 0.5 * tissue, 0).reshape(x.shape)
            title = f"z = {round(z_mm)}".replace("-", "−")
            views.append(View(title, ids, np.where(ids > 0, 0.95, light)))
        return views

    def _levels_mm(self, z_mm: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """In each band of height, the cut through most parcels, above all those off the cortex."""
        levels_mm, level = np.unique(z_mm.round(), return_inverse=True)
        parcels, parcel = np.unique(ids, return_inverse=True)
        areas = sparse.coo_array((np.ones(len(ids)), (level, parcel))).toarray()
        on_cortex = np.isin(parcels, np.concatenate(self.surface.labels) if self.surface else [])
        worth = pd.Series(areas / areas.max(axis=0) @ np.where(on_cortex, 0.02, 1), levels_mm)
        return worth.groupby(np.arange(len(worth)) * SLICES // len(worth)).idxmax().to_numpy()


def read_brain(atlas: Path, parcels: Path, in_mni: bool, mesh: Sequence[str]) -> Brain:
    """From a study's atlas manifest and parcels.tsv. With no atlas, it has no view."""
    atlases = geometry.study_atlases(atlas, read_tsv(parcels)) or [Atlas("none", listed=(1,))]
    return Brain(atlases[0], in_mni, list(map(Path, mesh)))


@cache
def schaefer_brain(size: int) -> Brain:
    return Brain(schaefer_atlas(size))


def _inflated(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    edges = (faces.ravel(), np.roll(faces, 1, axis=1).ravel())
    neighbours = sparse.csr_array((np.ones(faces.size), edges), shape=(len(vertices),) * 2)
    degree = np.maximum(neighbours.sum(axis=1), 1)[:, None]
    for _ in range(SMOOTHING_STEPS * len(vertices) // FSLR_VERTICES):
        vertices = neighbours @ vertices / degree
    return vertices


def _normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(V, 3) of unit length, pointing outwards whichever way the triangles wind."""
    a, b, c = vertices[faces.T]
    normals = np.zeros_like(vertices)
    np.add.at(normals, faces, np.cross(b - a, c - a)[:, None])
    outward = np.sign(np.sum(normals * (vertices - vertices.mean(axis=0))))
    return outward * normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
