"""Write a simulated study as a real one's files: movies, and CIFTI with artefacts and confounds."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from neuroworld.artefacts.manifest import write_folder_manifest
from neuroworld.artefacts.rows import Scan
from neuroworld.artefacts.store import atomic
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.datasets.settings import Dataset, Simulation
from neuroworld.datasets.simulated import lead_in_tr, tables
from neuroworld.fmri.schaefer import FSLR_VERTICES, fslr_cortex, fslr_labels
from neuroworld.settings import Job
from neuroworld.simulation.brain import (
    PARCELS,
    draw_brain,
    evoked,
    ongoing,
    planted_parcels,
    wander,
)
from neuroworld.simulation.movies import Script, draw_script, write_movie, write_transcript

# Separate random streams, so that adding a subject changes no movie and no other subject.
SCRIPT, SOUND, SHARED, BRAIN, SCANNER = range(5)


def write_study(settings: Simulation, folder: Path) -> None:
    """The files that `design.tables` lists, and truth.tsv with each planted parcel's modality."""
    viewings, stimuli = tables(settings, folder)
    for movie, (stimulus, script) in enumerate(
        zip(stimuli.values(), scripts(settings), strict=True)
    ):
        assert stimulus.transcript
        write_movie(stimulus.video[0], script, _random(settings, SOUND, movie))
        write_transcript(stimulus.transcript, script)
    for subject in range(settings.subjects):
        rng = _random(settings, SCANNER, subject)
        susceptibility = draw_susceptibility(rng)
        seen = viewings[subject * settings.movies :][: settings.movies]
        for viewing, run in zip(seen, activity(settings, subject), strict=True):
            write_scan(viewing.scan, run, susceptibility, settings.tr_s, rng)
    truth = [(parcel, modality) for modality, ids in planted_parcels().items() for parcel in ids]
    write_tsv(folder / "truth.tsv", pd.DataFrame(sorted(truth), columns=["id", "modality"]))


def scripts(settings: Simulation) -> list[Script]:
    streams = (_random(settings, SCRIPT, movie) for movie in range(settings.movies))
    return [draw_script(settings.movie_s, rng) for rng in streams]


def activity(settings: Simulation, subject: int) -> Iterator[np.ndarray]:
    """One subject's (volumes, parcels) in each run, lead-in included, free of artefacts."""
    rng, movies = _random(settings, BRAIN, subject), scripts(settings)
    brain = draw_brain(movies[0], (settings.seed, SHARED), rng)
    volumes = np.arange(-lead_in_tr(settings), math.floor(settings.movie_s / settings.tr_s))
    responses = evoked(brain, movies, volumes * settings.tr_s)
    planted = settings.planted_variance * responses.any(axis=(0, 1))
    for response in responses:
        rest = ongoing(brain, len(volumes), settings.tr_s, rng)
        yield np.sqrt(planted) * response + np.sqrt(1 - planted) * rest


def _random(settings: Simulation, stream: int, index: int) -> np.random.Generator:
    return np.random.default_rng((settings.seed, stream, index))


# The spread of each confound in its own units, and its time constant in seconds.
CONFOUNDS = {
    **dict.fromkeys(("trans_x", "trans_y", "trans_z"), (0.1, 15.0)),
    **dict.fromkeys(("rot_x", "rot_y", "rot_z"), (0.002, 15.0)),
    "csf": (8.0, 3.0),
    "white_matter": (3.0, 30.0),
}
BASELINE, GAIN = 1000.0, 5.0  # scanner units
DRIFT_PER_S = 0.03  # in standard deviations of activity
HEAD_RADIUS_MM = 50


def draw_susceptibility(rng: np.random.Generator) -> np.ndarray:
    """(confounds, parcels): one subject's artefacts, together about as large as the activity."""
    return rng.normal(0, len(CONFOUNDS) ** -0.5, (len(CONFOUNDS), PARCELS))


def write_scan(
    scan: Scan,
    activity: np.ndarray,
    susceptibility: np.ndarray,
    tr_s: float,
    rng: np.random.Generator,
) -> None:
    """`activity` is (volumes, parcels). Volume 0 is recorded before steady state."""
    volumes = len(activity)
    spreads, memory_s = np.array(list(CONFOUNDS.values())).T
    nuisance = wander(volumes, memory_s / tr_s, rng)
    drift = rng.normal(0, DRIFT_PER_S) * tr_s * np.arange(volumes)
    nuisance[:, -1] += drift  # white matter drifts with the rest of the image
    signal = activity + nuisance @ susceptibility + nuisance[:, -1:]
    parcels = BASELINE + GAIN * (signal + rng.standard_normal(PARCELS))
    parcels[0] *= 1.1

    brain, ids = _grayordinates()
    time = nib.cifti2.SeriesAxis(0, tr_s, volumes)
    image = nib.Cifti2Image(parcels[:, ids - 1].astype(np.float32), (time, brain))
    image.nifti_header.set_intent("ConnDenseSeries")
    with atomic(scan.bold[0]) as scratch:
        image.to_filename(scratch)

    table = pd.DataFrame(nuisance * spreads, columns=list(CONFOUNDS))
    moved_mm = table.iloc[:, :6].diff().abs() * np.repeat([1, HEAD_RADIUS_MM], 3)
    table["framewise_displacement"] = moved_mm.sum(axis=1, skipna=False)
    table["non_steady_state_outlier00"] = (table.index == 0).astype(int)
    assert scan.confounds
    write_tsv(scan.confounds, table)


@cache
def _grayordinates() -> tuple[nib.cifti2.BrainModelAxis, np.ndarray]:
    """One grayordinate of each parcel, which keeps the files small, and the parcel of each."""
    ids, first = np.unique(fslr_labels(PARCELS)[fslr_cortex()], return_index=True)
    vertices = np.sort(fslr_cortex()[first[ids > 0]])
    side, vertex = np.divmod(vertices, FSLR_VERTICES)
    left, right = (
        nib.cifti2.BrainModelAxis.from_surface(vertex[side == index], FSLR_VERTICES, name)
        for index, name in enumerate(("cortex_left", "cortex_right"))
    )
    return left + right, fslr_labels(PARCELS)[vertices]


def prepare(settings: Dataset, manifest: Path, job: Job) -> None:
    write_study(settings.simulation, manifest.parent.absolute())
    write_folder_manifest(manifest, ["*/*"], job.provenance)
