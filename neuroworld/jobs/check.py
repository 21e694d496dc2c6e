"""Open a config's studies, and list every fault before any job is queued, or what was found."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields

from neuroworld.artefacts.fingerprint import fingerprint
from neuroworld.artefacts.rows import PARTITIONS, Viewing
from neuroworld.artefacts.store import digest, file_stamp
from neuroworld.config import Config
from neuroworld.datasets.layouts import sound_tables
from neuroworld.datasets.sources import extracted_stimuli
from neuroworld.datasets.tables import Findings, cached
from neuroworld.errors import InputError, listing, raise_faults
from neuroworld.interpretation.terms import read_term_table, read_terms
from neuroworld.jobs.figures import atlas_size, literature
from neuroworld.jobs.outputs import claim_results, refuse_overwriting
from neuroworld.jobs.project import Study, checkpoints
from neuroworld.samples.align import Placement
from neuroworld.samples.split import film_extents, split_film


def open_studies(config: Config, with_backbones: bool = False) -> list[Study]:
    """When the tables have faults, the files of their valid rows are opened too, to list all."""
    refuse_overwriting(config, config.input_paths)
    claim_results(config)
    studies, found = [], []
    for name, settings in config.datasets.items():
        transcribe = bool(config.features.transcribe)
        tables, faults = sound_tables(settings, config.folder_of(name), transcribe)
        studies.append(Study(name, tables, config))
        found.append(faults)
    refuse_overwriting(config, (path for study in studies for path in study.files))
    if any(found):
        faults = []
        for study, known in zip(studies, found, strict=True):
            _check_study(study, faults, known)
        raise_faults(faults + (_backbone_faults(studies) if with_backbones else []))
    return studies


def check_studies(studies: list[Study], with_backbones: bool = True) -> str:
    """Open every input afresh, and say what was found."""
    faults: list[str] = []
    summaries = [_check_study(study, faults) for study in studies]
    faults += [fault for study in studies for fault in _term_faults(study)]
    raise_faults(faults + (_backbone_faults(studies) if with_backbones else []))
    return "\n\n".join(summaries)


def check_changes(studies: list[Study]) -> str:
    """The same, but it opens nothing and says nothing if all is as when it last passed."""
    config, said = studies[0].config, []
    settings = config.model_dump(include={"datasets", "features", "horizons", "decoding"})
    state = [settings, fingerprint(["jobs.check"]), inputs_digest(studies)]
    cached(
        config.results / ".recipes",
        "check",
        state,
        lambda: said.append(check_studies(studies, False)),
    )
    return "".join(said)


def inputs_digest(studies: Collection[Study]) -> str:
    """Changes with any row of the studies' tables, and with any of the user's files."""
    files = [path for s in studies for path in (*s.files, *s.config.input_paths) if path.is_file()]
    rows = [
        getattr(s.tables, f.name) for s in studies for f in fields(s.tables) if f.name != "origins"
    ]
    return digest([repr(rows), list(map(file_stamp, files))])


def _check_study(study: Study, faults: list[str], known: Iterable[str] = ()) -> str:
    from neuroworld.datasets.examine import examine  # loads the image and media libraries

    findings = Findings(list(known))
    placements = examine(study.tables, study.settings, findings)
    summary = "" if findings.faults else summarise(study, placements, study.config, findings)
    faults += [f"{study.name}: {fault}" for fault in findings.faults]
    return summary


def _term_faults(study: Study) -> list[str]:
    """Whether a term is in Neurosynth's vocabulary shows only once that has been fetched."""
    decoding, findings = study.config.decoding, Findings()
    with findings.collecting("decoding"):
        if decoding.table and literature(study):
            read_term_table(decoding.table, range(1, (atlas_size(study) or 0) + 1))
        elif decoding.terms and literature(study) == "neurosynth":
            read_terms(decoding.terms)
    return findings.faults


def _backbone_faults(studies: list[Study]) -> list[str]:
    from neuroworld.stimuli.checkpoints import check_checkpoint

    faults = []
    for name in checkpoints(studies):
        try:
            check_checkpoint(name, getattr(studies[0].config.features, name))
        except InputError as error:
            faults.append(str(error))
    return faults


Placements = Mapping[Viewing, Placement]

