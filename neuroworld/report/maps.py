"""The figures that show the brain. Each is drawn by the function of its name."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neuroworld.report.brain import Brain
from neuroworld.report.cortex import (
    Painted,
    draw_views,
    height_in,
    modality_colours,
    paint_differences,
    paint_mosaic,
    paint_scores,
)
from neuroworld.report.style import ACCENT, INK, MUTED, new_figure

MAPS = {  # by figure: its title, its column and how it is painted
    "cortex": ("Pearson", "pearson", paint_scores),
    "movie_share": ("The movie's share", "share", paint_differences),
    "alignment_gain": ("Rollout minus Mismatch", "value", paint_differences),
    "multimodal_gain": ("All modalities minus the best one", "value", paint_differences),
}
NO_WINNER, UNTESTED = "no winner", "Too little test film to test parcels"
SHOWN_TERMS, TERM_LETTERS = 20, 26


def painted_parcels(name: str, table: pd.DataFrame) -> tuple[pd.DataFrame, Painted]:
    """The `value`, `q` and `passed` of one of `MAPS` by id, and their colours."""
    _, column, paint = MAPS[name]
    rows = table[table["kind"] == "parcel"] if "kind" in table else table
    rows = rows.set_index(rows["id"].astype(int))
    parcels = rows[["q", "passed"]].assign(value=rows[column])
    return parcels, paint(parcels["value"]).marking(parcels)


def tally(parcels: pd.DataFrame) -> str:
    if parcels["value"].isna().all():
        return "The test film is too short for Mismatch"
    if not (tested := parcels["q"].count()):
        return UNTESTED
    passed = parcels["passed"].isin([True]).sum()
    return f"{passed} of {tested} parcels pass (outlined); the rest are faded"


def _whole_figure(name: str, table: pd.DataFrame, brain: Brain, label: str) -> Figure:
    figure = new_figure(height_in(brain, 2) + 0.4)
    parcels, painted = painted_parcels(name, table)
    figure.suptitle(tally(parcels), x=0.01, ha="left", size=8)
    draw_views(figure, painted, label, brain=brain)
    return figure


def cortex(table: pd.DataFrame, brain: Brain) -> Figure:
    """The paper's Fig. 4: Pearson per parcel."""
    label = f"Pearson, {table['horizon'].iloc[0]}-step rollout"
    return _whole_figure("cortex", table, brain, label)


def movie_share(table: pd.DataFrame, brain: Brain) -> Figure:
    """What the movie adds in each parcel to a forecast from the origin alone."""
    return _whole_figure("movie_share", table, brain, "Pearson with, minus without, the movie")


def alignment_gain(table: pd.DataFrame, brain: Brain) -> Figure:
    """The paper's Fig. 7."""
    return _gain("alignment_gain", table, brain)


def multimodal_gain(table: pd.DataFrame, brain: Brain) -> Figure:
    """The paper's Fig. 8."""
    return _gain("multimodal_gain", table, brain)


def mosaic(table: pd.DataFrame, brain: Brain) -> Figure:
    """The paper's Fig. 9: which modality alone forecasts each parcel best, if any helps."""
    wins = table.pivot_table("wins", "network", "modality", "sum", sort=False)
    scored = table.dropna(subset="gain").groupby("network")["id"].nunique()
    wins[NO_WINNER] = scored.reindex(wins.index, fill_value=0) - wins.sum(axis=1)
    heights = [height_in(brain, 2), 0.55 + 0.17 * max(wins.shape)]
    figure = new_figure(sum(heights) + 0.2)
    top, bottom = figure.subfigures(2, height_ratios=heights, squeeze=False).flat
    if table["q"].isna().all():
        top.suptitle(f"{UNTESTED}, so none has a winner", x=0.01, ha="left", size=8)
    draw_views(top, paint_mosaic(table), brain=brain)
    counts, left = bottom.subplots(), np.zeros(len(wins))
    for name, colour in (modality_colours(table) | {NO_WINNER: "white"}).items():
        look = {"color": colour, "ec": MUTED, "lw": 0.4, "label": f"{name} ({wins[name].sum()})"}
        bars = counts.barh(wins.index, wins[name], 0.78, left, **look)
        legible = [str(n) if n > 0.025 * wins.sum(axis=1).max() else "" for n in wins[name]]
        ink = INK if name == NO_WINNER else "white"
        counts.bar_label(bars, legible, label_type="center", color=ink, size=6)
        left = left + wins[name].to_numpy()
    counts.invert_yaxis()
    counts.tick_params(axis="y", length=0)
    counts.set_xlabel("Parcels")
    counts.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1)
    return figure


