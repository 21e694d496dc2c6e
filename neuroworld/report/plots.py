"""The figures that need no surface. Each is drawn by the function of its name."""

import base64
import io

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from neuroworld.report.style import ACCENT, INK, MODALITIES, MUTED, SERIES, colours_of, new_figure


def steps(table: pd.DataFrame) -> Figure:
    """Every model's score against the number of steps ahead."""
    figure = new_figure(2.9, 5.4)
    axes = figure.subplots()
    for model, colour in colours_of(table["model"]).items():
        curve = table[table["model"] == model]
        axes.plot(curve["step"], curve["pearson"], "o-", color=colour, label=model, markersize=2)
    axes.axhline(0, color=MUTED, lw=0.5, zorder=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5]))
    axes.set(xlabel="Volumes ahead of the origin", ylabel="Pearson")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def modalities(table: pd.DataFrame) -> Figure:
    """The paper's Fig. 5: the score with each set of modalities."""
    used = table["streams"].map(lambda joined: set(joined.split("+")) - {"none"})
    table = table.assign(used=used, count=used.map(len)).sort_values(["count", "value"])
    colours = colours_of(sorted(set().union(*used)))
    figure = new_figure(2.7 + 0.17 * len(colours), min(7.2, 2.2 + 0.5 * len(table)))
    bars, key = figure.subplots(2, sharex=True, height_ratios=[2.3, 0.17 * len(colours)])
    x = np.arange(len(table))
    fills = [{"all": ACCENT, "none": MUTED}.get(name, "#8fbfdc") for name in table["modalities"]]
    bars.bar(x, table["value"], 0.7, color=fills)
    bars.vlines(x, table["low"], table["high"], INK, lw=0.8)
    tops = table[["value", "high"]].max(axis=1).clip(lower=0)
    for at, value, top in zip(x, table["value"], tops, strict=True):
        bars.annotate(
            f"{value:.3f}", (at, top), (0, 2), textcoords="offset points", ha="center", size=6
        )
    bars.set_ylabel(f"Pearson, {table['horizon'].iloc[0]}-step rollout")
    bars.margins(y=0.1)
    for row, (name, colour) in enumerate(colours.items()):
        dots = [colour if name in names else "#e6e8ea" for names in table["used"]]
        key.scatter(x, np.full(len(x), row), 36, dots, linewidths=0)
    key.set_yticks(range(len(colours)), list(colours))
    key.set(xticks=[], ylim=(len(colours) - 0.5, -0.5), frame_on=False)
    key.set_xlabel(f"Modalities that {table['model'].iloc[0]} was trained on")
    key.tick_params(length=0)
    return figure


GAINS = {"alone": "Alone, over no stimulus", "unique": "Beyond all the others"}


def backbones(table: pd.DataFrame) -> Figure:
    """Backbones ranked by what each adds alone, beside what only it adds."""
    ranked = table[table["kind"] == "alone"].sort_values("value", ascending=False)
    figure, y = new_figure(0.9 + 0.32 * len(ranked)), np.arange(len(ranked))
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (kind, title) in zip(panels, GAINS.items(), strict=True):
        rows = table[table["kind"] == kind].set_index("modality").reindex(ranked["modality"])
        axes.hlines(y, rows["low"], rows["high"], INK, lw=0.8)
        axes.scatter(rows["value"], y, 22, np.where(rows["low"] > 0, ACCENT, MUTED), zorder=3)
        axes.axvline(0, color=MUTED, lw=0.5, zorder=0)
        axes.set(title=title, xlabel="Gain in Pearson")
        axes.tick_params(axis="y", length=0)
    sources = ranked["source"].map("\n{}".format, "ignore").fillna("")
    panels[0].set_yticks(y, ranked["modality"] + sources, size=6.5)
    panels[0].set_ylim(len(ranked) - 0.5, -0.5)
    return figure


CONDITIONS = {
    "mismatch": ("Mismatch", "another stimulus", "#7d848a"),
    "rollout": ("Rollout", "aligned stimulus", ACCENT),
    "oracle": ("Oracle", "one step, true history", SERIES[1]),
}


