"""The paper's Fig. 5: the score with each set of modalities."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from neuroworld.report.style import ACCENT, INK, MUTED, colours_of, new_figure


def draw(table: pd.DataFrame) -> Figure:
    used = table["streams"].map(lambda joined: set(joined.split("+")) - {"none"})
    table = table.assign(used=used, count=used.map(len)).sort_values(["count", "value"])
    colours = colours_of(sorted(set().union(*used)))
    figure = new_figure(2.7 + 0.17 * len(colours), min(7.2, 2.2 + 0.5 * len(table)))
    bars, key = figure.subplots(2, sharex=True, height_ratios=[2.3, 0.17 * len(colours)])
    x = np.arange(len(table))
    fills = [{"all": ACCENT, "none": MUTED}.get(name, "#8fbfdc") for name in table["modalities"]]
    bars.bar(x, table["value"], 0.7, color=fills)
    bars.vlines(x, table["low"], table["high"], INK, lw=0.8)
    tops = table[["value", "high"]].max(axis=1).clip(lower=0)
    for at, value, top in zip(x, table["value"], tops, strict=True):
        bars.annotate(f"{value:.3f}", (at, top), (0, 2), textcoords="offset points", ha="center")
    bars.set_ylabel(f"Pearson r, {table['horizon'].iloc[0]}-step rollout")
    bars.margins(y=0.1)
    for row, (name, colour) in enumerate(colours.items()):
        dots = [colour if name in names else "#e6e8ea" for names in table["used"]]
        key.scatter(x, np.full(len(x), row), 36, dots, linewidths=0)
    key.set_yticks(range(len(colours)), list(colours))
    key.set(xticks=[], ylim=(len(colours) - 0.5, -0.5), frame_on=False)
    key.set_xlabel(f"Modalities that {table['model'].iloc[0]} was trained on")
    key.tick_params(length=0)
    return figure
