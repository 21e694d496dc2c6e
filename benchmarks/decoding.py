"""Term maps, ROI profiles and spin tests beside NiMARE's and neuromaps' loops, on synthetic data.

`large` is Neurosynth's size. The peers run a sample of terms and parcels, and are extrapolated.
"""

from pathlib import Path
from typing import Literal

import nibabel as nib
import numpy as np
from neuromaps.stats import compare_images
from nimare.utils import get_template
from scipy import sparse
from scipy.spatial import KDTree

from benchmarks.harness import Comparison, Measurement, measure
from neuroworld.fmri.atlas import read_mesh, vertex_labels
from neuroworld.interpretation.neurosynth import V7_STUDIES, Literature
from neuroworld.interpretation.spins import make_spins, spin_test
from neuroworld.interpretation.term_maps import association_z, roi_profiles, study_maps
from tests.interpretation.peers import nimare_profile, nimare_studies, nimare_z

TERMS, PARCELS, PEAKS_PER_STUDY, ATLAS_VOXELS = 506, 1000, 35, 132_032
TERM_SHARE = 0.03  # of studies that use a term


def compare(size: Literal["small", "large"], scratch: Path) -> list[Comparison]:
    studies, spins = (V7_STUDIES, 10_000) if size == "large" else (1000, 1000)
    return [_maps_and_profiles(studies, TERMS), _spins(TERMS, spins)]


def _synthetic(studies: int, terms: int) -> tuple[Literature, nib.Nifti1Image]:
    """Peaks anywhere in the brain, and an atlas of as many voxels as Schaefer's."""
    random = np.random.default_rng(0)
    mask = get_template("mni152_2mm", mask="brain")
    brain = np.argwhere(np.asarray(mask.dataobj))
    outer = brain[np.argsort(-np.linalg.norm(brain - brain.mean(0), axis=1))[:ATLAS_VOXELS]]
    labels = np.zeros(mask.shape, np.int16)
    labels[tuple(outer.T)] = 1 + KDTree(random.choice(outer, PARCELS, False)).query(outer)[1]
    peaks = nib.affines.apply_affine(mask.affine, random.choice(brain, studies * PEAKS_PER_STUDY))
    weights = random.uniform(0.01, 0.3, (studies, terms))
    weights *= random.random(weights.shape) < TERM_SHARE
    names = tuple(f"term{i}" for i in range(terms))
    owners = np.repeat(np.arange(studies), PEAKS_PER_STUDY)
    literature = Literature(peaks, owners, sparse.csc_array(weights), names)
    return literature, nib.Nifti1Image(labels, mask.affine)


def _maps_and_profiles(studies: int, terms: int) -> Comparison:
    literature, atlas = _synthetic(studies, terms)
    weights = literature.weights.toarray()

    def both() -> tuple[np.ndarray, np.ndarray]:
        maps = study_maps(literature, atlas, PARCELS)
        return association_z(maps, weights, 0.001, -np.inf), roi_profiles(maps, weights)

    ours = measure(both)
    # Loading the studies and compiling NiMARE's kernels are left out of its time.
    studyset = nimare_studies(literature)
    nimare_z(nimare_studies(_synthetic(200, 1)[0]), "term0", atlas, 0.001)
    term = measure(lambda: nimare_z(studyset, "term0", atlas, 0.001), scale=terms)
    parcel = measure(lambda: nimare_profile(studyset, atlas, 1), scale=PARCELS)
    z, r = ours.result
    profile = parcel.result[list(literature.terms)]
    error = max(np.abs(z[0] - term.result).max(), np.abs(r[:, 0] - profile).max())
    peer = Measurement(term.seconds + parcel.seconds, max(term.peak_mb, parcel.peak_mb), None)
    stage = f"term maps and profiles, {studies:,} studies, {terms} terms, {PARCELS} parcels"
    peer_name = "NiMARE, from one term and one parcel"
    return Comparison(stage, peer_name, ours, peer, f"within {error:.0e}", error < 1e-5)


def _spins(terms: int, count: int) -> Comparison:
    sphere, labels = read_mesh("sphere")[0], vertex_labels(PARCELS)
    parcels = len(np.unique(labels)) - 1
    random = np.random.default_rng(0)
    values, term_maps = random.random(parcels), random.random((terms, parcels))
    spins = measure(lambda: make_spins(sphere, labels, count, seed=0)[1])
    test = measure(lambda: spin_test(values, term_maps, spins.result))

    def cosine(a: np.ndarray, b: np.ndarray) -> np.floating:
        return np.dot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)

    nulls = values[spins.result].T
    loop = measure(
        lambda: compare_images(values, term_maps[0], cosine, ignore_zero=False, nulls=nulls),
        scale=terms,
    )
    # Both sides pay for the same rotations. With positive maps, neuromaps' two tails are our one.
    ours, peer = (
        Measurement(spins.seconds + m.seconds, max(spins.peak_mb, m.peak_mb), None)
        for m in (test, loop)
    )
    error = abs(test.result["p"][0] - loop.result[1])
    stage = f"{count:,} spins, {terms} terms"
    peer_name = "neuromaps, from one term"
    return Comparison(stage, peer_name, ours, peer, f"p within {error:.0e}", error < 1e-9)
