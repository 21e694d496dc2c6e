"""The `cinebrain` layout: the released vectors, or whole-cortex CIFTI runs with timing logs.

The release cuts each run 4 s after its film began. CIFTI runs are cut at the same volume, so
both forms have the hemodynamic delay built in, and the lag is 0.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np

from neuroworld.artefacts.rows import Scan, Stimulus, Viewing
from neuroworld.artefacts.user_table import numbers, read_user_table
from neuroworld.datasets.bids import SOUNDS
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import Tables, collecting
from neuroworld.errors import InputError
from neuroworld.samples.align import next_volume_s, volumes_in
from neuroworld.samples.settings import Holdout

TR_S, CLIP_S, DELAY_S = 0.8, 4.0, 4.0
RUNS, RUNS_PER_SEASON, CLIPS_PER_RUN = 20, 10, 270
SEASONS = (7, 9, 11)  # in the order of the clips' numbers
SECOND_SEASON = {"sub-0001": 9, "sub-0002": 9, "sub-0006": 9} | {
    f"sub-000{number}": 11 for number in (3, 4, 5)
}
VECTORS = "visual_audio"
LAST_TWO_RUNS = Holdout(test=("season9_09", "season9_10", "season11_09", "season11_10"))


def read(settings: Dataset, folder: Path, faults: list[str]) -> Tables:
    root = settings.root_folder
    # The authors' own folders and logs have an underscore for the hyphen.
    folders = {path.name.replace("_", "-"): path for path in sorted(root.glob("sub[-_]000?"))}
    subjects = settings.chosen(folders.keys() & SECOND_SEASON, faults)
    found = {subject: _contents(folders[subject]) for subject in subjects}
    has_cifti = any(name.endswith(".dtseries.nii") for names in found.values() for name in names)
    if settings.space not in (None, "fsLR", "cinebrain"):
        raise InputError("space: use `fsLR` for the CIFTI runs or `cinebrain` for the vectors.")
    cifti = settings.space == "fsLR" or (has_cifti and settings.space is None)
    clips = root / ("clips" if (root / "clips").is_dir() else "videos")
    sounds, viewings, stimuli = _sound_file(root, clips), [], {}
    for subject, files in found.items():
        for run in range(1, RUNS + 1):
            with collecting(faults):
                scan, onset_s = (_cifti if cifti else _vectors)(folders[subject], files, run)
                stimulus = _stimulus(clips, sounds, subject, run)
                stimuli[stimulus.name] = stimulus
                row: dict[str, Any] = {"run": f"run-{run:02}", "scan": scan, "onset_s": onset_s}
                row["duration_s"] = CLIPS_PER_RUN * CLIP_S if cifti else None
                viewings.append(Viewing(subject=subject, stimulus=stimulus.name, tr_s=TR_S, **row))
    notes = [f"Each run starts {DELAY_S:g} s after its film, so the delay is built in."]
    if not cifti:
        notes.append("The vectors cover part of the cortex and were z-scored over all runs.")
    holdouts = {"last2": LAST_TWO_RUNS}
    return Tables(tuple(viewings), stimuli, lag_tr=0, holdouts=holdouts, released=True).noting(
        *notes
    )


def _contents(subject: Path) -> dict[str, Path]:
    """A subject's files and folders by name, since the archives unpack to differing depths."""
    found: dict[str, Path] = {}
    for parent, folders, files in os.walk(subject, followlinks=True):
        found |= {name: Path(parent, name) for name in (*folders, *files) if name[-4:] != ".npy"}
        folders[:] = sorted(set(folders) - {VECTORS})
    return found


def _sound_file(root: Path, clips: Path) -> Path | None:
    """A sound file that is numbered like a clip, beside the clips or in `audio` or `audios`."""
    files = (path for folder in (clips, *root.glob("audio*")) for path in folder.glob("00????.*"))
    return next((path for path in files if path.suffix.lower() in SOUNDS), None)


def _stimulus(clips: Path, sounds: Path | None, subject: str, run: int) -> Stimulus:
    season = SEASONS[0] if run <= RUNS_PER_SEASON else SECOND_SEASON[subject]
    episode = (run - 1) % RUNS_PER_SEASON
    first = (SEASONS.index(season) * RUNS_PER_SEASON + episode) * CLIPS_PER_RUN
    files = tuple(clips / f"{number:06}.mp4" for number in range(first, first + CLIPS_PER_RUN))
    audio = tuple(sounds.with_stem(file.stem) for file in files) if sounds else files
    name = f"season{season}_{episode + 1:02}"
    # A clip has 33 frames at 8 a second; the last lies past its 4 s.
    return Stimulus(name=name, group=name, video=files, audio=audio, clip_s=CLIP_S)


def _vectors(subject: Path, files: dict[str, Path], run: int) -> tuple[Scan, float | None]:
    vectors = files.get(VECTORS, subject / VECTORS)
    volumes = volumes_in(CLIPS_PER_RUN * CLIP_S, TR_S)
    if (vectors / f"{RUNS * volumes}.npy").exists():
        raise InputError(
            f"{vectors} has more than {RUNS} runs of {volumes} volumes, so its runs cannot be "
            "told apart. Unpack the release again, or use the CIFTI runs."
        )
    extent = ((run - 1) * volumes, run * volumes)
    return Scan(bold=(vectors,), volume_files=extent, space="cinebrain"), None


def _cifti(subject: Path, files: dict[str, Path], run: int) -> tuple[Scan, float | None]:
    stem = f"{subject.name.replace('_', '-')}_task-shape_run-{run}"
    name = f"{stem}_space-fsLR_den-91k_bold.dtseries.nii"
    confounds = files.get(f"{stem}_desc-confounds_timeseries.tsv")
    scan = Scan(bold=(files.get(name, subject / name),), space="fsLR", confounds=confounds)
    if not scan.bold[0].exists():
        return scan, None
    short = f"sub{subject.name[-2:]}"
    names = (f"{short}_{run}.csv", f"{subject.name.replace('-', '_')}_{run}.csv")
    beside = (subject.parent / f"{short}_beh" / names[0], subject.parent / "beh_data" / names[1])
    logs = [*(files[name] for name in names if name in files), *filter(os.path.lexists, beside)]
    if not logs:
        raise InputError(f"{scan.bold[0]} has no timing log. Add {' or '.join(map(str, beside))}.")
    path = logs[0]
    times_s = numbers(read_user_table(path, ("videostarttime",)), "videostarttime", path)
    if np.isnan(times_s).all():
        raise InputError(f"{path} has no videoStartTime. Restore the timing log.")
    return scan, next_volume_s(times_s[~np.isnan(times_s)][0] + DELAY_S, TR_S)
