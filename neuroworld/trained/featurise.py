"""Make a new movie's features by the recipe that a model was trained with."""

from collections.abc import Collection
from pathlib import Path

from neuroworld.artefacts.description import Description
from neuroworld.artefacts.features import read_features
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import digest
from neuroworld.datasets.timing import require_one_length
from neuroworld.errors import InputError, raise_faults
from neuroworld.samples.assemble import stimulus_length_s
from neuroworld.samples.streams import Stream
from neuroworld.stimuli.checkpoints import fetch_checkpoint
from neuroworld.stimuli.events import event_features, read_events
from neuroworld.stimuli.extract import Extractor
from neuroworld.stimuli.probe import probe, stimulus_duration_s
from neuroworld.stimuli.settings import Extraction, Transcription, source_kind, stimulus_sources
from neuroworld.trained.contents import Contents
from neuroworld.trained.folder import DESCRIPTION
from neuroworld.trained.movie import Movie, require_known


def recipe_of(description: Description) -> str:
    return digest([description.modalities, description.features])


def watch(
    model: Contents, stimulus: Stimulus, without: Collection[str], whisper: str | None = None
) -> Movie:
    """Every modality must have a source, or be waived in `without`."""
    recipes = model.description.modalities
    without = [without] if isinstance(without, str) else without
    require_known(without, recipes)
    wanted = [name for name in recipes if name not in without]
    faults = (_lacking(stimulus, name, recipes[name]) for name in wanted)
    raise_faults([fault for fault in faults if fault])
    streams = {name: _stream(model, stimulus, name, whisper) for name in wanted}
    lengths_s = {stream.path: stream.length_s() for stream in streams.values() if stream}
    require_one_length({path: length_s for path, length_s in lengths_s.items() if length_s})
    present = {name: {stimulus.name: stream} for name, stream in streams.items() if stream}
    tables = [
        own[stimulus.name].load() for own in present.values() if own[stimulus.name].open_ended
    ]
    length_s = (
        stimulus_length_s(stimulus.name, present)
        or stimulus_duration_s(stimulus)
        or max((len(table.values) / table.hz for table in tables), default=None)
    )
    if length_s is None:
        raise InputError("There is nothing to watch. Give a movie, or a modality's own file.")
    every = {name: streams.get(name) for name in recipes}
    return Movie(stimulus.name, length_s, every, recipe_of(model.description), stimulus.video)


def _lacking(stimulus: Stimulus, name: str, recipe: dict) -> str | None:
    if "ready_made_hz" in recipe:
        found, remedy = name in stimulus.features, f"Give --features {name}=FILE.npy"
    elif "events" in recipe:
        found, remedy = name in stimulus.events, f"Give --events {name}=FILE.tsv"
    elif source_kind(stimulus, name) != "media":
        return (
            f"The model makes its own {name} features from the movie, so it cannot use the "
            f"{source_kind(stimulus, name)} of '{stimulus.name}'. Leave that file out."
        )
    elif name == "video":
        found, remedy = bool(stimulus.video), "Give a movie with pictures"
    else:
        found = any(probe(path).audio_tracks for path in stimulus.audio)
        found |= name == "text" and bool(stimulus.transcript)
        remedy = "Give a movie with sound" if name == "audio" else "Give --transcript FILE"
    return (
        None
        if found
        else (
            f"The model was trained with {name}, which '{stimulus.name}' lacks. {remedy}, or go "
            f"--without {name}."
        )
    )


def _stream(model: Contents, stimulus: Stimulus, name: str, whisper: str | None) -> Stream | None:
    recipe = model.description.modalities[name]
    if "ready_made_hz" in recipe:
        return Stream(stimulus.features[name], stimulus.features_hz or recipe["ready_made_hz"])
    if "events" in recipe:
        return _events(stimulus, name, [tuple(column) for column in recipe["events"]])
    settings = Extraction(**model.description.features)
    backbone = getattr(settings, name)
    weights = fetch_checkpoint(name, backbone)
    if recipe["weights"] not in (weights.identity, weights.folder.name):
        raise InputError(
            f"{backbone.checkpoint} here is not the one that the model was trained with "
            f"({recipe['weights']}). Fetch that one with `hf download NAME --revision`, or copy "
            f"it, and give its folder as features.{name}.checkpoint in {model.folder / DESCRIPTION}"
        )
    if name == "text" and not stimulus.transcript:
        listener = settings.transcribe or Transcription()
        listener = listener.model_copy(update={"checkpoint": whisper or listener.checkpoint})
        stimulus = stimulus.model_copy(update={"transcript": _words(model, stimulus, listener)})
    path = Extractor(name, backbone, weights, model.compute, model.cache).file(stimulus)
    if path is None:  # nothing is said in it, which is masked, as in training
        return None
    source = stimulus_sources(stimulus, transcribe=False)[name][0]
    return Stream(source, open_ended=name == "text", held=read_features(path))


def _events(stimulus: Stimulus, name: str, columns: list) -> Stream:
    events = read_events(stimulus.events[name])
    trained = {column for column, _ in columns if column}
    if trained and not trained & set(events.table):
        raise InputError(
            f"{events.path} has none of the columns that the model was trained with "
            f"({', '.join(sorted(trained))}). Rename its columns."
        )
    features = event_features(events, columns, stimulus_duration_s(stimulus))
    return Stream(events.path, open_ended=True, held=features)


def _words(model: Contents, stimulus: Stimulus, settings: Transcription) -> Path | None:
    from neuroworld.stimuli.whisper import Transcriber

    try:
        weights = fetch_checkpoint("transcribe", settings)
    except InputError as error:
        raise InputError(
            f"'{stimulus.name}' has no transcript, and Whisper ({settings.checkpoint}) can be "
            "neither found nor downloaded. Give --transcript FILE, name another --whisper, or "
            "go --without text."
        ) from error
    return Transcriber(weights, settings.language, model.compute, model.cache).file(stimulus)
