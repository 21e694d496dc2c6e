"""Time a stepper's update and 20-step forecast on one core: python -m benchmarks.check_stepper

The models have the size that Algonauts gives them. They are untrained, which costs the same.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from neuroworld.plan.fits import WORLD_MODELS

import neuroworld
from neuroworld.artefacts.calibration import Calibration, write_calibration
from neuroworld.artefacts.description import Description, write_description
from neuroworld.artefacts.samples import StudyInfo
from neuroworld.artefacts.scalers import BoldScaler, Scalers, write_scalers
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.fmri.schaefer import schaefer_names
from neuroworld.models.base import build
from neuroworld.models.catalogue import ModelSettings
from neuroworld.trained import folder as files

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


def write_untrained(name: str, folder: Path) -> None:
    build(name, SHAPE, ModelSettings().of(name).model_dump()).save(folder / files.WEIGHTS, {})
    scaler = BoldScaler((), np.zeros((0, PARCELS)), np.zeros(PARCELS), np.ones(PARCELS))
    write_scalers(folder / files.SCALERS, Scalers({"a": scaler}, {}, ()), {})
    sizes = np.ones((2, 1, HORIZON, PARCELS), np.float32), np.ones((2, 1, HORIZON, 2), np.float32)
    calibration = Calibration(np.array([0]), np.array([0.5, 0.99]), *sizes)
    write_calibration(folder / files.CALIBRATION, calibration, {})
    write_tsv(folder / files.PARCELS, pd.DataFrame({"id": range(1, PARCELS + 1)}))
    files.copy_into(folder, {}, {})
    study = ["a"], [], SHAPE.tr_s, SHAPE.lag_tr, PARCELS, None, True, {}, {"mode": "past-only"}
    write_description(
        folder / files.DESCRIPTION, Description(name, "simulated", *study, {}, {}), {}
    )


def update_ms(folder: Path) -> float:
    """The median processor time from a raw volume to its intervals, once the memory is full."""
    stepper, rng, times = neuroworld.load(folder, "cpu").stepper("a"), np.random.default_rng(0), []
    for _ in range(UPDATES):
        volume, bins = rng.normal(size=PARCELS), rng.normal(size=(HORIZON, SHAPE.features))
        start = time.process_time()
        stepper.update(volume, bins[0])
        stepper.forecast(HORIZON, bins[1:])
        times.append(time.process_time() - start)
    return 1000 * float(np.median(times[UPDATES // 2 :]))


if __name__ == "__main__":
    torch.set_num_threads(1)
    for model in WORLD_MODELS:
        with TemporaryDirectory() as scratch:
            write_untrained(model, Path(scratch))
            print(f"{model}: {update_ms(Path(scratch)):.0f} ms")
