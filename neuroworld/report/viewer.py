"""What the report's rotatable cortex needs: a mesh, and a colour and a label per parcel."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from neuroworld.artefacts.store import digest
from neuroworld.fmri.geometry import Surface
from neuroworld.report.cortex import Painted, modality_colours, paint_mosaic
from neuroworld.report.maps import MAPS, NO_WINNER, painted_parcels, tally

STEPS_PER_MM = 100


def mesh(surface: Surface, ids: pd.Index, arrays: dict[str, str]) -> list[dict[str, Any]]:
    """Each hemisphere as keys into `arrays`, which holds what hemispheres and studies share once.

    A vertex's label is its parcel's place in `ids`, counted from 1.
    """

    def stored(array: np.ndarray, dtype: str) -> str:
        packed = _packed(array, dtype)
        arrays[key := digest(packed)] = packed
        return key

    everything = np.concatenate(surface.vertices)
    centre, sides = (everything.max(0) + everything.min(0)) / 2, []
    for side, (vertices, faces, labels) in enumerate(zip(*surface, strict=True)):
        centre[0] = vertices[:, 0].min() - 1 if side else vertices[:, 0].max() + 1  # side by side
        wide = len(vertices) > 2**16
        sides.append(
            {
                "vertices": stored((vertices - centre) * STEPS_PER_MM, "<i2"),
                "faces": stored(np.sort(faces, axis=1), "<u4" if wide else "<u2"),
                "labels": stored(ids.get_indexer(labels) + 1, "<u2"),
                "wide": wide,
            }
        )
    return sides


def maps(
    figures: Mapping[str, pd.DataFrame], surface: Surface, arrays: dict[str, str]
) -> dict[str, Any]:
    """One study's mesh and maps, from the tables of its figures."""
    names, layers = figures["cortex"].set_index("id")["name"].fillna(""), []
    for name in (name for name in MAPS if name in figures):
        parcels, painted = painted_parcels(name, figures[name])
        values = parcels["value"].map("{:.3f}".format, "ignore").astype("str")
        values += parcels["q"].map(", q = {:.2g}".format, "ignore").astype("str").fillna("")
        note = tally(parcels).replace(" (outlined)", "") + "."
        layers.append(_layer(MAPS[name][0], painted, values, names.index) | {"note": note})
    if (table := figures.get("mosaic")) is not None:
        winners = table[table["wins"]].set_index("id")["modality"]
        winners = winners.reindex(table.dropna(subset="gain")["id"].unique(), fill_value=NO_WINNER)
        key = list((modality_colours(table) | {NO_WINNER: "#fff"}).items())
        layers.append(_layer("Best modality", paint_mosaic(table), winners, names.index))
        layers[-1]["key"] = key
    return {"sides": mesh(surface, names.index, arrays), "names": list(names), "layers": layers}


def _layer(title: str, painted: Painted, values: pd.Series, ids: pd.Index) -> dict[str, Any]:
    rows = np.append(0, painted.ids.get_indexer(ids) + 1)
    layer: dict[str, Any] = {
        "title": title,
        "colours": _packed(255 * painted.colours[rows], "u1"),
        "values": list(values.reindex(ids).astype(object).fillna("no data")),
    }
    if scale := painted.scale:
        layer["ramp"] = scale.cmap(np.linspace(0, 1, 17), bytes=True)[:, :3].tolist()
        layer["limits"] = [f"{limit:.2f}" for limit in scale.get_clim()]
    return layer


def _packed(array: np.ndarray, dtype: str) -> str:
    return base64.b64encode(np.round(array).astype(dtype).tobytes()).decode()
