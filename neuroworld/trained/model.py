"""What `neuroworld.load` returns."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from neuroworld.artefacts.rows import Stimulus
from neuroworld.errors import InputError, raise_faults
from neuroworld.stimuli.probe import probe
from neuroworld.trained.adapt import adapt
from neuroworld.trained.contents import Contents
from neuroworld.trained.featurise import watch
from neuroworld.trained.forecast import Forecast, bins_of, roll_out
from neuroworld.trained.movie import Movie
from neuroworld.trained.recording import File, Prefix, observe
from neuroworld.trained.stepper import Stepper
from neuroworld.trained.submission import write_submission


class TrainedModel(Contents):
    """A subject is a name from `description.subjects`, or None for the average person."""

    def watch(
        self,
        movie: File | None = None,
        *,
        transcript: File | None = None,
        features: Mapping[str, File] | None = None,
        events: Mapping[str, File] | None = None,
        without: Collection[str] = (),
        whisper: str | None = None,
    ) -> Movie:
        """Extract a movie's features. With no transcript it is transcribed, if text is needed.

        `features` and `events` are files by modality, for a model that was trained on those.
        A modality in `without` is held at its training mean.
        """
        media = (Path(movie),) if movie else ()
        given = [*media, transcript, *(features or {}).values(), *(events or {}).values()]
        absent = (file for file in given if file and not Path(file).is_file())
        raise_faults([f"There is no file {file}. Check the path." for file in absent])
        fields: dict[str, Any] = {
            "name": next((Path(file).name for file in given if file), ""),
            "video": media if media and probe(media[0]).has_video else (),
            "audio": media,
            "transcript": transcript,
            "features": features or {},
            "events": events or {},
        }
        return watch(self, Stimulus(group="", **fields), without, whisper)

    def forecast(
        self,
        movie: Movie,
        subject: str | None = None,
        prefix: Prefix | None = None,
        horizon: int | None = None,
        level: float = 0.9,
    ) -> Forecast:
        """One rollout, by default to the movie's end, from a prefix or from the training mean."""
        self.index_of(subject)
        placement, cleaned = movie.from_start(self.info.tr_s), None
        if prefix:
            placement, cleaned = observe(self, prefix, subject, movie.name, movie.length_s)
        return roll_out(self, movie, subject, placement, cleaned, horizon, level)

    def what_if(
        self,
        movie: Movie,
        edited: Movie,
        subject: str | None = None,
        prefix: Prefix | None = None,
        horizon: int | None = None,
    ) -> Forecast:
        """The forecast of `edited` minus that of `movie`, from the same seed."""
        if edited.length_s != movie.length_s:
            raise InputError(
                f"'{edited.name}' differs in length. Edit '{movie.name}' with `swapped`."
            )
        changed, original = (self.forecast(m, subject, prefix, horizon) for m in (edited, movie))
        return changed.minus(original)

    def bins(self, movie: Movie) -> np.ndarray:
        """The (volumes, features) scaled stimulus of a movie that starts with a volume."""
        stimulus, _, first = bins_of(self, movie, movie.from_start(self.info.tr_s))
        return stimulus[first:].astype(np.float32)

    def stepper(self, subject: str | None = None, standardised: bool = False) -> Stepper:
        """For one run. Volumes are raw parcel means, unless they are `standardised` already."""
        return Stepper(self, subject, standardised)

    def adapt(
        self,
        study: File,
        subject: str,
        out: File,
        *,
        minutes: float | None = None,
        without: Collection[str] = (),
        whisper: str | None = None,
    ) -> "TrainedModel":
        """Fit a new person on the first `minutes` of their runs in a `table` study, into `out`."""
        adapt(self, Path(study), subject, Path(out), minutes, without, whisper)
        return TrainedModel(Path(out), self.compute, self.cache)

    def submit(self, root: File, movies: str, out: File) -> None:
        """Write the Algonauts 2025 submission for the `friends-s7` or the `ood` movies."""
        write_submission(self, Path(root), movies, Path(out))

    def save_nifti(self, forecast: Forecast, path: File) -> None:
        """Each parcel's value in its voxels, as .nii or .nii.gz."""
        from neuroworld.trained.images import write_nifti

        write_nifti(self, forecast, Path(path))

    def save_cifti(self, forecast: Forecast, path: File) -> None:
        """Each parcel's value at its vertices, as .dtseries.nii."""
        from neuroworld.trained.images import write_cifti

        write_cifti(self, forecast, Path(path))

    def save_video(self, forecast: Forecast, movie: Movie, path: File) -> None:
        """An .mp4 of the cortex beside the movie."""
        from neuroworld.trained.pictures import write_video

        write_video(self, forecast, movie, Path(path))

    def save_figure(self, difference: Forecast, path: File) -> None:
        """A what-if difference over time and on the cortex, as .png, .svg or .pdf."""
        from neuroworld.trained.pictures import write_figure

        write_figure(self, difference, Path(path))
