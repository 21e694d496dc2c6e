"""Bootstrap draws over subjects and film, and the 95% intervals and differences made from them.

Volumes are autocorrelated, so they are never drawn. The draws depend on the test set alone, so
every model gets the same ones and differences are paired.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd

from neuroworld.artefacts.samples import Samples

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


FIGURE = ["split", "model", "condition", "modalities", "horizon", "metric"]
COMPARED = ["split", "horizon", "metric"]
ESTIMATE = ["value", "low", "high"]

Draws = dict[tuple, np.ndarray]  # by FIGURE; element 0 is the estimate itself


def mean_over_seeds(draws: pd.DataFrame) -> Draws:
    """From a table with the columns of FIGURE but `metric`, `seed`, `draw` and one per metric."""
    means = draws.drop(columns="seed").groupby([*FIGURE[:-1], "draw"], sort=False).mean()
    return {
        (*key, metric): values.to_numpy()
        for key, table in means.groupby(FIGURE[:-1], sort=False)
        for metric, values in table.items()
        if values.notna().iloc[0]
    }


def _estimate(values: np.ndarray) -> tuple[float, float, float]:
    drawn = values[1:][~np.isnan(values[1:])]
    low, high = np.percentile(drawn, [2.5, 97.5]) if len(drawn) else (np.nan, np.nan)
    return values[0], low, high


def intervals(draws: Draws) -> pd.DataFrame:
    rows = [(*key, *_estimate(values)) for key, values in draws.items()]
    return pd.DataFrame(rows, columns=FIGURE + ESTIMATE)


def _rollouts(draws: Draws) -> Iterator[tuple[tuple, dict[tuple[str, str], np.ndarray]]]:
    """For each split, horizon and metric: the draws by model and modalities."""
    compared: dict[tuple, dict[tuple[str, str], np.ndarray]] = {}
    for (split, model, condition, modalities, horizon, metric), values in draws.items():
        if condition == "rollout":
            compared.setdefault((split, horizon, metric), {})[model, modalities] = values
    yield from compared.items()


def differences(draws: Draws) -> pd.DataFrame:
    """`model` minus `other`, draw by draw."""
    rows = [
        (*key, first[0], second[0], *_estimate(fits[first] - fits[second]))
        for key, fits in _rollouts(draws)
        for first, second in permutations([fit for fit in fits if fit[1] == "all"], 2)
    ]
    return pd.DataFrame(rows, columns=[*COMPARED, "model", "other", *ESTIMATE])


def movie_share(draws: Draws) -> pd.DataFrame:
    """A model's gain over itself retrained with no stimulus, which for `arx` is `ar`."""
    rows = []
    for key, fits in _rollouts(draws):
        for model in (model for model, modalities in fits if modalities == "all"):
            if model == "arx" and ("ar", "all") in fits:
                rows.append((*key, model, "ar", *_estimate(fits[model, "all"] - fits["ar", "all"])))
            elif (model, "none") in fits:
                gain = fits[model, "all"] - fits[model, "none"]
                rows.append((*key, model, f"{model} with no stimulus", *_estimate(gain)))
    return pd.DataFrame(rows, columns=[*COMPARED, "model", "control", *ESTIMATE])
