"""Open a config's studies, and list every fault before any job is queued, or what was found."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields
from itertools import chain
from typing import TYPE_CHECKING

from neuroworld.artefacts.fingerprint import fingerprint
from neuroworld.artefacts.rows import PARTITIONS
from neuroworld.artefacts.store import digest, file_stamp
from neuroworld.config import Config
from neuroworld.datasets.layouts import tables_and_faults
from neuroworld.datasets.tables import cached, collecting, grouped
from neuroworld.errors import listing, raise_faults
from neuroworld.interpretation.terms import read_term_table, read_terms
from neuroworld.jobs.figures import atlas_size, literature
from neuroworld.jobs.outputs import claim_results, refuse_overwriting
from neuroworld.jobs.project import Study, checkpoints
from neuroworld.samples.folds import Shown, spans_of
from neuroworld.samples.split import Extents, film_extents
from neuroworld.stimuli.checkpoints import check_checkpoint

if TYPE_CHECKING:
    from neuroworld.datasets.examine import Examination


def open_studies(config: Config, with_backbones: bool = False) -> list[Study]:
    """When the tables have faults, the files of their valid rows are opened too, to list all."""
    refuse_overwriting(config, config.input_paths)
    claim_results(config)
    studies, transcribe = [], bool(config.features.transcribe)
    known: dict[str, list[str]] = {}
    for name, settings in config.datasets.items():
        folder, extra = config.folder_of(name), config.features.extra_inputs
        tables, known[name] = tables_and_faults(settings, folder, transcribe, extra)
        studies.append(Study(name, tables, config))
    refuse_overwriting(config, (path for study in studies for path in study.files))
    if any(known.values()):
        check_studies(studies, with_backbones, known)
    return studies


def check_studies(
    studies: list[Study], with_backbones: bool = True, known: Mapping[str, list[str]] | None = None
) -> str:
    """Open every input afresh, and say what was found. `known` has the tables' faults, by study."""
    from neuroworld.datasets.examine import Examination  # loads the image and media libraries

    faults: list[str] = []
    summaries = []
    for name in checkpoints(studies) if with_backbones else ():
        with collecting(faults):
            check_checkpoint(name, studies[0].config.features.pretrained[name])
    for study in studies:
        found = Examination(study.tables, study.settings)
        found.faults[:0] = known[study.name] if known else []
        if not found.faults:
            summaries.append(_summary(study, found, timed=with_backbones and not faults))
            _check_terms(study, faults)
        faults += [f"{study.name}: {fault}" for fault in found.faults]
    raise_faults(faults)
    return "\n\n".join(summaries)


def check_changes(studies: list[Study]) -> str:
    """The same, but it opens nothing and says nothing if all is as when it last passed."""
    config, said = studies[0].config, []
    settings = config.model_dump(include={"datasets", "features", "horizons", "decoding"})
    state = [settings, fingerprint(["jobs.check"]), inputs_digest(studies)]
    folder = config.results / ".recipes"
    cached(folder, "check", state, lambda: said.append(check_studies(studies, False)))
    return "".join(said)


def inputs_digest(studies: Collection[Study]) -> str:
    """Changes with any row of the studies' tables, and with any of the user's files."""
    files = [path for s in studies for path in (*s.files, *s.config.input_paths) if path.is_file()]
    rows = [
        getattr(s.tables, f.name) for s in studies for f in fields(s.tables) if f.name != "origins"
    ]
    return digest([repr(rows), list(map(file_stamp, files))])


def _check_terms(study: Study, faults: list[str]) -> None:
    """Whether a term is in Neurosynth's vocabulary shows only once that has been fetched."""
    decoding = study.config.decoding
    with collecting(faults, "decoding"):
        if decoding.table and literature(study) and (size := atlas_size(study)):
            read_term_table(decoding.table, range(1, size + 1))
        elif decoding.terms and literature(study) == "neurosynth":
            read_terms(decoding.terms)


WIDTHS = {"video": 1408, "audio": 1024, "text": 3072}  # of the paper's backbones
ROWS_HZ, DAY_S = 2, 24 * 3600


def _summary(study: Study, found: "Examination", timed: bool) -> str:
    """The text for one study. A split that cannot be made is added to the faults."""
    tables, placements = study.tables, found.placements
    volumes = sum(placement.count for placement in placements.values())
    extents = film_extents((viewing.stimulus, p) for viewing, p in placements.items())
    film_s = {name: end_s - start_s for name, (start_s, end_s) in extents.items()}
    lines = [
        f"{study.name} ({study.settings.layout} layout)",
        f"subjects: {len(study.subjects)} ({listing(study.subjects.values(), 6)})",
        f"fMRI: {_time(volumes * study.tr_s)} in {len(tables.runs)} runs and {len(placements)} "
        f"viewings; TR {study.tr_s:g} s, lag {study.lag_tr} TR",
        f"stimuli: {len(film_s)}, {_time(sum(film_s.values()))} in all; "
        f"modalities: {', '.join(tables.modalities) or 'none'}",
    ]
    for split in study.splits:
        with collecting(found.faults, f"split {split}"):
            lines.append(_split_line(study, split, extents, found))
    parcels = found.parcels or study.settings.parcellation.schaefer_size or 1000
    seen_s = {m: sum(film_s[s.name] for s in tables.extracted(m)) for m in study.backbones}
    lines.append(_disk_line(study, volumes, parcels, seen_s))
    lines += _extraction_lines(study.config, seen_s) if timed and seen_s else []
    lines += [f"note: {note}" for note in tables.notes]
    lines += [f"warning: {warning}" for warning in found.warnings]
    return "\n  ".join(lines)


