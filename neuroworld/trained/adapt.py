"""Write a new model folder with one more person in it."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from neuroworld.artefacts.description import write_description
from neuroworld.artefacts.scalers import BoldScaler, write_scalers
from neuroworld.artefacts.series import Series
from neuroworld.artefacts.store import digest
from neuroworld.datasets.layouts import read_tables
from neuroworld.datasets.settings import Dataset
from neuroworld.errors import InputError
from neuroworld.fmri.settings import Cleaning
from neuroworld.samples.align import place, volumes_in
from neuroworld.samples.assemble import (
    MIN_VOLUMES,
    Cleaned,
    Piece,
    clean_subject,
    stack,
    stimulus_length_s,
)
from neuroworld.samples.split import Span
from neuroworld.trained import folder as files
from neuroworld.trained.contents import Contents
from neuroworld.trained.featurise import watch
from neuroworld.trained.people import fit_last_subject, require_world_model, with_subject
from neuroworld.trained.recording import series_of

log = logging.getLogger("neuroworld")

MIN_USABLE = 30  # fewer cannot even scale a parcel


def adapt(
    model: Contents,
    study: Path,
    subject: str,
    out: Path,
    minutes: float | None,
    without: Collection[str],
    whisper: str | None,
) -> None:
    """Fit `subject` on their runs in a `table` study, but for stimuli marked `val` or `test`."""
    grown = with_subject(require_world_model(model.forecaster), subject)
    if subject in model.info.subjects:
        raise InputError(f"{model.folder} already has a subject '{subject}'. Use another name.")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} already exists. Name a new folder for the adapted model.")
    if minutes is not None and not 0 < minutes < np.inf:
        raise InputError(f"`minutes` is {minutes:g}. Give more than 0, or leave it out to use all.")
    settings = Dataset(layout="table", root=study, subjects=(subject,))
    tables = read_tables(settings, model.cache / "studies" / digest(settings.root_folder))
    viewings = [v for v in tables.viewings if tables.stimuli[v.stimulus].split in (None, "train")]

    series = {}
    pieces: list[Piece] = []
    streams: dict[str, dict] = {modality: {} for modality in model.info.modalities}
    for viewing in tqdm(viewings, "Reading", unit="run", delay=2):
        name, tr_s = viewing.stimulus, viewing.tr_s
        if minutes is not None and tr_s * sum(len(p.volumes) for p in pieces) >= 60 * minutes:
            break
        if viewing.run not in series:
            series[viewing.run] = series_of(model, viewing)
        for modality, stream in watch(
            model, tables.stimuli[name], without, whisper
        ).streams.items():
            streams[modality] |= {name: stream} if stream else {}
        volumes = len(series[viewing.run].keep)
        placement = place(viewing, volumes, stimulus_length_s(name, streams))
        pieces.append(Piece(viewing, placement, Span(name, name, "train"), range(placement.count)))
    if minutes is not None:
        pieces = first_minutes(pieces, minutes, model.info.tr_s)

    cleaned: dict[Piece, Cleaned] = {}
    others = model.scaler_of(None)
    scaler = fit_new_scaler(pieces, series, model.cleaning, others) if pieces else None
    if scaler:
        clean_subject(pieces, series, model.cleaning, cleaned, scaler)
    usable = sum(int(valid.sum()) for _, valid, _ in cleaned.values())
    if scaler is None or usable < MIN_USABLE or np.isnan(scaler.scale).all():
        raise InputError(
            f"{study} has {usable} usable volumes of '{subject}' outside `val` and `test`, and "
            f"adapting needs {MIN_USABLE} that vary. Add runs, or forecast for the average person."
        )
    fit_last_subject(grown, stack(grown.info, pieces, cleaned, streams, model.scalers.modalities))
    used_minutes = usable * model.info.tr_s / 60
    log.info("Adapted %s on %.1f minutes.", subject, used_minutes)

    provenance = {"adapted": subject, "minutes": used_minutes, "without": list(without)}
    kept = {name: model.folder / name for name in (files.CALIBRATION, files.PARCELS)}
    files.copy_into(out, kept, model.atlases.fetched)
    grown.save(out / files.WEIGHTS, provenance)
    scalers = replace(model.scalers, subjects=model.scalers.subjects | {subject: scaler})
    write_scalers(out / files.SCALERS, scalers, provenance)
    adapted = [*model.description.adapted, subject]
    description = replace(model.description, subjects=[*grown.info.subjects], adapted=adapted)
    write_description(out / files.DESCRIPTION, description, provenance)


def first_minutes(pieces: Sequence[Piece], minutes: float, tr_s: float) -> list[Piece]:
    """The pieces, in order, cut off once they hold that much."""
    kept, left = [], volumes_in(60 * minutes, tr_s)
    for piece in pieces:
        if len(volumes := piece.volumes[:left]) >= MIN_VOLUMES:
            kept.append(replace(piece, volumes=volumes))
            left -= len(volumes)
    return kept


def fit_new_scaler(
    pieces: Sequence[Piece], series: Mapping[str, Series], cleaning: Cleaning, others: BoldScaler
) -> BoldScaler:
    """A person's own scaler, drawn towards `others` as far as chance explains the difference.

    A few minutes misjudge each parcel's mean and spread by enough to undo what adapting gains.
    """
    cleaned: dict[Piece, Cleaned] = {}
    own, _ = clean_subject(pieces, series, cleaning, cleaned)
    shared = np.isfinite(own.scale * others.scale)
    if not shared.any():
        return own
    values = np.concatenate([values[valid] for values, valid, _ in cleaned.values()])
    rho, count = np.clip((values[1:] * values[:-1]).sum() / (values**2).sum(), 0, 0.99), len(values)
    offsets, ratios = (own.mean - others.mean) / own.scale, np.log(own.scale / others.scale)
    ratios -= ratios[shared].mean()  # the scanner's overall gain is theirs in any case
    mean, scale = own.mean.copy(), own.scale.copy()
    # The sampling variances of a first-order autoregression's mean and log spread.
    mean[shared] -= scale[shared] * _chance(offsets[shared], (1 + rho) / (1 - rho) / count)
    scale[shared] /= np.exp(_chance(ratios[shared], (1 + rho**2) / (1 - rho**2) / (2 * count)))
    return replace(own, mean=mean, scale=scale)


def _chance(differences: np.ndarray, variance: float) -> np.ndarray:
    """The part of each difference that James and Stein's rule puts down to sampling."""
    return differences * variance / max(np.mean(differences**2), variance)
