"""The `algonauts` layout: the Algonauts 2025 DataLad data set, Friends and Movie10."""

import os
import re
from pathlib import Path

from neuroworld.artefacts.rows import Scan, Stimulus, Viewing
from neuroworld.artefacts.store import file_stamp, slug
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import Tables, cached
from neuroworld.errors import InputError, listing
from neuroworld.samples.settings import Holdout
from neuroworld.settings import suggest

TR_S, LAG_TR = 1.49, 3
STEM = "space-MNI152NLin2009cAsym_atlas-Schaefer18_parcel-1000Par7Net"
ENDINGS = {"friends": "desc-s123456_bold.h5", "movie10": "bold.h5"}
# Sessions do not follow the order of episodes, so only the task names the segment.
KEY = re.compile(r"ses-\d+_task-(s\d\de\d\d[a-z]|[a-z]+\d\d)(_run-\d+)?")
SEASON_6 = Holdout(test=("s06e*",), train=("s0[1-5]e*",))


def read(settings: Dataset, folder: Path, faults: list[str]) -> Tables:
    root, tasks = settings.root_folder, settings.tasks or tuple(ENDINGS)
    if unknown := [task for task in tasks if task not in ENDINGS]:
        raise InputError(f"tasks: Algonauts has no '{unknown[0]}': {suggest(unknown[0], ENDINGS)}")
    viewings, unread = [], []
    for subject in settings.chosen((path.name for path in root.glob("fmri/sub-*")), faults):
        for task in tasks:
            path = root / f"fmri/{subject}/func/{subject}_task-{task}_{STEM}_{ENDINGS[task]}"
            if path.is_file():
                viewings += _viewings(subject, path, folder, faults)
            else:
                unread.append(path)
    stimuli = {name: stimulus_named(root, name) for name in {v.stimulus for v in viewings}}
    notes = ["The series were cleaned and z-scored over whole runs before their release."]
    for subject in sorted({viewing.subject for viewing in viewings}):
        if holes := stimuli.keys() - {v.stimulus for v in viewings if v.subject == subject}:
            notes.append(f"{subject} has no run of {listing(sorted(holes), 8)}.")
    return Tables(
        tuple(viewings),
        stimuli,
        atlas="schaefer1000",
        lag_tr=LAG_TR,
        holdouts={"season6": SEASON_6},
        notes=tuple(notes),
        released=True,
        unread=tuple(unread),
    )


def _viewings(subject: str, path: Path, folder: Path, faults: list[str]) -> list[Viewing]:
    def keys() -> list[str]:
        import h5py

        with h5py.File(path, locking=False) as file:
            return list(file)

    try:
        runs = cached(folder, slug(path.stem), [path, file_stamp(path)], keys)
    except OSError as error:
        faults.append(f"{path} is not a whole HDF5 file ({error}). Fetch it with `datalad get`.")
        return []
    viewings = []
    for run in runs:
        if match := KEY.fullmatch(run):
            scan = Scan(bold=(path,), key=run)
            viewings.append(
                Viewing(subject=subject, run=run, stimulus=match[1], scan=scan, tr_s=TR_S)
            )
        else:
            faults.append(f"{path}: '{run}' is not a key of the release. Fetch the file again.")
    return viewings


def stimulus_named(root: Path, name: str) -> Stimulus:
    """Consecutive segments overlap by some seconds, so an episode or a film is one group."""
    if re.match(r"s\d\de", name):
        group, place = name[:6], f"friends/s{int(name[1:3])}"
        movie = words = f"friends_{name}"
    elif re.fullmatch(r"[a-z]+\d", name):  # out of distribution, such as `chaplin1`
        group, place = name[:-1], f"ood/{name[:-1]}"
        movie, words = f"task-{name}_video", f"ood_{name}"
    else:
        group, place = name[:-2], f"movie10/{name[:-2]}"
        movie, words = name, f"movie10_{name}"
    video = (root / "stimuli/movies" / place / f"{movie}.mkv",)
    transcript = root / "stimuli/transcripts" / place / f"{words}.tsv"
    listed = os.path.lexists(transcript)
    return Stimulus(
        name=name, group=group, video=video, audio=video, transcript=transcript if listed else None
    )
