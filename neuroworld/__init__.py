"""Forecast brain activity during movies with a latent world model."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

__version__ = "0.1.0"


def parcellate(bold: str | os.PathLike[str], atlas: str | os.PathLike[str]) -> pd.DataFrame:
    """Raw parcel means, volumes by parcel id, with NaN for a parcel that has no data."""
    from neuroworld.fmri.parcellate import parcellate_files

    return parcellate_files(Path(bold), Path(atlas))