def _gain(name: str, table: pd.DataFrame, brain: Brain) -> Figure:
    networks, profiles, terms = (table[table["kind"] == k] for k in ("network", "profile", "term"))
    parcels, painted = painted_parcels(name, table)
    marked = list(profiles["id"].unique())
    networks_in = 0.65 + 0.14 * len(networks)
    heights = [height_in(brain, 1) + 0.25, *[2.75] * bool(marked)]
    heights.append(max(2.75, networks_in) if len(terms) else networks_in)
    figure = new_figure(sum(heights) + 0.2)
    top, *rest = figure.subfigures(len(heights), height_ratios=heights, squeeze=False).flat
    top.suptitle(f"A   {MAPS[name][0]}. {tally(parcels)}", x=0.01, ha="left", size=8, weight="bold")
    draw_views(top, painted, "Gain in Pearson", 1, marked, brain)
    for i, parcel in enumerate(marked):
        axes, profile = rest[0].add_subplot(1, len(marked), i + 1), profiles.query("id == @parcel")
        title = str(profile["name"].iloc[0]).removeprefix("7Networks_")
        _bars(axes, profile["term"], profile["value"], ACCENT)
        axes.set_title(f"{i + 1}  {title}, {parcels['value'][parcel]:+.2f}", size=7, loc="right")
        own_table = table["literature"].iloc[0] == "supplied"
        axes.set_xlabel("Term map value" if own_table else "Correlation over studies")
    if len(terms):
        left, right = rest[-1].subplots(1, 2, width_ratios=[3, 2])
        _term_results(left, terms)
    else:
        right = rest[-1].subplots()
    networks = networks.sort_values("value", ascending=False)
    _bars(right, networks["network"], networks["value"], ACCENT)
    right.hlines(range(len(networks)), networks["low"], networks["high"], INK, lw=0.8)
    right.set_title(f"{'C' if len(terms) else 'B'}   Gain by network", weight="bold")
    right.set_xlabel("Mean gain" + ", with 95% interval" * bool(networks["low"].count()))
    return figure


def _term_results(axes: Axes, terms: pd.DataFrame) -> None:
    """The terms that pass come first; the closest of the others fill the panel, in grey."""
    first, passed = terms.iloc[0], terms["passed"].isin([True])
    simulated = "Simulated terms" if first["literature"] == "simulated" else "Terms"
    axes.set_title(f"B   {simulated} matching the parcels that pass", weight="bold")
    if not terms["value"].fillna(0).any():
        axes.text(0.5, 0.5, "No parcel passes, so no term can.", ha="center")
        axes.set_axis_off()
        return
    shown = pd.concat([terms[passed], terms[~passed]]).head(SHOWN_TERMS)
    _bars(axes, shown["term"], shown["value"], list(np.where(passed[shown.index], ACCENT, MUTED)))
    for row, (value, q) in enumerate(zip(shown["value"], shown["q"], strict=True)):
        axes.text(max(value, 0), row, f" q = {q:.2g}", va="center_baseline", size=5.5)
    axes.margins(x=0.16)
    axes.locator_params(axis="x", nbins=6)
    axes.set_xlabel(
        f"Cosine similarity\n{passed.sum()} of {len(terms)} pass (blue) at FDR {first['fdr']:g}, "
        f"{first['spins']:,.0f} null maps"
    )


def _bars(axes: Axes, names: pd.Series, values: pd.Series, colour: str | list[str]) -> None:
    short = [n if len(n) <= TERM_LETTERS else n[: TERM_LETTERS - 1] + "…" for n in names]
    axes.barh(range(len(names)), values, height=0.72, color=colour)
    axes.set_yticks(range(len(names)), short, size=6.5)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=3)
