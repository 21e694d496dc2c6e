"""The latent space: its spectrum, and an encoded trajectory against its rollout."""

import pandas as pd
from matplotlib.figure import Figure

from neuroworld.report.style import ACCENT, INK, new_figure

PATHS = {"encoded": ("encoded from BOLD", INK), "rollout": ("rolled out", ACCENT)}


def draw(table: pd.DataFrame) -> Figure:
    figure = new_figure(2.9)
    variance, plane = figure.subplots(1, 2)
    spectrum = table[table["kind"] == "spectrum"]
    variance.plot(spectrum["component"], spectrum["variance"], "o-", color=ACCENT, markersize=2)
    variance.set(title="Spectrum", xlabel="Principal component", ylabel="Variance", ylim=(0, None))
    for kind, (label, colour) in PATHS.items():
        path = table[table["kind"] == kind].sort_values("step")
        plane.plot(path["pc1"], path["pc2"], "o-", color=colour, lw=0.9, label=label)
    start = path.iloc[0]
    plane.plot(start["pc1"], start["pc2"], "o", ms=7, mfc="none", mec=INK, label="start")
    plane.set(title="One trajectory", xlabel="Component 1", ylabel="Component 2")
    plane.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure
