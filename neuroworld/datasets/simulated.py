"""The `simulated` layout: a study with planted responses, which the `prepare` rule writes."""

from pathlib import Path

from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import Tables
from neuroworld.simulation.design import tables


def read(settings: Dataset, folder: Path, faults: list[str]) -> Tables:
    viewings, stimuli = tables(settings.simulation, folder / "source")
    return Tables(tuple(viewings), dict(stimuli), generated=True, simulated=True)
