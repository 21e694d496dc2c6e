"""The cleaning, scaling and alignment that are fitted on `train`, and applied to any run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from neuroworld.artefacts.rows import PARTITIONS, Partition
from neuroworld.artefacts.samples import AVERAGE, Samples, Segment, StudyInfo
from neuroworld.artefacts.scalers import BoldScaler, Scalers
from neuroworld.artefacts.series import Series, read_series
from neuroworld.errors import InputError
from neuroworld.fmri import clean
from neuroworld.fmri.settings import Cleaning
from neuroworld.samples.align import Placement
from neuroworld.samples.settings import Assembly
from neuroworld.samples.streams import (
    Streams,
    Track,
    feature_caveats,
    fit_modalities,
    lay_out,
)

MIN_VOLUMES = 2  # an origin and a target
BOLD_CAVEATS = {"scale": "BOLD cleaned elsewhere", "whole-run": "whole-run cleaning"}

Scans = Mapping[tuple[str, str], Series | Path]  # by subject and run; a file is read when needed


@dataclass(frozen=True)
class Piece:
    """The volumes of a run that showed one stimulus and lie in one partition."""

    subject: str
    run: str
    stimulus: str
    placement: Placement
    volumes: range  # counted from `placement.first`
    partition: Partition
    group: str = ""
    film: str = ""  # shared by versions of one film, such as a dubbed one

    @property
    def in_scan(self) -> slice:
        first = self.placement.first
        return slice(first + self.volumes.start, first + self.volumes.stop)

    @property
    def track(self) -> Track:
        return Track.of(self.stimulus, self.placement)


class Cleaned(NamedTuple):
    values: np.ndarray  # (volumes, parcels), standardised; zero where masked
    valid: np.ndarray  # (volumes,)
    observed: np.ndarray  # (parcels,)


@dataclass(frozen=True)
class Preparation:
    """All that turns raw series and features into samples. A subject of None is the average."""

    info: StudyInfo
    cleaning: Cleaning
    scalers: Scalers

    @classmethod
    def fit(
        cls,
        plan: Assembly,
        pieces: Sequence[Piece],
        scans: Scans,
        streams: Streams,
        networks: Sequence[str],
    ) -> tuple[Self, dict[Partition, Samples]]:
        """Fit on `train`. The samples come with it, so that each run is cleaned once."""
        cleaned: dict[Piece, Cleaned] = {}
        subjects, modes = {}, set()
        for subject in dict.fromkeys(piece.subject for piece in pieces):
            theirs = [piece for piece in pieces if piece.subject == subject]
            runs = _read_runs(theirs, scans)
            subjects[subject], standardised = _clean_subject(theirs, runs, plan.cleaning)
            if np.isnan(subjects[subject].scale).all():
                raise InputError(
                    f"Subject {subject} has no usable `train` volume in the split '{plan.split}', "
                    "so no readout can be fitted. Choose another split, or leave them out with "
                    "`subjects`."
                )
            cleaned |= standardised
            modes |= {clean.mode_of(series, plan.cleaning) for series in runs.values()}

        training = [piece for piece in pieces if piece.partition == "train"]
        # Each stretch of film counts once, under the timing of the longest viewing of it.
        by_length = sorted(training, key=lambda piece: len(piece.volumes))
        longest = {(p.film, p.group, round(p.placement.shown_s[0])): p for p in by_length}
        film = [(piece.track, piece.volumes) for piece in longest.values()]
        tr_s = plan.viewings[0].tr_s
        film_s = tr_s * sum(len(bins) for _, bins in film)
        modalities = fit_modalities(streams, film, film_s, plan.scaling)
        info = StudyInfo(
            subjects=tuple(subjects),
            networks=tuple(networks),
            modalities={modality: scaler.size for modality, scaler in modalities.items()},
            tr_s=tr_s,
            lag_tr=plan.lag_tr,
            train_volumes=sum(int(cleaned[piece].valid.sum()) for piece in training),
            train_film_s=film_s,
        )
        caveats = [BOLD_CAVEATS[mode] for mode in sorted(modes & BOLD_CAVEATS.keys())]
        caveats += feature_caveats({modality: streams[modality] for modality in modalities})
        scalers = Scalers(subjects, modalities, tuple(caveats), tuple(sorted(modes)))
        fitted = cls(info, as_applied(plan.cleaning, scalers), scalers)
        usable = [piece for piece in pieces if cleaned[piece].valid.sum() >= MIN_VOLUMES]
        for partition in plan.partitions:
            if not any(piece.partition == partition for piece in usable):
                raise InputError(
                    f"The split '{plan.split}' leaves no usable volume in `{partition}`. Check the "
                    "censoring, or add stimuli."
                )
        return fitted, fitted._stack(pieces, cleaned, streams)

    def with_subject(
        self, subject: str, pieces: Sequence[Piece], scans: Scans, streams: Streams
    ) -> tuple[Self, dict[Partition, Samples]]:
        """With one more person, scaled on their `train` pieces or else as the average person."""
        scaler, runs = self.scaler_of(None), _read_runs(pieces, scans)
        if any(piece.partition == "train" for piece in pieces):
            fitted, cleaned = _clean_subject(pieces, runs, self.cleaning)
            training = [c.values[c.valid] for p, c in cleaned.items() if p.partition == "train"]
            scaler = _shrunk(fitted, scaler, np.concatenate(training))
        grown = replace(
            self,
            info=replace(self.info, subjects=(*self.info.subjects, subject)),
            scalers=replace(self.scalers, subjects=self.scalers.subjects | {subject: scaler}),
        )
        _, cleaned = _clean_subject(pieces, runs, self.cleaning, scaler)
        return grown, grown._stack(pieces, cleaned, streams)

    def one_run(
        self,
        subject: str | None,
        stimulus: str,
        placement: Placement,
        series: Series | None,
        streams: Streams,
    ) -> Samples:
        """The samples of one new viewing. With no series, every volume is masked."""
        piece = Piece(subject or "", "", stimulus, placement, range(placement.count), "test")
        if series is None:
            count, parcels = placement.count, self.info.parcels
            values = np.zeros((count, parcels), np.float32)
            cleaned = {piece: Cleaned(values, np.zeros(count, bool), np.ones(parcels, bool))}
        else:
            _, cleaned = _clean_subject(
                [piece], {"": series}, self.cleaning, self.scaler_of(subject)
            )
        return self._stack([piece], cleaned, streams)["test"]

    def scaler_of(self, subject: str | None) -> BoldScaler:
        if subject is not None:
            return self.scalers.subjects[subject]
        return _average([self.scalers.subjects[name] for name in self.info.subjects])

    def _stack(
        self, pieces: Sequence[Piece], cleaned: dict[Piece, Cleaned], streams: Streams
    ) -> dict[Partition, Samples]:
        """Empties `cleaned` as it goes, so that no volume is held twice for long."""
        info, partitions = self.info, {}
        index_of = {"": AVERAGE} | {name: index for index, name in enumerate(info.subjects)}
        for partition in (name for name in PARTITIONS if any(p.partition == name for p in pieces)):
            chosen = [piece for piece in pieces if piece.partition == partition]
            lengths: dict[Track, int] = defaultdict(int)
            for piece in chosen:
                # `test` gets the rest of the viewing's film too, for Mismatch to borrow from.
                end = piece.placement.count if partition == "test" else piece.volumes.stop
                lengths[piece.track] = max(lengths[piece.track], end)
            stimulus, shown, bin_row = lay_out(lengths, streams, self.scalers.modalities)
            segments, row = [], 0
            for piece in chosen:
                skipped = piece.volumes.start
                segment = Segment(
                    subject=index_of[piece.subject],
                    run=piece.run,
                    stimulus=piece.stimulus,
                    group=piece.group,
                    first_volume=piece.in_scan.start,
                    volumes=len(piece.volumes),
                    film_start_s=piece.placement.film_start_s + skipped * info.tr_s,
                    row=row,
                    bin_row=bin_row[piece.track] + skipped,
                    history=piece.placement.lead + skipped,
                )
                segments.append(segment)
                row += segment.volumes
            values, valid, observed = zip(*map(cleaned.pop, chosen), strict=True)
            bold = np.concatenate(values), np.concatenate(valid), np.stack(observed)
            partitions[partition] = Samples(info, tuple(segments), *bold, stimulus, shown)
        return partitions


def as_applied(cleaning: Cleaning, scalers: Scalers) -> Cleaning:
    """With `auto` replaced by the mode that every training run got, so that new runs get it too."""
    modes = scalers.cleaning_modes
    return cleaning.model_copy(update={"mode": modes[0]}) if len(modes) == 1 else cleaning


def read_scan(scan: Series | Path) -> Series:
    return scan if isinstance(scan, Series) else read_series(scan)


def _read_runs(pieces: Sequence[Piece], scans: Scans) -> dict[str, Series]:
    """The series of one subject's pieces, by run."""
    keys = dict.fromkeys((piece.subject, piece.run) for piece in pieces)
    return {run: read_scan(scans[subject, run]) for subject, run in keys}


