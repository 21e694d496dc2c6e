"""Pairs of independent smooth maps, on which every finding is a false one."""

import numpy as np
from scipy.spatial.distance import cdist

from neuroworld.fmri.atlas import read_mesh, vertex_labels
from neuroworld.interpretation.spins import make_spins, moran_surrogates, spin_test


def null_p_values(surface, fwhm_mm, pairs, parcels, spins, moran=False):
    """One map is mostly positive, like a gain; the other is thresholded, like a term."""
    labels = vertex_labels(parcels)
    ids, samples = make_spins(read_mesh("sphere")[0], labels, spins, seed=0)
    vertices = read_mesh(surface)[0]
    centres = np.array([vertices[labels == parcel].mean(axis=0) for parcel in ids])
    right = ids > parcels // 2
    kernel = 0.5 ** ((2 * cdist(centres, centres) / fwhm_mm) ** 2) * (right[:, None] == right)
    kernel /= np.linalg.norm(kernel, axis=0)
    fields = np.random.default_rng(0).normal(size=(pairs, 2, len(ids))) @ kernel
    found = []
    for a, b in fields:
        moves = moran_surrogates(a, centres, spins, len(found)) if moran else samples
        found.append(spin_test(1 + a, np.where(b > 0.6, b, 0)[None], moves)["p"][0])
    return np.array(found)
