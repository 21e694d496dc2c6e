"""A forecast as a figure, or as a video of the cortex beside the movie."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import av
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from scipy.spatial import KDTree
from tqdm import tqdm

from neuroworld.artefacts.store import atomic
from neuroworld.errors import InputError
from neuroworld.fmri.atlas import vertex_labels
from neuroworld.fmri.settings import SCHAEFER
from neuroworld.report.cortex import AMBIENT, LAYOUTS, draw_views, inflated, paint
from neuroworld.report.style import MUTED, RC, add_notice, colours_of, new_figure
from neuroworld.stimuli.media import frames_at
from neuroworld.trained.contents import Contents
from neuroworld.trained.forecast import Forecast
from neuroworld.trained.movie import Movie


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


FPS = 12
WIDTH_PX, HEIGHT_PX = 640, 480  # of each half
VIEW_PX = (190, 300)
NEAR_MM, LAYER_MM = 2.0, 8.0  # how far a pixel may be from a vertex, across and in depth


def write_video(model: Contents, forecast: Forecast, movie: Movie, path: Path) -> None:
    """Each volume is shown at its own film time, so the cortex trails the movie, as BOLD does."""
    if not (has_surface(model) and movie.video):
        raise InputError(
            "A video needs a movie with pictures, and a model with Schaefer's atlas on a surface. "
            "Use the table instead."
        )
    tr_s, start_s = model.info.tr_s, forecast.film_s[0]
    offsets_s = np.arange(int(np.ceil(len(forecast.film_s) * tr_s * FPS - 1e-6))) / FPS
    volumes = np.minimum((offsets_s + 1e-6) // tr_s, len(forecast.film_s) - 1)
    frames = zip(
        np.diff(volumes, prepend=-1), frames_at(movie.video, start_s + offsets_s), strict=True
    )
    cortices, picture = _cortices(model, forecast), Image.new("RGB", (2 * WIDTH_PX, HEIGHT_PX))
    with atomic(path) as scratch, av.open(str(scratch), "w") as file:
        stream = file.add_stream("libx264", FPS, {"preset": "veryfast"})
        stream.width, stream.height = picture.size
        for advance, pixels in tqdm(frames, "Writing video", len(volumes), unit="frame", delay=2):
            for cortex in islice(cortices, int(advance)):
                picture.paste(Image.fromarray(cortex), (WIDTH_PX, 0))
            picture.paste(ImageOps.pad(Image.fromarray(pixels), (WIDTH_PX, HEIGHT_PX)))
            file.mux(stream.encode(av.VideoFrame.from_image(picture)))
        file.mux(stream.encode())


def _cortices(model: Contents, forecast: Forecast) -> Iterator[np.ndarray]:
    """The right half of the picture for each volume, all on one colour scale."""
    reach = max(float(np.nanquantile(np.abs(forecast.values), 0.995)), 1e-6)
    scale = ScalarMappable(Normalize(-reach, reach), "RdBu_r")
    with matplotlib.rc_context(RC):
        figure = Figure(figsize=(WIDTH_PX / 125, HEIGHT_PX / 125), dpi=125)
        label = f"{forecast.about['kind'].title()} (training SD)"
        figure.colorbar(
            scale, figure.add_axes((0.55, 0.11, 0.35, 0.025)), label=label, location="bottom"
        )
        figure.text(0.02, 0.96, "Left")
        figure.text(0.98, 0.96, "Right", ha="right")
        add_notice(figure, pd.DataFrame([forecast.about]))
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[..., :3].copy()
    labels, light = _views(len(on_surface(model, forecast.values.iloc[0])))
    margin = (WIDTH_PX - labels.shape[1]) // 2
    window, drawn = pixels[margin:, margin:][: labels.shape[0], : labels.shape[1]], light > 0
    for _, values in forecast.values.iterrows():
        colours = paint(on_surface(model, values), scale).colours
        window[drawn] = 255 * colours[labels[drawn]] * light[drawn, None]
        yield pixels


def _views(parcels: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's parcel and brightness in the four views, found once: a render takes seconds."""
    vertices, normals, _ = inflated()
    low, high = vertices.min(axis=(0, 1))[1:], vertices.max(axis=(0, 1))[1:]
    pixel_mm = 1.04 * max((high - low) / VIEW_PX[::-1])
    down, across = (np.indices(VIEW_PX).reshape(2, -1).T - np.array(VIEW_PX) / 2).T * pixel_mm
    views = []
    for side, view in LAYOUTS[2]:
        eye_x = -1 if (side == 0) == (view == "lateral") else 1
        facing = np.flatnonzero(eye_x * normals[side, :, 0] > 0)
        places = (low + high) / 2 + np.column_stack([eye_x * across, -down])
        tree = KDTree(vertices[side, facing, 1:])
        away, near = tree.query(places, 6, distance_upper_bound=NEAR_MM)
        near = facing[np.minimum(near, len(facing) - 1)]
        height = np.where(np.isfinite(away), eye_x * vertices[side, near, 0], -np.inf)
        in_front = height >= height.max(axis=1, keepdims=True) - LAYER_MM
        vertex = near[np.arange(len(near)), in_front.argmax(axis=1)]
        light = (AMBIENT + (1 - AMBIENT) * eye_x * normals[side, vertex, 0]) * np.isfinite(
            away[:, 0]
        )
        views.append(np.stack([vertex_labels(parcels)[side, vertex], light]).reshape(2, *VIEW_PX))
    labels, light = np.block([views[:2], views[2:]])
    return labels.astype(int), light
