"""Simulated parcel activity: planted responses to the movies, over intrinsic dynamics and noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neuroworld.fmri.schaefer import schaefer_names
from neuroworld.simulation.movies import HZ, Script

PEAK_DELAY_S = 5.0  # of the hemodynamic response
ABSENT = (533, 903)  # parcels with no grayordinate in fs_LR 32k

# Somatomotor-network parcels on and around Heschl's gyrus, left and right.
AUDITORY_LEFT = (*range(83, 92), 93, 95, 98, 99, 101, 102, 103, *range(107, 112))
AUDITORY_RIGHT = (*range(585, 589), *range(590, 600), 601, 604, 605, 606, 608, 609, 610, 613, 614)
LEFT_INFERIOR_FRONTAL = (421, 423, 426, 430, 432, 433, 436)


def planted_parcels() -> dict[str, np.ndarray]:
    """Ascending parcel ids by modality; no parcel responds to two."""
    return {
        "video": _named("_Vis_"),
        "audio": np.array([*AUDITORY_LEFT, *AUDITORY_RIGHT]),
        "text": np.union1d(_named("_Default_Temp_"), LEFT_INFERIOR_FRONTAL),
    }


def _named(part: str) -> np.ndarray:
    ids = [i for i, name in enumerate(schaefer_names(1000), 1) if part in name]
    return np.setdiff1d(ids, ABSENT)


PARCELS = 1000
MODES = 3  # of intrinsic activity in each network
INDIVIDUAL = 0.4  # how far a subject's weights stray from those that all share
INTRINSIC_SHARE = 0.6  # of the variance that does not follow the movie; the rest is white noise


@dataclass(frozen=True)
class Brain:
    """One subject."""

    tuning: dict[str, np.ndarray]  # by modality, (drivers, its parcels)
    loadings: np.ndarray  # (modes, parcels), each parcel's of unit length
    memory_s: np.ndarray  # (modes,) time constants


def draw_brain(script: Script, shared_seed: Sequence[int], rng: np.random.Generator) -> Brain:
    shared = np.random.default_rng(shared_seed)

    def weights(*shape: int) -> np.ndarray:
        return shared.standard_normal(shape) + INDIVIDUAL * rng.standard_normal(shape)

    drivers = script.drivers()
    tuning = {m: weights(drivers[m].shape[1], len(ids)) for m, ids in planted_parcels().items()}
    networks = np.array([name.split("_")[2] for name in schaefer_names(PARCELS)])
    member = np.unique(networks).repeat(MODES)[:, None] == networks
    loadings = weights(*member.shape)
    loadings[::MODES] = 1 + loadings[::MODES] / 4  # the first mode moves a network as a whole
    loadings *= member
    return Brain(
        tuning, loadings / np.linalg.norm(loadings, axis=0), rng.uniform(2, 6, len(member))
    )


def evoked(brain: Brain, scripts: Sequence[Script], times_s: np.ndarray) -> np.ndarray:
    """(movies, times, parcels), of unit variance in the planted parcels and zero in the rest."""
    drivers = [script.drivers() for script in scripts]
    steps = np.arange(len(scripts[0].scene))
    kernel = hemodynamic_response(times_s[:, None] - (steps + 0.5) / HZ)
    responses = np.zeros((len(scripts), len(times_s), PARCELS))
    for modality, ids in planted_parcels().items():
        drive = np.stack([movie[modality] for movie in drivers])
        response = kernel @ (drive - drive.mean(axis=(0, 1))) @ brain.tuning[modality]
        spread = response[:, times_s >= 0].std(axis=(0, 1))
        responses[..., ids - 1] = response / np.where(spread, spread, 1)
    return responses


def hemodynamic_response(delay_s: np.ndarray) -> np.ndarray:
    """A gamma variate that is 1 at its peak, and 3.7 s wide at half of that."""
    phase = np.maximum(delay_s, 0) / PEAK_DELAY_S
    return (phase * np.exp(1 - phase)) ** 10


def ongoing(brain: Brain, volumes: int, tr_s: float, rng: np.random.Generator) -> np.ndarray:
    """(volumes, parcels) of unit variance, unrelated to the movie."""
    intrinsic = wander(volumes, brain.memory_s / tr_s, rng) @ brain.loadings
    noise = rng.standard_normal((volumes, PARCELS))
    return np.sqrt(INTRINSIC_SHARE) * intrinsic + np.sqrt(1 - INTRINSIC_SHARE) * noise


def wander(volumes: int, memory_tr: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One first-order autoregressive series of unit variance for each time constant."""
    carried = np.exp(-1 / memory_tr)
    series = rng.standard_normal((volumes, len(carried)))
    for volume in range(1, volumes):
        series[volume] = carried * series[volume - 1] + np.sqrt(1 - carried**2) * series[volume]
    return series
