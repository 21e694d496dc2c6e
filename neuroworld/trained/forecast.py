"""A forecast with its intervals, the rollout that makes one, and the files that it may write."""

import gzip
import math
import os
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neuroworld import AFTER_S
from neuroworld.artefacts.samples import Samples
from neuroworld.artefacts.store import digest, refuse_overlap, write_json
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.errors import InputError
from neuroworld.evaluation import protocol
from neuroworld.samples.align import place
from neuroworld.trained.bundle import Bundle, File, half_widths
from neuroworld.trained.movie import Movie
from neuroworld.trained.recording import Prefix, read_prefix, require_usable, resized

KIND, VERSION = "forecast", 1
UNITS = "standard deviations of the subject's cleaned training data, about its mean"
LONGEST_AFTER_S = 3600.0
TABLES = (".tsv", "_low.tsv", "_high.tsv", ".json")
PICTURES = (".dtseries.nii", ".nii.gz", ".mp4", ".png")
# How an earlier output is known: by its first line, or by a label among its metadata.
FIRST_LINES = {".tsv": rb"\Avolume\tfilm_s\t", ".json": rb'\A\{\s*"format": "forecast"'}
LABEL = rb"neuroworld [\w ]+, in training SDs|<Name>neuroworld</Name>"
METADATA_BYTES = 2**16


@dataclass(frozen=True)
class Forecast:
    """Tables of volumes by parcel id, in `UNITS`; NaN for a parcel that training had no data in."""

    values: pd.DataFrame
    low: pd.DataFrame | None  # a what-if difference has no interval
    high: pd.DataFrame | None
    film_s: np.ndarray  # at the start of each volume
    about: dict[str, Any]
    sources: tuple[Path, ...] = ()  # the files that it was made from

    @property
    def label(self) -> str:
        """For the metadata of its images; no other forecast has the same."""
        code = digest([self.about, zlib.crc32(self.values.to_numpy().tobytes())])
        return "neuroworld {kind} {0}, in training SDs; {data} data".format(code, **self.about)

    def save(self, folder: File) -> None:
        """Write `<kind>.tsv`, its interval and `<kind>.json`; remove another forecast's images."""
        kind = self.about["kind"]
        for path in claim_folder(Path(folder), kind, (), self.sources):
            if self.label.encode() not in _metadata(path):
                path.unlink()
        tables = {kind: self.values, f"{kind}_low": self.low, f"{kind}_high": self.high}
        for name, table in tables.items():
            if table is not None:
                times = pd.DataFrame({"film_s": self.film_s}, table.index)
                write_tsv(Path(folder, f"{name}.tsv"), times.join(table).reset_index())
        write_json(Path(folder, f"{kind}.json"), KIND, VERSION, self.about)


def roll_out(
    model: Bundle,
    movie: Movie,
    subject: str | None = None,
    prefix: Prefix | None = None,
    horizon: int | None = None,
    level: float = 0.9,
    after_s: float = AFTER_S,
) -> Forecast:
    """Forecast from a prefix or the training mean, by default to `after_s` past the movie's end."""
    model.index_of(subject)
    if not 0 <= after_s <= LONGEST_AFTER_S:
        raise InputError(f"{after_s:g} s cannot follow a movie. Give 0 to {LONGEST_AFTER_S:g}.")
    seen = _seen_so_far(model, movie, subject, prefix, math.ceil(after_s / model.info.tr_s))
    (segment,) = seen.segments
    origin = int(np.flatnonzero(seen.valid).max(initial=0))
    unbroken = origin - int(np.flatnonzero(~seen.valid[: origin + 1]).max(initial=-1))
    known, left = min(unbroken, model.forecaster.context_tr), segment.volumes - 1 - origin
    steps = left if horizon is None else horizon
    if not 1 <= steps <= left:
        raise InputError(
            f"'{movie.name}' has {max(left, 0)} volumes left to forecast, and the horizon is "
            f"{steps}. Choose a horizon within them, or more time --after the movie."
        )
    request = protocol.Request(0, origin, max(known, 1), steps)
    ((_, _, values),) = protocol.each_forecast(model.forecaster, seen, [request])
    volume, film_s = segment.first_volume + origin, segment.film_start_s + origin * model.info.tr_s
    forecast = with_intervals(model, subject, values, volume, film_s, known, level)
    left_out = [name for name, stream in movie.streams.items() if stream is None]
    edits = [
        {"start_s": e.start_s, "end_s": min(e.end_s, movie.length_s), "modalities": e.modalities}
        | {"replaced_by": e.clip.name if e.clip else "training mean"}
        for e in movie.edits
    ]
    watched = {"movie": movie.name, "movie_s": movie.length_s, "without": left_out, "edits": edits}
    sources = model.files + movie.files + (prefix.files if prefix else ())
    return replace(forecast, about=forecast.about | watched, sources=sources)


