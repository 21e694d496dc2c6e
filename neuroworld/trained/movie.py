"""A new movie's features, made as a model's training features were, and what-if edits to them."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from neuroworld.artefacts.features import read_features
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.samples import Samples
from neuroworld.artefacts.series import Series
from neuroworld.artefacts.store import digest, refuse_overlap
from neuroworld.datasets.timing import require_one_length
from neuroworld.errors import InputError, listing, raise_faults
from neuroworld.samples.align import Placement, intended_hz, volumes_in
from neuroworld.samples.streams import Stream, ready_made
from neuroworld.settings import suggest
from neuroworld.stimuli.checkpoints import fetch_checkpoint
from neuroworld.stimuli.events import event_features, matched_spellings, read_events
from neuroworld.stimuli.extract import Extractor
from neuroworld.stimuli.probe import probe, stimulus_duration_s
from neuroworld.stimuli.settings import Extraction, Transcription, source_kind, stimulus_sources
from neuroworld.stimuli.transcripts import transcript_file
from neuroworld.trained.bundle import DESCRIPTION, Bundle, File
from neuroworld.trained.recording import Held, Run, Table


class Edit(NamedTuple):
    start_s: float
    end_s: float
    modalities: tuple[str, ...]
    clip: "Movie | None"  # None stands for the training mean


@dataclass(frozen=True)
class Movie:
    """What `TrainedModel.watch` returns. Edits make a new movie and leave this one alone."""

    name: str
    length_s: float
    streams: Mapping[str, Stream | None]  # each of the model's modalities; None when left out
    recipe: str  # a digest of how the features were made
    video: tuple[Path, ...] = ()
    files: tuple[Path, ...] = ()  # all that it was made from, which no output may replace
    edits: tuple[Edit, ...] = ()

    def without(self, *modalities: str) -> Self:
        """With some modalities at their training mean throughout."""
        return self.muted(0, self.length_s, *modalities) if modalities else self

    def muted(self, start_s: float, end_s: float, *modalities: str) -> Self:
        """With an interval at the training mean, in some modalities or else in all."""
        return self._edited(start_s, end_s, modalities, None)

    def swapped(self, start_s: float, end_s: float, clip: "Movie", *modalities: str) -> Self:
        """With the start of another clip in place of an interval."""
        if clip.recipe != self.recipe:
            raise InputError(f"'{clip.name}' was watched by another model. Watch it with this one.")
        if clip.length_s < min(end_s, self.length_s) - start_s:
            raise InputError(
                f"'{clip.name}' lasts {clip.length_s:g} s, too little to fill {start_s:g} to "
                f"{end_s:g} s. Shorten the interval."
            )
        return self._edited(start_s, end_s, modalities, clip)

    def _edited(
        self, start_s: float, end_s: float, modalities: tuple[str, ...], clip: "Movie | None"
    ) -> Self:
        require_known(modalities, self.streams)
        if not 0 <= start_s < min(end_s, self.length_s):
            raise InputError(
                f"{start_s:g} to {end_s:g} s is no interval of '{self.name}', which lasts "
                f"{self.length_s:g} s. Give its start and then its end."
            )
        end_s = math.inf if end_s >= self.length_s else end_s  # a last bin may overhang the movie
        edit = Edit(start_s, end_s, modalities or tuple(self.streams), clip)
        files = self.files + (clip.files if clip else ())
        return replace(self, files=files, edits=(*self.edits, edit))

    def from_start(self, tr_s: float) -> Placement:
        """Its place in a scan that starts with it."""
        return Placement(0, volumes_in(self.length_s, tr_s), 0.0, (0.0, self.length_s), tr_s)

    def samples(
        self,
        model: Bundle,
        placement: Placement,
        subject: str | None = None,
        series: Series | None = None,
    ) -> Samples:
        """One viewing, prepared for the model. From its end, each modality is its training mean."""
        samples = self._with_edits(model, placement, subject, series)
        starts_s = placement.film_start_s + np.arange(placement.count) * placement.tr_s
        played = np.clip((self.length_s - starts_s) / placement.tr_s, 0, 1)  # of each bin
        samples.stimulus[samples.segments[0].bin_row :] *= played[:, None]
        return samples

    def _with_edits(
        self, model: Bundle, placement: Placement, subject: str | None, series: Series | None
    ) -> Samples:
        """An edit takes the bins whose middles lie in its interval."""
        if self.recipe != _recipe_of(model):
            raise InputError(f"'{self.name}' was watched by another model. Watch it with this one.")
        streams = {name: {self.name: s} if s else {} for name, s in self.streams.items()}
        samples = model.preparation.one_run(subject, self.name, placement, series, streams)
        info, volumes = model.info, np.arange(-placement.lead, placement.count)
        rows = samples.segments[0].bin_rows(volumes)
        starts_s = placement.film_start_s + volumes * info.tr_s
        for start_s, end_s, modalities, clip in self.edits:
            middles_s = starts_s + info.tr_s / 2
            inside = (np.maximum(middles_s, 0) >= start_s) & (middles_s < end_s)
            if not inside.any():
                raise InputError(
                    f"{start_s:g} to {end_s:g} s holds the middle of no volume of "
                    f"{info.tr_s:g} s. Lengthen the interval."
                )
            new = np.zeros((inside.sum(), info.features))
            if clip:
                offset_s = float(starts_s[inside][0]) - start_s
                shifted = replace(clip.from_start(info.tr_s), count=len(new), film_start_s=offset_s)
                new = clip._with_edits(model, shifted, None, None).stimulus[-len(new) :]
            for columns in (info.columns[name] for name in modalities):
                samples.stimulus[rows[inside], columns] = new[:, columns]
        return samples


def watch(
    model: Bundle,
    movie: File | Run | None = None,
    *,
    transcript: File | pd.DataFrame | None = None,
    features: Mapping[str, File | Table] | None = None,
    events: Mapping[str, File | pd.DataFrame] | None = None,
    without: Collection[str] = (),
    whisper: str | None = None,
) -> Movie:
    """Extract a movie's features. With no transcript it is transcribed, if text is needed.

    `features`, at the training rate, and `events` are by modality, for a model that was
    trained on those. A modality in `without` is held at its training mean.
    """
    sources = {"features": features or {}, "events": events or {}}
    name, length_s, held = "", None, Held()
    if isinstance(movie, Run):
        sources = {kind: {**getattr(movie, kind), **more} for kind, more in sources.items()}
        name, length_s, movie = str(movie.stimulus), movie.length_s, None
    if isinstance(transcript, pd.DataFrame):
        transcript = transcript_file(transcript, model.cache)
    features, events = (
        {key: held.add(f"{kind}['{key}']", source) for key, source in given.items()}
        for kind, given in sources.items()
    )
    media = (Path(movie),) if movie else ()
    paths = [Path(p) for p in (*media, transcript, *features.values(), *events.values()) if p]
    absent = (path for path in paths if path not in held.data and not path.is_file())
    raise_faults([f"There is no file {path}. Check the path." for path in absent])
    stimulus = Stimulus(
        name=name or next((path.name for path in paths), ""),
        group="",
        video=media if media and probe(media[0]).has_video else (),
        audio=media,
        transcript=Path(transcript) if transcript else None,
        features=features,
        events=events,
        length_s=length_s,
    )
    return featurise(model, stimulus, held.data, without, whisper)


def featurise(
    model: Bundle,
    stimulus: Stimulus,
    held: Mapping[Any, Any],
    without: Collection[str],
    whisper: str | None = None,
) -> Movie:
    """Every modality needs a source, or a place in `without`. `held` stands in for files."""
    recipes = model.description.modalities
    without = [without] if isinstance(without, str) else without
    require_known(without, recipes)
    wanted = [name for name in recipes if name not in without]
    raise_faults([fault for name in wanted if (fault := _lacking(model, stimulus, name))])
    files = set().union(*stimulus_sources(stimulus, transcribe=False).values()) - held.keys()
    entries = model.cache.glob("*-" + 16 * "[0-9a-f]")
    refuse_overlap(entries, files, "Name another folder as the cache.")
    streams = dict.fromkeys(recipes)
    streams |= {name: _stream(model, stimulus, held, name, whisper) for name in wanted}
    present = [stream for stream in streams.values() if stream]
    lengths_s = {stream.path: length_s for stream in present if (length_s := stream.length_s())}
    require_one_length(lengths_s)
    tables = (stream.load() for stream in present if stream.open_ended)
    length_s = (
        max(lengths_s.values(), default=None)
        or stimulus_duration_s(stimulus)
        or stimulus.length_s
        or max((len(table.values) / table.hz for table in tables), default=None)
    )
    if length_s is None:
        raise InputError("There is nothing to watch. Give a movie, or a modality's own data.")
    return Movie(stimulus.name, length_s, streams, _recipe_of(model), stimulus.video, (*files,))


def _recipe_of(model: Bundle) -> str:
    return digest([model.description.modalities, model.description.features])


def require_known(names: Iterable[str], modalities: Iterable[str]) -> None:
    known = list(modalities)
    for name in names:
        if name not in known:
            raise InputError(f"The model has no modality '{name}': {suggest(name, known)}")


def made_from(model: Bundle, kind: str) -> list[str]:
    """The model's modalities that a backbone makes from `video`, `audio` or `text`."""
    backbones = Extraction(**model.description.features).backbones
    made = (name for name, recipe in model.description.modalities.items() if "weights" in recipe)
    return [name for name in made if backbones[name].input == kind]


