"""Every model's score against the number of steps ahead."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from neuroworld.report.style import MUTED, colours_of, new_figure


def draw(table: pd.DataFrame) -> Figure:
    figure = new_figure(2.9, 5.4)
    axes = figure.subplots()
    for model, colour in colours_of(table["model"]).items():
        own = table[table["model"] == model]
        axes.plot(own["step"], own["pearson"], "o-", color=colour, label=model, markersize=2)
    axes.axhline(0, color=MUTED, lw=0.5, zorder=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5]))
    axes.set(xlabel="Volumes ahead of the seed", ylabel="Pearson r")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure
