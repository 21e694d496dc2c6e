"""A forecast with its intervals, and the rollout that makes one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neuroworld.artefacts.samples import Samples, Segment
from neuroworld.artefacts.store import write_json
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.errors import InputError
from neuroworld.evaluation import protocol
from neuroworld.samples.align import Placement
from neuroworld.samples.assemble import Cleaned
from neuroworld.trained.contents import Contents
from neuroworld.trained.featurise import recipe_of
from neuroworld.trained.intervals import half_widths
from neuroworld.trained.movie import Movie

KIND, VERSION = "forecast", 1
UNITS = "standard deviations of the subject's cleaned training data, about its mean"


@dataclass(frozen=True)
class Forecast:
    """Tables of volumes by parcel id, in `UNITS`; NaN for a parcel that training had no data in."""

    values: pd.DataFrame
    low: pd.DataFrame | None  # a what-if difference has no interval
    high: pd.DataFrame | None
    film_s: np.ndarray  # at the start of each volume
    about: dict[str, Any]

    def save(self, folder: str | Path) -> None:
        """Write `<kind>.tsv`, its interval, and `<kind>.json`, which says what they hold."""
        kind = self.about["kind"]
        tables = {kind: self.values, f"{kind}_low": self.low, f"{kind}_high": self.high}
        for name, table in tables.items():
            if table is not None:
                times = pd.DataFrame({"film_s": self.film_s}, table.index)
                write_tsv(Path(folder, f"{name}.tsv"), times.join(table).reset_index())
        write_json(Path(folder, f"{kind}.json"), KIND, VERSION, self.about)

    def minus(self, other: "Forecast") -> "Forecast":
        about = self.about | {"kind": "difference", "level": None}
        return replace(self, values=self.values - other.values, low=None, high=None, about=about)


def with_intervals(
    model: Contents,
    subject: str | None,
    values: np.ndarray,
    seed: int,
    seed_film_s: float,
    known: int,
    level: float,
    skipped: int = 0,
) -> Forecast:
    """From the (steps, parcels) rollout of volume `seed`, less its first `skipped` steps."""
    description, steps = model.description, np.arange(1 + skipped, 1 + len(values))
    trained_on = subject is not None and subject not in description.adapted
    reach = half_widths(model.calibration, trained_on, known, steps, level)
    values = np.where(model.parcels_of(subject), values[skipped:], np.float32("nan"))
    axes = pd.Index(seed + steps, name="volume"), pd.Index(model.parcels["id"], name="parcel")
    about = {
        "kind": "forecast",
        "model": description.model,
        "data": description.data,
        "inputs": model.scalers.inputs,
        "subject": subject,
        "units": UNITS,
        "tr_s": description.tr_s,
        "seed_volume": seed,
        "observed_volumes": known,
        "level": level,
    }
    middle, low, high = (pd.DataFrame(v, *axes) for v in (values, values - reach, values + reach))
    return Forecast(middle, low, high, seed_film_s + steps * description.tr_s, about)


def bins_of(
    model: Contents, movie: Movie, placement: Placement
) -> tuple[np.ndarray, np.ndarray, int]:
    if movie.recipe != recipe_of(model.description):
        raise InputError(f"'{movie.name}' was watched by another model. Watch it with this one.")
    return movie.laid_out(placement, model.info, model.scalers.modalities)


def roll_out(
    model: Contents,
    movie: Movie,
    subject: str | None,
    placement: Placement,
    cleaned: Cleaned | None,
    horizon: int | None,
    level: float,
) -> Forecast:
    """From the last valid volume of `cleaned`, or else from the training mean at volume 0."""
    count, parcels = placement.count, model.info.parcels
    unseen = np.zeros((count, parcels), np.float32), np.zeros(count, bool), np.ones(parcels, bool)
    bold, valid, observed = cleaned or unseen
    seed = int(np.flatnonzero(valid).max(initial=0))
    unbroken = seed - int(np.flatnonzero(~valid[: seed + 1]).max(initial=-1))
    known, left = min(unbroken, model.forecaster.context_tr), count - 1 - seed
    steps = left if horizon is None else horizon
    if not 1 <= steps <= left:
        raise InputError(
            f"'{movie.name}' has {max(left, 0)} volumes left to forecast, and the horizon is "
            f"{steps}. Choose a horizon within them, or a longer movie."
        )
    stimulus, shown, row = bins_of(model, movie, placement)
    where = placement.first, count, placement.film_start_s, 0, row, placement.lead
    segment = Segment(model.index_of(subject), "", movie.name, "", *where)
    samples = Samples(model.info, (segment,), bold, valid, observed[None], stimulus, shown)
    request = protocol.Request(0, seed, max(known, 1), steps)
    ((_, _, values),) = protocol.each_forecast(model.forecaster, samples, [request])
    film_s = placement.film_start_s + seed * placement.tr_s
    forecast = with_intervals(model, subject, values, placement.first + seed, film_s, known, level)
    left_out = [name for name, stream in movie.streams.items() if stream is None]
    edits = [
        {"start_s": e.start_s, "end_s": min(e.end_s, movie.length_s), "modalities": e.modalities}
        | {"replaced_by": e.clip.name if e.clip else "training mean"}
        for e in movie.edits
    ]
    watched = {"movie": movie.name, "without": left_out, "edits": edits}
    return replace(forecast, about=forecast.about | watched)
