"""One fit's scores, split into what each subject and each unit of film contributes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from neuroworld.artefacts.arrays import read_arrays, write_arrays
from neuroworld.artefacts.store import Header

KIND, VERSION = "parts", 1


@dataclass(frozen=True)
class Parts:
    """K weighted means. The weights depend on the test set alone, so differences are paired."""

    totals: np.ndarray  # (subjects, units, K)
    weights: np.ndarray  # the same; each scored run's add up to 1
    inflation: float = 1.0  # of the variance over units, for what neighbouring ones share
    trials: int = 0  # of a proportion

    def mean(self, axis: int | tuple[int, ...] = (0, 1)) -> np.ndarray:
        """NaN where nothing was scored."""
        weights = self.weights.sum(axis)
        return self.totals.sum(axis) / np.where(weights > 0, weights, np.nan)

    def summed(self, member: np.ndarray) -> Self:
        """The means of the sets of columns that (K, sets) `member` marks."""
        return replace(self, totals=self.totals @ member, weights=self.weights @ member)

    def __sub__(self, other: Self) -> Self:
        return replace(self, totals=self.totals - other.totals, trials=0)


class Scored(NamedTuple):
    condition: str
    horizon: int
    metric: str  # or each parcel's `pearson`: `parcels` by block, `subjects`, or `cells` by both
    net: bool  # of run onsets


def write_parts(path: Path, parts: Mapping[Scored, Parts], provenance: Header) -> None:
    arrays = {
        str(i): np.stack([part.totals, part.weights]) for i, part in enumerate(parts.values())
    }
    index = [(key, part.inflation, part.trials) for key, part in parts.items()]
    write_arrays(path, KIND, VERSION, arrays, {"index": index, "provenance": provenance})


def read_parts(path: Path) -> dict[Scored, Parts]:
    arrays, header = read_arrays(path, KIND, VERSION)
    return {
        Scored(*key): Parts(arrays[str(i)][0], arrays[str(i)][1], *numbers)
        for i, (key, *numbers) in enumerate(header["index"])
    }
