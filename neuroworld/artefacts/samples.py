"""One partition of a split: cleaned volumes and the scaled stimulus bins aligned with them.

Each partition is a file, so that a training job is never handed `test`.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import numpy as np

from neuroworld.artefacts.arrays import read_arrays, write_arrays
from neuroworld.artefacts.store import Header

KIND, VERSION = "samples", 1
PADDING = 0  # the row of `Samples.stimulus` that stands for time before playback
AVERAGE = -1  # the subject index of the average person


@dataclass(frozen=True)
class StudyInfo:
    """What a forecaster must know of a study in order to be built."""

    subjects: tuple[str, ...]
    networks: tuple[str, ...]  # of each parcel
    modalities: dict[str, tuple[int, int]]  # layer groups and width, in column order
    tr_s: float
    lag_tr: int
    train_volumes: int
    train_film_s: float  # distinct film, however many subjects saw it

    @property
    def parcels(self) -> int:
        return len(self.networks)

    @property
    def features(self) -> int:
        return sum(groups * width for groups, width in self.modalities.values())

    @property
    def columns(self) -> dict[str, slice]:
        """Each modality's columns of the stimulus; within them, layer group varies slowest."""
        edges = [0, *accumulate(groups * width for groups, width in self.modalities.values())]
        return {name: slice(edges[i], edges[i + 1]) for i, name in enumerate(self.modalities)}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        names = {key: tuple(fields[key]) for key in ("subjects", "networks")}
        modalities = {name: tuple(size) for name, size in fields["modalities"].items()}
        return cls(**{**fields, **names, "modalities": modalities})


@dataclass(frozen=True)
class Segment:
    """The volumes of one viewing in one partition: a "run" when scoring."""

    subject: int  # index into `StudyInfo.subjects`
    run: str
    stimulus: str
    group: str
    first_volume: int  # in its scan
    volumes: int
    film_start_s: float
    row: int  # of `Samples.bold`, for its first volume
    bin_row: int  # of `Samples.stimulus`, for its first volume
    history: int  # bins that played before its first volume, in the rows before `bin_row`

    @property
    def rows(self) -> slice:
        return slice(self.row, self.row + self.volumes)

    def bin_rows(self, volumes: np.ndarray) -> np.ndarray:
        """The stimulus rows for some of its volumes; negative ones reach into its history."""
        return np.where(volumes >= -self.history, self.bin_row + volumes, PADDING)


@dataclass(frozen=True)
class Samples:
    info: StudyInfo
    segments: tuple[Segment, ...]
    bold: np.ndarray  # (volumes, parcels) float32; zero where masked
    valid: np.ndarray  # (volumes,) bool
    observed: np.ndarray  # (segments, parcels) bool
    stimulus: np.ndarray  # (bins, features) float16; viewings with equal timing share rows
    shown: np.ndarray  # (bins,) bool: False for padding, the paper's q

    def with_modalities(self, names: Iterable[str]) -> Self:
        """The same samples with only some of the stimulus."""
        wanted = set(names)
        kept = {name: size for name, size in self.info.modalities.items() if name in wanted}
        if kept == self.info.modalities:
            return self
        parts = [self.stimulus[:, self.info.columns[name]] for name in kept]
        stimulus = np.hstack([self.stimulus[:, :0], *parts])
        return replace(self, info=replace(self.info, modalities=kept), stimulus=stimulus)


ARRAYS = ("bold", "valid", "observed", "stimulus", "shown")


def write_samples(path: Path, samples: Samples, provenance: Header) -> None:
    header = {
        "shape": asdict(samples.info),
        "segments": [asdict(segment) for segment in samples.segments],
        "provenance": provenance,
    }
    write_arrays(path, KIND, VERSION, {name: getattr(samples, name) for name in ARRAYS}, header)


def read_samples(path: Path) -> Samples:
    arrays, header = read_arrays(path, KIND, VERSION)
    segments = tuple(Segment(**fields) for fields in header["segments"])
    return Samples(StudyInfo.from_json(header["shape"]), segments, **arrays)
