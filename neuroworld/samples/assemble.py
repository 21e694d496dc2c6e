"""Cut a study's runs along a split, and write its partitions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.rows import Partition, Viewing
from neuroworld.artefacts.samples import Samples, write_samples
from neuroworld.artefacts.scalers import write_scalers
from neuroworld.artefacts.series import series_files
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.samples.align import Placement, place
from neuroworld.samples.folds import Shown, spans_of
from neuroworld.samples.prepare import (
    MIN_VOLUMES,
    Piece,
    Preparation,
    Scans,
    read_scan,
)
from neuroworld.samples.repeats import leave_out_repeats
from neuroworld.samples.settings import Assembly
from neuroworld.samples.split import Span
from neuroworld.samples.streams import (
    Stream,
    Streams,
    film_signature,
    stimulus_length_s,
)
from neuroworld.settings import Job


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
    fitted, partitions = assemble(plan, *stored_sources(plan, series, features), networks)
    partitions, repeats = leave_out_repeats(partitions)
    write_tsv(outputs["repeats"], repeats)
    for partition, samples in partitions.items():
        write_samples(outputs[partition], samples, job.provenance)
    write_scalers(outputs["scalers"], fitted.scalers, job.provenance)


def stored_sources(
    plan: Assembly, series: list[Path], features: list[Path]
) -> tuple[Scans, Streams]:
    """What the workflow's manifests list, and the ready-made features."""
    streams = {}
    for modality in plan.modalities:
        extracted = read_manifests(path for path in features if path.parent.name == modality)
        annotated = any(modality in s.events for s in plan.stimuli.values())
        open_ended = annotated or modality in plan.from_words
        streams[modality] = {
            name: Stream(path, open_ended=open_ended) for name, path in extracted.items()
        } | {
            name: Stream(stimulus.features[modality], stimulus.features_hz)
            for name, stimulus in plan.stimuli.items()
            if modality in stimulus.features
        }
    return series_files(sorted({viewing.subject for viewing in plan.viewings}), series), streams


def assemble(
    plan: Assembly, scans: Scans, streams: Streams, networks: Sequence[str]
) -> tuple[Preparation, dict[Partition, Samples]]:
    return Preparation.fit(plan, cut(plan, scans, streams), scans, streams, networks)


def cut(plan: Assembly, scans: Scans, streams: Streams) -> list[Piece]:
    """Every viewing's part in each span of the split, in order of subject, run and time."""
    volumes = {run: len(read_scan(scan).keep) for run, scan in scans.items()}
    lengths_s = {name: stimulus_length_s(name, streams) for name in plan.stimuli}
    ordered = sorted(plan.viewings, key=lambda v: (v.subject, v.run, v.onset_s or 0, v.stimulus))
    placed = [(v, place(v, volumes[v.subject, v.run], lengths_s[v.stimulus])) for v in ordered]
    spans, pieces = _spans(plan, placed, streams), []
    for viewing, placement in placed:
        names = viewing.subject, viewing.run, viewing.stimulus
        parts = [
            Piece(*names, placement, inside, span.partition, span.group, span.stimulus)
            for span in spans[viewing.stimulus]
            if (inside := span.volumes(placement))
        ]
        # A test viewing that is too short to score stays, so that it is counted and named.
        scorable = [part for part in parts if len(part.volumes) >= MIN_VOLUMES]
        pieces += scorable or [part for part in parts if part.partition == "test"]
    return pieces


def _spans(
    plan: Assembly, placed: Sequence[tuple[Viewing, Placement]], streams: Streams
) -> dict[str, list[Span]]:
    """Each stimulus's spans. Versions of one film, such as a dubbed one, get the same blocks."""

    def split(film_of: Mapping[str, str]) -> dict[str, list[Span]]:
        shown = [Shown(v.subject, film_of[v.stimulus], placement) for v, placement in placed]
        by_film = defaultdict(list)
        for span in spans_of(plan, shown):
            by_film[span.stimulus].append(span)
        return {name: by_film[film] for name, film in film_of.items()}

    spans = split(film_of := {name: name for name in plan.stimuli})
    in_blocks = sorted(name for name in spans if any(span.is_block for span in spans[name]))
    seen: dict[tuple[str, str], str] = {}
    for modality, by_stimulus in streams.items():
        for name in (name for name in in_blocks if name in by_stimulus):
            if signature := film_signature(by_stimulus[name].load().values):
                merged = {film_of[name], film_of[seen.setdefault((modality, signature), name)]}
                film_of = {n: min(merged) if f in merged else f for n, f in film_of.items()}
    return split(film_of)
