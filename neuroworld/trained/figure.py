"""A what-if difference, over time and on the cortex."""

from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from neuroworld.artefacts.store import atomic
from neuroworld.fmri.settings import SCHAEFER
from neuroworld.report.paint import paint
from neuroworld.report.style import MUTED, RC, add_notice, colours_of, new_figure
from neuroworld.report.views import draw_views
from neuroworld.trained.contents import Contents
from neuroworld.trained.forecast import Forecast


def has_surface(model: Contents) -> bool:
    """Whether there is a cortex to draw the model's parcels on."""
    return model.parcels["atlas"].iloc[0] in SCHAEFER


def on_surface(model: Contents, values: pd.Series) -> pd.Series:
    """Values by parcel id, for every parcel of the surface in order."""
    return values.reindex(range(1, SCHAEFER[model.parcels["atlas"].iloc[0]] + 1))


def write_figure(model: Contents, difference: Forecast, path: Path) -> None:
    """Sizes are root mean squares, since a signed mean would hide changes of both signs."""
    squares, label = difference.values**2, "RMS difference (training SD)"
    by_network = squares.T.groupby(model.parcels["network"].to_numpy()).mean() ** 0.5
    with matplotlib.rc_context(RC):
        figure = new_figure(3.9 if has_surface(model) else 2.5)
        panels: Any = figure.subfigures(2, height_ratios=(3, 2)) if has_surface(model) else [figure]
        axes = panels[0].subplots()
        for network, colour in colours_of(by_network.index).items():
            axes.plot(difference.film_s, by_network.loc[network], color=colour, label=network)
        for edit in difference.about.get("edits", ()):
            axes.axvspan(edit["start_s"], edit["end_s"], color=MUTED, alpha=0.2, lw=0)
        title = "Edited (shaded) minus original: the model's answer, not an experiment"
        axes.set(xlabel="Film time (s)", ylabel=label, title=title)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
        if has_surface(model):
            sizes = on_surface(model, squares.mean() ** 0.5)
            scale = ScalarMappable(Normalize(0, max(sizes.max(), 1e-6)), "inferno")
            draw_views(panels[1], paint(sizes, scale), "RMS over time", rows=1)
        add_notice(figure, pd.DataFrame([difference.about]))
        with atomic(path) as scratch:
            figure.savefig(scratch)
