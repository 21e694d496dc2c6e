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

if TYPE_CHECKING:
    from neuroworld.datasets.examine import Examination


def open_studies(config: Config, with_backbones: bool = False) -> list[Study]:
    """When the tables have faults, the files of their valid rows are opened too, to list all."""
    refuse_overwriting(config, config.input_paths)
    claim_results(config)
    studies, transcribe = [], bool(config.features.transcribe)
    known: dict[str, list[str]] = {}
    for name, settings in config.datasets.items():
        tables, known[name] = tables_and_faults(settings, config.folder_of(name), transcribe)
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
    for study in studies:
        found = Examination(study.tables, study.settings)
        found.faults[:0] = known[study.name] if known else []
        if not found.faults:
            summaries.append(_summary(study, found))
            _check_terms(study, faults)
        faults += [f"{study.name}: {fault}" for fault in found.faults]
    if with_backbones:
        from neuroworld.stimuli.checkpoints import check_checkpoint

        for name in checkpoints(studies):
            with collecting(faults):
                check_checkpoint(name, getattr(studies[0].config.features, name))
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
        if decoding.table and literature(study):
            read_term_table(decoding.table, range(1, (atlas_size(study) or 0) + 1))
        elif decoding.terms and literature(study) == "neurosynth":
            read_terms(decoding.terms)


# The paper's backbones. A transformer does two operations per weight and token, plus attention.
WIDTHS = {"video": 1408, "audio": 1024, "text": 3072}
VIDEO_WEIGHTS, VIDEO_LAYERS, AUDIO_WEIGHTS, TEXT_WEIGHTS = 1.0e9, 40, 0.6e9, 3.2e9
ROWS_HZ, AUDIO_TOKENS_HZ, TEXT_TOKENS_HZ = 2, 50, 5
GPU_FLOPS = 100e12


def _summary(study: Study, found: "Examination") -> str:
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
    lines += _needs(study, volumes, parcels, film_s)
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


def _needs(study: Study, volumes: int, parcels: int, film_s: Mapping[str, float]) -> list[str]:
    video, audio = study.config.features.video, study.config.features.audio
    tokens = video.frames / 2 * (video.size_px / 16) ** 2
    attention = 4 * VIDEO_LAYERS * WIDTHS["video"] * tokens
    flops_per_s = {
        "video": video.hz * tokens * (2 * VIDEO_WEIGHTS + attention),
        "audio": ROWS_HZ * audio.window_s * AUDIO_TOKENS_HZ * 2 * AUDIO_WEIGHTS,
        "text": TEXT_TOKENS_HZ * 2 * TEXT_WEIGHTS,
    }
    copies = {name for split in study.splits for name in (split, *study.folds_of(split))}
    flops, floats = 0.0, float(volumes * parcels * (1 + len(copies)))
    for modality, width in WIDTHS.items():
        seconds = sum(film_s[s.name] for s in study.tables.extracted(modality))
        groups = len(getattr(study.config.features, modality).layers) - 1
        flops += seconds * flops_per_s[modality]
        floats += seconds * (video.hz if modality == "video" else ROWS_HZ) * groups * width
    gpu = "none for features"
    if flops:
        gpu = (
            f"{_time(flops / GPU_FLOPS)} for features, if the backbones are the paper's size and "
            f"the GPU sustains {GPU_FLOPS / 1e12:.0f} TFLOP/s"
        )
    return [
        f"disk (estimate): {4 * floats / 1e9:.2g} GB for series, features and samples, as float32 "
        f"at {parcels} parcels; weights come on top",
        f"GPU time (estimate): {gpu}; training comes on top",
    ]


def _time(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.0f} s"
    return f"{seconds / 3600:.1f} h" if seconds >= 3600 else f"{seconds / 60:.1f} min"