def _split_line(study: Study, split: str, extents: Extents, found: "Examination") -> str:
    """The seconds of film on each side; under `cv`, their range over the folds."""
    shown = [Shown(v.subject, v.stimulus, placement) for v, placement in found.placements.items()]
    folds = {fold: spans_of(study.assembly(fold), shown) for fold in study.folds_of(split)}
    untrained, longest = set(), {}
    for fold, spans in folds.items():
        by_stimulus = {some[0].stimulus: some for some in grouped(spans, lambda s: s.stimulus)}
        pieces = [
            (subject, span.partition, len(span.volumes(placement)))
            for subject, stimulus, placement in shown
            for span in by_stimulus.get(stimulus, ())
        ]
        trained = {subject for subject, side, volumes in pieces if side == "train" and volumes}
        untrained |= set(study.subjects.values()) - trained
        longest[fold] = max((volumes for _, side, volumes in pieces if side == "test"), default=0)
    if untrained:
        found.faults.append(
            f"split {split}: {listing(sorted(untrained))} saw nothing in `train`, so no readout "
            "can be fitted. Choose another split, or leave them out with `subjects`."
        )
    horizons, (fold, volumes) = study.config.horizons, min(longest.items(), key=lambda f: f[1])
    if too_long := [horizon for horizon in horizons if horizon >= volumes]:
        short = (
            f"split {fold}: the longest test run has {volumes} volumes, too few for a horizon of "
            f"{listing(too_long)}."
        )
        if horizons[0] in too_long:
            found.faults.append(f"{short} Put a shorter one first in `horizons`.")
        elif min(too_long) < max(longest.values()):
            found.warnings.append(f"{short} Those scores will leave out some of the film.")
        else:
            found.warnings.append(f"{short} Those scores will be n/a.")
    sides = {
        side: [
            [s.inside(extents) for s in spans if s.partition == side] for spans in folds.values()
        ]
        for side in PARTITIONS
    }
    if constant := Counter(chain(*found.constant_features(sides["train"]))):
        names = (
            name if count == len(folds) else f"{name} (in {count} of {len(folds)} folds)"
            for name, count in constant.most_common()
        )
        found.warnings.append(
            f"split {split}: no model can learn from these features, which never vary in `train`: "
            f"{listing(names)}."
        )
    shares = (
        f"{side} {_range(sum(s.end_s - s.start_s for s in spans) for spans in by_fold)} s "
        f"(groups: {_range(len({s.group for s in spans}) for spans in by_fold)})"
        for side, by_fold in sides.items()
    )
    each = f" in each of {len(folds)} folds" if len(folds) > 1 else ""
    return f"split {split}: {', '.join(shares)} of film{each}"


def _range(values: Iterable[float]) -> str:
    ordered = sorted({round(value) for value in values})
    return f"{ordered[0]:,}" + (f" to {ordered[-1]:,}" if len(ordered) > 1 else "")


def _disk_line(study: Study, volumes: int, parcels: int, seen_s: Mapping[str, float]) -> str:
    copies = {name for split in study.splits for name in (split, *study.folds_of(split))}
    floats = float(volumes * parcels * (1 + len(copies)))
    for name, seconds in seen_s.items():
        backbone = study.config.features.backbones[name]
        rows = seconds * getattr(backbone, "hz", ROWS_HZ)
        floats += rows * (len(backbone.layers) - 1) * WIDTHS[backbone.input]
    return (
        f"disk (estimate): {4 * floats / 1e9:.2g} GB for series, features and samples, as float32 "
        f"at {parcels} parcels and the paper's widths; weights come on top"
    )


def _extraction_lines(config: Config, seen_s: Mapping[str, float]) -> list[str]:
    from neuroworld.stimuli.cost import extraction_s  # loads torch

    seconds, device = extraction_s(config.features, seen_s, config.compute)
    each = ", ".join(f"{name} {_time(value)}" for name, value in seconds.items())
    lines = [
        f"extraction (estimate): {_time(total_s := sum(seconds.values()))} on this machine's "
        f"{device} ({each}), if nothing is cached; decoding and training come on top"
    ]
    if total_s > DAY_S and config.features.preset != "laptop":
        lines.append(
            f"warning: that is {total_s / DAY_S:.1f} days. Extract on a GPU or a cluster, or use "
            "the small backbones of `features: {preset: laptop}`."
        )
    return lines if seconds else []


def _time(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.0f} s"
    return f"{seconds / 3600:.1f} h" if seconds >= 3600 else f"{seconds / 60:.1f} min"
