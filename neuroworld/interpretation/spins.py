"""Tests of one parcel map against every term map, by spins or by Moran surrogates."""

import logging
import math
from collections.abc import Iterable

import numpy as np
import pandas as pd
from neuromaps.nulls.spins import gen_spinsamples
from scipy.spatial.distance import cdist
from scipy.stats import false_discovery_control

log = logging.getLogger("neuroworld")

MIN_SPINS = 1000
SPIN_BLOCK = 2000  # spins whose maps are held at once
ROUNDING = 1e-12  # a null that equals the observed value counts against it
NEIGHBOUR_MM, MIRROR_WEIGHT = 20.0, 0.5


def make_spins(
    sphere: Iterable[np.ndarray], labels: Iterable[np.ndarray], spins: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The P parcel ids on the surface, and (spins, P) positions of the parcel that each becomes.

    `sphere` is (2, V, 3) and `labels` (2, V), left first. Label 0, the medial wall, is no parcel.
    """
    ids, hemispheres, centroids = [], [], []
    for hemisphere, (points, names) in enumerate(zip(sphere, labels, strict=True)):
        for parcel in np.unique(names[names > 0]):
            members = points[names == parcel]
            ids.append(parcel)
            hemispheres.append(hemisphere)
            centroids.append(
                members[np.linalg.norm(members - members.mean(axis=0), axis=1).argmin()]
            )
    # The search for repeated spins takes quadratic time, and random rotations may repeat.
    samples = gen_spinsamples(centroids, hemispheres, spins, check_duplicates=False, seed=seed)
    return np.array(ids), samples.T


def moran_surrogates(
    values: np.ndarray, centroids_mm: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """(count, P) positions, like those of spins, that move `values` and keep them as smooth.

    The map's Moran eigenvector coefficients get random signs (Wagner and Dray, 2015), and its
    values are dealt out in the order of the result. Parcels near each other's mirror image are
    neighbours too, so that a bilateral map stays bilateral.
    """
    near, mirrored = (
        np.exp(-cdist(centroids_mm, centroids_mm * [side, 1, 1]) / NEIGHBOUR_MM) for side in (1, -1)
    )
    weights = near + MIRROR_WEIGHT * mirrored
    weights -= weights.mean(0)
    axes = np.linalg.eigh(weights - weights.mean(1, keepdims=True))[1]
    signs = np.random.default_rng(seed).choice([-1, 1], (count, len(values)))
    surrogates = signs * ((values - values.mean()) @ axes) @ axes.T
    return values.argsort()[surrogates.argsort(1).argsort(1)]


def count_spins(asked: int | None, terms: int, fdr: float) -> int:
    """By default so many that the smallest p, 1 / (spins + 1), passes on its own."""
    enough = math.ceil(terms / fdr)
    if asked and fewest_passing(asked, terms, fdr) > 1:
        log.warning(
            "With %d spins, no fewer than %d of %d terms can pass. Set decoding.spins to %d.",
            *(asked, fewest_passing(asked, terms, fdr), terms, enough),
        )
    return asked or max(enough, MIN_SPINS)


def fewest_passing(spins: int, terms: int, fdr: float) -> int:
    """Benjamini-Hochberg passes either no term or at least this many."""
    return math.ceil(terms / fdr / (spins + 1))


def term_tests(
    gains: np.ndarray, passed: np.ndarray, term_maps: np.ndarray, spins: np.ndarray
) -> pd.DataFrame:
    """A term must match the whole map, as in the paper, and also the parcels that pass alone.

    Noise is shared within networks, as term maps are, so a map with no gain in it can match.
    """
    whole = spin_test(gains, term_maps, spins)
    passing = spin_test(gains * passed, term_maps, spins)
    p = np.maximum(whole["p"], passing["p"]).where(passing["cosine"] > 0, 1)
    decided = {"value": passing["cosine"], "p": p, "q": false_discovery_control(p)}
    return pd.DataFrame(decided).join(whole.add_suffix("_spin"))


def spin_test(values: np.ndarray, term_maps: np.ndarray, spins: np.ndarray) -> pd.DataFrame:
    """The cosine of (P,) `values` with (T, P) maps, its upper-tail p and Benjamini-Hochberg q.

    `values` is the map that is spun. NaN marks a missing parcel; zero is a value.
    """
    observed = _cosines(values[None], term_maps)
    as_large = np.zeros(len(term_maps))
    for first in range(0, len(spins), SPIN_BLOCK):
        nulls = _cosines(values[spins[first : first + SPIN_BLOCK]], term_maps)
        as_large += (nulls >= observed - ROUNDING).sum(axis=0)
    p = (1 + as_large) / (1 + len(spins))
    return pd.DataFrame({"cosine": observed[0], "p": p, "q": false_discovery_control(p)})


def _cosines(maps: np.ndarray, term_maps: np.ndarray) -> np.ndarray:
    """(n, T), each over the parcels that both maps have, so the mask turns with every spin."""
    a, b = np.nan_to_num(maps), np.nan_to_num(term_maps).T
    norms = np.sqrt((a**2 @ np.isfinite(term_maps).T) * (np.isfinite(maps) @ b**2))
    return a @ b / np.where(norms > 0, norms, np.inf)
