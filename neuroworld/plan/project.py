"""A config with its studies' tables: all that the rules are expanded from."""

from dataclasses import dataclass
from pathlib import Path

from neuroworld.artefacts.store import slug
from neuroworld.datasets.layouts import read_tables
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import Tables
from neuroworld.errors import InputError, raise_faults
from neuroworld.plan.config import Config
from neuroworld.samples.align import volumes_in

DEFAULT_LAG_S = 4.5


@dataclass(frozen=True)
class Study:
    """One data set of the config."""

    name: str
    settings: Dataset
    tables: Tables
    folder: Path  # <results>/<dataset>

    @property
    def tr_s(self) -> float:
        return self.tables.viewings[0].tr_s

    @property
    def data(self) -> str:
        return "simulated" if self.tables.simulated else "real"

    @property
    def lag_tr(self) -> int:
        choices = (self.settings.lag_tr, self.tables.lag_tr, volumes_in(DEFAULT_LAG_S, self.tr_s))
        return next(lag for lag in choices if lag is not None)

    @property
    def splits(self) -> tuple[str, ...]:
        given = any(stimulus.split for stimulus in self.tables.stimuli.values())
        return self.settings.splits or ("given" if given else "random",)

    @property
    def subjects(self) -> dict[str, str]:
        """Subjects' names by their wildcard, which is safe in a path."""
        return {slug(name): name for name in sorted({v.subject for v in self.tables.viewings})}


@dataclass(frozen=True)
class Project:
    config: Config
    studies: dict[str, Study]  # by the `dataset` wildcard
    ablations: bool = True  # whether scores.tsv takes them in


def open_project(config: Config) -> Project:
    """Read every data set's tables, listing the faults of all of them together."""
    studies, faults = {}, []
    for name, settings in config.datasets.items():
        folder = config.results / folder_name(name)
        try:
            tables = read_tables(settings, folder, bool(config.features.transcribe))
            studies[folder.name] = Study(name, settings, tables, folder)
        except InputError as error:
            faults.append(f"{name}: {error}")
    raise_faults(faults)
    return Project(config, studies)


def folder_name(name: str) -> str:
    """The name itself where it is a plain folder name, since users look for it there."""
    plain = all(c.isalnum() or c in "_-. " for c in name) and name[0].isalnum()
    return name if plain else slug(name)
