"""The `fmriprep` layout: fMRIPrep's output, with stimuli and onsets from the raw events tables."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from neuroworld.artefacts.rows import Scan, Stimulus, Viewing
from neuroworld.artefacts.store import file_stamp
from neuroworld.artefacts.user_table import numbers, read_user_table
from neuroworld.datasets.settings import Dataset, absolute
from neuroworld.datasets.table import plain_name, read_stimuli, surface_pair
from neuroworld.datasets.tables import Tables, cached, collecting
from neuroworld.datasets.timing import read_sidecar, run_timing
from neuroworld.errors import InputError, listing
from neuroworld.settings import suggest

# Those that the Schaefer atlas comes in, the quickest to read first.
SPACES = ("fsLR", "fsaverage6", "fsaverage5", "MNI152NLin6Asym", "MNI152NLin2009cAsym")
EXTENSIONS = (".dtseries.nii", ".func.gii", ".nii.gz", ".nii")
OUTPUT_PARTS = r"_(hemi|space|cohort|res|den|desc)-[^_]+|_bold\..*"

Entities = dict[str, Any]


class Run(NamedTuple):
    name: str  # the raw file's name without its suffix, such as `sub-01_task-movie_run-1`
    entities: Entities
    forms: dict[str, Path]  # its preprocessed files, by space as fMRIPrep's options spell it


def functional_files(root: Path, ending: str) -> list[Path]:
    """Files at every level from which a run can inherit, including links with no content."""
    levels = ("", "sub-*/", "sub-*/ses-*/", "sub-*/func/", "sub-*/ses-*/func/")
    paths = (path for level in levels for path in root.glob(f"{level}*{ending}"))
    return sorted(path for path in paths if not path.name.startswith("."))


def _entities(paths: Iterable[Path]) -> dict[Path, Entities]:
    from bids.layout import Config, parse_file_entities

    known = [e for name in ("bids", "derivatives") for e in Config.load(name).entities.values()]
    return {path: parse_file_entities(f"/{path.name}", known) for path in paths}


def find_runs(files: Iterable[Path]) -> list[Run]:
    """The runs of these `_bold` files."""
    runs: dict[str, Run] = {}
    for path, entities in _entities(files).items():
        if (
            entities.get("extension") in EXTENSIONS
            and entities.get("desc", "preproc") == "preproc"
            and "space" in entities
        ):
            name = re.sub(OUTPUT_PARTS, "", path.name)
            grid = "".join(f":{key}-{entities[key]}" for key in ("res", "den") if key in entities)
            run = runs.setdefault(name, Run(name, entities, {}))
            run.forms.setdefault(entities["space"] + grid, path)
    return list(runs.values())


def choose_form(runs: list[Run], space: str | None) -> str:
    """The one space that all runs are read in: that which most of them have."""
    counts = Counter(form for run in runs for form in run.forms)
    for_space = [f for f in counts if space in (f, f.split(":")[0])]
    usable = for_space if space else [f for f in counts if f.split(":")[0] in SPACES]
    if not usable:
        raise InputError(
            f"space: the runs are in {listing(sorted(counts))}, not in {space or listing(SPACES)}. "
            "Name one of theirs, with an atlas in it, or run fMRIPrep with other --output-spaces."
        )

    def rank(form: str) -> tuple[int, int, bool, str]:
        order = 0 if space else SPACES.index(form.split(":")[0])
        return -counts[form], order, not form.endswith("den-91k"), form

    return min(usable, key=rank)


def scan_of(run: Run, form: str) -> Scan:
    bold = run.forms[form]
    confounds, older = (
        bold.with_name(f"{run.name}_desc-confounds_{suffix}.tsv")
        for suffix in ("timeseries", "regressors")
    )
    mask = bold.with_name(bold.name.replace("desc-preproc_bold", "desc-brain_mask"))
    return Scan(
        bold=surface_pair((bold,)),
        space=form.split(":")[0],
        mask=mask if mask != bold and os.path.lexists(mask) else None,
        confounds=older if os.path.lexists(older) else confounds,
    )


def find_events(runs: Iterable[Run], files: Iterable[Path]) -> dict[str, Path]:
    """By BIDS inheritance: the most specific table all of whose entities the run shares."""
    by_subject = defaultdict(list)
    for path, entities in _entities(files).items():
        named = {k: v for k, v in entities.items() if k not in ("suffix", "extension")}
        by_subject[named.get("subject")].append((len(named), path, named))
    found = {}
    for run in runs:
        tables = by_subject[run.entities.get("subject")] + by_subject[None]
        fitting = [
            (size, path)
            for size, path, named in tables
            if all(run.entities.get(key) == value for key, value in named.items())
        ]
        if fitting:
            found[run.name] = max(fitting)[1]
    return found


MOVIES = (".mp4", ".m4v", ".mkv", ".webm", ".mov", ".avi")
SOUNDS = (".wav", ".flac", ".mp3", ".ogg", ".m4a")
Clip = dict[str, Any]  # `stim_file`, `origin` and a viewing's times


def read(settings: Dataset, folder: Path, faults: list[str]) -> Tables:
    raw = _raw_folder(settings)
    outputs = functional_files(settings.root_folder, "")
    events = functional_files(raw, "_events.tsv")
    # A link that gains its content changes its stamp too.
    stamps = [path.is_file() and file_stamp(path) for path in (*events, *outputs)]
    choices = settings.model_dump(include={"subjects", "tasks", "space", "tr", "partial"})
    bold = [path for path in outputs if "_bold." in path.name]
    index = cached(
        folder, "bids", [choices, outputs, events, stamps], lambda: _index(settings, bold, events)
    )
    faults += index["faults"]
    listed = (
        read_stimuli(absolute(settings.stimuli), faults) if settings.stimuli else Tables((), {})
    )
    viewings, origins = [], dict(listed.origins)
    files: dict[str, str] = {}
    for origin, stim_file, fields in index["rows"]:
        viewings.append(viewing := Viewing(**fields))
        origins[viewing] = origin
        origins.setdefault(viewing.stimulus, origin)
        if files.setdefault(viewing.stimulus, stim_file) != stim_file:
            faults.append(
                f"{origin}: {stim_file} and {files[viewing.stimulus]} differ only in their "
                "extension. Rename one, or give one row to the movie with its sound."
            )
    if settings.stimuli and (unlisted := sorted(files.keys() - set(map(str, listed.origins)))):
        faults.append(f"{settings.stimuli} has no row for {listing(unlisted)}. Add them.")
    stimuli = {
        name: _with_media(
            listed.stimuli.get(name, Stimulus(name=name, group=name)), raw / "stimuli" / file
        )
        for name, file in files.items()
    }
    return Tables(
        tuple(viewings),
        stimuli,
        notes=(*index["notes"], *listed.notes),
        origins=origins,
        unread=tuple(map(Path, index["unread"])),
    )


def _raw_folder(settings: Dataset) -> Path:
    root = settings.root_folder
    above = [path.parent for path in (root, *root.parents) if path.name == "derivatives"]
    raw = absolute(settings.bids) if settings.bids else next(iter(above), None)
    if raw is None or not raw.is_dir():
        raise InputError(f"bids: the raw BIDS folder of {root} was not found. Give its path.")
    return raw


def _index(settings: Dataset, bold: list[Path], events: list[Path]) -> dict[str, list[Any]]:
    """Every viewing, with what was wrong, left out or without content, in a form for JSON."""
    runs = find_runs(bold)
    known = {run.entities.get("task", "") for run in runs}
    faults = [
        f"tasks: no run has '{task}': {suggest(task, known)}"
        for task in settings.tasks or ()
        if runs and task not in known
    ]
    subjects = settings.chosen((run.name.split("_")[0] for run in runs), faults)
    tasks = set(settings.tasks or known)
    runs = [r for r in runs if r.name.split("_")[0] in subjects and r.entities.get("task") in tasks]
    tables = find_events(runs, events)
    unread = {path for path in tables.values() if not path.exists()}
    read_clips = cache(lambda path: list(_clips(path, faults)) if path and path.exists() else [])
    clips = {run.name: read_clips(tables.get(run.name)) for run in runs}
    shown = {r.entities["task"] for r in runs if clips[r.name] or tables.get(r.name) in unread}
    notes, rows = [], []
    if shown and not settings.tasks and (others := sorted(tasks - shown)):
        notes.append(f"Left out the tasks that show no movie or sound: {listing(others)}.")
        runs = [run for run in runs if run.entities["task"] in shown]
    if runs:
        form = choose_form(runs, settings.space)
        notes.append(f"The runs are read in {form}.")
    for run in runs:
        if tables.get(run.name) in unread:
            continue
        if not clips[run.name]:
            faults.append(
                f"{tables.get(run.name, run.name)}: no event names a movie or sound. The run needs "
                "an events.tsv with `onset` and `stim_file`, or leave its task out with `tasks`."
            )
        elif form not in run.forms:
            lack = f"{run.name} has no output in {form}."
            (notes if settings.partial else faults).append(
                lack if settings.partial else f"{lack} Choose another `space`, or set `partial`."
            )
        elif not run.forms[form].exists():
            unread.add(run.forms[form])
        else:
            with collecting(faults, run.forms[form]):
                rows += _rows(run, form, clips[run.name], settings.tr)
    return {"rows": rows, "faults": faults, "notes": notes, "unread": sorted(unread)}


def _clips(path: Path, faults: list[str]) -> Iterator[Clip]:
    try:
        table = read_user_table(path, ("onset",))
    except InputError as error:
        faults.append(str(error))
        return
    if "stim_file" not in table:
        return
    table = table[table["stim_file"].str.lower().str.endswith(MOVIES + SOUNDS)]
    columns = {"onset": "onset_s", "duration": "duration_s", "stimulus_start_s": "stimulus_start_s"}
    times = {new: numbers(table, old, path, faults) for old, new in columns.items() if old in table}
    for index, (line, stim_file) in enumerate(table["stim_file"].items()):
        clip: Clip = {key: row[index] for key, row in times.items() if not math.isnan(row[index])}
        if clip.get("duration_s") == 0:  # marks only the start
            del clip["duration_s"]
        if "onset_s" in clip:
            yield clip | {"stim_file": stim_file, "origin": f"{path}, line {line}"}
        else:
            faults.append(f"{path}, line {line}: {stim_file} needs an onset. Give it in seconds.")


def _rows(run: Run, form: str, clips: list[Clip], tr_s: float | None) -> list[list[Any]]:
    subject, name = run.name.split("_", 1)
    scan = scan_of(run, form)
    shared: dict[str, Any] = {"subject": subject, "run": name, "scan": scan.model_dump()}
    shared |= run_timing(read_sidecar(scan.bold[0]), None, tr_s)
    rows = []
    for clip in clips:
        times = {key: value for key, value in clip.items() if key.endswith("_s")}
        stimulus = plain_name(clip["stim_file"].rpartition(".")[0])
        rows.append([clip["origin"], clip["stim_file"], shared | times | {"stimulus": stimulus}])
    return rows


def _with_media(stimulus: Stimulus, file: Path) -> Stimulus:
    """Fill in what the stimuli table leaves open: `stim_file`, and subtitles named like it."""
    described = stimulus.video or stimulus.audio or stimulus.features or stimulus.events
    if described and not os.path.lexists(file):
        return stimulus
    video = stimulus.video or ((file,) if file.suffix.lower() in MOVIES else ())
    subtitles = filter(os.path.lexists, (file.with_suffix(end) for end in (".srt", ".vtt")))
    transcript = stimulus.transcript or next(subtitles, None)
    media = {"video": video, "audio": stimulus.audio or (file,), "transcript": transcript}
    return stimulus.model_copy(update=media)
