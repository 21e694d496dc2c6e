"""The Algonauts 2025 submission: a zipped .npy of {subject: {segment: (volumes, 1000) float32}}."""

import pickle
import pickletools
import re
import zipfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from neuroworld.artefacts.store import atomic
from neuroworld.datasets.algonauts import TR_S, stimulus_named
from neuroworld.errors import InputError, raise_faults
from neuroworld.trained.bundle import Bundle
from neuroworld.trained.forecast import roll_out
from neuroworld.trained.movie import watch

MOVIES = {"friends-s7": r"s07e\d\d[a-z]", "ood": r"[a-z]{3,}\d"}  # and their segments' names


def write_submission(model: Bundle, root: Path, movies: str, out: Path) -> None:
    """Test fMRI is withheld, so every forecast is seedless, and volume 0 is the training mean."""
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
        silent = {"text"} & model.info.modalities.keys() if not stimulus.transcript else ()
        movie = watch(model, stimulus, {}, silent)
        for subject in (subject for subject in lengths if stimulus.name in lengths[subject]):
            placement = replace(movie.from_start(TR_S), count=lengths[subject][stimulus.name])
            values = roll_out(
                model, movie, subject, movie.samples(model, placement, subject)
            ).values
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
