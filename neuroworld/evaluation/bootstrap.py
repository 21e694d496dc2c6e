"""Bootstrap draws over subjects and film, and the 95% intervals and differences made from them.

Volumes are autocorrelated, so they are never drawn. The draws depend on the test set alone, so
every model gets the same ones and differences are paired.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from neuroworld.artefacts.samples import Samples
from neuroworld.evaluation import metrics
from neuroworld.evaluation.targets import Targets

DRAWS = 1000
MIN_GROUPS, BLOCK_S = 5, 60.0


@dataclass(frozen=True)
class Resampling:
    """How often each unit is drawn. Row 0 draws everything once: it is the estimate itself."""

    unit: np.ndarray  # (volumes,) the block of film that each volume lies in
    blocks: np.ndarray | None  # (1 + draws, blocks); None when whole groups are drawn
    runs: np.ndarray  # (1 + draws, segments)
    description: str

    def within_run(self, rows: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Split some rows of one run by unit: each part's counts, and its positions in `rows`."""
        if self.blocks is None:
            return np.ones((1, 1)), [np.arange(len(rows))]
        units = np.unique(self.unit[rows])
        return self.blocks[:, units], [np.flatnonzero(self.unit[rows] == unit) for unit in units]

    def mean_over_runs(self, by_run: dict[int, np.ndarray]) -> np.ndarray:
        """(1 + draws,) means of each run's score in each draw; NaN marks an absent run."""
        total, weight = np.zeros(len(self.runs)), np.zeros(len(self.runs))
        for segment, values in by_run.items():
            total += self.runs[:, segment] * np.nan_to_num(values)
            weight += self.runs[:, segment] * ~np.isnan(values)
        return total / np.where(weight > 0, weight, np.nan)


def resample(samples: Samples) -> Resampling:
    """Draw subjects, and stimulus groups or, with fewer than five, 60 s blocks of film."""
    rng, segments = np.random.default_rng(0), samples.segments

    def draw(names: list[str] | list[int] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distinct, index = np.unique(names, return_inverse=True)
        counts = rng.multinomial(len(distinct), np.full(len(distinct), 1 / len(distinct)), DRAWS)
        return np.vstack([np.ones(len(distinct)), counts]), index

    subjects, subject = draw([segment.subject for segment in segments])
    groups, group = draw([segment.group for segment in segments])
    people = f"{subjects.shape[1]} subjects"
    if groups.shape[1] >= MIN_GROUPS:
        runs = subjects[:, subject] * groups[:, group]
        return Resampling(np.empty(0), None, runs, f"{people} × {groups.shape[1]} stimulus groups")

    _, stimulus = np.unique([segment.stimulus for segment in segments], return_inverse=True)
    tr_s = samples.info.tr_s
    film_s = np.concatenate(
        [s.film_start_s + (np.arange(s.volumes) + 0.5) * tr_s for s in segments]
    )
    block = np.maximum(film_s, 0) // BLOCK_S
    blocks, unit = draw(
        np.repeat(stimulus, [s.volumes for s in segments]) * (block.max() + 1) + block
    )
    if subjects.shape[1] == blocks.shape[1] == 1:
        subjects[1:] = 0  # one unit cannot be resampled, so there is no interval
    description = f"{people} × {blocks.shape[1]} blocks of {BLOCK_S:g} s"
    return Resampling(unit, blocks, subjects[:, subject], description)


def score_forecast(
    samples: Samples, forecast: np.ndarray, steps: np.ndarray, resampling: Resampling
) -> dict[str, pd.DataFrame]:
    drawn = {}
    for index, rows in enumerate(Targets(samples, steps, 1).rows):
        if len(rows) and samples.observed[index].any():
            counts, parts = resampling.within_run(rows)
            by_unit = [metrics.sums(forecast[rows[p]], samples.bold[rows[p]]) for p in parts]
            distinct, draw = np.unique(counts, axis=0, return_inverse=True)
            totals = np.tensordot(distinct, np.array(by_unit) * samples.observed[index], 1)
            drawn[index] = metrics.pearson(totals)[draw]
    draws = resampling.mean_over_runs(drawn)
    summary = pd.DataFrame({"metric": ["pearson"], "value": draws[0]})
    return {"summary": summary, "draws": pd.DataFrame({"pearson": draws})}
