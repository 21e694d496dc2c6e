"""An inflated cortex, on which the parcels inside sulci can be seen."""

from functools import cache

import numpy as np
from scipy import sparse

from neuroworld.interpretation.mesh import read_mesh

SMOOTHING_STEPS = 200


@cache
def inflated() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vertices (2, V, 3), their outward unit normals (2, V, 3), and faces (2, F, 3)."""
    vertices, faces = read_mesh("midthickness")
    normals = np.zeros_like(vertices)
    for points, outward, triangles in zip(vertices, normals, faces, strict=True):
        edges = (triangles.ravel(), np.roll(triangles, 1, axis=1).ravel())
        neighbours = sparse.csr_array((np.ones(triangles.size), edges))
        degree = neighbours.sum(axis=1)[:, None]
        for _ in range(SMOOTHING_STEPS):
            points[:] = neighbours @ points / degree
        a, b, c = points[triangles.T]
        np.add.at(outward, triangles, np.cross(b - a, c - a)[:, None])
    return vertices, normals / np.linalg.norm(normals, axis=-1, keepdims=True), faces