def _lacking(model: Bundle, stimulus: Stimulus, name: str) -> str | None:
    recipe = model.description.modalities[name]
    if "ready_made_hz" in recipe:
        found, remedy = name in stimulus.features, f"Give --features {name}=FILE.npy"
    elif "events" in recipe:
        found, remedy = name in stimulus.events, f"Give --events {name}=FILE.tsv"
    elif source_kind(stimulus, name) != "media":
        return (
            f"The model makes its own {name} features from the movie, so it cannot use the "
            f"{source_kind(stimulus, name)} of '{stimulus.name}'. Leave that file out."
        )
    elif name in made_from(model, "video"):
        found, remedy = bool(stimulus.video), "Give a movie with pictures"
    else:
        found = any(probe(path).audio_tracks for path in stimulus.audio)
        found |= (words := name in made_from(model, "text")) and bool(stimulus.transcript)
        remedy = "Give --transcript FILE" if words else "Give a movie with sound"
    lacks = f"The model was trained with {name}, which '{stimulus.name}' lacks."
    return None if found else f"{lacks} {remedy}, or go --without {name}."


def _stream(
    model: Bundle, stimulus: Stimulus, held: Mapping[Any, Any], name: str, whisper: str | None
) -> Stream | None:
    recipe = model.description.modalities[name]
    if "weights" not in recipe:
        return given_stream(stimulus, held, name, recipe, model.info.tr_s)
    settings = Extraction(**model.description.features)
    backbone = settings.backbones[name]
    weights = fetch_checkpoint(name, backbone)
    if recipe["weights"] not in (weights.identity, weights.folder.name):
        raise InputError(
            f"{backbone.checkpoint} here is not the one that the model was trained with "
            f"({recipe['weights']}). Fetch that one with `hf download NAME --revision`, or copy "
            f"it, and give its folder as the checkpoint of '{name}' in its {DESCRIPTION}."
        )
    if backbone.input == "text" and not stimulus.transcript:
        listener = settings.listener
        listener = listener.model_copy(update={"checkpoint": whisper or listener.checkpoint})
        stimulus = stimulus.model_copy(update={"transcript": _words(model, stimulus, listener)})
    alike = settings.one_pass(name, made_from(model, backbone.input))
    layers = [settings.backbones[other].layers for other in alike]
    path = Extractor(name, backbone, weights, model.compute, model.cache, layers).file(stimulus)
    if path is None:  # nothing is said in it, which is masked, as in training
        return None
    source = stimulus_sources(stimulus, False, settings.extra_inputs)[name][0]
    return Stream(source, open_ended=backbone.input == "text", held=read_features(path))


