"""Join parcel series and features into the three sides of a split."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.rows import PARTITIONS, Partition, Viewing
from neuroworld.artefacts.samples import Samples, Segment, StudyInfo, write_samples
from neuroworld.artefacts.scalers import (
    BoldScaler,
    FeatureScaler,
    Scalers,
    write_scalers,
)
from neuroworld.artefacts.series import (
    Series,
    read_series,
    series_files,
)
from neuroworld.artefacts.tsv import read_tsv
from neuroworld.errors import InputError
from neuroworld.fmri import clean
from neuroworld.fmri.settings import Cleaning
from neuroworld.samples.align import Placement, place
from neuroworld.samples.settings import Assembly
from neuroworld.samples.split import Span, film_extents, split_film
from neuroworld.samples.streams import (
    Stream,
    Track,
    components_for,
    film_signature,
    fit_modality,
    lay_out,
)
from neuroworld.settings import Job

log = logging.getLogger("neuroworld")

MIN_VOLUMES = 2  # a seed and a target
BOLD_CAVEATS = {"scale": "BOLD cleaned elsewhere", "whole-run": "whole-run cleaning"}


@dataclass(frozen=True)
class Piece:
    """The part of a viewing that falls in one span."""

    viewing: Viewing
    placement: Placement
    span: Span
    volumes: range  # counted from `placement.first`

    @property
    def in_scan(self) -> slice:
        first = self.placement.first
        return slice(first + self.volumes.start, first + self.volumes.stop)

    @property
    def track(self) -> Track:
        return Track.of(self.viewing.stimulus, self.placement)


SeriesFiles = Mapping[tuple[str, str], Path]  # by subject and run
Streams = Mapping[str, Mapping[str, Stream]]  # by modality and stimulus
Cleaned = tuple[np.ndarray, np.ndarray, np.ndarray]  # a piece's values, valid volumes and parcels


def assemble(
    plan: Assembly, series: SeriesFiles, streams: Streams, networks: Sequence[str]
) -> tuple[dict[Partition, Samples], Scalers]:
    """Split, clean, scale and align; everything fitted is fitted on `train`."""
    pieces = cut(plan, series, streams)
    by_subject = defaultdict(list)
    for piece in pieces:
        by_subject[piece.viewing.subject].append(piece)
    cleaned: dict[Piece, Cleaned] = {}
    bold_scalers, modes = {}, set()
    for subject, own in by_subject.items():
        runs = {run: read_series(series[subject, run]) for run in {p.viewing.run for p in own}}
        bold_scalers[subject], modes_used = clean_subject(own, runs, plan.cleaning, cleaned)
        if np.isnan(bold_scalers[subject].scale).all():
            raise InputError(
                f"Subject {subject} has no usable `train` volume in the split '{plan.split}', so "
                "no readout can be fitted. Choose another split, or leave them out with `subjects`."
            )
        modes |= modes_used

    training = [piece for piece in pieces if piece.span.partition == "train"]
    # Each stretch of film counts once, under the timing of the longest viewing of it.
    by_length = sorted(training, key=lambda piece: len(piece.volumes))
    longest = {(p.span, round(p.placement.shown_s[0])): p for p in by_length}
    film = [(piece.track, piece.volumes) for piece in longest.values()]
    tr_s = plan.viewings[0].tr_s
    film_s = tr_s * sum(len(bins) for _, bins in film)
    feature_scalers = {}
    for modality in sorted(streams):
        scaler = fit_modality(streams[modality], film, components_for(plan.scaling, film_s))
        if scaler is None:
            log.warning("No training stimulus has %s, so that modality is left out.", modality)
        else:
            feature_scalers[modality] = scaler

    info = StudyInfo(
        subjects=tuple(by_subject),
        networks=tuple(networks),
        modalities={modality: scaler.size for modality, scaler in feature_scalers.items()},
        tr_s=tr_s,
        lag_tr=plan.lag_tr,
        train_volumes=sum(int(cleaned[piece][1].sum()) for piece in training),
        train_film_s=film_s,
    )
    partitions = {}
    for partition in PARTITIONS:
        own = [
            p
            for p in pieces
            if p.span.partition == partition and cleaned[p][1].sum() >= MIN_VOLUMES
        ]
        if not own:
            raise InputError(
                f"The split '{plan.split}' leaves no usable volume in `{partition}`. Check the "
                "censoring, or add stimuli."
            )
        partitions[partition] = stack(info, own, cleaned, streams, feature_scalers)
    caveats = [BOLD_CAVEATS[mode] for mode in sorted(modes & BOLD_CAVEATS.keys())]
    caveats += _feature_caveats({modality: streams[modality] for modality in feature_scalers})
    return partitions, Scalers(bold_scalers, feature_scalers, tuple(caveats))


def stimulus_length_s(stimulus: str, streams: Streams) -> float | None:
    """The length of its longest stream that has an end."""
    lengths = [own[stimulus].length_s() for own in streams.values() if stimulus in own]
    return max(filter(None, lengths), default=None)


def cut(plan: Assembly, series: SeriesFiles, streams: Streams) -> list[Piece]:
    volumes = {run: len(read_series(path).keep) for run, path in series.items()}
    lengths_s = {name: stimulus_length_s(name, streams) for name in plan.stimuli}
    ordered = sorted(plan.viewings, key=lambda v: (v.subject, v.run, v.onset_s or 0, v.stimulus))
    placed = [(v, place(v, volumes[v.subject, v.run], lengths_s[v.stimulus])) for v in ordered]
    spans = _spans(plan, placed, streams)
    pieces = [
        Piece(viewing, placement, span, placement.within(span.start_s, span.end_s))
        for viewing, placement in placed
        for span in spans[viewing.stimulus]
    ]
    return [piece for piece in pieces if len(piece.volumes) >= MIN_VOLUMES]


def _spans(
    plan: Assembly, placed: Sequence[tuple[Viewing, Placement]], streams: Streams
) -> dict[str, list[Span]]:
    """Each stimulus's spans. Versions of one film, such as a dubbed one, get the same blocks."""

    def split(film_of: Mapping[str, str]) -> dict[str, list[Span]]:
        films = {film: plan.stimuli[film] for film in film_of.values()}
        extents = film_extents((film_of[viewing.stimulus], own) for viewing, own in placed)
        by_film = defaultdict(list)
        for span in split_film(plan.split, films, extents, plan.holdout, plan.splitting):
            by_film[span.stimulus].append(span)
        return {name: by_film[film] for name, film in film_of.items()}

    spans = split(film_of := {name: name for name in plan.stimuli})
    in_blocks = sorted(name for name, own in spans.items() if any(s.is_block for s in own))
    seen: dict[tuple[str, str], str] = {}
    for modality, own in streams.items():
        for name in (name for name in in_blocks if name in own):
            if signature := film_signature(own[name].load().values):
                merged = {film_of[name], film_of[seen.setdefault((modality, signature), name)]}
                film_of = {n: min(merged) if f in merged else f for n, f in film_of.items()}
    return split(film_of)


