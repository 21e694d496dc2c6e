"""Read any layout into the two tables, and apply what all layouts share.

A layout is a module of this package, named as in the config, with
`read(settings, folder, faults) -> Tables`. It leaves out a faulty row and adds the fault to
`faults`, so that all are listed together. Every job reads the tables, so no image is opened.
"""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

from neuroworld.datasets.consistency import name_faults, run_faults, side_faults, split_faults
from neuroworld.datasets.modalities import choose_modalities
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.sources import drop_absent
from neuroworld.datasets.tables import Tables
from neuroworld.errors import InputError, raise_faults
from neuroworld.samples.align import intended_hz


def read_tables(settings: Dataset, folder: Path, transcribe: bool = False) -> Tables:
    """The study's tables, or one error with all their faults. `folder` holds its results."""
    tables, faults = sound_tables(settings, folder, transcribe)
    raise_faults(faults)
    return tables


def sound_tables(settings: Dataset, folder: Path, transcribe: bool) -> tuple[Tables, list[str]]:
    """The rows whose files can be opened, and the faults found on the way."""
    faults: list[str] = []
    try:
        if settings.root and not settings.root_folder.is_dir():
            raise InputError(f"root: there is no folder {settings.root_folder}. Correct the path.")
        layout = import_module(f"neuroworld.datasets.{settings.layout}")
        tables: Tables = layout.read(settings, folder.absolute(), faults)
    except InputError as error:
        return Tables((), {}), [*faults, str(error)]
    tables = replace(tables, holdouts=tables.holdouts | settings.holdouts, transcribe=transcribe)
    faults += run_faults(tables)
    tables = _viewed(tables)
    if tables.viewings:
        if settings.tr not in (None, tr_s := tables.viewings[0].tr_s):
            note = f"The runs' own TR of {tr_s:g} s is used, not the config's `tr`."
            tables = replace(tables, notes=(*tables.notes, note))
        tables = choose_modalities(_exact_rates(tables, tr_s), settings.modalities, folder, faults)
    faults += [*name_faults(tables), *side_faults(tables)]
    if not tables.generated:
        tables = _viewed(drop_absent(tables, settings.partial, faults))
    if not tables.viewings and not faults:
        faults.append(
            f"{settings.root_folder} holds no run that has all its files, in the "
            f"{settings.layout} layout. Check `root` and `layout`, or fetch the files."
        )
    # A split's stimuli may be missing only because faulty rows were left out.
    return tables, faults or list(split_faults(tables, settings))


def _exact_rates(tables: Tables, tr_s: float) -> Tables:
    stimuli = {
        name: row.model_copy(update={"features_hz": intended_hz(row.features_hz, tr_s)})
        for name, row in tables.stimuli.items()
        if row.features_hz
    }
    return replace(tables, stimuli=tables.stimuli | stimuli)


def _viewed(tables: Tables) -> Tables:
    """Only stimuli that are viewed, and only viewings of known stimuli, in a fixed order."""
    viewings = sorted(
        (v for v in tables.viewings if v.stimulus in tables.stimuli),
        key=lambda v: (v.subject, v.run, v.onset_s or 0),
    )
    names = sorted({viewing.stimulus for viewing in viewings})
    return replace(tables, viewings=tuple(viewings), stimuli={n: tables.stimuli[n] for n in names})
