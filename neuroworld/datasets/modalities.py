"""Which modalities a study has, and which of them are used."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from neuroworld.artefacts.store import file_stamp
from neuroworld.datasets.cache import cached
from neuroworld.datasets.consistency import grouped
from neuroworld.datasets.sources import source_kind, stimulus_sources
from neuroworld.datasets.tables import Tables, listing
from neuroworld.errors import InputError
from neuroworld.settings import suggest
from neuroworld.stimuli.settings import BACKBONES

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
