"""Add a person to a frozen world model, or take people out of its samples."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from neuroworld.artefacts.samples import Samples
from neuroworld.artefacts.scalers import BoldScaler
from neuroworld.errors import InputError
from neuroworld.models.base import Forecaster, build
from neuroworld.models.neuroworld import Model
from neuroworld.samples.align import volumes_in
from neuroworld.samples.assemble import MIN_VOLUMES, Piece
from neuroworld.training.corpus import Corpus
from neuroworld.training.layers import PerSubject
from neuroworld.training.query import AVERAGE
from neuroworld.training.ridge import Moments, descend, half_decades
from neuroworld.world.lrd import RolledOut
from neuroworld.world.start import fit_new_subject

FOLDS = 5
MOST_ROLLOUTS = 1000


def average_scaler(scalers: Iterable[BoldScaler]) -> BoldScaler:
    """For someone with no data of their own, whose scans are in the study's units."""
    known = list(scalers)
    names = tuple(sorted({name for scaler in known for name in scaler.confound_names}))
    present = np.isfinite([scaler.scale for scaler in known])
    shares = present / np.maximum(present.sum(0), 1)
    weights = np.zeros((len(names), present.shape[1]))
    for scaler, share in zip(known, shares, strict=True):
        weights[[names.index(name) for name in scaler.confound_names]] += scaler.weights * share
    mean = (shares * [scaler.mean for scaler in known]).sum(0)
    scale = np.nansum(shares * [scaler.scale for scaler in known], 0)
    return BoldScaler(names, weights, mean, np.where(present.any(0), scale, np.nan))


def without_subjects(samples: Samples, names: Collection[str]) -> Samples:
    """The samples as if those people had never been scanned."""
    everyone = samples.shape.subjects
    subjects = tuple(name for name in everyone if name not in names)
    kept = np.array([everyone[segment.subject] in subjects for segment in samples.segments])
    rows = np.repeat(kept, [segment.volumes for segment in samples.segments])
    segments = tuple(
        replace(s, subject=subjects.index(everyone[s.subject]), row=int(rows[: s.row].sum()))
        for s, keep in zip(samples.segments, kept, strict=True)
        if keep
    )
    volumes = samples.shape.train_volumes * len(subjects) // len(everyone)
    shape = replace(samples.shape, subjects=subjects, train_volumes=volumes)
    arrays = samples.bold[rows], samples.valid[rows], samples.observed[kept]
    return Samples(shape, segments, *arrays, samples.stimulus, samples.shown)


def first_minutes(pieces: Sequence[Piece], minutes: float, tr_s: float) -> list[Piece]:
    """The pieces, in order, cut off once they hold that much."""
    kept, left = [], volumes_in(60 * minutes, tr_s)
    for piece in pieces:
        if len(volumes := piece.volumes[:left]) >= MIN_VOLUMES:
            kept.append(replace(piece, volumes=volumes))
            left -= len(volumes)
    return kept


def require_world_model(model: Forecaster) -> Model:
    if not isinstance(model, Model):
        raise InputError(
            f"`{model.name}` cannot take a new person. Adapt a folder of `neuroworld` or "
            "`neuroworld-plus`."
        )
    return model


def with_subject(model: Model, name: str) -> Model:
    """A copy with one more subject, the last, who starts as the average person."""
    shape = replace(model.shape, subjects=(*model.shape.subjects, name))
    state = {key: tensor.clone() for key, tensor in model.state_dict().items()}
    for key, module in model.named_modules():
        if isinstance(module, PerSubject):
            state[f"{key}.values.{len(module.values)}"] = module(AVERAGE)
    grown = require_world_model(build(model.name, shape, model.settings.model_dump()))
    grown.load_state_dict(state, assign=True)
    grown.log = model.log
    return grown.to(model.device).requires_grad_(False)


@torch.no_grad()
def fit_last_subject(model: Model, samples: Samples) -> None:
    """Fit what is the newest subject's own to their samples, in closed form."""
    subject, corpus = len(model.shape.subjects) - 1, Corpus(samples, model.device)
    fit_new_subject(model.world, subject, corpus)
    if model.settings.readout.schedule.epochs:  # otherwise no subject has a head of their own
        correction = _head_correction(model, subject, corpus)
        model.decoder.head.weight(subject).add_(correction.T)


def _head_correction(model: Model, subject: int, corpus: Corpus) -> Tensor:
    """(latents, parcels): a ridge from rolled-out states to what the head gets wrong.

    A new person has no `val`, so the penalty is cross-validated over stretches of their data.
    """
    starts = corpus.starts(1 + len(corpus.rows) // MOST_ROLLOUTS)
    rolled = RolledOut(model.world, model.decoder, corpus, starts)
    hidden = model.decoder.trunk(rolled.states)
    errors = corpus.bold[rolled.rows] - model.decoder.head(hidden, subject)
    errors *= rolled.observed[:, None]
    # By target volume, since overlapping rollouts forecast each volume many times.
    fold = rolled.rows * FOLDS // len(corpus.rows)
    chosen = [rolled.counted & (fold == index) for index in range(FOLDS)]
    parts = [Moments.of([(hidden[own], errors[own], own[own].float())]) for own in chosen]
    total = sum(parts[1:], parts[0])
    rests = [Moments(total.xx - p.xx, total.xy - p.xy, total.count - p.count) for p in parts]

    def error(penalty: float) -> float:
        return sum(p.error(rest.solve(penalty)) for p, rest in zip(parts, rests, strict=True))

    scale = float(total.xx.diagonal().mean())
    return total.solve(descend([scale * size for size in half_decades(-2, 4)], error))