def _clean_subject(
    pieces: Sequence[Piece],
    runs: Mapping[str, Series],
    cleaning: Cleaning,
    scaler: BoldScaler | None = None,
) -> tuple[BoldScaler, dict[Piece, Cleaned]]:
    """Clean one subject's pieces. Unless a scaler is given, one is fitted on those in `train`."""
    named = {f"subject {pieces[0].subject}, run {run}": series for run, series in runs.items()}
    clean.require_same_units(named, cleaning)
    partitions = {run: np.full(len(series.keep), clean.UNUSED) for run, series in runs.items()}
    for piece in pieces:
        if (partitions[piece.run][piece.in_scan] != clean.UNUSED).any():
            raise InputError(
                f"In subject {piece.subject}, run {piece.run}, '{piece.stimulus}' overlaps another "
                "clip. Check onset_s and duration_s."
            )
        partitions[piece.run][piece.in_scan] = PARTITIONS.index(piece.partition)
    tr_s = pieces[0].placement.tr_s
    filtered = {run: clean.filter_run(runs[run], partitions[run], tr_s, cleaning) for run in runs}
    scaler = scaler or clean.fit_scaler(list(filtered.values()), list(partitions.values()))
    scaled = {run: clean.apply_scaler(filtered[run], scaler) for run in runs}
    return scaler, {
        p: Cleaned(scaled[p.run][0][p.in_scan], filtered[p.run].valid[p.in_scan], scaled[p.run][1])
        for p in pieces
    }


