"""What every figure shares: type, size, colours and the notice below it."""

from collections.abc import Iterable
from itertools import cycle
from textwrap import fill
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

WIDTH_IN = 7.2  # two journal columns
INK, MUTED, ACCENT, WARNING = "#222222", "#a3a8ad", "#0072b2", "#a33c00"
# Okabe and Ito's colours, which colour-blind readers can tell apart, and two more.
SERIES = "#0072b2 #d55e00 #009e73 #cc79a7 #e69f00 #56b4e9 #222222 #8c6d31 #999999".split()  # noqa: SIM905
MODALITIES = {"text": "#e01a1a", "audio": "#14a826", "video": "#1447d9"}

RC: dict[Any, Any] = {
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 3,
    "legend.frameon": False,
    "savefig.dpi": 300,
    "savefig.bbox": "tight",
    "savefig.pad_inches": 0.05,
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "neuroworld",
    "text.parse_math": False,  # a dollar in a user's name is a dollar
}


def new_figure(height_in: float, width_in: float = WIDTH_IN) -> Figure:
    return Figure(figsize=(width_in, height_in), layout="constrained")


def colours_of(names: Iterable[str]) -> dict[str, str]:
    """Text red, audio green and video blue; any other name takes the next free colour."""
    distinct = list(dict.fromkeys(names))
    # Beside one of those three, the series' own blue, red and green come last.
    free = cycle(SERIES[3:] + SERIES[:3] if MODALITIES.keys() & distinct else SERIES)
    return {name: MODALITIES.get(name) or next(free) for name in distinct}


def add_notice(figure: Figure, table: pd.DataFrame, source: str = "") -> None:
    """Name the source below a figure, and say if its data are simulated or not past-only."""
    notices = ["Simulated data."] * bool((table["data"] == "simulated").any())
    notices += [f"Not past-only: {why}." for why in table["inputs"].unique() if why != "past-only"]
    if text := fill(" ".join([source, *notices]).strip(), round(figure.get_figwidth() * 18)):
        figure.supxlabel(text, x=0.01, ha="left", size=6.5, color=WARNING if notices else INK)
