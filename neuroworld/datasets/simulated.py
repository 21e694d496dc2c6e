"""The `simulated` layout: a study with planted responses, which the `prepare` rule writes."""

from pathlib import Path

from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import Tables
from neuroworld.simulation.design import tables


def read(settings: Dataset, folder: Path, faults: list[str]) -> Tables:
    viewings, stimuli = tables(settings.simulation, folder / "source")
    subjects = settings.chosen((viewing.subject for viewing in viewings), faults)
    chosen = tuple(viewing for viewing in viewings if viewing.subject in subjects)
    return Tables(chosen, stimuli, generated=True, simulated=True)
