"""A person's own BOLD, parcellated and cleaned as the model's training data were."""

import logging
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from neuroworld.artefacts.rows import Viewing
from neuroworld.artefacts.series import Series
from neuroworld.datasets.table import named_scan
from neuroworld.datasets.timing import SAME_TR_S, read_sidecar, run_timing
from neuroworld.errors import InputError
from neuroworld.fmri.arrays import open_array
from neuroworld.fmri.parcellate import parcellate_scan
from neuroworld.fmri.spaces import is_parcel_array
from neuroworld.samples.align import Placement, place
from neuroworld.samples.assemble import Cleaned, Piece, clean_subject
from neuroworld.samples.split import Span
from neuroworld.trained.contents import Contents

log = logging.getLogger("neuroworld")

File = str | os.PathLike[str]
MOST_SD = 10.0  # a typical standardised value beyond this means that the units differ


@dataclass(frozen=True)
class Prefix:
    """The start of a scan, raw, in any format that a study may have. Names are as in runs.tsv."""

    bold: File | Sequence[File]  # one file, `file.h5:key`, or the left and right of a surface pair
    volumes: int | None = None  # use only this many, from the start of the file
    tr_s: float | None = None  # needed when there is no JSON sidecar
    onset_s: float = 0.0
    confounds: File | None = None
    censor: File | None = None
    mask: File | None = None
    space: str | None = None

    def viewing(self, subject: str, stimulus: str) -> Viewing:
        bold = [self.bold] if isinstance(self.bold, str | os.PathLike) else self.bold
        extras = {name: getattr(self, name) for name in ("confounds", "censor", "mask", "space")}
        scan = named_scan([os.fspath(file) for file in bold], Path(), **extras)
        if not math.isfinite(self.onset_s):
            raise InputError(f"The onset in {scan.bold[0]} is {self.onset_s}. Give it in seconds.")
        sidecar = read_sidecar(scan.bold[0])
        if self.tr_s is None and "RepetitionTime" not in sidecar:
            raise InputError(f"{scan.bold[0]} has no sidecar that gives its TR. Give --tr.")
        timing = run_timing(sidecar, self.tr_s, None)
        return Viewing(
            subject=subject, run="", stimulus=stimulus, scan=scan, onset_s=self.onset_s, **timing
        )


def series_of(model: Contents, viewing: Viewing) -> Series:
    """A run's raw series, unless it has another TR or atlas than the model."""
    scan, path, info = viewing.scan, viewing.scan.bold[0], model.info
    if abs(viewing.tr_s - info.tr_s) > SAME_TR_S:
        raise InputError(
            f"{path} has a TR of {viewing.tr_s:g} s, but the model was trained at {info.tr_s:g} "
            "s. Train a model at this TR."
        )
    if is_parcel_array(scan):
        array = open_array(scan, shape_only=True)
        # Ids from 1 to n would all be found in a larger atlas, where they mean other parcels.
        ids, width = array.header_ids, array.values.shape[1]
        if width != info.parcels and (not array.header or max(ids or [0]) == width):
            raise InputError(
                f"{path} has {width} parcels, but the model's atlas has {info.parcels}. Give the "
                f"parcels of {model.folder / 'parcels.tsv'}, with NaN for no data."
            )
    elif not model.description.from_images:
        raise InputError(
            f"{path} is an image, but the model was trained on parcel arrays that were cleaned "
            "elsewhere. Give an array that was made in the same way."
        )
    return parcellate_scan(scan, model.parcels, model.atlases.settings, model.atlases.for_scan)


def observe(
    model: Contents, prefix: Prefix, subject: str | None, stimulus: str, length_s: float
) -> tuple[Placement, Cleaned]:
    """The whole viewing that a prefix begins; its volumes after the prefix are masked."""
    require_past_only(model)
    viewing = prefix.viewing(subject or "", stimulus)
    series, path = series_of(model, viewing), viewing.scan.bold[0]
    seen = len(series.keep) if prefix.volumes is None else prefix.volumes
    if not 0 < seen <= len(series.keep):
        raise InputError(f"{path} has {len(series.keep)} volumes. Use from 1 to that many.")
    total = max(seen, math.ceil((prefix.onset_s + length_s) / viewing.tr_s))
    placement = place(viewing, total, length_s)
    if seen >= placement.first + placement.count:
        raise InputError(
            f"{path} reaches the end of '{stimulus}', so nothing is left to forecast. Say how "
            "many of its volumes to use with --volumes."
        )
    held = np.minimum(np.arange(total), seen - 1)
    keep = series.keep[held] & (np.arange(total) < seen)
    series = replace(
        series, values=series.values[held], confounds=series.confounds[held], keep=keep
    )
    scaler = model.scaler_of(subject)
    if absent := set(scaler.confound_names) - set(series.confound_names):
        log.warning(
            "%s lacks confounds that training removed: %s.", path, ", ".join(sorted(absent))
        )
    piece = Piece(viewing, placement, Span(stimulus, "", "test"), range(placement.count))
    cleaned: dict[Piece, Cleaned] = {}
    clean_subject([piece], {viewing.run: series}, model.cleaning, cleaned, scaler)
    values, valid, observed = cleaned[piece]
    if not valid.any():
        raise InputError(
            f"The first {seen} volumes of {path} hold none that is usable and falls in the movie. "
            "Give more: drift is measured from earlier volumes, so a scan's first is never usable."
        )
    require_training_units(values[valid][:, observed], str(path))
    return placement, cleaned[piece]


def require_past_only(model: Contents) -> None:
    if model.cleaning.mode == "whole-run":
        raise InputError(
            f"{model.folder} was trained on whole-run cleaning, which needs volumes that have not "
            "been recorded yet. Forecast with no prefix, or train with past-only cleaning."
        )


def require_training_units(standardised: np.ndarray, source: str) -> None:
    if standardised.size and (typical := np.median(np.abs(standardised))) > MOST_SD:
        raise InputError(
            f"{source} is {typical:.0f} standard deviations from the training mean, so it is not "
            "in the training data's units. Prepare it as they were, or use `neuroworld adapt`."
        )
