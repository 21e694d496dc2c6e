"""Time a stepper's update and 20-step forecast on one core: python -m benchmarks.check_stepper

The models have the size that Algonauts gives them. They are untrained, which costs the same.
"""

import time

import numpy as np
import pandas as pd
import torch

from neuroworld.artefacts.calibration import Calibration
from neuroworld.artefacts.description import Description
from neuroworld.artefacts.samples import StudyInfo
from neuroworld.artefacts.scalers import BoldScaler, Scalers
from neuroworld.fmri.schaefer import schaefer_names
from neuroworld.models.base import build
from neuroworld.models.catalogue import MODELS
from neuroworld.trained.model import TrainedModel

PARCELS, HORIZON, UPDATES = 1000, 20, 60
SHAPE = StudyInfo(
    subjects=tuple("abcd"),
    networks=tuple(name.split("_")[2] for name in schaefer_names(PARCELS)),
    modalities=dict.fromkeys(("audio", "text", "video"), (2, 256)),
    tr_s=1.49,
    lag_tr=3,
    train_volumes=400_000,
    train_film_s=150_000,
)


def untrained(name: str) -> TrainedModel:
    scaler = BoldScaler((), np.zeros((0, PARCELS)), np.zeros(PARCELS), np.ones(PARCELS))
    sizes = np.ones((2, 1, HORIZON, PARCELS), np.float32), np.ones((2, 1, HORIZON, 2), np.float32)
    study = ["a"], [], SHAPE.tr_s, SHAPE.lag_tr, PARCELS, None, True, {}, {"mode": "past-only"}
    return TrainedModel(
        Description(name, "simulated", *study, {}, {}),
        build(name, SHAPE, {}),
        Scalers({"a": scaler}, {}, ()),
        Calibration(np.array([0]), np.array([0.5, 0.99]), *sizes),
        pd.DataFrame({"id": range(1, PARCELS + 1)}),
        atlas_files={},
    )


def update_ms(model: TrainedModel) -> float:
    """The median processor time from a raw volume to its intervals, once the memory is full."""
    stepper, rng, times = model.stepper("a"), np.random.default_rng(0), []
    for _ in range(UPDATES):
        volume, bins = rng.normal(size=PARCELS), rng.normal(size=(HORIZON, SHAPE.features))
        start = time.process_time()
        stepper.update(volume, bins[0])
        stepper.forecast(HORIZON, bins[1:])
        times.append(time.process_time() - start)
    return 1000 * float(np.median(times[UPDATES // 2 :]))


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in (name for name, entry in MODELS.items() if entry.two_stage):
        print(f"{name}: {update_ms(untrained(name)):.0f} ms")
