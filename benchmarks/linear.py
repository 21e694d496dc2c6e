"""`linear` for all subjects, against himalaya once per subject with the same search on `val`."""

from pathlib import Path
from typing import Literal

import numpy as np
import torch
from himalaya.backend import set_backend
from himalaya.ridge import RidgeCV
from sklearn.model_selection import PredefinedSplit

from benchmarks.fitting import fitted
from benchmarks.harness import Comparison, measure
from benchmarks.synthetic import Study, simulate
from neuroworld.models.linear import PENALTIES, Model
from neuroworld.training.corpus import Corpus

SIZES = {
    "small": Study(subjects=15, parcels=267, features=80, runs=(5, 1, 1), volumes=450),
    "large": Study(subjects=4, parcels=1000, features=256, runs=(20, 3, 1), volumes=470),
}


def _himalaya(model: Model, train: Corpus, val: Corpus) -> np.ndarray:
    """Each subject's penalties. Its refit takes in `val` as well, so its weights differ."""
    set_backend("torch")  # its fastest on a CPU
    chosen = []
    for subject in range(len(train.info.subjects)):
        fitting, judging = list(model.runs(train, subject)), list(model.runs(val, subject))
        x, y = (torch.cat(parts) for parts in zip(*fitting, *judging, strict=True))
        folds = np.where(np.arange(len(x)) < sum(len(part) for part, _ in fitting), -1, 0)
        search = RidgeCV(np.array(PENALTIES, np.float32), cv=PredefinedSplit(folds))
        chosen.append(np.asarray(search.fit(x, y).best_alphas_))
    return np.array(chosen)


def compare(size: Literal["small", "large"], scratch: Path) -> list[Comparison]:
    study = SIZES[size]
    sides = simulate(study)
    ours = measure(lambda: fitted("linear", sides))
    peer = measure(lambda: _himalaya(ours.result, Corpus(sides["train"]), Corpus(sides["val"])))
    same = np.isclose(ours.result.penalties.numpy(), peer.result, rtol=0.01).mean()
    stage = f"`linear`, {study.subjects} subjects, {study.parcels} parcels"
    return [Comparison(stage, "himalaya", ours, peer, f"{same:.1%} same penalty", same > 0.97)]
