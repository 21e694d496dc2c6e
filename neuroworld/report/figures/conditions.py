"""The paper's Fig. 6: Mismatch, rollout and Oracle, with a point per parcel."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from neuroworld.report.style import ACCENT, INK, MUTED, SERIES, new_figure

CONDITIONS = {
    "mismatch": ("Mismatch", "another stimulus", "#7d848a"),
    "rollout": ("Rollout", "aligned stimulus", ACCENT),
    "oracle": ("Oracle", "one step, true history", SERIES[1]),
}


def draw(table: pd.DataFrame) -> Figure:
    figure = new_figure(3.1)
    swarm, paired = figure.subplots(1, 2, width_ratios=[3, 2])
    dots = {"s": 3 if len(table) > 200 else 9, "alpha": 0.45, "linewidths": 0}
    for x, (condition, (_, _, colour)) in enumerate(CONDITIONS.items()):
        values = table[condition].dropna()
        if values.empty:
            continue
        swarm.scatter(x + _spread(values.to_numpy()), values, color=colour, **dots)
        swarm.hlines(values.mean(), x - 0.3, x + 0.3, INK, lw=1.2)
        swarm.text(x + 0.32, values.mean(), f"{values.mean():.3f}", va="center", weight="bold")
    swarm.axhline(0, color=MUTED, lw=0.5, zorder=0)
    swarm.set_xticks(range(3), [f"{name}\n{what}" for name, what, _ in CONDITIONS.values()])
    swarm.set(xlim=(-0.45, 2.7), ylabel=f"Pearson r per parcel, {table['model'].iloc[0]}")
    both = table[["mismatch", "rollout"]].dropna().to_numpy()
    if not len(both):
        paired.text(0.5, 0.5, "The test film is too short for Mismatch.", ha="center")
        paired.set_axis_off()
        return figure
    paired.scatter(*both.T, color=ACCENT, **dots)
    paired.plot(*[(both.min(), both.max())] * 2, color=MUTED, lw=0.6, zorder=0)
    paired.set(xlabel="Mismatch, r", ylabel="Rollout, r", aspect="equal")
    paired.set_title(
        f"Rollout is higher in {(both[:, 1] > both[:, 0]).sum()} of {len(both)} parcels"
    )
    return figure


def _spread(values: np.ndarray) -> np.ndarray:
    """Sideways offsets that grow with the density of points, as in a violin."""
    counts, edges = np.histogram(values, 20)
    density = np.interp(values, (edges[:-1] + edges[1:]) / 2, counts / counts.max())
    return 0.28 * density * np.random.default_rng(0).uniform(-1, 1, len(values))
