"""Add a person to a frozen world model, or take people out of its samples."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import torch

from neuroworld.artefacts.samples import Samples
from neuroworld.models.base import Forecaster
from neuroworld.models.neuroworld import HALF_TRUSTED_S, Model
from neuroworld.training.corpus import Corpus
from neuroworld.training.layers import PerSubject


def without_subjects(samples: Samples, names: Collection[str]) -> Samples:
    """The samples as if those people had never been scanned."""
    everyone = samples.info.subjects
    subjects = tuple(name for name in everyone if name not in names)
    kept = np.array([everyone[segment.subject] in subjects for segment in samples.segments])
    rows = np.repeat(kept, [segment.volumes for segment in samples.segments])
    segments = tuple(
        replace(s, subject=subjects.index(everyone[s.subject]), row=int(rows[: s.row].sum()))
        for s, keep in zip(samples.segments, kept, strict=True)
        if keep
    )
    volumes = samples.info.train_volumes * len(subjects) // len(everyone)  # only sizes the model
    info = replace(samples.info, subjects=subjects, train_volumes=volumes)
    arrays = samples.bold[rows], samples.valid[rows], samples.observed[kept]
    return Samples(info, segments, *arrays, samples.stimulus, samples.shown)


def require_world_model(model: Forecaster) -> Forecaster:
    return model


def with_subject(model: Forecaster, name: str) -> Forecaster:
    return model.with_subject(name)


@torch.no_grad()
def fit_last_subject(model: Forecaster, samples: Samples) -> None:
    assert isinstance(model, Model)
    subject, corpus = len(model.info.subjects) - 1, Corpus(samples, model.device)
    own = [module(subject) for module in model.modules() if isinstance(module, PerSubject)]
    average = [part.clone() for part in own]
    model.add_subject(subject, corpus)
    seen_s = int(samples.valid.sum()) * samples.info.tr_s
    for part, start in zip(own, average, strict=True):
        part.lerp_(start, HALF_TRUSTED_S / (HALF_TRUSTED_S + seen_s))
