"""Add a person to a frozen world model, or take people out of its samples."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from neuroworld.artefacts.samples import Samples
from neuroworld.errors import InputError
from neuroworld.linear.ridge import Moments, best_penalty, half_decades
from neuroworld.models.base import Forecaster, build
from neuroworld.models.neuroworld import Model
from neuroworld.training.corpus import AVERAGE, Corpus
from neuroworld.training.layers import PerSubject
from neuroworld.world.lrd import RolledOut
from neuroworld.world.start import fit_new_subject

FOLDS = 5
MOST_ROLLOUTS = 1000
# A short stretch shows a passing state as much as the person, which no penalty within it can tell.
HALF_TRUSTED_S = 360.0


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


def require_world_model(model: Forecaster) -> Model:
    if not isinstance(model, Model):
        raise InputError(
            f"`{model.name}` cannot take a new person. Adapt a folder of `neuroworld` or "
            "`neuroworld-plus`."
        )
    return model


def with_subject(model: Model, name: str) -> Model:
    """A copy with one more subject, the last, who starts as the average person."""
    info = replace(model.info, subjects=(*model.info.subjects, name))
    state = {key: tensor.clone() for key, tensor in model.state_dict().items()}
    for key, module in model.named_modules():
        if isinstance(module, PerSubject):
            state[f"{key}.values.{len(module.values)}"] = module(AVERAGE)
    grown = require_world_model(build(model.name, info, model.settings.model_dump()))
    grown.load_state_dict(state, assign=True)
    grown.log = model.log
    return grown.to(model.device).requires_grad_(False)


@torch.no_grad()
def fit_last_subject(model: Model, samples: Samples) -> None:
    """Fit what is the newest subject's own to their samples, in closed form."""
    subject, corpus = len(model.info.subjects) - 1, Corpus(samples, model.device)
    own = [module(subject) for module in model.modules() if isinstance(module, PerSubject)]
    average = [part.clone() for part in own]
    fit_new_subject(model.world, subject, corpus)
    if model.settings.readout.schedule.epochs:  # otherwise no subject has a head of their own
        correction = _head_correction(model, subject, corpus)
        model.decoder.head.weight(subject).add_(correction.T)
    seen_s = int(samples.valid.sum()) * samples.info.tr_s
    for part, start in zip(own, average, strict=True):
        part.lerp_(start, HALF_TRUSTED_S / (HALF_TRUSTED_S + seen_s))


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
    return total.solve(best_penalty([scale * size for size in half_decades(-2, 4)], error))
