"""Student's t on a cluster-robust variance, over units of film and over subjects.

Everyone saw the same film and time is autocorrelated, so neither subjects alone nor volumes are
the units.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from neuroworld.artefacts.parts import Parts
from neuroworld.evaluation.bootstrap import resample  # noqa: F401
from neuroworld.evaluation.targets import MIN_UNITS

LEVEL = 0.95
# Under `cv`, a chance likeness of two stretches of film counts twice: each is trained on when the
# other is tested. That doubles the variance of a gain that is all chance (Bengio and Grandvalet,
# 2004), and adds less to that of a score.
CV_GAIN, CV_SCORE = 2.0, 1.5
TOO_FEW = (
    f"No verdict: that takes {MIN_UNITS} independent units of held-out film, and there are {{}}. "
    "Use the split `cv`, a shorter horizon, or more film."
)


class Estimate(NamedTuple):
    """Each is (K,). With too few units, there is only a value."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p: np.ndarray  # one-sided, against a value of zero or less
    units: np.ndarray  # as many equal ones as would be as precise
    note: np.ndarray


def estimate(parts: Parts, inflation: float = 1.0) -> Estimate:
    """`inflation` multiplies the variance over film.

    Subjects add what they vary by beyond the noise of a cell, which film has counted (Cameron,
    Gelbach and Miller, 2011). The degrees of freedom are Satterthwaite's.
    """
    value, whole = parts.mean(), parts.weights.sum((0, 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        weights = parts.weights / whole
        errors = parts.totals / whole - weights * value
        film, people = (_Clusters.of(errors, weights, axis) for axis in (0, 1))
        within = errors - weights * (film.means + people.means)
        noise = (within**2 * film.correction * people.correction).sum((0, 1))
        # Agresti and Coull's added trials keep a width where a proportion is near 0 or 1.
        of_film = inflation * film.variance + (2 / parts.trials**2 if parts.trials else 0)
        of_people = np.maximum(people.variance - noise, 0)
        error = np.sqrt(of_film + of_people)
        terms = of_film**2 / (film.number - 1) + of_people**2 / np.maximum(people.number - 1, 1)
        units = np.nan_to_num(film.number).round().astype(int)
        freedom = np.where(units < MIN_UNITS, np.nan, np.where(terms > 0, error**4 / terms, 1))
        reach = stdtrit(freedom, (1 + LEVEL) / 2) * error
        p = stdtr(freedom, np.where(error > 0, -value / error, np.inf))
    notes = [TOO_FEW.format(count) if count < MIN_UNITS else None for count in units]
    return Estimate(value, value - reach, value + reach, p, units, np.array(notes, object))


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
