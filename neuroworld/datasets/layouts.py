"""Read any layout into the two tables, and apply what all layouts share.

A layout is a module of this package, named as in the config, with
`read(settings, folder, faults) -> Tables`. It leaves out a faulty row and adds the fault to
`faults`, so that all are listed together. Every job reads the tables, so no image is opened.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from neuroworld.artefacts.store import file_stamp
from neuroworld.datasets.consistency import name_faults, partition_faults, run_faults, split_faults
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.sources import drop_absent, source_kind, stimulus_sources
from neuroworld.datasets.tables import Tables, cached, grouped
from neuroworld.errors import InputError, listing, raise_faults
from neuroworld.samples.align import intended_hz
from neuroworld.settings import suggest
from neuroworld.stimuli.settings import BACKBONES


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
    faults += [*name_faults(tables), *partition_faults(tables)]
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


SOURCES = "a video, audio, transcript, events or features_<name> file"


def choose_modalities(
    tables: Tables, wanted: tuple[str, ...] | None, folder: Path, faults: list[str]
) -> Tables:
    """Fill in `modalities`: those that the config names, or else all that some stimulus has."""
    if wanted == ():
        return tables
    stimuli = list(tables.stimuli.values())
    tracks = [s.audio[0] for s in stimuli if s.audio and source_kind(s, "audio") == "media"]
    ask = (
        tracks and not tables.generated and ("audio" in (wanted or ["audio"]) or tables.transcribe)
    )
    notes = []
    if ask and not _any_sound(tracks, folder):
        notes.append("No movie has sound.")
        stimuli = [stimulus.model_copy(update={"audio": ()}) for stimulus in stimuli]
        tables = replace(tables, stimuli={stimulus.name: stimulus for stimulus in stimuli})
    sources = {stimulus.name: stimulus_sources(stimulus, tables.transcribe) for stimulus in stimuli}
    names = {name for own in sources.values() for name in own}
    found = [name for name in BACKBONES if name in names] + sorted(names - set(BACKBONES))
    for name in wanted or ():
        if name not in found:
            hint = "remove it, or add the files" if name in BACKBONES else suggest(name, found)
            faults.append(f"modalities: no stimulus has '{name}': {hint}")
    chosen = tuple(name for name in found if name in (wanted or found))
    for name in chosen:
        having = [s for s in stimuli if name in sources[s.name]]
        if len(kinds := grouped(having, partial(source_kind, modality=name))) > 1:
            mix = " but ".join(f"{source_kind(k[0], name)} at {tables.origin(k[0])}" for k in kinds)
            faults.append(f"'{name}' comes from {mix}. Use one kind, or rename the column.")
        if lacking := [s.name for s in stimuli if name not in sources[s.name]]:
            notes.append(f"No {name} for {listing(lacking, 8)}: it is masked there.")
    if not found and not wanted:
        faults.append(
            f"{tables.origin(stimuli[0])}: neither this stimulus nor any other has {SOURCES}. "
            "Add those columns, or set `modalities: []` to forecast from the fMRI alone."
        )
    faults += [
        f"{tables.origin(s)}: '{s.name}' has none of the modalities in use. Give it {SOURCES}."
        for s in stimuli
        if chosen and not sources[s.name].keys() & set(chosen)
    ]
    return replace(tables, modalities=chosen, notes=(*tables.notes, *notes))


def _any_sound(files: list[Path], folder: Path) -> bool:
    """False only if the files that are there are all silent; `check` names unreadable ones."""
    stamps = {str(path): file_stamp(path) for path in files if path.is_file()}

    def listen() -> bool:
        from neuroworld.stimuli.probe import probe

        with suppress(InputError):
            return any(probe(Path(path)).audio_tracks for path in stamps)
        return True

    return not stamps or bool(cached(folder, "sound", stamps, listen))
