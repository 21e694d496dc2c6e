"""Forecast while a scan is running."""

from collections import deque
from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import ArrayLike

from neuroworld.errors import InputError
from neuroworld.fmri import clean
from neuroworld.trained.bundle import Bundle
from neuroworld.trained.forecast import Forecast, with_intervals
from neuroworld.trained.recording import require_past_only, require_training_units
from neuroworld.training.corpus import single_query


class Stepper:
    """Holds the drift filter and as much of the past as the model reads, so cost never grows."""

    def __init__(self, model: Bundle, subject: str | None, standardised: bool) -> None:
        self.model, self.subject, self.index = model, subject, model.index_of(subject)
        if not standardised:
            require_past_only(model)
        self.scaler = None if standardised else model.preparation.scaler_of(subject)
        high_pass = clean.DriftFilter(model.info.tr_s, model.preparation.cleaning.high_pass_hz)
        self.high_pass = None if model.preparation.cleaning.mode == "scale" else high_pass
        self.volumes = self.played = 0
        self.prefix: deque[np.ndarray] = deque(maxlen=model.forecaster.context_tr)
        self.gap = 0  # volumes since the last of the prefix
        self.bins: list[np.ndarray] = []

    def update(
        self,
        volume: ArrayLike | None,
        stimulus_bin: ArrayLike | None,
        confounds: Mapping[str, float] | None = None,
    ) -> None:
        """Take the newest volume, and the row of `TrainedModel.bins` that played during it.

        `volume` is raw parcel means, or None when censored. Before playback the bin is None, and
        the volume only settles the drift filter.
        """
        if stimulus_bin is None and self.played:
            raise InputError("Playback has begun, so a volume needs a bin. Give zeros for a pause.")
        row = None if stimulus_bin is None else self._as_bins(np.array([stimulus_bin]))[0]
        nuisance = {} if confounds is None else dict(confounds)
        values = None if volume is None else self._standardise(volume, nuisance)
        self.volumes += 1
        if row is None:
            return
        if values is None:
            self.gap += bool(self.played)  # with no volume yet, the origin is the training mean
        else:
            if self.gap:
                self.prefix.clear()
            self.prefix.append(values)
            self.gap = 0
        self.played += 1
        self.bins.append(row)
        needed = self.model.forecaster.history_tr + max(len(self.prefix), 1) + self.gap
        del self.bins[:-needed]

    @torch.no_grad()
    def forecast(
        self, horizon: int, upcoming: ArrayLike | None = None, level: float = 0.9
    ) -> Forecast:
        """The next `horizon` volumes, if the `upcoming` bins play next.

        Only `horizon` - 1 of them matter. Any that are not given are the training mean.
        """
        if not self.played or horizon < 1:
            raise InputError("Call `update` with a bin first, and ask for at least one volume.")
        forecaster, info = self.model.forecaster, self.model.info
        planned = [] if upcoming is None else list(self._as_bins(upcoming)[: horizon - 1])
        given = np.array(self.bins + planned)
        bins = np.pad(given, ((0, horizon - 1 - len(planned)), (0, 0)))
        prefix = np.array(self.prefix or np.zeros((1, info.parcels)))
        steps, history_tr = self.gap + horizon, forecaster.history_tr
        query = single_query(info, self.index, prefix, bins, steps, history_tr, forecaster.device)
        values = forecaster.forecast(query)[0].cpu().numpy()
        origin, film_s = self.volumes - 1 - self.gap, (self.played - 1 - self.gap) * info.tr_s
        known = len(self.prefix)
        return with_intervals(
            self.model, self.subject, values, origin, film_s, known, level, self.gap
        )

    def _as_bins(self, rows: ArrayLike) -> np.ndarray:
        bins, width = np.array(rows, np.float32), self.model.info.features
        if len(bins) and (bins.shape[1:] != (width,) or not np.isfinite(bins).all()):
            raise InputError(f"A bin is {width} finite numbers. Use rows of `model.bins(movie)`.")
        return bins

    def _standardise(self, volume: ArrayLike, confounds: Mapping[str, float]) -> np.ndarray | None:
        values, parcels = np.array(volume, np.float32), self.model.info.parcels
        if values.shape != (parcels,):
            raise InputError(
                f"A volume has shape {values.shape}, but the model's atlas has {parcels} parcels. "
                "Give one value for each row of `model.parcels`, with NaN for no data."
            )
        if np.isnan(values).all():
            return None
        if self.scaler:
            names = self.scaler.confound_names
            if confounds and (absent := [name for name in names if name not in confounds]):
                raise InputError(f"`confounds` lacks {', '.join(absent)}. Give them all, or none.")
            nuisance = np.nan_to_num(np.array([confounds.get(n, 0) for n in names], np.float32))
            joined: np.ndarray | None = np.concatenate([values, nuisance])
            if self.high_pass:
                joined = self.high_pass.step(self.volumes, np.concatenate([values, nuisance]))
            if joined is None:
                return None
            row = joined.astype(np.float32)[None]
            columns = dict(zip(names, row[:, parcels:].T, strict=True))
            run = clean.Filtered(row[:, :parcels], columns, np.ones(1, bool))
            (values,), _ = clean.apply_scaler(run, self.scaler)
        values = np.nan_to_num(values)
        require_training_units(values[values != 0], "A volume")
        return values
