"""Settings of one data set."""

from pathlib import Path
from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat

from neuroworld.fmri.settings import Cleaning, Parcellation
from neuroworld.samples.settings import Holdout, Scaling, Splitting
from neuroworld.settings import Settings


class Dataset(Settings):
    layout: Literal["table", "fmriprep", "algonauts", "cinebrain", "studyforrest", "simulated"]
    root: Path | None = None
    tr: PositiveFloat | None = None
    """Seconds, for runs that have it in neither the table nor a sidecar."""
    lag_tr: NonNegativeInt | None = None
    """By default 4.5 s in whole volumes."""
    subjects: tuple[str, ...] | None = None
    modalities: tuple[str, ...] | None = None
    splits: tuple[str, ...] | None = None
    """`given`, `random` or a hold-out's name. By default `given` when there is one."""
    holdouts: dict[str, Holdout] = {}
    splitting: Splitting = Splitting()
    scaling: Scaling = Scaling()
    parcellation: Parcellation = Parcellation()
    cleaning: Cleaning = Cleaning()
