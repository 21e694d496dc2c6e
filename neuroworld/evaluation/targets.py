"""The held-out volumes that are scored: pooled over folds, joined into runs, and cut into units."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from neuroworld.artefacts.samples import Samples

MIN_SCORED = 3  # two points always correlate perfectly
MIN_UNITS = 5  # of film, for an interval or a test
BLOCK_S, MAX_BLOCKS = 25.0, 40  # the least length, and about the most that are useful
SPILL_S = 10.0  # autocorrelation makes this much of a block covary with its neighbours

# The response to the start of playback: anything at first, and then a smooth tail, such as the
# undershoot that a high-pass filter leaves. Bumps in log time span the tail.
ONSET_S, TAIL_PEAKS_S, TAIL_WIDTH, TAIL_TOLERANCE = 12.0, (8.0, 16.0, 32.0, 64.0), 0.6, 0.05


def pooled(folds: Sequence[Samples]) -> Samples:
    """The folds' volumes end to end. Each fold scales the stimulus its own way, so it is left."""
    first = folds[0].with_modalities([])
    if len(folds) == 1:
        return first
    starts = np.cumsum([0, *(len(fold.bold) for fold in folds)]).tolist()
    segments = tuple(
        replace(segment, row=start + segment.row)
        for fold, start in zip(folds, starts, strict=False)
        for segment in fold.segments
    )
    bold, valid, observed = (
        np.concatenate([getattr(fold, name) for fold in folds])
        for name in ("bold", "valid", "observed")
    )
    return replace(first, segments=segments, bold=bold, valid=valid, observed=observed)


def viewings(samples: Samples) -> list[list[int]]:
    """The segments of each row of runs.tsv, in order of time."""
    found = defaultdict(list)
    for index, s in sorted(enumerate(samples.segments), key=lambda item: item[1].first_volume):
        found[s.subject, s.run, s.stimulus, s.first_volume - s.history].append(index)
    return sorted(found.values())


@dataclass(frozen=True)
class Targets:
    """The volumes of `samples` whose `steps` ahead is not 0."""

    samples: Samples
    steps: np.ndarray  # (volumes,)
    horizon: int
    joined: bool = False  # whether a viewing's segments, one from each fold, are one run

    @cached_property
    def runs(self) -> list[list[int]]:
        """Each run's segments."""
        segments = range(len(self.samples.segments))
        return viewings(self.samples) if self.joined else [[index] for index in segments]

    @cached_property
    def rows(self) -> list[np.ndarray]:
        """Each segment's scored rows; none when it has too few."""
        found = (s.row + np.flatnonzero(self.steps[s.rows]) for s in self.samples.segments)
        return [rows if len(rows) >= MIN_SCORED else rows[:0] for rows in found]

    @cached_property
    def _film(self) -> pd.DataFrame:
        columns = ["subject", "stimulus", "group", "film_start_s", "volumes"]
        rows = [[getattr(s, name) for name in columns] for s in self.samples.segments]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def block_s(self) -> float:
        """A whole number of rollouts, since the volumes of one share an origin."""
        tr_s = self.samples.info.tr_s
        film = self._film.assign(end_s=lambda t: t["film_start_s"] + tr_s * t["volumes"])
        stretches = film.groupby(["stimulus", "group"])
        film_s = (stretches["end_s"].max() - stretches["film_start_s"].min()).sum()
        rollout_s = self.horizon * tr_s
        return rollout_s * math.ceil(max(BLOCK_S, film_s / MAX_BLOCKS) / rollout_s)

    @cached_property
    def blocks(self) -> np.ndarray:
        """(volumes,) the block of film that each scored volume showed, whoever saw it."""
        film, tr_s = self._film, self.samples.info.tr_s
        stretches = film.groupby(["stimulus", "group"])
        late_s = film["film_start_s"] - stretches["film_start_s"].transform("median")
        volume = np.concatenate([np.arange(count) for count in film["volumes"]])
        since_s = np.repeat(late_s.to_numpy(), film["volumes"]) + np.maximum(volume - 0.5, 0) * tr_s
        block = since_s // self.block_s
        stretch = np.repeat(stretches.ngroup().to_numpy(), film["volumes"])
        return self._numbered(stretch * (np.ptp(block) + 1) + block)

    @cached_property
    def in_groups(self) -> bool:
        """Whether the units are stimulus groups. One film's folds are no such groups."""
        scored = self._film[[len(rows) > 0 for rows in self.rows]]
        return scored[["stimulus", "group"]].nunique().min() >= MIN_UNITS

    @cached_property
    def units(self) -> np.ndarray:
        """(volumes,) each scored volume's independent unit of film."""
        groups = np.repeat(pd.factorize(self._film["group"])[0], self._film["volumes"])
        return self._numbered(groups) if self.in_groups else self.blocks

    def inflation(self, by_block: bool) -> float:
        """What the variance between blocks, or between units, must be multiplied by."""
        return self.block_s / (self.block_s - SPILL_S) if by_block or not self.in_groups else 1.0

    @property
    def description(self) -> str:
        kind = "stimulus groups" if self.in_groups else f"blocks of {self.block_s:g} s"
        return f"{self._film['subject'].nunique()} subjects × {self.units.max() + 1} {kind}"

    def _numbered(self, labels: np.ndarray) -> np.ndarray:
        numbers, scored = np.zeros(len(labels), int), np.concatenate(self.rows)
        numbers[scored] = np.unique(labels[scored], return_inverse=True)[1]
        return numbers

    def without_onsets(self, values: np.ndarray) -> np.ndarray:
        """(volumes, parcels), less whatever is a smooth function of time since playback began.

        Any feature that tells that time would otherwise be credited with the response to the start.
        """
        net = values.copy()
        for rows, axes in self._onset_axes:
            net[rows] -= axes @ (axes.T @ values[rows])
        return net

    @cached_property
    def _onset_axes(self) -> list[tuple[np.ndarray, np.ndarray]]:
        found, tr_s = [], self.samples.info.tr_s
        for segment, rows in zip(self.samples.segments, self.rows, strict=True):
            if len(rows):
                since_s = (rows - segment.row + segment.history)[:, None] * tr_s
                tail = np.exp(
                    -0.5 * (np.log(np.maximum(since_s, 1) / TAIL_PEAKS_S) / TAIL_WIDTH) ** 2
                )
                shapes = np.hstack([rows[:, None] == rows[since_s[:, 0] <= ONSET_S], tail])
                axes, sizes, _ = np.linalg.svd(shapes - shapes.mean(0), full_matrices=False)
                found.append((rows, axes[:, sizes > TAIL_TOLERANCE]))
        return found
