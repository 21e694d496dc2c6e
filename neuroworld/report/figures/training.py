"""Losses by epoch for each model and stage, and the latent's effective rank where it is logged."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from neuroworld.report.style import ACCENT, SERIES, new_figure

# Each has its own panel: training losses hold penalties, and so differ in scale from val's.
CURVES = {
    "train_loss": ("Training loss", SERIES[1]),
    "val_loss": ("Loss on val", ACCENT),
    "effective_rank": ("Effective rank", SERIES[2]),
}


def draw(table: pd.DataFrame) -> Figure:
    trained = table[table.groupby(["model", "stage"])["epoch"].transform("max") > 0]
    table = trained if len(trained) else table  # a stage solved in closed form has no curve
    curves = {column: look for column, look in CURVES.items() if table[column].notna().any()}
    stages = table.groupby(["model", "stage"], sort=False)
    figure = new_figure(0.3 + 1.4 * len(stages), 2.4 * len(curves))
    grid = figure.subplots(len(stages), len(curves), sharex="row", squeeze=False)
    for row, ((model, stage), own) in zip(grid, stages, strict=True):
        row[0].set_title(f"{model}: {stage}", weight="bold")
        for axes, (column, (label, colour)) in zip(row, curves.items(), strict=True):
            for _, seed in own.groupby("seed"):
                axes.plot(seed["epoch"], seed[column], "o-" if len(seed) < 15 else "-", c=colour)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            axes.ticklabel_format(axis="y", useOffset=False)
            axes.set(xlabel="Epoch", ylabel=label, visible=own[column].notna().any())
            if column == "effective_rank" and axes.get_visible():
                axes.set_ylim(0, 1.15 * own[column].max())
    return figure
