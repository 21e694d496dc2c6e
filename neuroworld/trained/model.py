"""What `neuroworld.fit` and `neuroworld.load` return."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from neuroworld import AFTER_S
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import digest
from neuroworld.datasets.layouts import read_tables
from neuroworld.datasets.settings import Dataset
from neuroworld.errors import InputError, raise_faults
from neuroworld.samples.align import Placement
from neuroworld.stimuli.probe import probe
from neuroworld.stimuli.transcripts import transcript_file
from neuroworld.trained.adapt import adapt
from neuroworld.trained.bundle import Bundle, File
from neuroworld.trained.forecast import Forecast, claim, roll_out, seen_so_far
from neuroworld.trained.movie import Movie, watch
from neuroworld.trained.recording import (
    Held,
    Prefix,
    Run,
    Table,
    read_prefix,
    require_usable,
    tables_of,
)
from neuroworld.trained.stepper import Stepper
from neuroworld.trained.submission import write_submission


class TrainedModel(Bundle):
    """A subject is a name from `description.subjects`, or None for the average person."""

    def watch(
        self,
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
        name, held, sources = "", Held(), {"features": features or {}, "events": events or {}}
        if isinstance(movie, Run):
            sources = {kind: {**getattr(movie, kind), **more} for kind, more in sources.items()}
            name, movie = str(movie.stimulus), None
        if isinstance(transcript, pd.DataFrame):
            transcript = transcript_file(transcript, self.cache)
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
        )
        return watch(self, stimulus, held.data, without, whisper)

    def forecast(
        self,
        movie: Movie,
        subject: str | None = None,
        prefix: Prefix | None = None,
        horizon: int | None = None,
        level: float = 0.9,
        after_s: float = AFTER_S,
    ) -> Forecast:
        """One rollout from a prefix or the training mean, by default to `after_s` past the end."""
        self.index_of(subject)
        seen = seen_so_far(self, movie, subject, prefix, after_s)
        sources = (*self.files, *movie.files, *(prefix.files if prefix else ()))
        return replace(roll_out(self, movie, subject, seen, horizon, level), sources=sources)

    def what_if(
        self,
        movie: Movie,
        edited: Movie,
        subject: str | None = None,
        prefix: Prefix | None = None,
        horizon: int | None = None,
        after_s: float = AFTER_S,
    ) -> Forecast:
        """The forecast of `edited` minus that of `movie`, from the same origin."""
        if edited.length_s != movie.length_s:
            raise InputError(
                f"'{edited.name}' differs in length. Edit '{movie.name}' with `swapped`."
            )
        changed, original = (
            self.forecast(m, subject, prefix, horizon, after_s=after_s) for m in (edited, movie)
        )
        return changed.minus(original)

    def bins(self, movie: Movie) -> np.ndarray:
        """The (volumes, features) scaled stimulus of a movie that starts with a volume."""
        samples = movie.samples(self, movie.from_start(self.info.tr_s))
        return samples.stimulus[samples.segments[0].bin_row :].astype(np.float32)

    def latents(self, bold: Table | Run | Prefix, subject: str | None = None) -> np.ndarray:
        """(volumes, latents) of a raw scan, cleaned as in training; NaN where it is censored."""
        self.index_of(subject)
        viewing, series = read_prefix(self, bold if isinstance(bold, Prefix) else Prefix(bold), "")
        whole = Placement(0, len(series.keep), 0.0, (0.0, math.inf), self.info.tr_s)
        streams: dict[str, dict] = {modality: {} for modality in self.info.modalities}
        seen = self.preparation.one_run(subject, "", whole, series, streams)
        require_usable(self, subject, series, seen, viewing.scan.bold[0])
        return np.where(seen.valid[:, None], self.forecaster.latents(seen.bold), np.nan)

    def evoked(self, movie: Movie, subject: str | None = None) -> np.ndarray:
        """(volumes, parcels): the response to the movie alone. Row t is volume t."""
        return self.masked(
            self.forecaster.evoked(self.bins(movie), self.index_of(subject)), subject
        )

    def stimulus_filters(self, subject: str | None = None) -> np.ndarray:
        """(lags, features, parcels): row k is the effect of a bin on the volume k + 1 after it."""
        return self.masked(self.forecaster.stimulus_filters(self.index_of(subject)), subject)

    def stepper(self, subject: str | None = None, standardised: bool = False) -> Stepper:
        """For one run. Volumes are raw parcel means, unless they are `standardised` already."""
        return Stepper(self, subject, standardised)

    def adapt(
        self,
        study: File | Iterable[Run],
        subject: str,
        out: File | None = None,
        *,
        minutes: float | None = None,
        without: Collection[str] = (),
        whisper: str | None = None,
    ) -> "TrainedModel":
        """A model with one more person, fitted on their first `minutes`, and saved in `out`.

        `study` is a folder in the `table` layout, or runs at the model's TR and feature rate.
        """
        self.forecaster.with_subject(subject)  # most models cannot, and should say so at once
        if subject in self.info.subjects:
            raise InputError(f"There is already a subject '{subject}' in {self}. Use another name.")
        if out and Path(out).exists() and (Path(out).is_file() or any(Path(out).iterdir())):
            raise InputError(f"{out} already exists. Name a new folder for the adapted model.")
        if minutes is not None and not 0 < minutes < math.inf:
            raise InputError(f"`minutes` is {minutes:g}. Give more than 0, or none to use all.")
        if isinstance(study, Iterable) and not isinstance(study, str):
            rates = (recipe.get("ready_made_hz") for recipe in self.description.modalities.values())
            settings = Dataset(layout="table", root=Path(), subjects=(subject,), modalities=())
            tables = tables_of(study, self.info.tr_s, next(filter(None, rates), 1.0), settings)
        else:
            settings = Dataset(layout="table", root=Path(study), subjects=(subject,))
            tables = read_tables(settings, self.cache / "studies" / digest(settings.root_folder))
        adapted = replace(adapt(self, tables, subject, minutes, without, whisper), folder=None)
        if out is None:
            return adapted
        adapted.save(out)
        return self.load(Path(out), self.compute, self.cache)

    def submit(self, root: File, movies: str, out: File) -> None:
        """Write the Algonauts 2025 submission for the `friends-s7` or the `ood` movies."""
        claim([Path(out)], self.files)
        write_submission(self, Path(root), movies, Path(out))

    def save_nifti(self, forecast: Forecast, path: File) -> None:
        """Each parcel's value in its voxels, as .nii or .nii.gz."""
        from neuroworld.trained.images import write_nifti

        write_nifti(self, forecast, self._claimed(forecast, path))

    def save_cifti(self, forecast: Forecast, path: File) -> None:
        """Each parcel's value at its vertices, as .dtseries.nii."""
        from neuroworld.trained.images import write_cifti

        write_cifti(self, forecast, self._claimed(forecast, path))

    def save_video(self, forecast: Forecast, movie: Movie, path: File) -> None:
        """An .mp4 of the cortex beside the movie."""
        from neuroworld.trained.images import write_video

        write_video(self, forecast, movie, self._claimed(forecast, path, *movie.files))

    def save_figure(self, difference: Forecast, path: File) -> None:
        """A what-if difference over time and on the cortex, as .png, .svg or .pdf."""
        from neuroworld.trained.images import write_figure

        write_figure(self, difference, self._claimed(difference, path))

    def _claimed(self, forecast: Forecast, path: File, *inputs: Path) -> Path:
        claim([Path(path)], [*self.files, *forecast.sources, *inputs])
        return Path(path)