def clean_subject(
    pieces: Sequence[Piece],
    series: Mapping[str, Series],
    cleaning: Cleaning,
    cleaned: dict[Piece, Cleaned],
    scaler: BoldScaler | None = None,
) -> tuple[BoldScaler, set[str]]:
    """Add one subject's pieces to `cleaned`; returns the scaler and the cleaning modes used.

    `series` is by run. Unless a scaler is given, one is fitted on the `train` pieces.
    """
    subject, tr_s = pieces[0].viewing.subject, pieces[0].viewing.tr_s
    by_run = defaultdict(list)
    for piece in pieces:
        by_run[piece.viewing.run].append(piece)
    runs, partitions, modes = [], [], set()
    for run, own in by_run.items():
        raw = series[run]
        partition = np.full(len(raw.keep), clean.UNUSED)
        for piece in own:
            if (partition[piece.in_scan] != clean.UNUSED).any():
                raise InputError(
                    f"In subject {subject}, run {run}, '{piece.viewing.stimulus}' overlaps another "
                    "clip. Check onset_s and duration_s."
                )
            partition[piece.in_scan] = PARTITIONS.index(piece.span.partition)
        runs.append(clean.filter_run(raw, partition, tr_s, cleaning))
        partitions.append(partition)
        modes.add(clean.mode_of(raw, cleaning))
    scaler = scaler or clean.fit_scaler(runs, partitions)
    for filtered, own in zip(runs, by_run.values(), strict=True):
        values, observed = clean.apply_scaler(filtered, scaler)
        for piece in own:
            cleaned[piece] = values[piece.in_scan], filtered.valid[piece.in_scan], observed
    return scaler, modes


