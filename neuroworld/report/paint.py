"""Parcel values as colours, the same in the figures and in the report's rotatable cortex."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb

from neuroworld.report.style import MODALITIES, colours_of

MISSING = (0.6, 0.6, 0.6)
FULL_COLOUR_QUANTILE = 0.95  # of the parcels' best gains


@dataclass(frozen=True)
class Painted:
    colours: np.ndarray  # (P + 1, 3) by parcel id; row 0 is the medial wall
    scale: ScalarMappable | None = None


def paint_scores(values: pd.Series) -> Painted:
    """`values` holds every parcel of the atlas, in the order of their ids."""
    limits = Normalize(min(values.min(), 0), max(values.max(), 0.01))
    return paint(values, ScalarMappable(limits, colormaps["inferno"]))


def paint_differences(values: pd.Series) -> Painted:
    """On a scale that is centred on zero."""
    reach = np.fmax(values.abs().max(), 0.01)
    return paint(values, ScalarMappable(Normalize(-reach, reach), colormaps["RdBu_r"]))


def paint(values: pd.Series, scale: ScalarMappable) -> Painted:
    return Painted(_with_missing(scale.to_rgba(values.to_numpy())[:, :3], values.isna()), scale)


def paint_mosaic(table: pd.DataFrame) -> Painted:
    """Hue blends the modalities by their gains, and fades to white as the best gain nears zero."""
    gains = table.pivot(index="id", columns="modality", values="gain").clip(lower=0)
    best = gains.max(axis=1)
    strength = (best / best.quantile(FULL_COLOUR_QUANTILE)).clip(upper=1).fillna(0).to_numpy()
    hues = blend(gains.fillna(0).to_numpy(), list(gains.columns))
    return Painted(_with_missing(1 - strength[:, None] * (1 - hues), gains.isna().any(axis=1)))


def blend(weights: np.ndarray, modalities: list[str]) -> np.ndarray:
    """(..., M) weights to (..., 3) colours, mixed as light; with over three, the winner's alone."""
    if len(modalities) > len(MODALITIES):
        return np.array([to_rgb(c) for c in colours_of(modalities).values()])[weights.argmax(-1)]
    spare = (colour for name, colour in MODALITIES.items() if name not in modalities)
    lights = np.array([to_rgb(MODALITIES.get(name) or next(spare)) for name in modalities])
    return (weights / np.maximum(weights.max(axis=-1, keepdims=True), 1e-12) @ lights).clip(0, 1)


def _with_missing(colours: np.ndarray, missing: pd.Series) -> np.ndarray:
    return np.vstack([MISSING, np.where(missing.to_numpy()[:, None], MISSING, colours)])
