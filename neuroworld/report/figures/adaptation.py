"""The score of subjects who were left out of training, against minutes of their own data."""

import pandas as pd
from matplotlib.figure import Figure

from neuroworld.report.style import MUTED, colours_of, new_figure


def draw(table: pd.DataFrame) -> Figure:
    figure = new_figure(2.9, 5.8)
    axes = figure.subplots()
    for model, colour in colours_of(table["model"]).items():
        own = table[table["model"] == model]
        # Each subject against their own trained score, so people who lack the minutes drop out.
        means = own.groupby("minutes")[["pearson", "trained_pearson"]].mean()
        for _, person in own.groupby("subject"):
            share = 100 * person["pearson"] / person["trained_pearson"]
            axes.plot(person["minutes"], share, color=colour, lw=0.4, alpha=0.25)
        label = f"{model} (trained: r = {means['trained_pearson'].iloc[0]:.3f})"
        axes.plot(
            100 * means["pearson"] / means["trained_pearson"], "o-", color=colour, label=label
        )
    axes.axhline(100, color=MUTED, lw=0.5, zorder=0)
    axes.set(
        xlabel="Minutes of the person's own data (0: scaled like the average trained subject)",
        ylabel="Pearson r, % of theirs when trained on",
    )
    figure.legend(loc="outside upper right", ncols=2)
    return figure
