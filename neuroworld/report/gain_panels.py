"""The layout of the paper's Figs. 7 and 8."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neuroworld.report.paint import paint_differences
from neuroworld.report.style import ACCENT, MUTED, new_figure
from neuroworld.report.views import draw_views

SHOWN_TERMS, TERM_LETTERS = 20, 26


def draw_gain(table: pd.DataFrame, contrast: str) -> Figure:
    parcels, networks, profiles, terms = (
        table[table["kind"] == kind] for kind in ("parcel", "network", "profile", "term")
    )
    heights = [1.55, 2.75, 2.75] if len(terms) else [1.55, 1.7]
    figure = new_figure(sum(heights) + 0.2)
    top, *middle, bottom = figure.subfigures(
        len(heights), height_ratios=heights, squeeze=False
    ).flat
    top.suptitle(f"A   {contrast}", x=0.01, ha="left", size=9, weight="bold")
    marked = list(profiles["id"].unique())
    draw_views(top, paint_differences(parcels["value"]), "Δr", rows=1, marked=marked)
    if len(terms):
        own_table = table["literature"].iloc[0] == "supplied"
        for i, axes in enumerate(middle[0].subplots(1, len(marked), squeeze=False)[0]):
            profile = profiles[profiles["id"] == marked[i]]
            gain = parcels.loc[parcels["id"] == marked[i], "value"].item()
            name = profile["name"].iloc[0].removeprefix("7Networks_")
            _bars(axes, profile["term"], profile["value"], ACCENT)
            axes.set_title(f"{i + 1}  {name}, Δr {gain:.2f}", size=7, loc="right")
            axes.set_xlabel("Term map value" if own_table else "Association, r")
        left, right = bottom.subplots(1, 2, width_ratios=[3, 2])
        _spin_results(left, terms)
    else:
        right = bottom.subplots()
    networks = networks.sort_values("value", ascending=False)
    _bars(right, networks["network"], networks["value"], ACCENT)
    right.set_title(f"{'C' if len(terms) else 'B'}   Gain by network", size=9, weight="bold")
    right.set_xlabel("Mean Δr")
    return figure


def _spin_results(axes: Axes, terms: pd.DataFrame) -> None:
    """The terms that pass come first; the closest of the others fill the panel, in grey."""
    passed = terms["passed"].astype(bool)
    shown = pd.concat([terms[passed], terms[~passed]]).head(SHOWN_TERMS)
    _bars(axes, shown["term"], shown["value"], [ACCENT if p else MUTED for p in shown["passed"]])
    for row, (value, q) in enumerate(zip(shown["value"], shown["q"], strict=True)):
        axes.text(max(value, 0), row, f" q = {q:.2g}", va="center_baseline", size=5.5)
    axes.margins(x=0.16)
    axes.locator_params(axis="x", nbins=6)
    first = terms.iloc[0]
    simulated = "Simulated terms" if first["literature"] == "simulated" else "Terms"
    axes.set_title(f"B   {simulated} matching the map", size=9, weight="bold")
    axes.set_xlabel(
        f"Cosine similarity\n{passed.sum()} of {len(terms)} pass (blue) at FDR {first['fdr']:g}, "
        f"{first['spins']:,.0f} spins"
    )


def _bars(axes: Axes, names: pd.Series, values: pd.Series, colour: str | list[str]) -> None:
    short = [n if len(n) <= TERM_LETTERS else n[: TERM_LETTERS - 1] + "…" for n in names]
    axes.barh(range(len(names)), values, height=0.72, color=colour)
    axes.set_yticks(range(len(names)), short, size=6.5)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=3)
