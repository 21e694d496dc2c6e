"""Losses by epoch for each model and stage, and the latent's effective rank where it is logged."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from neuroworld.report.style import ACCENT, SERIES, new_figure

COLUMNS = 3
LOSSES = {"train_loss": ("train", SERIES[4]), "val_loss": ("val", ACCENT)}
RANK = {"effective_rank": ("effective rank", SERIES[2])}


def draw(table: pd.DataFrame) -> Figure:
    trained = table[table.groupby(["model", "stage"])["epoch"].transform("max") > 0]
    table = trained if len(trained) else table  # a stage solved in closed form has no curve
    panels = [
        (f"{model}: {stage}", own, curves, label)
        for (model, stage), own in table.groupby(["model", "stage"], sort=False)
        for curves, label in ((LOSSES, "Loss"), (RANK, "Effective rank"))
        if own[list(curves)].notna().any(axis=None)
    ]
    rows, columns = -(-len(panels) // COLUMNS), min(len(panels), COLUMNS)
    figure = new_figure(0.3 + 1.8 * rows, 0.6 + 2.2 * columns)
    for place, (title, own, curves, label) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        for column, (name, colour) in curves.items():
            for i, (_, seed) in enumerate(own.dropna(subset=column).groupby("seed")):
                line = "o-" if len(seed) < 15 else "-"
                axes.plot(seed["epoch"], seed[column], line, color=colour, label="" if i else name)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set(title=title, xlabel="Epoch", ylabel=label)
        if place == 1:
            axes.legend()
    return figure
