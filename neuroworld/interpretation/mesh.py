"""The fs_LR surface as arrays, with the two hemispheres on the first axis."""

from typing import Literal

import numpy as np
from nibabel.gifti import GiftiImage

from neuroworld.fmri.surface import fslr_labels, fslr_mesh_paths


def read_mesh(kind: Literal["midthickness", "sphere"]) -> tuple[np.ndarray, np.ndarray]:
    """Vertices (2, V, 3) in millimetres, and faces (2, F, 3)."""
    meshes = [GiftiImage.from_filename(path) for path in fslr_mesh_paths(kind)]
    vertices, faces = zip(*(m.agg_data(("pointset", "triangle")) for m in meshes), strict=True)
    return np.array(vertices, float), np.array(faces)


def vertex_labels(parcels: int) -> np.ndarray:
    """(2, V) Schaefer ids; 0 is the medial wall."""
    return fslr_labels(parcels).reshape(2, -1)
