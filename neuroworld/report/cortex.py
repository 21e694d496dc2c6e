"""Parcel values as colours on an inflated cortex, the same in figures, videos and the viewer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize, to_rgb
from matplotlib.figure import Figure, FigureBase
from nilearn.plotting import plot_surf
from scipy import sparse

from neuroworld.fmri.atlas import read_mesh, vertex_labels
from neuroworld.report.style import INK, MODALITIES, colours_of

MISSING = (0.6, 0.6, 0.6)
FULL_COLOUR_QUANTILE = 0.95  # of the parcels' best gains


@dataclass(frozen=True)
class Painted:
    colours: np.ndarray  # (P + 1, 3) by parcel id; row 0 is the medial wall
    scale: ScalarMappable | None = None


def paint_scores(values: pd.Series) -> Painted:
    """`values` holds every parcel of the atlas, in the order of their ids."""
    limits = Normalize(min(values.min(), 0), max(values.max(), 0.01))
    return paint(values, ScalarMappable(limits, colormaps["inferno"]))


def paint_differences(values: pd.Series) -> Painted:
    """On a scale that is centred on zero."""
    reach = np.fmax(values.abs().max(), 0.01)
    return paint(values, ScalarMappable(Normalize(-reach, reach), colormaps["RdBu_r"]))


def paint(values: pd.Series, scale: ScalarMappable) -> Painted:
    return Painted(_with_missing(scale.to_rgba(values.to_numpy())[:, :3], values.isna()), scale)


def paint_mosaic(table: pd.DataFrame) -> Painted:
    """Hue blends the modalities by their gains, and fades to white as the best gain nears zero."""
    gains = table.pivot(index="id", columns="modality", values="gain").clip(lower=0)
    best = gains.max(axis=1)
    strength = (best / best.quantile(FULL_COLOUR_QUANTILE)).clip(upper=1).fillna(0).to_numpy()
    hues = blend(gains.fillna(0).to_numpy(), list(gains.columns))
    return Painted(_with_missing(1 - strength[:, None] * (1 - hues), gains.isna().any(axis=1)))


def blend(weights: np.ndarray, modalities: list[str]) -> np.ndarray:
    """(..., M) weights to (..., 3) colours, mixed as light; with over three, the winner's alone."""
    if len(modalities) > len(MODALITIES):
        return np.array([to_rgb(c) for c in colours_of(modalities).values()])[weights.argmax(-1)]
    spare = (colour for name, colour in MODALITIES.items() if name not in modalities)
    lights = np.array([to_rgb(MODALITIES.get(name) or next(spare)) for name in modalities])
    return (weights / np.maximum(weights.max(axis=-1, keepdims=True), 1e-12) @ lights).clip(0, 1)


def _with_missing(colours: np.ndarray, missing: pd.Series) -> np.ndarray:
    return np.vstack([MISSING, np.where(missing.to_numpy()[:, None], MISSING, colours)])


SMOOTHING_STEPS = 200


@cache
def inflated() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vertices (2, V, 3), their outward unit normals (2, V, 3), and faces (2, F, 3)."""
    vertices, faces = read_mesh("midthickness")
    normals = np.zeros_like(vertices)
    for points, outward, triangles in zip(vertices, normals, faces, strict=True):
        edges = (triangles.ravel(), np.roll(triangles, 1, axis=1).ravel())
        neighbours = sparse.csr_array((np.ones(triangles.size), edges))
        degree = neighbours.sum(axis=1)[:, None]
        for _ in range(SMOOTHING_STEPS):
            points[:] = neighbours @ points / degree
        a, b, c = points[triangles.T]
        np.add.at(outward, triangles, np.cross(b - a, c - a)[:, None])
    return vertices, normals / np.linalg.norm(normals, axis=-1, keepdims=True), faces


HEMISPHERES = ("left", "right")
LAYOUTS = {
    1: [(0, "lateral"), (0, "medial"), (1, "medial"), (1, "lateral")],
    2: [(0, "lateral"), (1, "lateral"), (0, "medial"), (1, "medial")],
}
RENDER_PX = 1300
AMBIENT = 0.62  # brightness of the surface where it turns away


def draw_views(
    figure: FigureBase, painted: Painted, label: str = "", rows: int = 2, marked: Sequence[int] = ()
) -> None:
    """Fill a figure with the four views and a colour bar; `marked` parcels are numbered from 1."""
    vertices, normals, _ = inflated()
    labels = vertex_labels(len(painted.colours) - 1)
    bounds = np.array([vertices.min(axis=(0, 1)) - 2, vertices.max(axis=(0, 1)) + 2])
    panels = figure.subplots(rows, 4 // rows).ravel()
    for axes, (side, view) in zip(panels, LAYOUTS[rows], strict=True):
        eye_x = -1 if (side == 0) == (view == "lateral") else 1
        across, up = eye_x * vertices[side, :, 1], vertices[side, :, 2]
        picture = _render(side, view, eye_x, labels[side], painted.colours)
        axes.imshow(picture, extent=(across.min(), across.max(), up.min(), up.max()))
        axes.set_title(f"{HEMISPHERES[side].title()} {view}", loc="center", size=7, pad=2)
        axes.set_xlim(np.sort(eye_x * bounds[:, 1]))
        axes.set_ylim(bounds[:, 2])
        axes.set_axis_off()
        for number, parcel in enumerate(marked, 1):
            own = labels[side] == parcel
            if own.any() and eye_x * normals[side, own, 0].mean() > 0:
                axes.annotate(
                    str(number),
                    (across[own].mean(), up[own].mean()),
                    (11 * (number - 2), 12),  # fanned out, since parcels may be neighbours
                    textcoords="offset points",
                    ha="center",
                    size=6.5,
                    bbox={"boxstyle": "circle,pad=0.2", "fc": "white", "ec": INK, "lw": 0.5},
                    arrowprops={"arrowstyle": "-", "lw": 0.6, "color": INK, "shrinkB": 0},
                )
    if painted.scale:
        shrink, aspect = (0.5, 18) if rows == 2 else (0.75, 12)
        figure.colorbar(
            painted.scale, ax=panels, label=label, pad=0.02, shrink=shrink, aspect=aspect
        )


def _render(
    side: int, view: str, eye_x: int, labels: np.ndarray, colours: np.ndarray
) -> np.ndarray:
    """One view as cropped RGBA pixels, which keeps 65,000 triangles out of the SVG."""
    vertices, normals, faces = (both[side] for both in inflated())
    facing = eye_x * normals[:, 0]
    lit = colours[labels] * (AMBIENT + (1 - AMBIENT) * facing.clip(0, 1)[:, None] ** 0.8)
    figure = Figure(figsize=(1, 1), dpi=RENDER_PX, facecolor="none")
    axes = figure.add_axes((0, 0, 1, 1), projection="3d", proj_type="ortho", facecolor="none")
    # Each vertex has its own entry in the colour map, in the order of the parcels, so a face's
    # median is a vertex of the parcel that holds most of it and no two values are averaged.
    order = np.argsort(labels, kind="stable")
    plot_surf(
        (vertices.copy(), faces[(facing[faces] > 0).any(axis=1)]),
        np.argsort(order) + 0.5,
        hemi=HEMISPHERES[side],
        view=view,
        cmap=ListedColormap(lit[order]),
        vmin=0,
        vmax=len(lit),
        avg_method="median",
        colorbar=False,
        axes=axes,
    )
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())
    drawn = pixels[..., 3] > 0
    return pixels[drawn.any(axis=1)][:, drawn.any(axis=0)]