def given_stream(
    stimulus: Stimulus, held: Mapping[Any, Any], name: str, recipe: dict[str, Any], tr_s: float
) -> Stream:
    """From events or ready-made features. A table's columns join those of training by name."""
    path = (stimulus.events if "events" in recipe else stimulus.features)[name]
    source, columns = held.get(path, path), recipe.get("columns")
    if "events" in recipe:
        events, columns = replace(read_events(source), path=path), [*map(tuple, recipe["events"])]
        trained = {column for column, _ in columns if column}
        if trained and not matched_spellings(events.table.columns, trained):
            raise InputError(
                f"{path} has none of the columns that the model was trained with "
                f"({listing(sorted(trained))}). Rename its columns."
            )
        features = event_features(events, columns, stimulus_duration_s(stimulus))
        return Stream(path, open_ended=True, held=features)
    if columns and isinstance(source, pd.DataFrame):
        source = source.rename(columns=str)
        if strays := set(source) ^ set(columns):
            raise InputError(
                f"{path} and the other features of its modality differ in these columns: "
                f"{listing(sorted(strays), 5)}. Give them all the same ones."
            )
        source = source if list(source) == columns else source[columns]
    hz = intended_hz(stimulus.features_hz or recipe["ready_made_hz"], tr_s)
    return Stream(path, hz, held=ready_made(source, path, hz))


def _words(model: Bundle, stimulus: Stimulus, settings: Transcription) -> Path | None:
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
