"""After the paper's Fig. 2: frames, sound and BOLD on one clock, as a check on alignment."""

import base64
import io

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from neuroworld.report.style import INK, MODALITIES, new_figure

HEIGHTS_IN = {"frame": 0.8, "sound": 0.55, "bold": 1.9}
TRACE_GAP_SD = 4.5


def draw(table: pd.DataFrame) -> Figure:
    rows = {kind: table[table["kind"] == kind] for kind in HEIGHTS_IN}
    heights = {kind: height for kind, height in HEIGHTS_IN.items() if len(rows[kind])}
    figure = new_figure(sum(heights.values()) + 0.6)
    panels = figure.subplot_mosaic(
        [[kind] for kind in heights], sharex=True, height_ratios=list(heights.values())
    )
    parcels = rows["bold"].groupby("id", sort=False)
    offsets = [-TRACE_GAP_SD * i for i in range(len(parcels))]
    for offset, (_, own) in zip(offsets, parcels, strict=True):
        panels["bold"].plot(own["film_s"], own["value"] + offset, color=INK, lw=0.8)
    names = parcels["name"].first().str.removeprefix("7Networks_")
    panels["bold"].set_yticks(offsets, "BOLD\n" + names)
    first = table.iloc[0]
    panels["bold"].set(
        xlim=(rows["bold"]["film_s"].min(), rows["bold"]["film_s"].max()),
        xlabel=f"Time in {first['stimulus']}, s (subject {first['subject']})",
    )
    if "sound" in panels:
        level = rows["sound"]["value"]
        panels["sound"].fill_between(
            rows["sound"]["film_s"], -level, level, color=MODALITIES["audio"], lw=0
        )
        panels["sound"].set_yticks([0], ["Sound"])
    if "frame" in panels:
        _frames(panels["frame"], rows["frame"])
    return figure


def _frames(axes: Axes, frames: pd.DataFrame) -> None:
    """Each frame stands centred over a tick at its own time."""
    width_s = 0.95 * frames["film_s"].diff().max()
    for time_s, jpeg in zip(frames["film_s"], frames["jpeg"], strict=True):
        box = (time_s - width_s / 2, 0.08, width_s, 0.92)
        inset = axes.inset_axes(box, transform=axes.get_xaxis_transform(), anchor="S")
        inset.imshow(Image.open(io.BytesIO(base64.b64decode(jpeg))))
        inset.set_axis_off()
    axes.vlines(frames["film_s"], 0, 0.08, INK, lw=0.6, transform=axes.get_xaxis_transform())
    axes.set_ylim(0, 1)
    axes.set_yticks([0.54], ["Movie"])
    axes.tick_params(length=0)
    axes.spines["left"].set_visible(False)
