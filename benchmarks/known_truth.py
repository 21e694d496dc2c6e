"""Studies whose truth is known, forecast by a small ridge and scored by the package's own code.

The forecaster is `arx` in a few lines, so that thousands of studies can be fitted afresh.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from neuroworld.artefacts.parts import Scored
from neuroworld.artefacts.samples import Samples, Segment, StudyInfo
from neuroworld.evaluation import protocol
from neuroworld.evaluation.contrasts import Comparison, comparisons
from neuroworld.evaluation.parcel_tests import parcel_tables
from neuroworld.evaluation.tally import tally
from neuroworld.evaluation.targets import Targets
from neuroworld.simulation.brain import hemodynamic_response

HORIZON, FOLDS, GAP_S, NETWORKS, FEATURES = 20, 5, 30.0, 7, 8
MODEL = "neuroworld"  # any name of a model that sees the stimulus


@dataclass(frozen=True)
class Design:
    subjects: int
    movies: int  # in `test`
    volumes: int  # of each
    cv: bool = False
    parcels: int = 7
    tr_s: float = 1.5

    @property
    def edges(self) -> np.ndarray:
        """Of the pieces of a movie that are tested apart. Each holds whole rollouts."""
        pieces = FOLDS if self.cv else 1
        rollouts = (self.volumes - pieces) // HORIZON
        return np.arange(pieces + 1) + HORIZON * (np.arange(pieces + 1) * rollouts // pieces)

    @property
    def networks(self) -> np.ndarray:
        return np.arange(self.parcels) * NETWORKS // self.parcels


def simulate(
    design: Design, rng: np.random.Generator, planted: float, onset: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """BOLD (subjects, movies, volumes, parcels) and features (movies, volumes, features).

    Subjects and movies differ in how strong the `planted` response is. All subjects also share a
    response to what the features miss. It and the intrinsic activity move networks as a whole.
    With `onset`, every run starts with a response of that size, and one feature tells the time.
    """
    movies = design.movies
    shape, times_s = (movies, design.volumes), design.tr_s * np.arange(design.volumes)
    kernel = hemodynamic_response(times_s[:20])

    def slow(memory_s: float, *size: int) -> np.ndarray:
        carried = np.exp(-design.tr_s / memory_s)
        noise = rng.standard_normal((*size[:-2], size[-2] + 20, size[-1]), np.float32)
        return lfilter([np.sqrt(1 - carried**2)], [1, -carried], noise, -2)[..., 20:, :]

    def in_networks(memory_s: float, *size: int) -> np.ndarray:
        together = slow(memory_s, *size, NETWORKS)[..., design.networks]
        return 0.7 * (together + slow(memory_s, *size, design.parcels))

    features = slow(3, *shape, FEATURES)
    tuning = np.random.default_rng(0).normal(0, FEATURES**-0.5, (FEATURES, design.parcels))
    response = lfilter(kernel / kernel.sum(), [1], features, 1) @ tuning
    # An interval from one subject, or from one film, is about that one.
    sizes = (design.subjects, 1, 1, 1), (movies, 1, 1)
    strength = math.prod(rng.normal(1, 0.25 * (size[0] > 1), size) for size in sizes)
    bold = planted * strength * response + 0.4 * in_networks(6, *shape)
    bold += 0.7 * in_networks(4, design.subjects, *shape)
    bold += 0.5 * rng.standard_normal(bold.shape, np.float32)
    if onset:
        start = hemodynamic_response(times_s) + np.exp(-times_s / 4) - np.exp(-times_s / 16) / 2
        bold += onset * start[:, None]
        features[..., 0] = 8 * np.exp(-times_s / 5)
    return bold, features


@cache
def _targets(design: Design) -> Targets:
    edges, names = design.edges, tuple(map(str, range(design.subjects)))
    info = StudyInfo(names, ("",) * design.parcels, {}, design.tr_s, 1, 0, 0.0)
    segments = []
    for run, (subject, movie) in enumerate(np.ndindex(design.subjects, design.movies)):
        for first, stop in pairwise(edges):
            place = first, stop - first, first * design.tr_s, run * edges[-1] + first, 0, first
            segments.append(Segment(subject, f"{movie}", f"{movie}", f"{movie}/{first}", *place))
    volumes = design.subjects * design.movies * edges[-1]
    masks = np.ones(volumes, bool), np.ones((len(segments), design.parcels), bool)
    bold = np.zeros((volumes, design.parcels))
    samples = Samples(info, tuple(segments), bold, *masks, np.zeros((1, 0)), np.zeros(1, bool))
    steps = protocol.steps_ahead(samples, protocol.rollouts(samples, HORIZON))
    return Targets(samples, steps, HORIZON, design.cv)


def study(design: Design, seed: int, planted: float, onset: float = 0.0) -> Comparison:
    """Without `cv`, a planted study's model never changes: its intervals are about that fit."""
    sides = [simulate(design, np.random.default_rng([1, seed]), planted, onset)]
    if not design.cv:
        training = replace(design, movies=max(2, 400 // design.volumes))
        sides += [
            simulate(training, np.random.default_rng([2, seed * (not planted)]), planted, onset)
        ]
    bold, features = zip(*sides, strict=True)
    return analyse(design, np.concatenate(bold, 1), np.concatenate(features))


def analyse(design: Design, bold: np.ndarray, features: np.ndarray) -> Comparison:
    """Fit with and without the stimulus, and score rollouts and Mismatch. Extra movies train."""
    delays = np.unique(np.round(np.array([2, 4, 6, 9]) / design.tr_s).astype(int))
    padded = np.pad(features, ((0, 0), (delays[-1], 0), (0, 0)))
    lagged = np.concatenate([padded[:, delays[-1] - d : -d] for d in delays], -1)
    targets, volumes, pieces = _targets(design), np.arange(design.volumes), []
    for first, stop in pairwise(design.edges):
        train = np.zeros(features.shape[:2], bool)
        gap = GAP_S / design.tr_s
        train[design.movies :] = True
        train[:, (volumes < first - gap) | (volumes >= stop + gap)] |= design.cv
        pieces.append(_forecasts(design, bold, lagged, train, volumes[first:stop]))
    truth, *forecasts = np.concatenate(pieces, 3).reshape(4, -1, design.parcels)
    targets.samples.bold[:] = truth
    fits = []
    sides = [("all", "rollout"), ("all", "mismatch"), ("none", "rollout")]
    for (modalities, condition), forecast in zip(sides, forecasts, strict=True):
        parts = {
            Scored(condition, HORIZON, metric, net): part
            for net in (False, True)
            for metric, part in tally(targets, forecast, net).parts.items()
        }
        split = "cv" if design.cv else "given"
        fits.append(({"split": split, "model": MODEL, "modalities": modalities}, parts))
    return comparisons(fits)[0]


def _forecasts(
    design: Design, bold: np.ndarray, lagged: np.ndarray, train: np.ndarray, tested: np.ndarray
) -> np.ndarray:
    """The truth, the rollout, Mismatch and the control: (4, subjects, movies, tested, parcels)."""
    bold, lagged = bold - bold[:, train].mean(1)[:, None, None], lagged - lagged[train].mean(0)
    x, mean = lagged[train], bold.mean(0)
    weights = np.linalg.solve(x.T @ x + 0.5 * len(x) * np.eye(x.shape[1]), x.T @ mean[train])
    evoked, ahead = lagged @ weights, np.maximum(tested - tested[0] - 1, 0) % HORIZON + 1
    trained = bold[:, train]
    decay = ((trained[:, 1:] * trained[:, :-1]).sum() / (trained**2).sum()) ** ahead[:, None]
    shifts = np.linspace(0.35, 0.65, design.subjects) * design.volumes
    other = np.stack([np.roll(evoked, (1, int(shift)), (0, 1)) for shift in shifts])
    held = bold[:, : design.movies]

    def rollout(driven: np.ndarray) -> np.ndarray:
        driven = driven[..., : design.movies, :, :]
        return driven[..., tested, :] + decay * (held - driven)[..., tested - ahead, :]

    return np.stack([held[..., tested, :], rollout(evoked), rollout(other), rollout(0 * evoked)])


def parcel_results(design: Design, comparison: Comparison) -> dict[str, pd.DataFrame]:
    parcels = pd.DataFrame({"id": 1 + np.arange(design.parcels), "network": design.networks})
    subjects = list(map(str, range(design.subjects)))
    return parcel_tables(comparison, MODEL, parcels, subjects, pd.DataFrame())
