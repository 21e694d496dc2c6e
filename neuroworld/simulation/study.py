"""Write a simulated study to disk, as the files that a real one would have."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from neuroworld.artefacts.tsv import write_tsv
from neuroworld.simulation.brain import draw_brain, evoked, ongoing
from neuroworld.simulation.design import lead_in_tr, tables
from neuroworld.simulation.movies import write_movie, write_transcript
from neuroworld.simulation.scanner import draw_susceptibility, write_scan
from neuroworld.simulation.script import Script, draw_script
from neuroworld.simulation.settings import Simulation
from neuroworld.simulation.truth import planted_parcels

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
        own = viewings[subject * settings.movies :][: settings.movies]
        for viewing, run in zip(own, activity(settings, subject), strict=True):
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
