"""Forecasts as NIfTI and CIFTI images, figures, videos and an Algonauts 2025 submission."""

import json
import pickle
import pickletools
import re
import zipfile
from collections.abc import Iterator
from itertools import chain, islice, pairwise, repeat
from pathlib import Path
from typing import Any

import av
import matplotlib
import nibabel as nib
import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from nibabel.cifti2 import BrainModelAxis, SeriesAxis
from nibabel.openers import Opener
from PIL import Image, ImageOps
from tqdm import tqdm

from neuroworld.artefacts.store import atomic
from neuroworld.datasets.algonauts import TR_S, stimulus_named
from neuroworld.errors import InputError, listing, raise_faults
from neuroworld.fmri.atlas import CORTEX, Atlas
from neuroworld.fmri.schaefer import FSLR_SIZES
from neuroworld.fmri.settings import SCHAEFER
from neuroworld.fmri.spaces import MNI_TEMPLATES
from neuroworld.report.cortex import (
    LAYOUTS,
    draw_views,
    paint,
    paint_differences,
    paint_scores,
    render,
)
from neuroworld.report.style import MUTED, RC, add_notice, colours_of, new_figure
from neuroworld.stimuli.media import frames_at
from neuroworld.trained.bundle import Bundle, File
from neuroworld.trained.forecast import Forecast, claim, roll_out
from neuroworld.trained.movie import Movie, featurise, made_from

FPS = 12
WIDTH_PX, HEIGHT_PX = 640, 480  # of each half of a video
VIEW_PX, MARGIN_PX = 290, 30
MOVIES = {"friends-s7": r"s07e\d\d[a-z]", "ood": r"[a-z]{3,}\d"}  # and their segments' names


def save_nifti(model: Bundle, forecast: Forecast, path: File) -> None:
    """Each parcel's value in its voxels, as .nii or .nii.gz. The background is 0."""
    claim([path := Path(path)], forecast.sources + model.files)
    volume = _atlas(model, MNI_TEMPLATES).volume
    if volume is None:
        raise InputError(f"The atlas of {model} has no voxels. Write CIFTI instead.")
    values, columns = _painted(forecast, volume.values.ravel("F"))
    values[:, -1] = 0
    header = nib.Nifti1Header()
    header.set_data_shape((*volume.grid.shape, len(values)))
    header.set_data_dtype(np.float32)
    header.set_qform(volume.grid.affine, "aligned")
    header.set_sform(volume.grid.affine, "aligned")
    header.set_zooms((*header.get_zooms()[:3], model.info.tr_s))
    header.set_xyzt_units("mm", "sec")
    header["toffset"] = forecast.film_s[0]
    header["descrip"] = forecast.label
    with atomic(path) as scratch, Opener(str(scratch), "wb") as file:
        header.write_to(file)
        # Volume by volume, since a film's worth would not fit in memory.
        for row in tqdm(values, "Writing NIfTI", unit="volume", delay=2):
            file.write(row[columns].tobytes())


def save_cifti(model: Bundle, forecast: Forecast, path: File) -> None:
    """Each parcel's value at its vertices, as .dtseries.nii."""
    claim([path := Path(path)], forecast.sources + model.files)
    atlas = _atlas(model, ("fsLR",))
    if atlas.surface is None or len(atlas.mesh) != 2:
        raise InputError(f"The atlas of {model} has no two hemispheres. Write NIfTI instead.")
    left, right = (
        BrainModelAxis.from_mask(labels > 0, name)
        for labels, name in zip(np.split(atlas.surface, atlas.mesh[:1]), CORTEX, strict=True)
    )
    values, columns = _painted(forecast, atlas.surface[atlas.surface > 0])
    times = SeriesAxis(forecast.film_s[0], model.info.tr_s, len(values))
    image = nib.Cifti2Image(values[:, columns], (times, left + right))
    about = {"Description": forecast.label, "neuroworld": json.dumps(forecast.about)}
    image.header.matrix.metadata = nib.cifti2.Cifti2MetaData(about)
    image.nifti_header.set_intent("ConnDenseSeries")
    with atomic(path) as scratch:
        image.to_filename(scratch)


def _atlas(model: Bundle, spaces: tuple[str, ...]) -> Atlas:
    """The user's own atlas, or Schaefer's in one of `spaces`: that of the study where possible."""
    if model.description.atlas is None:
        raise InputError(
            f"No atlas came with the parcel arrays of {model}, so there is nowhere to paint "
            "them. Use the table, or set `parcellation.atlas` and train again."
        )
    stored = (space for space in ("own", *spaces) if f"{space}/0" in model.atlas_files)
    return model.atlases.load(next(stored, spaces[0]))