def _seen_so_far(
    model: Bundle, movie: Movie, subject: str | None, prefix: Prefix | None, extra: int
) -> Samples:
    """A viewing and `extra` volumes more, with every volume masked but those of the prefix."""
    placement, tr_s = movie.from_start(model.info.tr_s), model.info.tr_s
    if prefix is None:
        return movie.samples(model, replace(placement, count=placement.count + extra), subject)
    viewing, series = read_prefix(model, prefix, subject, movie.name)
    end_s = (viewing.onset_s or 0) + movie.length_s - (viewing.stimulus_start_s or 0)
    placement, name = place(viewing, math.ceil(end_s / tr_s), movie.length_s), viewing.scan.bold[0]
    end = placement.first + placement.count
    if len(series.keep) >= end + (extra if prefix.volumes else 0):
        raise InputError(
            f"{name} reaches the end of '{movie.name}', so nothing is left to forecast. Say how "
            "many of its volumes to use with --volumes."
        )
    placement = replace(placement, count=placement.count + extra)
    samples = movie.samples(model, placement, subject, resized(series, end + extra))
    require_usable(samples, name)
    return samples


def what_if(
    model: Bundle,
    movie: Movie,
    edited: Movie,
    subject: str | None = None,
    prefix: Prefix | None = None,
    horizon: int | None = None,
    after_s: float = AFTER_S,
) -> Forecast:
    """The forecast of `edited` minus that of `movie`, from the same origin."""
    if edited.length_s != movie.length_s:
        raise InputError(f"'{edited.name}' differs in length. Edit '{movie.name}' with `swapped`.")
    new, old = (roll_out(model, m, subject, prefix, horizon, 0.9, after_s) for m in (edited, movie))
    about = new.about | {"kind": "difference", "level": None}
    return Forecast(
        new.values - old.values, None, None, new.film_s, about, new.sources + old.sources
    )


def with_intervals(
    model: Bundle,
    subject: str | None,
    values: np.ndarray,
    origin: int,
    origin_film_s: float,
    known: int,
    level: float,
    skipped: int = 0,
) -> Forecast:
    """From the (steps, parcels) rollout of volume `origin`, less its first `skipped` steps."""
    description, steps = model.description, np.arange(1 + skipped, 1 + len(values))
    trained_on = subject is not None and subject not in description.adapted
    reach = half_widths(model.calibration, trained_on, known, steps, level)
    values = model.masked(values[skipped:], subject)
    axes = pd.Index(origin + steps, name="volume"), pd.Index(model.parcels["id"], name="parcel")
    about = {
        "kind": "forecast",
        "model": description.model,
        "data": description.data,
        "inputs": model.scalers.inputs,
        "subject": subject,
        "units": UNITS,
        "tr_s": description.tr_s,
        "seed_volume": origin,
        "observed_volumes": known,
        "level": level,
    }
    middle, low, high = (pd.DataFrame(v, *axes) for v in (values, values - reach, values + reach))
    return Forecast(middle, low, high, origin_film_s + steps * description.tr_s, about)


def claim_folder(
    folder: Path, kind: str, pictures: Iterable[str], inputs: Iterable[Path]
) -> list[Path]:
    """Claim a forecast's tables, and its `pictures` by suffix. Returns earlier ones that remain."""
    earlier = [path for end in PICTURES if _is_output(path := folder / f"{kind}{end}")]
    claim([*earlier, *(folder / f"{kind}{end}" for end in (*TABLES, *pictures))], inputs)
    return earlier


def claim(outputs: list[Path], inputs: Iterable[Path]) -> None:
    """Refuse to write over an input, or over any file but an earlier output of the same format."""
    refuse_overlap(outputs, inputs, "Name another output.")
    for path in outputs:
        taken = path if os.path.lexists(path) and not _is_output(path) else None
        if taken := taken or next(filter(Path.is_file, path.parents), None):
            raise InputError(
                f"{taken} already exists, and is no earlier output of this kind. Move it, or name "
                "another output."
            )


def _is_output(path: Path) -> bool:
    return bool(re.search(FIRST_LINES.get(path.suffix, LABEL), _metadata(path)))


def _metadata(path: Path) -> bytes:
    """Both ends of a file, where its format keeps any; nothing if it cannot be read."""
    with suppress(OSError, EOFError), path.open("rb") as file:
        if path.suffix == ".gz":
            return gzip.GzipFile(fileobj=file).read(METADATA_BYTES)
        start = file.read(METADATA_BYTES)
        file.seek(max(0, path.stat().st_size - METADATA_BYTES))
        return start + file.read()
    return b""
