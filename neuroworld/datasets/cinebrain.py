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
    subjects = settings.chosen((name for name in SECOND_SEASON if (root / name).is_dir()), faults)
    found = {subject: _contents(root / subject) for subject in subjects}
    has_cifti = any(name.endswith(".dtseries.nii") for names in found.values() for name in names)
    if settings.space not in (None, "fsLR", "cinebrain"):
        raise InputError("space: use `fsLR` for the CIFTI runs or `cinebrain` for the vectors.")
    cifti = settings.space == "fsLR" or (has_cifti and settings.space is None)
    clips = root / ("clips" if (root / "clips").is_dir() else "videos")
    viewings, stimuli = [], {}
    for subject, files in found.items():
        for run in range(1, RUNS + 1):
            with collecting(faults):
                scan, onset_s = (_cifti if cifti else _vectors)(root / subject, files, run)
                stimulus = _stimulus(clips, subject, run)
                stimuli[stimulus.name] = stimulus
                row: dict[str, Any] = {"run": f"run-{run:02}", "scan": scan, "onset_s": onset_s}
                viewings.append(Viewing(subject=subject, stimulus=stimulus.name, tr_s=TR_S, **row))
    notes = [f"Each run starts {DELAY_S:g} s after its film, so the delay is built in."]
    if not cifti:
        notes.append("The vectors cover part of the cortex and were z-scored over all runs.")
    return Tables(
        tuple(viewings), stimuli, lag_tr=0, holdouts={"last2": LAST_TWO_RUNS}, notes=tuple(notes)
    )


def _contents(subject: Path) -> dict[str, Path]:
    """A subject's files and folders by name, since the archives unpack to differing depths."""
    found: dict[str, Path] = {}
    for parent, folders, files in os.walk(subject, followlinks=True):
        found |= {name: Path(parent, name) for name in (*folders, *files) if name[-4:] != ".npy"}
        folders[:] = sorted(set(folders) - {VECTORS})
    return found


def _stimulus(clips: Path, subject: str, run: int) -> Stimulus:
    season = SEASONS[0] if run <= RUNS_PER_SEASON else SECOND_SEASON[subject]
    episode = (run - 1) % RUNS_PER_SEASON
    first = (SEASONS.index(season) * RUNS_PER_SEASON + episode) * CLIPS_PER_RUN
    files = tuple(clips / f"{number:06}.mp4" for number in range(first, first + CLIPS_PER_RUN))
    name = f"season{season}_{episode + 1:02}"
    # A clip has 33 frames at 8 a second; the last lies past its 4 s.
    return Stimulus(name=name, group=name, video=files, audio=files, clip_s=CLIP_S)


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
    stem = f"{subject.name}_task-shape_run-{run}"
    name = f"{stem}_space-fsLR_den-91k_bold.dtseries.nii"
    confounds = files.get(f"{stem}_desc-confounds_timeseries.tsv")
    scan = Scan(bold=(files.get(name, subject / name),), space="fsLR", confounds=confounds)
    if not scan.bold[0].exists():
        return scan, None
    short = f"sub{subject.name[-2:]}"
    log = f"{short}_{run}.csv"
    path = files.get(log, subject.parent / f"{short}_beh" / log)
    times_s = numbers(read_user_table(path, ("videostarttime",)), "videostarttime", path)
    if np.isnan(times_s).all():
        raise InputError(f"{path} has no videoStartTime. Restore the timing log.")
    return scan, next_volume_s(times_s[~np.isnan(times_s)][0] + DELAY_S, TR_S)