# The paper's backbones. A transformer does two operations per weight and token, plus attention.
WIDTHS = {"video": 1408, "audio": 1024, "text": 3072}
VIDEO_WEIGHTS, VIDEO_LAYERS, AUDIO_WEIGHTS, TEXT_WEIGHTS = 1.0e9, 40, 0.6e9, 3.2e9
ROWS_HZ, AUDIO_TOKENS_HZ, TEXT_TOKENS_HZ = 2, 50, 5
GPU_FLOPS = 100e12


def summarise(study: Study, placements: Placements, config: Config, findings: Findings) -> str:
    """The text for one study. A split that cannot be made is added to `findings`."""
    tables, volumes = study.tables, sum(placement.count for placement in placements.values())
    extents = film_extents((viewing.stimulus, p) for viewing, p in placements.items())
    film_s = {name: end_s - start_s for name, (start_s, end_s) in extents.items()}
    runs = len({(viewing.subject, viewing.run) for viewing in tables.viewings})
    lines = [
        f"{study.name} ({study.settings.layout} layout)",
        f"subjects: {len(study.subjects)} ({listing(study.subjects.values(), 6)})",
        f"fMRI: {_time(volumes * study.tr_s)} in {runs} runs and {len(placements)} viewings; "
        f"TR {study.tr_s:g} s, lag {study.lag_tr} TR",
        f"stimuli: {len(film_s)}, {_time(sum(film_s.values()))} in all; "
        f"modalities: {', '.join(tables.modalities) or 'none'}",
    ]
    for split in study.splits:
        with findings.collecting(f"split {split}"):
            lines.append(_split_line(study, split, placements, config, findings))
    parcels = findings.parcels or study.settings.parcellation.schaefer_size or 1000
    lines += _needs(study, volumes, parcels, film_s, config)
    lines += [f"note: {note}" for note in tables.notes]
    lines += [f"warning: {warning}" for warning in findings.warnings]
    return "\n  ".join(lines)


def _split_line(
    study: Study, split: str, placements: Placements, config: Config, findings: Findings
) -> str:
    extents = film_extents((viewing.stimulus, p) for viewing, p in placements.items())
    holdout = study.tables.holdouts.get(split)
    spans = split_film(split, study.tables.stimuli, extents, holdout, study.settings.splitting)
    by_stimulus = {name: [s for s in spans if s.stimulus == name] for name in extents}
    pieces = [
        (viewing.subject, span.partition, len(placement.within(span.start_s, span.end_s)))
        for viewing, placement in placements.items()
        for span in by_stimulus[viewing.stimulus]
    ]
    trained = {subject for subject, side, volumes in pieces if side == "train" and volumes}
    if untrained := sorted(set(study.subjects.values()) - trained):
        findings.faults.append(
            f"split {split}: {listing(untrained)} saw nothing in `train`, so no readout can be "
            "fitted. Choose another split, or leave them out with `subjects`."
        )
    longest = max((volumes for _, side, volumes in pieces if side == "test"), default=0)
    if too_long := [horizon for horizon in config.horizons if horizon >= longest]:
        short = (
            f"split {split}: the longest test run has {longest} volumes, too few for a horizon of "
            f"{listing(too_long)}."
        )
        if config.horizons[0] in too_long:
            findings.faults.append(f"{short} Put a shorter one first in `horizons`.")
        else:
            findings.warnings.append(f"{short} Those scores will be n/a.")
    groups = Counter(side for side, _ in {(span.partition, span.group) for span in spans})
    shares = (
        f"{side} {_time(study.tr_s * sum(n for _, s, n in pieces if s == side))} "
        f"(groups: {groups[side]})"
        for side in PARTITIONS
    )
    return f"split {split}: {', '.join(shares)}"


def _needs(
    study: Study, volumes: int, parcels: int, film_s: Mapping[str, float], config: Config
) -> list[str]:
    video, audio = config.features.video, config.features.audio
    tokens = video.frames / 2 * (video.size_px / 16) ** 2
    flops_per_s = {
        "video": video.hz
        * tokens
        * (2 * VIDEO_WEIGHTS + 4 * VIDEO_LAYERS * WIDTHS["video"] * tokens),
        "audio": ROWS_HZ * audio.window_s * AUDIO_TOKENS_HZ * 2 * AUDIO_WEIGHTS,
        "text": TEXT_TOKENS_HZ * 2 * TEXT_WEIGHTS,
    }
    flops, floats = 0.0, float(volumes * parcels * (1 + len(study.splits)))
    for modality, width in WIDTHS.items():
        seconds = sum(film_s[s.name] for s in extracted_stimuli(study.tables, modality))
        groups = len(getattr(config.features, modality).layers) - 1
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