def _painted(forecast: Forecast, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values with a last column of NaN, and the column of each label."""
    values = np.pad(forecast.values.to_numpy(np.float32), [(0, 0), (0, 1)], constant_values=np.nan)
    return values, forecast.values.columns.get_indexer(labels)


def _surface_ids(model: Bundle) -> range:
    """Every parcel of the cortex that the model's can be drawn on; none if there is no such."""
    return range(1, SCHAEFER.get(model.parcels["atlas"].iloc[0], 0) + 1)


def save_figure(model: Bundle, difference: Forecast, path: File) -> None:
    """A what-if difference over time and on the cortex, as .png, .svg or .pdf."""
    claim([path := Path(path)], difference.sources + model.files)
    if path.suffix not in (".png", ".svg", ".pdf"):
        raise InputError(f"{path} cannot hold a figure. Name a .png, .svg or .pdf file.")
    # Root mean squares, since a signed mean would hide changes of both signs.
    ids = _surface_ids(model)
    squares, label = difference.values**2, "RMS difference (training SD)"
    by_network = squares.T.groupby(model.parcels["network"].to_numpy()).mean() ** 0.5
    with matplotlib.rc_context(RC):
        figure = new_figure(3.9 if ids else 2.5)
        panels: Any = figure.subfigures(2, height_ratios=(3, 2)) if ids else [figure]
        axes = panels[0].subplots()
        for network, colour in colours_of(by_network.index).items():
            axes.plot(difference.film_s, by_network.loc[network], color=colour, label=network)
        for edit in difference.about.get("edits", ()):
            axes.axvspan(edit["start_s"], edit["end_s"], color=MUTED, alpha=0.2, lw=0)
        if end_s := difference.about.get("movie_s"):
            axes.axvline(end_s, color=MUTED, ls=":", label="End of the movie")
        title = "Edited (shaded) minus original: the model's answer, not an experiment"
        axes.set(xlabel="Film time (s)", ylabel=label, title=title)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
        if ids:
            sizes = squares.mean().reindex(ids) ** 0.5
            scale = ScalarMappable(Normalize(0, max(sizes.max(), 1e-6)), "inferno")
            draw_views(panels[1], paint(sizes, scale), "RMS over time", rows=1)
        add_notice(figure, pd.DataFrame([difference.about]))
        with atomic(path) as scratch:
            figure.savefig(scratch, metadata={"Title": difference.label})


def save_video(model: Bundle, forecast: Forecast, movie: Movie, path: File) -> None:
    """An .mp4 of the cortex beside the movie, which goes black at its end.

    Each volume is shown at its own film time, so the cortex trails the movie, as BOLD does.
    """
    claim([path := Path(path)], forecast.sources + model.files + movie.files)
    if not (_surface_ids(model) and movie.video):
        raise InputError(
            "A video needs a movie with pictures, and a model with Schaefer's atlas on a surface. "
            "Use the table instead."
        )
    tr_s, start_s = model.info.tr_s, forecast.film_s[0]
    offsets_s = np.arange(int(np.ceil(len(forecast.film_s) * tr_s * FPS - 1e-6))) / FPS
    volumes = np.minimum((offsets_s + 1e-6) // tr_s, len(forecast.film_s) - 1)
    times_s = start_s + offsets_s
    playing = frames_at(movie.video, times_s[times_s < movie.length_s])
    black = repeat(np.zeros((HEIGHT_PX, WIDTH_PX, 3), np.uint8))
    frames = zip(np.diff(volumes, prepend=-1), chain(playing, black), strict=False)
    cortices, picture = _cortices(model, forecast), Image.new("RGB", (2 * WIDTH_PX, HEIGHT_PX))
    with atomic(path) as scratch, av.open(str(scratch), "w") as file:
        file.metadata["comment"] = forecast.label
        stream = file.add_stream("libx264", FPS, {"preset": "veryfast"})
        stream.width, stream.height = picture.size
        for advance, pixels in tqdm(frames, "Writing video", len(volumes), unit="frame", delay=2):
            for cortex in islice(cortices, int(advance)):
                picture.paste(Image.fromarray(cortex), (WIDTH_PX, 0))
            picture.paste(ImageOps.pad(Image.fromarray(pixels), (WIDTH_PX, HEIGHT_PX)))
            file.mux(stream.encode(av.VideoFrame.from_image(picture)))
        file.mux(stream.encode())


def _cortices(model: Bundle, forecast: Forecast) -> Iterator[np.ndarray]:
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
    for _, values in forecast.values.iterrows():
        colours = paint(values.reindex(_surface_ids(model)), scale).colours
        views = [render(colours, *view, VIEW_PX) for view in LAYOUTS[2]]
        tiled = np.vstack([np.hstack(views[:2]), np.hstack(views[2:])])
        pixels[MARGIN_PX:, MARGIN_PX:][: tiled.shape[0], : tiled.shape[1]] = tiled
        yield pixels


def plot_cortex(
    values: pd.Series | np.ndarray, atlas: str | None = None, label: str = ""
) -> Figure:
    """Four views of the cortex, with a colour for each parcel of a Schaefer atlas.

    `values` is a Series by parcel id, or an array in the atlas's order; a parcel with none is
    grey. `atlas`, such as `schaefer400`, may be left out when every parcel has a value.
    """
    size, count = SCHAEFER.get(atlas or f"schaefer{len(values)}"), len(values)
    if size not in FSLR_SIZES or np.ndim(values) != 1:
        sizes = listing(f"schaefer{size}" for size in FSLR_SIZES)
        raise InputError(f"Give one value for each parcel, and one of these as `atlas`: {sizes}.")
    ids = range(1, size + 1)
    if not isinstance(values, pd.Series):
        values = pd.Series(values, ids if count == size else None)
    if not (values.index.is_unique and values.index.isin(ids).all()):
        raise InputError(
            f"The {count} values do not match the {size} parcels of the atlas. Give one for each, "
            "or a Series that has each parcel's id, counted from 1, at most once in its index."
        )
    values = values.astype(float).reindex(ids)
    painted = (paint_differences if -values.min() > values.max() / 2 else paint_scores)(values)
    with matplotlib.rc_context(RC):
        draw_views(figure := new_figure(3.6, 5.6), painted, label)
    return figure


def submit(model: Bundle, root: File, movies: str, out: File) -> None:
    """Write a zipped .npy of {subject: {segment: (volumes, 1000)}} for `friends-s7` or `ood`.

    Test fMRI is withheld, so every forecast is seedless, and volume 0 is the training mean.
    """
    root, out = Path(root), Path(out)
    claim([out], model.files)
    if movies not in MOVIES:
        raise InputError(f"Algonauts has no '{movies}' movies. Choose {' or '.join(MOVIES)}.")
    if (model.description.atlas, model.info.tr_s) != ("schaefer1000", TR_S):
        raise InputError(
            f"Algonauts needs schaefer1000 at a TR of {TR_S} s, but {model} has "
            f"{model.info.parcels} parcels at {model.info.tr_s:g} s. Train on that data set."
        )
    pattern = f"fmri/sub-*/target_sample_number/sub-*_{movies}_fmri_samples.npy"
    lengths = {f.parents[1].name: read_lengths(f, movies) for f in sorted(root.glob(pattern))}
    if not lengths:
        raise InputError(f"There is no {root / pattern}. Name the Algonauts data set's folder.")
    for subject in lengths:
        model.index_of(subject)
    stimuli = [stimulus_named(root, name) for name in sorted(set().union(*lengths.values()))]
    needed = [path for s in stimuli for path in (*s.video, s.transcript) if path]
    raise_faults(
        [f"{p} is not there. Fetch it with `datalad get`." for p in needed if not p.exists()]
    )

    found: dict[str, dict[str, np.ndarray]] = {subject: {} for subject in lengths}
    for stimulus in tqdm(stimuli, "Forecasting", unit="movie", delay=2):
        silent = [] if stimulus.transcript else made_from(model, "text")
        movie = featurise(model, stimulus, {}, silent)
        for subject in (subject for subject in lengths if stimulus.name in lengths[subject]):
            steps = lengths[subject][stimulus.name] - 1
            spare_s = max(0, (steps + 2) * TR_S - movie.length_s)
            values = roll_out(model, movie, subject, horizon=steps, after_s=spare_s).values
            found[subject][stimulus.name] = np.pad(np.nan_to_num(values), [(1, 0), (0, 0)])
    with (
        atomic(out) as scratch,
        zipfile.ZipFile(scratch, "w") as archive,
        archive.open(f"fmri_predictions_{movies.replace('-', '_')}.npy", "w") as file,
    ):
        archive.comment = b"neuroworld submission, in training SDs"  # so that it may be replaced
        header = {"descr": "|O", "fortran_order": False, "shape": ()}
        np.lib.format.write_array_header_1_0(file, header)
        _ForAnyNumpy(file, protocol=4).dump(np.array(found, object))


def read_lengths(path: Path, movies: str) -> dict[str, int]:
    """Volumes by segment. The file is a pickle, so its opcodes are read and never run."""
    try:
        with path.open("rb") as file:
            np.lib.format.read_magic(file)
            np.lib.format.read_array_header_1_0(file)
            values = [
                value
                for opcode, value, _ in pickletools.genops(file)
                if not opcode.name.endswith(("PUT", "MEMOIZE", "FRAME"))
            ]
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Fetch it with `datalad get`."
        ) from error
    lengths = {
        name: count
        for name, count in pairwise(values)
        if isinstance(name, str) and re.fullmatch(MOVIES[movies], name) and isinstance(count, int)
    }
    if not lengths:
        raise InputError(f"{path} holds no segment's length. Fetch the official file again.")
    return lengths


class _ForAnyNumpy(pickle.Pickler):
    """NumPy 2's own pickles name private modules that the scorer's NumPy 1 lacks."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return NotImplemented
        if value.dtype == object:
            return np.array, (value.item(), "O")
        return np.ndarray, (value.shape, "<f4", bytearray(value.astype("<f4").tobytes()))
