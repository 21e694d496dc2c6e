"""Which modalities a study has, and which of them are used."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import file_stamp
from neuroworld.datasets.cache import cached
from neuroworld.datasets.consistency import grouped
from neuroworld.datasets.sources import stimulus_sources
from neuroworld.datasets.tables import Tables, listing
from neuroworld.errors import InputError
from neuroworld.settings import suggest


def choose_modalities(
    tables: Tables, wanted: tuple[str, ...] | None, folder: Path, faults: list[str]
) -> Tables:
    """Fill in `modalities`: those that the config names, or else all that some stimulus has."""
    stimuli = list(tables.stimuli.values())
    sources = {stimulus.name: stimulus_sources(stimulus, tables.transcribe) for stimulus in stimuli}
    found = list(dict.fromkeys(name for names in sources.values() for name in names))
    notes = []
    tracks = [s.audio[0] for s in stimuli if s.audio and _kind(s, "audio") == "media"]
    ask = tracks and "audio" in (wanted or found) and not tables.generated
    if ask and not _any_sound(tracks, folder):
        notes.append("No movie has sound, so nothing is extracted from a sound track.")
        if not any("audio" in s.events | s.features for s in stimuli):
            found.remove("audio")
    for name in wanted or ():
        if name not in found:
            faults.append(f"modalities: no stimulus has '{name}': {suggest(name, found)}")
    chosen = tuple(name for name in found if name in (wanted or found))
    for name in chosen:
        having = [s for s in stimuli if name in sources[s.name]]
        if len(kinds := grouped(having, lambda s, name=name: _kind(s, name))) > 1:  # type: ignore[misc]
            mix = " but ".join(f"{_kind(k[0], name)} at {tables.origin(k[0])}" for k in kinds)
            faults.append(f"'{name}' comes from {mix}. Use one kind, or rename the column.")
        if lacking := [s.name for s in stimuli if name not in sources[s.name]]:
            notes.append(f"No {name} for {listing(lacking, 8)}: it is masked there.")
    for stimulus in stimuli:
        if not sources[stimulus.name].keys() & set(chosen) and (chosen or not wanted):
            faults.append(
                f"{tables.origin(stimulus)}: '{stimulus.name}' has none of the modalities in use. "
                "Give it a video, audio, transcript, events or features_<name> file."
            )
    return replace(tables, modalities=chosen, notes=(*tables.notes, *notes))


def _kind(stimulus: Stimulus, modality: str) -> str:
    if modality in stimulus.features:
        return "ready-made features"
    return "events" if modality in stimulus.events else "media"


def _any_sound(files: list[Path], folder: Path) -> bool:
    """False only if the files that are there are all silent; `check` names unreadable ones."""
    stamps = {str(path): file_stamp(path) for path in files if path.is_file()}

    def listen() -> bool:
        from neuroworld.stimuli.probe import probe

        with suppress(InputError):
            return any(probe(Path(path)).audio_tracks for path in stamps)
        return True

    return not stamps or bool(cached(folder, "sound", stamps, listen))
