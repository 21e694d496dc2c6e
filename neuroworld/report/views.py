"""Lateral and medial views of both hemispheres."""

from collections.abc import Sequence

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure, FigureBase
from nilearn.plotting import plot_surf

from neuroworld.interpretation.mesh import vertex_labels
from neuroworld.report.inflate import inflated
from neuroworld.report.paint import Painted
from neuroworld.report.style import INK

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
