"""The `fmriprep` layout: fMRIPrep's output, with stimuli and onsets from the raw events tables."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from neuroworld.artefacts.rows import Scan, Stimulus, Viewing
from neuroworld.artefacts.store import file_stamp
from neuroworld.datasets import bids
from neuroworld.datasets.settings import Dataset, absolute
from neuroworld.datasets.table import plain_name, read_stimuli, surface_pair
from neuroworld.datasets.tables import Tables, cached, collecting, grouped
from neuroworld.datasets.timing import PROVENANCE, read_metadata, scan_timing
from neuroworld.errors import InputError, listing
from neuroworld.fmri.settings import Parcellation
from neuroworld.fmri.spaces import MESHES, MNI_TEMPLATES, NATIVE_SPACES, named_space, standard_name
from neuroworld.settings import suggest

EXTENSIONS = (".dtseries.nii", ".func.gii", ".nii.gz", ".nii")
SUBTITLES = (".srt", ".vtt", ".ass", ".TextGrid")
OUTPUT_PARTS = r"_(hemi|space|cohort|res|den|desc)-[^_]+|_bold.*"
VERTICES = {  # in a hemisphere, by a surface's density or else its space
    **MESHES,
    **{"fsaverage4": 2562, "fsaverage": 163842, "3k": 2562, "10k": 10242, "41k": 40962},
    **{"32k": 32492, "91k": 32492, "59k": 59292, "170k": 59292, "164k": 163842},
}
SCHAEFER_GRIDS = (32492, 40962, 10242, *MNI_TEMPLATES)  # the quickest to read first


class Run(NamedTuple):
    name: str  # the raw file's name without its suffix, such as `sub-01_task-movie_run-1`
    entities: bids.Entities
    files: dict[Path, bids.Entities]
    forms: dict[str, list[Path]]  # its preprocessed BOLD, by space as fMRIPrep's options spell it


def read(settings: Dataset, folder: Path, faults: list[str]) -> Tables:
    root, raw = settings.root_folder, _raw_folder(settings)
    listed = Tables((), {})
    if settings.stimuli:
        listed, _ = read_stimuli(absolute(settings.stimuli), faults)
    outputs = bids.functional_files(root, *EXTENSIONS, ".tsv", ".json")
    inputs = bids.functional_files(raw, "_events.tsv", "_bold.json")
    others = [*(root / name for name in PROVENANCE), *settings.parcellation.atlas_files]
    files = [*outputs, *inputs, *others, *sorted((raw / "stimuli").rglob("*"))]
    # A link that gains its content changes its stamp too.
    stamps = [(path, path.is_file() and file_stamp(path)) for path in files]
    state = [settings.model_dump(), stamps, repr(listed.stimuli)]
    index = cached(folder, "bids", state, lambda: _index(settings, outputs, inputs, listed))
    faults += index["faults"]
    viewings, origins = [], dict(listed.origins)
    stim_files: dict[str, str] = {}
    for origin, stim_file, fields in index["rows"]:
        viewings.append(viewing := Viewing(**fields))
        origins[viewing] = origin
        origins.setdefault(viewing.stimulus, origin)
        if stim_files.setdefault(viewing.stimulus, stim_file) != stim_file:
            faults.append(
                f"{origin}: {stim_file} and {stim_files[viewing.stimulus]} differ only in their "
                "extension. Rename one, or give one row to the movie with its sound."
            )
    if settings.stimuli and (unlisted := sorted(stim_files.keys() - listed.origins.keys())):
        faults.append(f"{settings.stimuli} has no row for {listing(unlisted)}. Add them.")
    return Tables(
        tuple(viewings),
        {name: _stimulus(file, raw, listed) for name, file in stim_files.items()},
        notes=(*index["notes"], *listed.notes),
        origins=origins,
        unread=tuple(map(Path, index["unread"])),
    )


def _raw_folder(settings: Dataset) -> Path:
    root = settings.root_folder
    above = [path.parent for path in (root, *root.parents) if path.name == "derivatives"]
    choices = [absolute(settings.bids)] if settings.bids else [*above, root / "sourcedata/raw"]
    if raw := next(filter(Path.is_dir, choices), None):
        return raw
    raise InputError(f"bids: the raw BIDS folder of {root} was not found. Give its path.")


def _index(
    settings: Dataset, outputs: list[Path], inputs: list[Path], listed: Tables
) -> dict[str, list[Any]]:
    """Every viewing, with what was wrong, left out or without content, in a form for JSON."""
    runs, raw = find_runs(outputs), _raw_folder(settings)
    known = {run.entities["task"] for run in runs}
    faults = [
        f"tasks: no run has '{task}': {suggest(task, known)}"
        for task in settings.tasks or ()
        if runs and task not in known
    ]
    subjects = settings.chosen((run.name.split("_")[0] for run in runs), faults)
    tasks = set(settings.tasks or known)
    runs = [r for r in runs if r.name.split("_")[0] in subjects and r.entities["task"] in tasks]
    events_of = bids.inheritance(path for path in inputs if path.suffix == ".tsv")
    sidecars_of = bids.inheritance(path for path in inputs if path.suffix == ".json")
    tables = {run.name: path for run in runs for path in events_of(run.entities)[-1:]}
    unread = {path for path in tables.values() if not path.exists()}

    @cache
    def clips_in(path: Path | None) -> list[bids.Clip] | None:
        """None for a table that cannot be read."""
        with collecting(faults):
            if path not in unread:
                clips = bids.read_clips(path) if path else []
                return bids.join_parts(clips, lambda file: _length_s(_stimulus(file, raw, listed)))
        return None

    shown = {run.entities["task"] for run in runs if clips_in(tables.get(run.name)) != []}
    notes, rows = [], []
    if shown and not settings.tasks and (others := sorted(tasks - shown)):
        notes.append(f"Left out the tasks that show no movie or sound: {listing(others)}.")
        runs = [run for run in runs if run.entities["task"] in shown]
    if runs:
        form = choose_form(runs, settings)
        notes.append(f"The runs are read in {form}.")
    for run in runs:
        if (clips := clips_in(tables.get(run.name))) is None:
            continue
        if not clips:
            faults.append(
                f"{tables.get(run.name, run.name)}: no event names a movie or sound. The run needs "
                "an events.tsv with `onset` and `stim_file`, or leave its task out with `tasks`."
            )
        elif form not in run.forms and settings.partial:
            notes.append(f"{run.name} has no output in {form}.")
        elif form not in run.forms:
            faults.append(f"{run.name} has no output in {form}. Set another `space`, or `partial`.")
        elif not run.forms[form][0].exists():
            unread.add(run.forms[form][0])
        else:
            with collecting(faults, run.forms[form][0]):
                scan, sidecars = scan_of(run, form), sidecars_of(run.entities)
                raw_metadata = read_metadata(sidecars) if sidecars else None
                timing = scan_timing(scan.bold[0], None, settings, raw_metadata)
                subject, name = run.name.split("_", 1)
                shared = {"subject": subject, "run": name, "scan": scan.model_dump(), **timing}
                rows += [_row(clip, shared) for clip in clips]
    return {"rows": rows, "faults": faults, "notes": notes, "unread": sorted(unread)}


def _row(clip: bids.Clip, shared: dict[str, Any]) -> list[Any]:
    times = {key: value for key, value in clip._asdict().items() if key.endswith("_s")}
    return [clip.origin, clip.stim_file, shared | times | {"stimulus": _name(clip.stim_file)}]


def find_runs(outputs: Iterable[Path]) -> list[Run]:
    """Every run that fMRIPrep worked on, whether or not it wrote its BOLD in a standard space."""
    parsed = bids.parse_names(path for path in outputs if path.suffix != ".json")
    runs = []
    for paths in grouped(parsed, lambda path: bids.run_of(parsed[path])):
        forms: dict[str, list[Path]] = {}
        files = {path: parsed[path] for path in paths}
        for path, entities in files.items():
            if (
                (entities.get("suffix"), entities.get("desc", "preproc")) == ("bold", "preproc")
                and entities["extension"] in EXTENSIONS
                and "space" in entities
            ):
                form = ":".join(f"{key}-{entities[key]}" for key in bids.GRID if key in entities)
                forms.setdefault(form.removeprefix("space-"), []).append(path)
        begun = [path for path in paths if files[path].get("desc") == "hmc"]
        named = [*(found[0] for found in forms.values()), *begun]
        if named and "task" in files[named[0]]:
            runs.append(Run(re.sub(OUTPUT_PARTS, "", named[0].name), files[named[0]], files, forms))
    return runs


def choose_form(runs: list[Run], settings: Dataset) -> str:
    """The one space that all runs are read in: of those with an atlas, that which most have."""
    counts = Counter(form for run in runs for form in run.forms)
    if not counts:
        raise InputError(
            f"{settings.root_folder} has no BOLD in any output space, as after `--level minimal` "
            "or `--level resampling`. Run fMRIPrep again with `--level full`; `--derivatives` "
            "reuses this work."
        )
    space, grids = settings.space, _atlas_grids(settings.parcellation, counts)
    asked = [form for form in counts if not space or f"{form}:".startswith(f"{space}:")]
    # An explicit space that the atlas does not fit is refused by `check`, with the details.
    usable = [form for form in asked if _grid(form) in grids] or (asked if space else [])
    if not usable:
        raise InputError(
            f"space: the runs are in {listing(sorted(counts))}, not in "
            f"{space or 'any space of the atlas'}. Give a `parcellation.atlas` in one of those, or "
            "run fMRIPrep with other --output-spaces, or with `--cifti-output 91k`."
        )

    def rank(form: str) -> tuple[int, int, bool, str]:
        return -counts[form], [*grids, _grid(form)].index(_grid(form)), "91k" not in form, form

    templates = {_grid(form) for form in usable if isinstance(_grid(form), str)}
    if settings.parcellation.atlas_files and len(templates) > 1:
        raise InputError(
            f"{settings.parcellation.atlas_files[0]} does not name its template, and the runs are "
            f"in {listing(sorted(usable))}. Set `parcellation.atlas_space`."
        )
    return min(usable, key=rank)


def _grid(form: str) -> int | str:
    """A surface's vertices in a hemisphere, or a volume's template."""
    space, density = form.split(":")[0], form.partition(":den-")[2]
    return VERTICES.get(density or space, standard_name(space))


def _atlas_grids(settings: Parcellation, forms: Iterable[str]) -> tuple[int | str, ...]:
    """Those that the atlas fits, the best first."""
    if not (files := settings.atlas_files):
        return SCHAEFER_GRIDS
    from neuroworld.fmri.atlas import read_atlas

    if mesh := read_atlas(files).mesh:
        return mesh[:1]
    if files[0].name.endswith(".dlabel.nii"):  # subcortical
        return (MESHES["fsLR"],)
    if space := named_space(files[0], settings.atlas_space):
        return (space,)
    volumes = {grid for grid in map(_grid, forms) if isinstance(grid, str)} - {"fsnative"}
    return tuple(sorted(volumes - set(NATIVE_SPACES) or volumes))


def scan_of(run: Run, form: str) -> Scan:
    """A run's BOLD in one form, with its confounds and the mask on its grid."""
    combined = [path for path in run.forms[form] if "echo" not in run.files[path]]
    bold, *others = combined or run.forms[form]
    entities = run.files[bold]
    if echoes := [path for path in others if run.files[path].get("echo") != entities.get("echo")]:
        raise InputError(
            f"{echoes[0].name} is another echo of this run. Combine the echoes, or list the one "
            "to use in the `table` layout."
        )

    def companion(*suffixes: str, **wanted: Any) -> Path | None:
        fitting = (
            path
            for path, found in run.files.items()
            if found.get("suffix") in suffixes and all(found.get(k) == v for k, v in wanted.items())
        )
        return next(fitting, None)

    confounds = companion("timeseries", "regressors", desc="confounds")
    return Scan(
        bold=surface_pair((bold,)),
        space=entities["space"],
        mask=companion("mask", desc="brain", **{key: entities.get(key) for key in bids.GRID}),
        confounds=confounds or bold.with_name(f"{run.name}_desc-confounds_timeseries.tsv"),
    )