def conditions(table: pd.DataFrame) -> Figure:
    """The paper's Fig. 6: Mismatch, rollout and Oracle, with a point per parcel."""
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
    swarm.set(xlim=(-0.45, 2.7), ylabel=f"Pearson per parcel, {table['model'].iloc[0]}")
    both = table[["mismatch", "rollout"]].dropna().to_numpy()
    if not len(both):
        paired.text(0.5, 0.5, "The test film is too short for Mismatch.", ha="center")
        paired.set_axis_off()
        return figure
    paired.scatter(*both.T, color=ACCENT, **dots)
    paired.plot(*[(both.min(), both.max())] * 2, color=MUTED, lw=0.6, zorder=0)
    paired.set(xlabel="Mismatch, Pearson", ylabel="Rollout, Pearson", aspect="equal")
    paired.set_title(
        f"Rollout is higher in {(both[:, 1] > both[:, 0]).sum()} of {len(both)} parcels"
    )
    return figure


def _spread(values: np.ndarray) -> np.ndarray:
    """Sideways offsets that grow with the density of points, as in a violin."""
    counts, edges = np.histogram(values, 20)
    density = np.interp(values, (edges[:-1] + edges[1:]) / 2, counts / counts.max())
    return 0.28 * density * np.random.default_rng(0).uniform(-1, 1, len(values))


VOLUMES = 160  # more cannot be told apart


def traces(table: pd.DataFrame) -> Figure:
    """Forecast against truth in a few parcels of one test run."""
    parcels = table[table["volume"] < table["volume"].min() + VOLUMES].groupby("id", sort=False)
    figure = new_figure(0.8 + 0.95 * len(parcels))
    panels = figure.subplots(len(parcels), sharex=True, squeeze=False)[:, 0]
    for axes, (_, curve) in zip(panels, parcels, strict=True):
        axes.plot(curve["film_s"], curve["truth"], color=INK, lw=0.7, label="measured")
        for number, rollout in curve.groupby((curve["step"] == 1).cumsum()):
            label = "forecast" if number == 1 else None
            axes.plot(rollout["film_s"], rollout["forecast"], color=ACCENT, label=label)
        for start_s in curve.loc[curve["step"] == 1, "film_s"]:
            axes.axvline(start_s, color="#d5d8db", lw=0.5, zorder=0)
        axes.set_title(f"Parcel {curve['name'].iloc[0].removeprefix('7Networks_')}", size=7, pad=2)
        axes.set_ylabel("BOLD, SD")
        axes.margins(x=0.005)
    first = table.iloc[0]
    panels[-1].set_xlabel(f"Time in {first['stimulus']}, s (subject {first['subject']})")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


# Each has its own panel: training losses hold penalties, and so differ in scale from val's.
CURVES = {
    "train_loss": ("Training loss", SERIES[1]),
    "val_loss": ("Validation loss", ACCENT),
    "effective_rank": ("Effective rank", SERIES[2]),
}


def training(table: pd.DataFrame) -> Figure:
    """Losses by epoch for each model and stage, and the latent's effective rank."""
    table = table[table.groupby(["model", "stage"])["epoch"].transform("max") > 0]
    if table.empty:
        figure = new_figure(0.8, 4)
        figure.text(0.5, 0.6, "Every model was fitted in closed form, with no epochs.", ha="center")
        return figure
    curves = {column: look for column, look in CURVES.items() if table[column].notna().any()}
    stages = table.groupby(["model", "stage"], sort=False)
    figure = new_figure(0.3 + 1.4 * len(stages), 2.4 * len(curves))
    grid = figure.subplots(len(stages), len(curves), sharex="row", squeeze=False)
    for row, ((model, stage), curve) in zip(grid, stages, strict=True):
        row[0].set_title(f"{model}: {stage}", weight="bold")
        for axes, (column, (label, colour)) in zip(row, curves.items(), strict=True):
            for _, fit in curve.groupby("seed"):
                axes.plot(fit["epoch"], fit[column], "o-" if len(fit) < 15 else "-", c=colour)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            axes.ticklabel_format(axis="y", useOffset=False)
            axes.set(xlabel="Epoch", ylabel=label, visible=curve[column].notna().any())
            if column == "effective_rank" and axes.get_visible():
                axes.set_ylim(0, 1.15 * curve[column].max())
    return figure


PATHS = {"encoded": ("encoded from BOLD", INK), "rollout": ("rolled out", ACCENT)}


def latent(table: pd.DataFrame) -> Figure:
    """The latent space: its spectrum, and an encoded trajectory against its rollout."""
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


HEIGHTS_IN = {"frame": 0.8, "sound": 0.55, "bold": 1.9}
TRACE_GAP_SD = 4.5


