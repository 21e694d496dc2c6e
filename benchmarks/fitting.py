"""Fit and score a model in memory, with the workflow's own code."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from neuroworld.artefacts.rows import Partition
from neuroworld.artefacts.samples import Samples
from neuroworld.evaluation import protocol
from neuroworld.evaluation.intervals import resample
from neuroworld.evaluation.score import score_forecast
from neuroworld.hardware import choose_dtype
from neuroworld.models.base import Forecaster, build
from neuroworld.models.catalogue import ModelSettings
from neuroworld.settings import Compute
from neuroworld.training.corpus import Corpus
from neuroworld.training.loop import Session


def fitted(
    name: str,
    sides: Mapping[Partition, Samples],
    changes: dict[str, Any] | None = None,
    seed: int = 0,
) -> Forecaster:
    """`changes` are that model's `model_settings`."""
    settings = ModelSettings(**({name: changes} if changes else {})).of(name)
    model = build(name, sides["train"].shape, settings.model_dump(), seed)
    session = Session(seed, choose_dtype(Compute(), model.device) == torch.bfloat16)
    model.fit(Corpus(sides["train"]), Corpus(sides["val"]), session)
    model.log = session.log
    return model


def rollout_draws(model: Forecaster, samples: Samples, horizon: int = 20) -> np.ndarray:
    """The `pearson` of its rollouts, followed by the bootstrap draws of it."""
    requests = protocol.rollouts(samples, horizon)
    forecast = protocol.forecast(model, samples, requests)
    steps = protocol.steps_ahead(samples, requests)
    return score_forecast(samples, forecast, steps, resample(samples))["draws"].pearson.to_numpy()


def paired_difference(first: np.ndarray, second: np.ndarray) -> str:
    low, high = np.nanpercentile((first - second)[1:], [2.5, 97.5])
    return f"{first[0] - second[0]:+.4f} ({low:+.4f} to {high:+.4f})"