def stack(
    info: StudyInfo,
    pieces: Sequence[Piece],
    cleaned: dict[Piece, Cleaned],
    streams: Streams,
    scalers: Mapping[str, FeatureScaler],
) -> Samples:
    """Move the pieces out of `cleaned`, so that their memory is freed side by side."""
    volumes: dict[Track, int] = defaultdict(int)
    for piece in pieces:
        volumes[piece.track] = max(volumes[piece.track], piece.volumes.stop)
    values, valid, observed = zip(*(cleaned.pop(piece) for piece in pieces), strict=True)
    stimulus, shown, bin_row = lay_out(volumes, streams, scalers)
    segments, row = [], 0
    for piece in pieces:
        skipped = piece.volumes.start
        segment = Segment(
            subject=info.subjects.index(piece.viewing.subject),
            run=piece.viewing.run,
            stimulus=piece.viewing.stimulus,
            group=piece.span.group,
            first_volume=piece.in_scan.start,
            volumes=len(piece.volumes),
            film_start_s=piece.placement.film_start_s + skipped * info.tr_s,
            row=row,
            bin_row=bin_row[piece.track] + skipped,
            history=piece.placement.lead + skipped,
        )
        segments.append(segment)
        row += segment.volumes
    arrays = np.concatenate(values), np.concatenate(valid), np.stack(observed), stimulus, shown
    return Samples(info, tuple(segments), *arrays)


def _feature_caveats(streams: Streams) -> list[str]:
    ready_made = [m for m, own in streams.items() if any(s.ready_made_hz for s in own.values())]
    others = sorted(streams.keys() - ready_made)
    ahead = [m for m in others if not next(iter(streams[m].values())).load().past_only]
    kinds = {"ready-made": ready_made, "non-causal": ahead}
    return [f"{kind} features ({', '.join(names)})" for kind, names in kinds.items() if names]


def write_split(
    plan: Assembly,
    series: list[Path],
    features: list[Path],
    parcels: Path,
    outputs: dict[str, Path],
    job: Job,
) -> None:
    """`series` and `features` are manifests."""
    networks = list(read_tsv(parcels).network)
    partitions, scalers = assemble(plan, *stored_sources(plan, series, features), networks)
    for partition, samples in partitions.items():
        write_samples(outputs[partition], samples, job.provenance)
    write_scalers(outputs["scalers"], scalers, job.provenance)


def stored_sources(
    plan: Assembly, series: list[Path], features: list[Path]
) -> tuple[SeriesFiles, Streams]:
    """What the workflow's manifests list, and the ready-made features."""
    streams = {}
    for modality in plan.modalities:
        extracted = read_manifests(path for path in features if path.parent.name == modality)
        open_ended = modality == "text" or any(modality in s.events for s in plan.stimuli.values())
        streams[modality] = {
            name: Stream(path, open_ended=open_ended) for name, path in extracted.items()
        } | {
            name: Stream(stimulus.features[modality], stimulus.features_hz)
            for name, stimulus in plan.stimuli.items()
            if modality in stimulus.features
        }
    return series_files(sorted({viewing.subject for viewing in plan.viewings}), series), streams
