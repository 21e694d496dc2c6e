"""How well each modality explains BOLD at each delay."""

import pandas as pd
from matplotlib.figure import Figure

from neuroworld.report.style import INK, MUTED, colours_of, new_figure


def draw(table: pd.DataFrame) -> Figure:
    figure = new_figure(2.7, 5.4)
    axes = figure.subplots()
    for modality, colour in colours_of(table["modality"]).items():
        own = table[table["modality"] == modality].sort_values("delay_s")
        peak_s = own["delay_s"].iloc[own["pearson"].fillna(-1).argmax()]
        label = f"{modality}, peak at {peak_s:.3g} s"
        axes.plot(own["delay_s"], own["pearson"], "o-", color=colour, label=label)
    tr_s = (table["delay_s"] / table["delay_tr"]).median()
    axes.axvline(table["used_tr"].iloc[0] * tr_s, color=INK, lw=0.7, ls="--", label="lag_tr + 1")
    axes.axhline(0, color=MUTED, lw=0.5, zorder=0)
    axes.set(xlabel="Delay from stimulus to volume, s", ylabel="Pearson r on val")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure
