"""Forecast against truth in a few parcels of one test run."""

import pandas as pd
from matplotlib.figure import Figure

from neuroworld.report.style import ACCENT, INK, new_figure

VOLUMES = 160  # more cannot be told apart


def draw(table: pd.DataFrame) -> Figure:
    parcels = table[table["volume"] < table["volume"].min() + VOLUMES].groupby("id", sort=False)
    figure = new_figure(0.8 + 0.95 * len(parcels))
    panels = figure.subplots(len(parcels), sharex=True, squeeze=False)[:, 0]
    for axes, (_, own) in zip(panels, parcels, strict=True):
        axes.plot(own["film_s"], own["truth"], color=INK, lw=0.7, label="measured")
        for number, rollout in own.groupby((own["step"] == 1).cumsum()):
            label = "forecast" if number == 1 else None
            axes.plot(rollout["film_s"], rollout["forecast"], color=ACCENT, label=label)
        for start_s in own.loc[own["step"] == 1, "film_s"]:
            axes.axvline(start_s, color="#d5d8db", lw=0.5, zorder=0)
        axes.set_title(f"Parcel {own['name'].iloc[0].removeprefix('7Networks_')}", size=7, pad=2)
        axes.set_ylabel("BOLD, SD")
        axes.margins(x=0.005)
    first = table.iloc[0]
    panels[-1].set_xlabel(f"Time in {first['stimulus']}, s (subject {first['subject']})")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure
