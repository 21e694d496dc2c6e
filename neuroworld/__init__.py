"""Forecast brain activity during movies with a latent world model."""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import pandas as pd

    from neuroworld.api import evaluate, fit, prepare
    from neuroworld.errors import InputError
    from neuroworld.trained.export import plot_cortex
    from neuroworld.trained.model import TrainedModel
    from neuroworld.trained.recording import Prefix, Run

# Idle threads sleep. By default they spin, and on a busy machine starve the one that they wait for.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

__version__ = "0.2.0.dev0"
__all__ = [
    "InputError",
    "Prefix",
    "Run",
    "evaluate",
    "fit",
    "load",
    "parcellate",
    "plot_cortex",
    "prepare",
]
CACHE = "~/.cache/neuroworld"
AFTER_S = 15.0  # how long a forecast runs on: the response to a movie's last second lasts so long

# Imported on first use, since they bring in torch.
_MODULES = {
    "InputError": "errors",
    "Prefix": "trained.recording",
    "Run": "trained.recording",
    "evaluate": "api",
    "fit": "api",
    "plot_cortex": "trained.export",
    "prepare": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'neuroworld' has no attribute '{name}'")
    return getattr(import_module(f"neuroworld.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})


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

    return TrainedModel.load(
        Path(folder).expanduser(), Compute(device=device), Path(cache).expanduser()
    )
