"""What `neuroworld.fit` and `neuroworld.load` return."""

import math

import numpy as np

from neuroworld.samples.align import Placement
from neuroworld.trained import export
from neuroworld.trained.adapt import adapt
from neuroworld.trained.bundle import Bundle
from neuroworld.trained.forecast import roll_out, what_if
from neuroworld.trained.movie import Movie, watch
from neuroworld.trained.recording import Prefix, Run, Table, read_prefix, require_usable
from neuroworld.trained.stepper import Stepper


class TrainedModel(Bundle):
    """A subject is a name from `description.subjects`, or None for the average person."""

    watch = watch
    forecast = roll_out
    what_if = what_if
    adapt = adapt
    submit = export.submit
    save_nifti = export.save_nifti
    save_cifti = export.save_cifti
    save_video = export.save_video
    save_figure = export.save_figure

    def bins(self, movie: Movie) -> np.ndarray:
        """The (volumes, features) scaled stimulus of a movie that starts with a volume."""
        samples = movie.samples(self, movie.from_start(self.info.tr_s))
        return samples.stimulus[samples.segments[0].bin_row :].astype(np.float32)

    def latents(self, bold: Table | Run | Prefix, subject: str | None = None) -> np.ndarray:
        """(volumes, latents) of a raw scan, cleaned as in training; NaN where it is censored."""
        self.index_of(subject)
        prefix = bold if isinstance(bold, Prefix) else Prefix(bold)
        viewing, series = read_prefix(self, prefix, subject, "")
        whole = Placement(0, len(series.keep), 0.0, (0.0, math.inf), self.info.tr_s)
        streams: dict[str, dict] = {modality: {} for modality in self.info.modalities}
        seen = self.preparation.one_run(subject, "", whole, series, streams)
        require_usable(seen, viewing.scan.bold[0])
        return np.where(seen.valid[:, None], self.forecaster.latents(seen.bold), np.nan)

    def evoked(self, movie: Movie, subject: str | None = None) -> np.ndarray:
        """(volumes, parcels): the response to the movie alone. Row t is volume t."""
        response = self.forecaster.evoked(self.bins(movie), self.index_of(subject))
        return self.masked(response, subject)

    def stimulus_filters(self, subject: str | None = None) -> np.ndarray:
        """(lags, features, parcels): row k is the effect of a bin on the volume k + 1 after it."""
        return self.masked(self.forecaster.stimulus_filters(self.index_of(subject)), subject)

    def stepper(self, subject: str | None = None, standardised: bool = False) -> Stepper:
        """For one run. Volumes are raw parcel means, unless they are `standardised` already."""
        return Stepper(self, subject, standardised)
