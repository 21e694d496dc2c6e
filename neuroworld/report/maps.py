"""The figures that show the cortex. Each is drawn by the function of its name."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neuroworld.report.cortex import (
    blend,
    draw_views,
    paint_differences,
    paint_mosaic,
    paint_scores,
)
from neuroworld.report.style import ACCENT, MUTED, new_figure


def cortex(table: pd.DataFrame) -> Figure:
    """The paper's Fig. 4: Pearson per parcel."""
    figure = new_figure(4.4)
    label = f"Pearson r, {table['horizon'].iloc[0]}-step rollout of {table['model'].iloc[0]}"
    draw_views(figure, paint_scores(table["pearson"]), label)
    return figure


def movie_share(table: pd.DataFrame) -> Figure:
    """What the movie adds in each parcel to a forecast from the origin alone."""
    figure = new_figure(4.4)
    draw_views(figure, paint_differences(table["share"]), "Δr, with minus without the movie")
    return figure


def alignment_gain(table: pd.DataFrame) -> Figure:
    """The paper's Fig. 7."""
    remark = "" if table["value"].notna().any() else ": the test film is too short for Mismatch"
    return draw_gain(table, f"Aligned minus Mismatch{remark}")


def multimodal_gain(table: pd.DataFrame) -> Figure:
    """The paper's Fig. 8."""
    return draw_gain(table, "Multimodal minus best unimodal")


CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])


def mosaic(table: pd.DataFrame) -> Figure:
    """The paper's Fig. 9: which modality alone forecasts each parcel best."""
    figure = new_figure(6.1)
    top, bottom = figure.subfigures(2, height_ratios=[4.2, 1.8], squeeze=False).flat
    draw_views(top, paint_mosaic(table))
    wins = table.pivot_table("wins", "network", "modality", "sum", sort=False)
    names = list(wins.columns)
    if len(names) > 3:
        counts = bottom.subplots()
    else:
        key, counts = bottom.subplots(1, 2, width_ratios=[1, 2.2])
        _blend_key(key, names)
    left = np.zeros(len(wins))
    for name, colour in zip(names, blend(np.eye(len(names)), names), strict=True):
        label = f"{name} ({wins[name].sum()})"
        bars = counts.barh(wins.index, wins[name], 0.78, left, color=colour, label=label)
        legible = [str(n) if n > 0.035 * wins.sum(axis=1).max() else "" for n in wins[name]]
        counts.bar_label(bars, legible, label_type="center", color="white", size=6)
        left = left + wins[name].to_numpy()
    counts.invert_yaxis()
    counts.tick_params(axis="y", length=0)
    counts.set_xlabel("Parcels won on val")
    counts.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1)
    return figure


def _blend_key(axes: Axes, names: list[str]) -> None:
    """A triangle of blends for three modalities, and a bar for two."""
    x, y = np.meshgrid(np.linspace(0, 1, 400), np.linspace(0, 1, 400))
    if len(names) == 3:
        third = y / CORNERS[2, 1]
        weights = np.stack([1 - x - third / 2, x - third / 2, third], axis=-1)
        inside = (weights >= 0).all(axis=-1)
    else:
        weights, inside = np.stack([1 - x, x], axis=-1), y < 0.2
    pixels = np.dstack([blend(weights.clip(0), names), inside])
    axes.imshow(pixels, origin="lower", extent=(0, 1, 0, 1))
    for name, (at_x, at_y) in zip(names, CORNERS, strict=False):
        axes.text(at_x, at_y + (0.07 if at_y else -0.09), name, ha="center", va="center")
    white = "equal gains, or none" if len(names) == 3 else "no gain"
    axes.text(0.5, -0.26, f"White: {white}", ha="center", size=6.5)
    axes.set(xlim=(-0.2, 1.2), ylim=(-0.3, 1 if len(names) == 3 else 0.5))
    axes.set_axis_off()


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
