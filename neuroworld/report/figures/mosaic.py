"""The paper's Fig. 9: which modality alone forecasts each parcel best."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neuroworld.report.paint import blend, paint_mosaic
from neuroworld.report.style import new_figure
from neuroworld.report.views import draw_views

CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])


def draw(table: pd.DataFrame) -> Figure:
    figure = new_figure(6.1)
    top, bottom = figure.subfigures(2, height_ratios=[4.2, 1.8], squeeze=False).flat
    draw_views(top, paint_mosaic(table))
    wins = table.pivot_table("wins", "network", "modality", "sum", sort=False)
    names = list(wins.columns)
    if len(names) > 3:
        counts = bottom.subplots()
    else:
        key, counts = bottom.subplots(1, 2, width_ratios=[1, 2.2])
        _blend_key(key, names)
    left = np.zeros(len(wins))
    for name, colour in zip(names, blend(np.eye(len(names)), names), strict=True):
        label = f"{name} ({wins[name].sum()})"
        bars = counts.barh(wins.index, wins[name], 0.78, left, color=colour, label=label)
        legible = [str(n) if n > 0.035 * wins.sum(axis=1).max() else "" for n in wins[name]]
        counts.bar_label(bars, legible, label_type="center", color="white", size=6)
        left = left + wins[name].to_numpy()
    counts.invert_yaxis()
    counts.tick_params(axis="y", length=0)
    counts.set_xlabel("Parcels won on val")
    counts.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1)
    return figure


def _blend_key(axes: Axes, names: list[str]) -> None:
    """A triangle of blends for three modalities, and a bar for two."""
    x, y = np.meshgrid(np.linspace(0, 1, 400), np.linspace(0, 1, 400))
    if len(names) == 3:
        third = y / CORNERS[2, 1]
        weights = np.stack([1 - x - third / 2, x - third / 2, third], axis=-1)
        inside = (weights >= 0).all(axis=-1)
    else:
        weights, inside = np.stack([1 - x, x], axis=-1), y < 0.2
    pixels = np.dstack([blend(weights.clip(0), names), inside])
    axes.imshow(pixels, origin="lower", extent=(0, 1, 0, 1))
    for name, (at_x, at_y) in zip(names, CORNERS, strict=False):
        axes.text(at_x, at_y + (0.07 if at_y else -0.09), name, ha="center", va="center")
    white = "equal gains, or none" if len(names) == 3 else "no gain"
    axes.text(0.5, -0.26, f"White: {white}", ha="center", size=6.5)
    axes.set(xlim=(-0.2, 1.2), ylim=(-0.3, 1 if len(names) == 3 else 0.5))
    axes.set_axis_off()