def _average(scalers: Sequence[BoldScaler]) -> BoldScaler:
    """For someone with no data, whose scans are in the study's units."""
    names = tuple(sorted({name for scaler in scalers for name in scaler.confound_names}))
    present = np.isfinite([scaler.scale for scaler in scalers])
    shares = present / np.maximum(present.sum(0), 1)
    weights = np.zeros((len(names), present.shape[1]))
    for scaler, share in zip(scalers, shares, strict=True):
        weights[[names.index(name) for name in scaler.confound_names]] += scaler.weights * share
    mean = (shares * [scaler.mean for scaler in scalers]).sum(0)
    scale = np.nansum(shares * [scaler.scale for scaler in scalers], 0)
    return BoldScaler(names, weights, mean, np.where(present.any(0), scale, np.nan))


def _shrunk(new: BoldScaler, others: BoldScaler, values: np.ndarray) -> BoldScaler:
    """A new person's scaler, drawn towards `others` as far as chance explains the difference.

    A few minutes misjudge each parcel's mean and spread by enough to undo what adapting gains.
    `values` are the standardised volumes that it was fitted on.
    """
    shared = np.isfinite(new.scale * others.scale)
    if not shared.any():
        return new
    rho, count = np.clip((values[1:] * values[:-1]).sum() / (values**2).sum(), 0, 0.99), len(values)
    offsets, ratios = (new.mean - others.mean) / new.scale, np.log(new.scale / others.scale)
    ratios -= ratios[shared].mean()  # the scanner's overall gain is theirs in any case
    mean, scale = new.mean.copy(), new.scale.copy()
    # The sampling variances of a first-order autoregression's mean and log spread.
    mean[shared] -= scale[shared] * _chance(offsets[shared], (1 + rho) / (1 - rho) / count)
    scale[shared] /= np.exp(_chance(ratios[shared], (1 + rho**2) / (1 - rho**2) / (2 * count)))
    return replace(new, mean=mean, scale=scale)


def _chance(differences: np.ndarray, variance: float) -> np.ndarray:
    """The part of each difference that James and Stein's rule puts down to sampling."""
    return differences * variance / max(np.mean(differences**2), variance)