def strip(table: pd.DataFrame) -> Figure:
    """After the paper's Fig. 2: frames, sound and BOLD on one clock, as a check on alignment."""
    rows = {kind: table[table["kind"] == kind] for kind in HEIGHTS_IN}
    heights = {kind: height for kind, height in HEIGHTS_IN.items() if len(rows[kind])}
    figure = new_figure(sum(heights.values()) + 0.6)
    panels = figure.subplot_mosaic(
        [[kind] for kind in heights], sharex=True, height_ratios=list(heights.values())
    )
    parcels = rows["bold"].groupby("id", sort=False)
    offsets = [-TRACE_GAP_SD * i for i in range(len(parcels))]
    for offset, (_, curve) in zip(offsets, parcels, strict=True):
        panels["bold"].plot(curve["film_s"], curve["value"] + offset, color=INK, lw=0.8)
    names = parcels["name"].first().str.removeprefix("7Networks_")
    panels["bold"].set_yticks(offsets, "BOLD\n" + names)
    first = table.iloc[0]
    panels["bold"].set(
        xlim=(rows["bold"]["film_s"].min(), rows["bold"]["film_s"].max()),
        xlabel=f"Time in {first['stimulus']}, s (subject {first['subject']})",
    )
    if "sound" in panels:
        level = rows["sound"]["value"]
        panels["sound"].fill_between(
            rows["sound"]["film_s"], -level, level, color=MODALITIES["audio"], lw=0
        )
        panels["sound"].set_yticks([0], ["Sound"])
    if "frame" in panels:
        _frames(panels["frame"], rows["frame"])
    return figure


def _frames(axes: Axes, frames: pd.DataFrame) -> None:
    """Each frame stands centred over a tick at its own time."""
    width_s = 0.95 * frames["film_s"].diff().max()
    for time_s, jpeg in zip(frames["film_s"], frames["jpeg"], strict=True):
        box = (time_s - width_s / 2, 0.08, width_s, 0.92)
        inset = axes.inset_axes(box, transform=axes.get_xaxis_transform(), anchor="S")
        inset.imshow(Image.open(io.BytesIO(base64.b64decode(jpeg))))
        inset.set_axis_off()
    axes.vlines(frames["film_s"], 0, 0.08, INK, lw=0.6, transform=axes.get_xaxis_transform())
    axes.set_ylim(0, 1)
    axes.set_yticks([0.54], ["Movie"])
    axes.tick_params(length=0)
    axes.spines["left"].set_visible(False)


def lag(table: pd.DataFrame) -> Figure:
    """How well each modality explains BOLD at each delay."""
    figure = new_figure(2.7, 5.4)
    axes = figure.subplots()
    for modality, colour in colours_of(table["modality"]).items():
        curve = table[table["modality"] == modality].sort_values("delay_s")
        peak_s = curve["delay_s"].iloc[curve["pearson"].fillna(-1).argmax()]
        label = f"{modality}, peak at {peak_s:.3g} s"
        axes.plot(curve["delay_s"], curve["pearson"], "o-", color=colour, label=label)
    tr_s = (table["delay_s"] / table["delay_tr"]).median()
    axes.axvline(table["used_tr"].iloc[0] * tr_s, color=INK, lw=0.7, ls="--", label="delay in use")
    axes.axhline(0, color=MUTED, lw=0.5, zorder=0)
    axes.set(xlabel="Delay from stimulus to volume, s", ylabel="Pearson on validation data")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def adaptation(table: pd.DataFrame) -> Figure:
    """The score of subjects who were left out of training, against minutes of their own data."""
    figure = new_figure(2.9, 5.8)
    axes = figure.subplots()
    for model, colour in colours_of(table["model"]).items():
        curve = table[table["model"] == model]
        # Each subject against their own trained score, so people who lack the minutes drop out.
        means = curve.groupby("minutes")[["pearson", "trained_pearson"]].mean()
        for _, person in curve.groupby("subject"):
            share = 100 * person["pearson"] / person["trained_pearson"]
            axes.plot(person["minutes"], share, color=colour, lw=0.4, alpha=0.25)
        label = f"{model} (trained: {means['trained_pearson'].iloc[0]:.3f})"
        axes.plot(
            100 * means["pearson"] / means["trained_pearson"], "o-", color=colour, label=label
        )
    axes.axhline(100, color=MUTED, lw=0.5, zorder=0)
    axes.set(
        xlabel="Minutes of the person's own data (0: scaled like the average trained subject)",
        ylabel="Pearson, % of theirs when trained on",
    )
    figure.legend(loc="outside upper right", ncols=2)
    return figure
