"""Parcel values as colours on a brain, the same in figures, videos and the viewer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.figure import FigureBase

from neuroworld.report.brain import Brain, View, schaefer_brain
from neuroworld.report.style import INK, colours_of

MISSING = (0.6, 0.6, 0.6)
FULL_COLOUR_QUANTILE, FAINTEST = 0.95, 0.35  # of the winners' gains; the strength of the least
FADE = 0.75  # how far a parcel that fails its test is mixed with white
LAYOUTS = {  # by the number of rows
    1: [(0, "lateral"), (0, "medial"), (1, "medial"), (1, "lateral")],
    2: [(0, "lateral"), (1, "lateral"), (0, "medial"), (1, "medial")],
}
RENDER_PX, MARKED_PX = 900, 80  # a view's width; the area from which a parcel counts as seen
SLICES_IN = 1.35  # the height of a row of slices
NO_VIEW = (
    "The atlas is on no mesh that is at hand.\nSet parcellation.mesh to the left and right "
    "surfaces of your own atlas,\nor run the fetch target with internet access for Schaefer's."
)


@dataclass(frozen=True)
class Painted:
    ids: pd.Index
    colours: np.ndarray  # (1 + P, 3): no data, and then each of `ids`
    scale: ScalarMappable | None = None
    outlined: Sequence[int] = ()

    def marking(self, tests: pd.DataFrame) -> "Painted":
        """Outline the parcels that pass and fade those that fail; `tests` is indexed by id."""
        tests = tests.reindex(self.ids)
        passed = tests["passed"].isin([True]).to_numpy()
        faded = FADE * np.append(False, tests["q"].notna() & ~passed)[:, None]
        colours = self.colours + faded * (1 - self.colours)
        return replace(self, colours=colours, outlined=list(self.ids[passed]))


def paint_scores(values: pd.Series) -> Painted:
    """`values` is indexed by parcel id, here and below. A parcel that it lacks has no data."""
    limits = Normalize(np.fmin(values.min(), 0), np.fmax(values.max(), 0.01))
    return paint(values, ScalarMappable(limits, colormaps["inferno"]))


def paint_differences(values: pd.Series) -> Painted:
    """On a scale that is centred on zero."""
    reach = np.fmax(values.abs().max(), 0.01)
    return paint(values, ScalarMappable(Normalize(-reach, reach), colormaps["RdBu_r"]))


def paint(values: pd.Series, scale: ScalarMappable) -> Painted:
    colours = _with_missing(scale.to_rgba(values.to_numpy(float))[:, :3], values.isna())
    return Painted(values.index, colours, scale)


def paint_mosaic(table: pd.DataFrame) -> Painted:
    """The winner's hue, the stronger the more it gains; white for no winner.

    Among up to three modalities, others that pass are mixed in by their gains, as in the paper.
    """
    wide = table.set_index(["id", "modality"])
    gains, wins, passed = (wide[column].unstack() for column in ("gain", "wins", "passed"))
    won = gains.where(wins).max(axis=1).clip(lower=1e-6)
    strength = (won / won.quantile(FULL_COLOUR_QUANTILE)).clip(FAINTEST, 1).fillna(0).to_numpy()
    mixed = gains.where(passed & (gains.shape[1] <= 3)).div(won, axis=0).clip(0, 1)
    weights = np.where(wins, 1, mixed.fillna(0))
    hues = weights @ np.array([to_rgb(colour) for colour in modality_colours(table).values()])
    hues /= np.maximum(weights.sum(axis=1, keepdims=True), 1)
    colours = 1 - strength[:, None] * (1 - hues)
    return Painted(gains.index, _with_missing(colours, gains.isna().any(axis=1)))


def modality_colours(table: pd.DataFrame) -> dict[str, str]:
    return colours_of(sorted(table["modality"].unique()))


def _with_missing(colours: np.ndarray, missing: pd.Series) -> np.ndarray:
    return np.vstack([MISSING, np.where(missing.to_numpy()[:, None], MISSING, colours)])


def height_in(brain: Brain, rows: int) -> float:
    """What `draw_views` needs in a figure of full width."""
    cortex_in = {1: 1.3, 2: 4.2}[rows] if brain.surface else 0
    return max(cortex_in + SLICES_IN * bool(brain.slices), SLICES_IN)


def draw_views(
    figure: FigureBase,
    painted: Painted,
    label: str = "",
    rows: int = 2,
    marked: Sequence[int] = (),
    brain: Brain | None = None,
) -> None:
    """Fill a figure with the cortex, any slices and a colour bar.

    `marked` parcels are numbered from 1. With no `brain`, `painted` is a whole Schaefer atlas.
    """
    brain = brain or schaefer_brain(len(painted.ids))
    cortex = [brain.view(*view, RENDER_PX) for view in LAYOUTS[rows]] if brain.surface else []
    strips = [*([cortex[:2], cortex[2:]] if rows == 2 else [cortex]), brain.slices]
    if not (strips := [views for views in strips if views]):
        figure.text(0.5, 0.5, NO_VIEW, ha="center", va="center")
        return
    heights = [v[0].ids.shape[0] / v[0].ids.shape[1] / max(len(v), 2) for v in strips]
    grid, panels = figure.add_gridspec(len(strips), 12, height_ratios=heights), []
    for row, views in enumerate(strips):
        span = 12 // len(views)
        for index, view in enumerate(views):
            panels.append(axes := figure.add_subplot(grid[row, index * span : (index + 1) * span]))
            _draw_view(axes, painted, view, marked)
    if brain.slices:
        first = panels[-len(brain.slices)]
        first.text(0, 1, "L", transform=first.transAxes, va="top", size=7)
    if painted.scale:
        shrink, aspect = (0.5, 18) if rows == 2 and cortex else (0.75, 12)
        figure.colorbar(
            painted.scale, ax=panels, label=label, pad=0.02, shrink=shrink, aspect=aspect
        )


def _draw_view(axes: Axes, painted: Painted, view: View, marked: Sequence[int]) -> None:
    axes.imshow(pixels(painted, view), interpolation="none")
    axes.set_title(view.title, loc="center", size=7, pad=2)
    axes.set_axis_off()
    for number, parcel in enumerate(marked, 1):
        if (view.ids == parcel).sum() > MARKED_PX:
            axes.annotate(
                str(number),
                tuple(np.argwhere(view.ids == parcel).mean(axis=0)[::-1]),
                (11 * (number - 2), 12),  # fanned out, since parcels may be neighbours
                textcoords="offset points",
                ha="center",
                size=6.5,
                bbox={"boxstyle": "circle,pad=0.2", "fc": "white", "ec": INK, "lw": 0.5},
                arrowprops={"arrowstyle": "-", "lw": 0.6, "color": INK, "shrinkB": 0},
            )


def pixels(painted: Painted, view: View) -> np.ndarray:
    """(height, width, 3) uint8, on white."""
    rows = painted.ids.get_indexer(view.ids.ravel()).reshape(view.ids.shape) + 1
    shaded = painted.colours[rows] * view.light[..., None]
    inside = np.append(False, painted.ids.isin(painted.outlined))[rows]
    for axis in (0, 1):
        edge = inside != np.roll(inside, 1, axis)
        shaded[edge | np.roll(edge, -1, axis)] = 0.1
    shaded[view.light == 0] = 1
    return (255 * shaded).astype("u1")


def render(colours: np.ndarray, hemisphere: int, view: str, width_px: int) -> np.ndarray:
    """One view of the `Painted.colours` of a whole Schaefer atlas."""
    whole = Painted(pd.RangeIndex(1, len(colours)), colours)
    return pixels(whole, schaefer_brain(len(whole.ids)).view(hemisphere, view, width_px))
