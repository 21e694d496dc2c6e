"""Scale the BOLD of someone who has little data, or none."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from neuroworld.artefacts.scalers import BoldScaler
from neuroworld.artefacts.series import Series
from neuroworld.fmri.settings import Cleaning
from neuroworld.samples.align import volumes_in
from neuroworld.samples.assemble import MIN_VOLUMES, Cleaned, Piece, clean_subject


def first_minutes(pieces: Sequence[Piece], minutes: float, tr_s: float) -> list[Piece]:
    """The pieces, in order, cut off once they hold that much."""
    kept, left = [], volumes_in(60 * minutes, tr_s)
    for piece in pieces:
        if len(volumes := piece.volumes[:left]) >= MIN_VOLUMES:
            kept.append(replace(piece, volumes=volumes))
            left -= len(volumes)
    return kept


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
