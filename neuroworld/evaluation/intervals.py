"""Student's t on a cluster-robust variance, over units of film and over subjects.

Everyone saw the same film and time is autocorrelated, so neither subjects alone nor volumes are
the units.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from neuroworld.artefacts.parts import Parts
from neuroworld.evaluation.targets import MIN_UNITS

LEVEL = 0.95
MIN_OUTCOMES = 10  # hits, and misses, without which a proportion's errors are far from normal
# Under `cv`, a chance likeness of two stretches of film counts twice: each is trained on when the
# other is tested. That can double the variance, and the spread between units does not show it.
CV_EXCESS = 1.0
TOO_FEW = (
    f"No verdict: that takes {MIN_UNITS} independent units of held-out film, and there are {{}}. "
    "Use the split `cv`, a shorter horizon, or more film."
)
TOO_EXTREME = f"No interval: that takes {MIN_OUTCOMES} hits and {MIN_OUTCOMES} misses."


class Estimate(NamedTuple):
    """Each is (K,). With too few units, there is only a value."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p: np.ndarray  # one-sided, against a value of zero or less
    units: np.ndarray  # as many equal ones as would be as precise
    note: np.ndarray


def estimate(parts: Parts, excess: float = 0.0) -> Estimate:
    """The variance over film is raised by `excess` times that between its units.

    Subjects add what they vary by beyond the noise of a cell, which film has already counted.
    Each of the two variances gets the quantile of its own number of units.
    """
    value, whole = parts.mean(), parts.weights.sum((0, 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        weights = parts.weights / whole
        errors = parts.totals / whole - weights * value
        film, people = (_Clusters.of(errors, weights, axis) for axis in (0, 1))
        within = errors - weights * (film.means + people.means)
        noise = (within**2 * film.correction * people.correction).sum((0, 1))
        of_film = (parts.inflation + excess) * film.variance
        units = np.nan_to_num(film.number).round().astype(int)
        freedom = np.where(units < MIN_UNITS, np.nan, film.number - 1)
        for_film, for_people = stdtrit([freedom, np.maximum(people.number - 1, 1)], (1 + LEVEL) / 2)
        # A few subjects may agree by luck, so less is then taken off for noise.
        of_people = np.maximum(people.variance - noise * np.minimum(for_film / for_people, 1), 0)
        reach = np.sqrt(for_film**2 * of_film + for_people**2 * of_people)
        p = stdtr(freedom, np.where(reach > 0, -value * for_film / reach, np.inf))
    notes = np.array([TOO_FEW.format(n) if n < MIN_UNITS else None for n in units], object)
    if parts.trials and parts.trials * min(value.item(), 1 - value.item()) < MIN_OUTCOMES:
        reach[:], notes[:] = np.nan, notes[0] or TOO_EXTREME
    return Estimate(value, value - reach, value + reach, p, units, notes)


class _Clusters(NamedTuple):
    means: np.ndarray  # of each cluster's errors
    correction: np.ndarray  # for its pull on the mean: n / (n - 1) when all are alike
    variance: np.ndarray
    number: np.ndarray

    @classmethod
    def of(cls, errors: np.ndarray, weights: np.ndarray, axis: int) -> "_Clusters":
        totals, shares = errors.sum(axis, keepdims=True), weights.sum(axis, keepdims=True)
        correction = np.where(np.isclose(shares, 1), 0, 1 / (1 - shares))
        variance = (totals**2 * correction).sum((0, 1))
        means = np.where(shares > 0, totals / shares, 0)
        return cls(means, correction, variance, 1 / (shares**2).sum((0, 1)))
