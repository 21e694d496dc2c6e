"""Fit and score a model in memory, with the workflow's own code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neuroworld.artefacts.parts import Parts
from neuroworld.artefacts.rows import Partition
from neuroworld.artefacts.samples import Samples, read_samples
from neuroworld.evaluation import protocol
from neuroworld.evaluation.intervals import estimate
from neuroworld.evaluation.tally import tally
from neuroworld.evaluation.targets import Targets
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


def pearson(
    model: Forecaster,
    samples: Samples,
    horizon: int = 20,
    prefix_tr: int = 1,
    mismatch: bool = False,
) -> Parts:
    """The `pearson` of its rollouts, in parts."""
    requests = protocol.rollouts(samples, horizon, prefix_tr)
    donors = protocol.mismatched_bins(samples) if mismatch else None
    targets = Targets(samples, protocol.steps_ahead(samples, requests), horizon)
    return tally(targets, protocol.forecast(model, samples, requests, donors)).parts["pearson"]


def score(model: Forecaster, samples: Samples, horizon: int = 20, prefix_tr: int = 1) -> float:
    return pearson(model, samples, horizon, prefix_tr).mean().item()


def paired_difference(first: Parts, second: Parts) -> str:
    value, low, high = (part.item() for part in estimate(first - second)[:3])
    return f"{value:+.4f} ({low:+.4f} to {high:+.4f})"
