"""95% intervals, paired differences and the movie's share, from every fit's bootstrap draws."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
import pandas as pd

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
