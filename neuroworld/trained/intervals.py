"""Forecast intervals for each parcel and step ahead, sized by the errors on `val`."""

from dataclasses import replace

import numpy as np

from neuroworld.artefacts.calibration import Calibration
from neuroworld.artefacts.samples import AVERAGE, Samples
from neuroworld.errors import InputError
from neuroworld.evaluation import protocol
from neuroworld.evaluation.protocol import Request
from neuroworld.models.base import Forecaster

PREFIXES = (0, 1, 2, 4)  # more volumes than these narrow an interval very little
STEPS = 20  # as many again are rolled out, and pooled to stand for all later steps
ROLLOUTS, QUANTILE_VALUES = 600, 100_000
LEVELS = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99)


def calibrate(model: Forecaster, val: Samples) -> Calibration:
    """The scale is each parcel's own. The shape of the errors is shared, but not assumed normal."""
    as_average = tuple(replace(segment, subject=AVERAGE) for segment in val.segments)
    requests = {known: _requests(val, known) for known in PREFIXES if known <= model.context_tr}
    prefixes = [known for known in requests if requests[known]]
    summaries = [
        [_summarise(_errors(model, samples, requests[known], known)) for known in prefixes]
        for samples in (val, replace(val, segments=as_average))
    ]
    spread, quantiles = (np.array([[s[i] for s in row] for row in summaries], "f4") for i in (0, 1))
    return Calibration(np.array(prefixes), np.array(LEVELS), spread, quantiles)


def half_widths(
    calibration: Calibration, trained_on: bool, known: int, steps: np.ndarray, level: float
) -> np.ndarray:
    """(steps, parcels) for a rollout from `known` observed volumes."""
    levels = calibration.levels
    if not levels[0] <= level <= levels[-1]:
        raise InputError(f"The level is {level:g}. Choose one from {levels[0]} to {levels[-1]}.")
    case = int(not trained_on), np.searchsorted(calibration.prefixes, known, "right") - 1
    factors = np.array([np.interp(level, levels, row) for row in calibration.quantiles[case]])
    rows = np.minimum(steps, len(factors)) - 1
    return calibration.spread[case][rows] * factors[rows, None].astype(np.float32)


def _requests(val: Samples, known: int) -> list[Request]:
    """Overlapping rollouts, spread evenly over `val`."""
    known = max(known, 1)
    starts = [request for request in protocol.one_steps(val, known) if request.known == known]
    return [
        replace(start, steps=min(2 * STEPS, val.segments[start.segment].volumes - 1 - start.origin))
        for start in starts[:: 1 + len(starts) // ROLLOUTS]
    ]


def _errors(model: Forecaster, val: Samples, requests: list[Request], known: int) -> np.ndarray:
    """(rollouts, steps, parcels) absolute errors; NaN where there is nothing to compare."""
    seen = val if known else replace(val, bold=np.zeros_like(val.bold))
    errors = np.full((len(requests), 2 * STEPS, val.info.parcels), np.nan, np.float32)
    for rollout, (request, rows, values) in zip(
        errors, protocol.each_forecast(model, seen, requests), strict=True
    ):
        counted = val.valid[rows, None] & val.observed[request.segment]
        np.abs(values - val.bold[rows], out=rollout[: request.steps], where=counted)
    return errors


def _summarise(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The spread and quantiles by step. A step that `val` never reaches takes the one before."""
    by_step = [*errors[:, :STEPS].swapaxes(0, 1), errors[:, STEPS:].reshape(-1, errors.shape[2])]
    spread = np.full((len(by_step), errors.shape[2]), np.nan)
    quantiles = np.full((len(by_step), len(LEVELS)), np.nan)
    for step, at_step in enumerate(by_step):
        spread[step], quantiles[step] = spread[step - 1], quantiles[step - 1]
        counts = (~np.isnan(at_step)).sum(0)
        if counts.any():
            found = np.sqrt(np.nansum(at_step**2, 0) / np.maximum(counts, 1))
            spread[step] = np.where(counts, np.maximum(found, 1e-6), spread[step])
            rows = at_step[~np.isnan(at_step).all(1)]
            scaled = rows[:: 1 + rows.size // QUANTILE_VALUES] / spread[step]
            quantiles[step] = np.nanquantile(scaled, LEVELS)
    return spread, quantiles
