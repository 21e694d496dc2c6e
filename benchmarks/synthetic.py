"""Simulated samples of any size, made in memory, for benchmarks and tests."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.signal import lfilter
from scipy.stats import gamma

from neuroworld.artefacts.rows import PARTITIONS, Partition
from neuroworld.artefacts.samples import Samples, Segment, StudyInfo

SOURCES = 12


@dataclass(frozen=True)
class Study:
    """Hidden sources that the stimulus drives and that evolve, seen through noisy parcels."""

    kind: Literal["linear", "nonlinear", "unrelated", "white"] = "linear"
    subjects: int = 3
    parcels: int = 24
    features: int = 12  # split between two modalities
    runs: tuple[int, int, int] = (4, 1, 2)  # in train, val and test
    volumes: int = 121
    tr_s: float = 1.5
    seed: int = 0
    causes: int = 8  # which the features mix; with many, no few components hold the signal


def simulate(study: Study) -> dict[Partition, Samples]:
    rng = np.random.default_rng(study.seed)
    brain, half = _Brain(study, rng), study.features // 2
    info = StudyInfo(
        subjects=tuple(f"{subject:02}" for subject in range(study.subjects)),
        networks=tuple("AB"[parcel % 2] for parcel in range(study.parcels)),
        modalities={"audio": (1, study.features - half), "video": (2, half // 2)},
        tr_s=study.tr_s,
        lag_tr=round(3 / study.tr_s),
        train_volumes=study.subjects * study.runs[0] * study.volumes,
        train_film_s=study.runs[0] * study.volumes * study.tr_s,
    )
    return {
        side: _side(side, runs, info, brain)
        for side, runs in zip(PARTITIONS, study.runs, strict=True)
    }


def _side(side: str, runs: int, info: StudyInfo, brain: "_Brain") -> Samples:
    study, rng = brain.study, brain.rng
    shocks = rng.standard_normal((runs, study.volumes, study.causes))
    causes = lfilter([0.87], [1, -0.5], shocks, axis=1)
    stimulus = np.zeros((1 + runs * study.volumes, study.features), np.float16)
    for run, own in enumerate(causes):
        noise = 0.1 * rng.standard_normal((study.volumes, study.features), np.float32)
        stimulus[1 + run * study.volumes :][: study.volumes] = own @ brain.to_features + noise
    bold = np.empty((study.subjects, runs, study.volumes, study.parcels), np.float32)
    drive = brain.drive(causes)
    for subject in range(study.subjects):
        bold[subject] = brain.scan(subject, drive)
    segments = tuple(
        Segment(
            subject=subject,
            run=f"{side}-{run}",
            stimulus=f"{side}-{run}",
            group=f"{side}-{run}",
            first_volume=0,
            volumes=study.volumes,
            film_start_s=0.0,
            row=(subject * runs + run) * study.volumes,
            bin_row=1 + run * study.volumes,
            history=0,
        )
        for subject in range(study.subjects)
        for run in range(runs)
    )
    bold = bold.reshape(-1, study.parcels)
    observed = np.ones((len(segments), study.parcels), bool)
    shown = np.arange(len(stimulus)) > 0
    return Samples(info, segments, bold, np.ones(len(bold), bool), observed, stimulus, shown)


class _Brain:
    def __init__(self, study: Study, rng: np.random.Generator) -> None:
        self.study, self.rng = study, rng
        self.to_features = rng.standard_normal((study.causes, study.features)) / study.causes**0.5
        self.tuning = rng.standard_normal((3, study.causes, SOURCES)) / study.causes**0.5
        turns = rng.standard_normal((2, SOURCES, SOURCES)) / SOURCES**0.5
        self.turns = [0.85 * np.linalg.svd(np.eye(SOURCES) + 0.6 * t)[0] for t in turns]
        self.turns = [0.55 * np.eye(SOURCES) + 0.4 * turn for turn in self.turns]
        shared = rng.standard_normal((SOURCES, study.parcels))
        maps = shared + 0.3 * rng.standard_normal((study.subjects, *shared.shape))
        self.maps = maps / np.linalg.norm(maps, axis=1, keepdims=True)

    def drive(self, causes: np.ndarray) -> np.ndarray:
        """(runs, volumes, causes) to the sources' input, through a hemodynamic response."""
        plain, left, right = (causes @ weights for weights in self.tuning)
        response = 0.7 * (plain + left * right) if self.study.kind == "nonlinear" else plain
        kernel = gamma.pdf(np.arange(0, 16, self.study.tr_s), 4)
        gain = 0.5 * (self.study.kind in ("linear", "nonlinear"))
        return gain * lfilter(
            kernel / np.linalg.norm(kernel), [1], response - response.mean((0, 1)), 1
        )

    def scan(self, subject: int, drive: np.ndarray) -> np.ndarray:
        noise = self.rng.standard_normal((*drive.shape[:2], self.study.parcels), np.float32)
        if self.study.kind == "white":
            return noise
        sources = drive + 0.6 * self.rng.standard_normal(drive.shape)
        for volume in range(1, drive.shape[1]):
            state = sources[:, volume - 1]
            # In the nonlinear study, the first source switches between two dynamics.
            switch = (state[:, :1] > 0) & (self.study.kind == "nonlinear")
            sources[:, volume] += np.where(switch, state @ self.turns[0], state @ self.turns[1])
        return (
            0.55 * sources.astype(np.float32) @ self.maps[subject].astype(np.float32) + 0.5 * noise
        )
