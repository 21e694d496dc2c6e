"""What the report's rotatable cortex needs: one mesh, and a colour and a label per parcel."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from neuroworld.fmri.atlas import vertex_labels
from neuroworld.report.cortex import (
    Painted,
    inflated,
    paint_differences,
    paint_mosaic,
    paint_scores,
)

STEPS_PER_MM = 100
MAPS = {  # by figure: its title, its column and how it is painted
    "cortex": ("Pearson r", "pearson", paint_scores),
    "movie_share": ("The movie's share", "share", paint_differences),
    "alignment_gain": ("Aligned minus Mismatch", "value", paint_differences),
    "multimodal_gain": ("Multimodal gain", "value", paint_differences),
}


def mesh() -> dict[str, str]:
    """The right hemisphere has the left's triangles, so they are stored once."""
    vertices, _, faces = inflated()
    centred = vertices - vertices.mean(axis=(0, 1))
    return {"vertices": _packed(centred * STEPS_PER_MM, "<i2"), "faces": _packed(faces[0], "<u2")}


def maps(figures: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    """One study's maps, from the tables of its figures."""
    layers = []
    for name, (title, column, paint) in MAPS.items():
        if (table := figures.get(name)) is not None:
            values = table[table["kind"] == "parcel"][column] if "kind" in table else table[column]
            layers.append(_layer(title, paint(values), values.map("{:.3f}".format, "ignore")))
    if (table := figures.get("mosaic")) is not None:
        winners = table[table["wins"]].set_index("id")["modality"].reindex(figures["cortex"]["id"])
        layers.append(_layer("Modality mosaic", paint_mosaic(table), winners))
    names = list(figures["cortex"]["name"].fillna(""))
    return {"labels": _packed(vertex_labels(len(names)), "<u2"), "names": names, "layers": layers}


def _layer(title: str, painted: Painted, values: pd.Series) -> dict[str, Any]:
    layer: dict[str, Any] = {
        "title": title,
        "colours": _packed(255 * painted.colours, "u1"),
        "values": list(values.astype(object).fillna("no data")),
    }
    if scale := painted.scale:
        layer["ramp"] = scale.cmap(np.linspace(0, 1, 17), bytes=True)[:, :3].tolist()
        layer["limits"] = [f"{limit:.2f}" for limit in scale.get_clim()]
    return layer


def _packed(array: np.ndarray, dtype: str) -> str:
    return base64.b64encode(np.round(array).astype(dtype).tobytes()).decode()
