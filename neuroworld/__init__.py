"""Forecast brain activity during movies with a latent world model."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import pandas as pd

    from neuroworld.trained.model import TrainedModel

__version__ = "0.1.0"
CACHE = "~/.cache/neuroworld"


def parcellate(bold: str | os.PathLike[str], atlas: str | os.PathLike[str]) -> pd.DataFrame:
    """Raw parcel means, volumes by parcel id, with NaN for a parcel that has no data."""
    from neuroworld.fmri.parcellate import parcellate_files

    return parcellate_files(Path(bold), Path(atlas))


def load(
    folder: str | os.PathLike[str],
    device: Literal["auto", "cpu", "cuda"] = "auto",
    cache: str | os.PathLike[str] = CACHE,
) -> TrainedModel:
    """Open a model folder. The features and transcripts of new movies are kept in `cache`."""
    from neuroworld.settings import Compute
    from neuroworld.trained.model import TrainedModel

    return TrainedModel(Path(folder), Compute(device=device), Path(cache).expanduser())
