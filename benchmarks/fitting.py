"""Fit and score a model in memory, with the workflow's own code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from neuroworld.artefacts.rows import Partition
from neuroworld.artefacts.samples import Samples, read_samples
from neuroworld.evaluation import protocol
from neuroworld.evaluation.intervals import resample
from neuroworld.evaluation.score import score_forecast
from neuroworld.models.base import Forecaster
from neuroworld.models.fitting import fit_model
from neuroworld.settings import Compute

Sides = Mapping[Partition, Samples]


def read_sides(folder: Path) -> Sides:
    """`train` and `val` from a split's folder of samples."""
    names: tuple[Partition, ...] = ("train", "val")
    return {name: read_samples(folder / f"{name}.safetensors") for name in names}


def fitted(
    name: str,
    sides: Sides,
    changes: dict[str, Any] | None = None,
    seed: int = 0,
) -> Forecaster:
    """`changes` are that model's `model_settings`."""
    return fit_model(name, sides["train"], sides["val"], changes or {}, seed, Compute())


def rollout_draws(
    model: Forecaster, samples: Samples, horizon: int = 20, mismatch: bool = False
) -> np.ndarray:
    """The `pearson` of its rollouts, followed by the bootstrap draws of it."""
    requests = protocol.rollouts(samples, horizon)
    donors = protocol.mismatched_bins(samples) if mismatch else None
    forecast = protocol.forecast(model, samples, requests, donors)
    steps = protocol.steps_ahead(samples, requests)
    return score_forecast(samples, forecast, steps, resample(samples))["draws"].pearson.to_numpy()


def paired_difference(first: np.ndarray, second: np.ndarray) -> str:
    low, high = np.nanpercentile((first - second)[1:], [2.5, 97.5])
    return f"{first[0] - second[0]:+.4f} ({low:+.4f} to {high:+.4f})"