def _name(stim_file: str) -> str:
    return plain_name(stim_file.rpartition(".")[0])


def _stimulus(stim_file: str, raw: Path, listed: Tables) -> Stimulus:
    """Fill in what the stimuli table leaves open: `stim_file`, and subtitles named like it."""
    name, file = _name(stim_file), raw / "stimuli" / stim_file
    stimulus = listed.stimuli.get(name, Stimulus(name=name, group=name))
    described = stimulus.video or stimulus.audio or stimulus.features or stimulus.events
    if (described or stimulus.transcript) and not os.path.lexists(file):
        return stimulus
    video = stimulus.video or ((file,) if file.suffix.lower() in bids.MOVIES else ())
    subtitles = filter(os.path.lexists, (file.with_suffix(end) for end in SUBTITLES))
    transcript = stimulus.transcript or next(subtitles, None)
    media = {"video": video, "audio": stimulus.audio or (file,), "transcript": transcript}
    return stimulus.model_copy(update=media)


def _length_s(stimulus: Stimulus) -> float | None:
    """As far as it can be told; `check` names the files that cannot be read."""
    from neuroworld.stimuli.probe import stimulus_duration_s

    with suppress(InputError, OSError, ValueError, EOFError):
        rows = (len(np.load(path, mmap_mode="r")) for path in stimulus.features.values())
        length_s = stimulus.length_s or stimulus_duration_s(stimulus)
        return length_s or max(rows, default=0) / (stimulus.features_hz or 1) or None
    return None
