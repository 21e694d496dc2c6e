"""The `simulated` layout: a study with planted responses, which the `prepare` rule writes."""

import math
from pathlib import Path

from neuroworld.artefacts.rows import Scan, Stimulus, Viewing
from neuroworld.datasets.settings import Dataset, Simulation
from neuroworld.datasets.tables import Tables

LEAD_IN_S = 8.0  # of scanning before each movie starts


def read(settings: Dataset, folder: Path, faults: list[str]) -> Tables:
    viewings, stimuli = tables(settings.simulation, folder / "source")
    subjects = settings.chosen((viewing.subject for viewing in viewings), faults)
    chosen = tuple(viewing for viewing in viewings if viewing.subject in subjects)
    return Tables(chosen, stimuli, generator="simulation.study:prepare", simulated=True)


def tables(settings: Simulation, folder: Path) -> tuple[tuple[Viewing, ...], dict[str, Stimulus]]:
    """The viewings, and the stimuli by name, of the files that `write_study` puts in `folder`."""
    folder = folder.absolute()
    stimuli = {}
    for name in (f"movie-{number:02}" for number in range(1, settings.movies + 1)):
        movie = (folder / "movies" / f"{name}.mp4",)
        transcript = folder / "movies" / f"{name}_words.tsv"
        stimuli[name] = Stimulus(
            name=name, group=name, video=movie, audio=movie, transcript=transcript
        )
    viewings = tuple(
        Viewing(
            subject=subject,
            run=name,
            stimulus=name,
            scan=Scan(
                bold=(folder / subject / f"{name}_bold.dtseries.nii",),
                confounds=folder / subject / f"{name}_confounds.tsv",
            ),
            tr_s=settings.tr_s,
            onset_s=lead_in_tr(settings) * settings.tr_s,
            duration_s=settings.movie_s,
        )
        for subject in (f"sub-{number:02}" for number in range(1, settings.subjects + 1))
        for name in stimuli
    )
    return viewings, stimuli


def lead_in_tr(settings: Simulation) -> int:
    return math.ceil(LEAD_IN_S / settings.tr_s)
