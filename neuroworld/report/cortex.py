"""Parcel values as colours on an inflated cortex, the same in figures, videos and the viewer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.figure import FigureBase
from PIL import Image, ImageDraw
from scipy import sparse

from neuroworld.fmri.atlas import read_mesh, vertex_labels
from neuroworld.report.style import INK, MODALITIES, colours_of

MISSING = (0.6, 0.6, 0.6)
FULL_COLOUR_QUANTILE = 0.95  # of the parcels' best gains
SMOOTHING_STEPS = 200
HEMISPHERES = ("left", "right")
LAYOUTS = {  # by the number of rows
    1: [(0, "lateral"), (0, "medial"), (1, "medial"), (1, "lateral")],
    2: [(0, "lateral"), (1, "lateral"), (0, "medial"), (1, "medial")],
}
RENDER_PX, MARKED_PX = 1000, 100  # a view's width; the area from which a parcel counts as seen
AMBIENT = 0.62  # brightness of the surface where it turns away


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


def draw_views(
    figure: FigureBase, painted: Painted, label: str = "", rows: int = 2, marked: Sequence[int] = ()
) -> None:
    """Fill a figure with the four views and a colour bar; `marked` parcels are numbered from 1."""
    panels = figure.subplots(rows, 4 // rows).ravel()
    for axes, (hemisphere, view) in zip(panels, LAYOUTS[rows], strict=True):
        axes.imshow(render(painted.colours, hemisphere, view))
        axes.set_title(f"{HEMISPHERES[hemisphere].title()} {view}", loc="center", size=7, pad=2)
        axes.set_axis_off()
        ids, _ = _pixels(len(painted.colours) - 1, hemisphere, view, RENDER_PX)
        for number, parcel in enumerate(marked, 1):
            if (ids == parcel).sum() > MARKED_PX:
                axes.annotate(
                    str(number),
                    tuple(np.argwhere(ids == parcel).mean(axis=0)[::-1]),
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


def render(
    colours: np.ndarray, hemisphere: int, view: str, width_px: int = RENDER_PX
) -> np.ndarray:
    """One view of `Painted.colours` as (height, width, 3) uint8, on white."""
    ids, light = _pixels(len(colours) - 1, hemisphere, view, width_px)
    return (255 * np.where(light[..., None] > 0, colours[ids] * light[..., None], 1)).astype("u1")


@cache
def _pixels(parcels: int, hemisphere: int, view: str, width_px: int) -> tuple[np.ndarray, ...]:
    """Each pixel's parcel and brightness, which is 0 off the cortex. No two parcels are blended."""
    everything = inflated()[0].reshape(-1, 3)[:, 1:]
    centre, size = (everything.max(0) + everything.min(0)) / 2, np.ptp(everything, axis=0) + 4
    vertices, normals, faces = (both[hemisphere] for both in inflated())
    eye_x = -1 if (hemisphere == 0) == (view == "lateral") else 1
    facing = eye_x * normals[:, 0]
    places = ((vertices[:, 1:] - centre) * [eye_x, -1] + size / 2) * width_px / size[0]
    faces = faces[(facing[faces] > 0).any(axis=1)]
    faces = faces[np.argsort(eye_x * vertices[faces, 0].mean(axis=1))]  # the nearest is drawn last
    image = Image.new("I", (width_px, round(width_px * size[1] / size[0])), -1)
    draw = ImageDraw.Draw(image)
    for index, corners in enumerate(places[faces].reshape(-1, 6).tolist()):
        draw.polygon(corners, index)
    face = np.asarray(image)
    ids = np.median(vertex_labels(parcels)[hemisphere][faces], axis=1).astype(int)
    light = AMBIENT + (1 - AMBIENT) * facing[faces].mean(axis=1).clip(0, 1) ** 0.8
    return ids[face] * (face >= 0), light[face] * (face >= 0)
