"""BOLD that a user hands over: runs in memory, and the start of a scan to forecast from."""

import logging
import math
import os
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from neuroworld.artefacts.rows import Scan, Stimulus, Viewing
from neuroworld.artefacts.samples import Samples
from neuroworld.artefacts.series import Series, in_scanner_units
from neuroworld.datasets.layouts import completed
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.table import named_scan, plain_name, stimulus_of
from neuroworld.datasets.tables import Tables, collecting
from neuroworld.datasets.timing import SAME_TR_S, read_sidecar, run_timing, scan_timing
from neuroworld.errors import InputError, listing, raise_faults
from neuroworld.fmri.arrays import ParcelArray, as_parcel_array, open_array
from neuroworld.fmri.parcellate import array_series, parcellate_scan
from neuroworld.fmri.spaces import is_parcel_array
from neuroworld.trained.bundle import Bundle, File

log = logging.getLogger("neuroworld")

Table: TypeAlias = np.ndarray | pd.DataFrame | pd.Series
MOST_SD, LEAST_SD = 10.0, 0.05  # a typical standardised value beyond these is in other units
MIN_USABLE = 30  # fewer volumes cannot even scale a parcel
TIMES = ("onset_s", "stimulus_start_s", "duration_s")


@dataclass(frozen=True, eq=False)
class Run:
    """One viewing of a stimulus. Names and units are those of runs.tsv and stimuli.tsv."""

    subject: str
    stimulus: str
    bold: Table = field(repr=False)  # volumes by parcels
    features: Mapping[str, Table] = field(default_factory=dict, repr=False)  # time by width
    split: str | None = None
    _: KW_ONLY
    events: Mapping[str, pd.DataFrame] = field(default_factory=dict, repr=False)
    group: str | None = None
    run: str | None = None  # shared by the clips of one scan; by default each Run is a scan
    onset_s: float | None = None
    stimulus_start_s: float | None = None
    duration_s: float | None = None
    length_s: float | None = None  # of the whole stimulus, where a check asks for it
    confounds: Table | None = field(default=None, repr=False)
    censor: Table | None = field(default=None, repr=False)  # 1 keeps a volume


@dataclass(frozen=True, eq=False)
class Prefix:
    """The start of a scan, raw, in any form that a study may have. Names are as in runs.tsv."""

    # An array, a table, a Run, one file, `file.h5:key`, or the left and right of a surface pair.
    bold: Table | Run | File | Sequence[File]
    volumes: int | None = None  # use only this many, from its start
    tr_s: float | None = None  # needed for a file with no JSON sidecar
    onset_s: float | None = None
    confounds: Table | File | None = None
    censor: Table | File | None = None
    mask: File | None = None
    space: str | None = None
    slice_time_s: float | None = None  # to which slices were corrected, if no sidecar says

    @property
    def files(self) -> tuple[Path, ...]:
        bold = self.bold if isinstance(self.bold, list | tuple) else [self.bold]
        given = (*bold, self.confounds, self.censor, self.mask)
        return tuple(Path(file) for file in given if isinstance(file, str | os.PathLike))


def tables_of(
    runs: Iterable[Run], tr_s: float, features_hz: float | None, settings: Dataset
) -> Tables:
    """Runs as the two tables of a study, in which a name like `runs[3].bold` stands for a file."""
    runs, faults = list(runs), list[str]()
    if not runs or not all(isinstance(run, Run) for run in runs):
        raise InputError("There are no runs. Give a list of `neuroworld.Run`.")
    timing = run_timing({"StartTime": settings.slice_time_s or 0.0}, float(tr_s), None)
    # A rate of 1 / TR in single precision, as from an image's header, could shift rows by a bin.
    if features_hz and math.isclose(rows := features_hz * tr_s, np.round(rows), rel_tol=1e-6):
        features_hz = round(rows) / timing["tr_s"]
    subjects = settings.chosen((plain_name(str(run.subject)) for run in runs), faults)
    viewings, seen, held = [], Counter[tuple[str, str]](), Held()
    described: dict[str, dict[str, Any]] = {}  # the rows of stimuli.tsv
    stimuli: dict[str, Stimulus] = {}
    origins: dict[Viewing | str, str] = {}
    for index, run in enumerate(runs):
        origin = f"runs[{index}]"
        subject, stimulus = plain_name(str(run.subject)), plain_name(str(run.stimulus))
        seen[subject, stimulus] += 1
        repeat = seen[subject, stimulus]
        name = stimulus if repeat == 1 else f"{stimulus} ({repeat})"
        name = name if run.run is None else str(run.run)
        origins.setdefault(stimulus, origin)
        with collecting(faults, origin):
            known = described.setdefault(stimulus, {"stimulus": stimulus})
            _describe_stimulus(run, origin, held, known)
            stimuli[stimulus] = stimulus_of(known | {"features_hz": features_hz}, Path())
            times = {key: getattr(run, key) for key in TIMES if pd.notna(getattr(run, key))}
            if not (subject and stimulus and np.isfinite([*times.values()]).all()):
                raise InputError("name its subject and its stimulus, and give times in seconds.")
            bold, confounds, censor = (
                held.add(f"{origin}.{key}", getattr(run, key), (subject, name, key))
                for key in ("bold", "confounds", "censor")
            )
            scan = Scan(bold=(bold,), confounds=confounds, censor=censor)
            if subject in subjects:
                names = {"subject": subject, "run": name, "stimulus": stimulus}
                viewings.append(Viewing.model_validate(names | timing | times | {"scan": scan}))
                origins[viewings[-1]] = origin
    raise_faults(faults)
    tables = Tables(tuple(viewings), stimuli, origins=origins, held=held.data)
    tables, faults = completed(tables, settings, Path(), faults)
    raise_faults(faults)
    return tables


class Held:
    """Data in memory, under the names that stand for their files."""

    def __init__(self) -> None:
        self.data: dict[Any, Any] = {}
        self.first: dict[Hashable, Path] = {}

    def add(self, name: str, source: Any, role: Hashable = None) -> Any:
        """Data that repeat the first in the same role get its name. A file keeps its path."""
        if source is None or isinstance(source, str | os.PathLike):
            return source and Path(source)
        first = self.first.setdefault(role or name, Path(name))
        if first in self.data and _equal(self.data[first], source):
            return first
        self.data[Path(name)] = source
        return Path(name)


def _equal(first: Table, second: Table) -> bool:
    if isinstance(first, pd.DataFrame):
        return bool(first.equals(second))
    return first is second or np.array_equal(first, second, np.asarray(first).dtype.kind == "f")


def _describe_stimulus(run: Run, origin: str, held: Held, known: dict[str, Any]) -> None:
    """Add what a run says of its stimulus to what earlier runs said."""
    cells = {key: getattr(run, key) for key in ("split", "group", "length_s")}
    for kind in ("features", "events"):
        if not isinstance(sources := getattr(run, kind), Mapping):
            raise InputError(f"give {kind} by modality, as in {kind}={{'video': ...}}.")
        for modality, source in sources.items():
            role = (run.stimulus, kind, modality)
            cells[f"{kind}_{modality}"] = held.add(f"{origin}.{kind}['{modality}']", source, role)
    for column, given in cells.items():
        value = given if column == "length_s" else str(given)
        if pd.notna(given) and known.setdefault(column, value) != value:
            raise InputError(
                f"'{run.stimulus}' has {value} here, but {known[column]} in an earlier run. All "
                "viewings of a stimulus share its split, its group and its features."
            )


def parcel_array(scan: Scan, held: Mapping[Any, Any]) -> ParcelArray:
    path = scan.bold[0]
    return as_parcel_array(held[path], path) if path in held else open_array(scan)


def series_of(
    model: Bundle, viewing: Viewing, held: Mapping[Any, Any], order: Collection[int] = ()
) -> Series:
    """A run's raw series, unless it has another TR or atlas than the model.

    `order` has the parcel ids of an array with no header, where its own study lists them.
    """
    scan, path, info = viewing.scan, viewing.scan.bold[0], model.info
    if abs(viewing.tr_s - info.tr_s) > SAME_TR_S:
        raise InputError(
            f"{path} has a TR of {viewing.tr_s:g} s, but the model was trained at {info.tr_s:g} "
            "s. Train a model at this TR."
        )
    if path not in held and not is_parcel_array(scan):
        if not model.description.from_images:
            raise InputError(f"{path} is an image. Give an array, made as those of {model} were.")
        if held.keys() & set(scan.files):
            raise InputError(f"{path} is an image. Give its confounds and censor as files too.")
        return parcellate_scan(scan, model.parcels, model.atlases.settings, model.atlases.for_scan)
    array = parcel_array(scan, held)
    if not array.header and len(order) == array.values.shape[1]:
        array = replace(array, header=tuple(map(str, order)))
    # Ids from 1 to n would all be found in a larger atlas, where they mean other parcels.
    ids, width = array.header_ids, array.values.shape[1]
    if width != info.parcels and (not array.header or max(ids or [0]) == width):
        raise InputError(
            f"{path} has {width} parcels, but the model's atlas has {info.parcels}. Give one row "
            "per volume and the columns of the model's parcels.tsv, with NaN for no data."
        )
    confounds, censor = (held.get(file, file) for file in (scan.confounds, scan.censor))
    series = array_series(array, confounds, censor, model.parcels, model.atlases.settings)
    mode, scaler = model.preparation.cleaning.mode, model.preparation.scaler_of(None)
    raw = series.confound_names or (not series.precleaned and len(series.keep) >= MIN_USABLE)
    if raw and mode == "scale" and not in_scanner_units(scaler.mean, scaler.scale):
        raise InputError(
            f"{path} has confounds or is in scanner units, but {model} was trained on arrays that "
            "were cleaned elsewhere. Clean it in the same way, and give no confounds."
        )
    # Version 0.1.0 only scaled arrays, so its models of both arrays and images still do.
    return series if model.scalers.cleaning_modes else replace(series, precleaned=True)


def read_prefix(
    model: Bundle, prefix: Prefix, subject: str | None, stimulus: str
) -> tuple[Viewing, Series]:
    """The viewing that a prefix begins, and the series of its `volumes`."""
    require_past_only(model)
    given = {key: value for key, value in vars(prefix).items() if value is not None}
    if isinstance(prefix.bold, Run):
        given = vars(prefix.bold) | given | {"bold": prefix.bold.bold}
    held, bold, tr_s = Held(), given["bold"], prefix.tr_s
    extras = {key: held.add(f"prefix.{key}", given.get(key)) for key in ("confounds", "censor")}
    if isinstance(bold, Table):
        scan = Scan(bold=(held.add("prefix.bold", bold),), **extras)
        sidecar = {"StartTime": prefix.slice_time_s or 0.0}
        timing = run_timing(sidecar, tr_s and float(tr_s), model.info.tr_s)
    else:
        names = [os.fspath(f) for f in ([bold] if isinstance(bold, str | os.PathLike) else bold)]
        scan = named_scan(names, Path(), mask=prefix.mask, space=prefix.space, **extras)
        if tr_s is None and "RepetitionTime" not in read_sidecar(scan.bold[0]):
            raise InputError(f"{scan.bold[0]} has no sidecar that gives its TR. Give --tr.")
        settings = Dataset.model_construct(layout="table", slice_time_s=prefix.slice_time_s)
        timing = scan_timing(scan.bold[0], tr_s, settings)
    if not math.isfinite(onset_s := given.get("onset_s") or 0.0):
        raise InputError(f"The onset in {scan.bold[0]} is {onset_s}. Give it in seconds.")
    times: dict[str, Any] = {"onset_s": onset_s, "stimulus_start_s": given.get("stimulus_start_s")}
    viewing = Viewing(subject="", run="", stimulus=stimulus, scan=scan, **timing, **times)
    series = series_of(model, viewing, held.data)
    if absent := {*model.preparation.scaler_of(subject).confound_names} - {*series.confound_names}:
        log.warning("%s lacks confounds that training removed: %s.", scan.bold[0], listing(absent))
    seen = len(series.keep) if prefix.volumes is None else prefix.volumes
    if not 0 < seen <= len(series.keep):
        raise InputError(f"{scan.bold[0]} has {len(series.keep)} volumes. Use from 1 to that many.")
    return viewing, resized(series, seen)


def resized(series: Series, volumes: int) -> Series:
    """Cut short, or continued with censored volumes."""
    rows = np.minimum(np.arange(volumes), len(series.keep) - 1)
    keep = series.keep[rows] & (np.arange(volumes) < len(series.keep))
    return replace(series, values=series.values[rows], confounds=series.confounds[rows], keep=keep)


def require_usable(seen: Samples, name: Path) -> None:
    """Refuse a prefix that, once prepared as `seen`, is empty or unlike the training data."""
    if not seen.valid.any():
        raise InputError(
            f"The volumes given of {name} hold none that is usable and falls in the movie. Give "
            "more: drift is measured from earlier volumes, so a scan's first is never usable."
        )
    values = seen.bold[seen.valid][:, seen.observed[0]]
    require_training_units(values, str(name))
    if len(values) >= 5 and 0 < (spread := np.median(values.std(axis=0))) < LEAST_SD:
        raise InputError(
            f"{name} varies {spread:.2g} times as much as the training data, so it is not in "
            "their units. Prepare it as they were, or use `neuroworld adapt`."
        )


def require_past_only(model: Bundle) -> None:
    if model.preparation.cleaning.mode == "whole-run":
        raise InputError(
            f"Whole-run cleaning, with which {model} was trained, needs volumes that have not "
            "been recorded yet. Forecast with no prefix, or train with past-only cleaning."
        )


def require_training_units(standardised: np.ndarray, source: str) -> None:
    if standardised.size and (typical := np.median(np.abs(standardised))) > MOST_SD:
        raise InputError(
            f"{source} is {typical:.0f} standard deviations from the training mean, so it is not "
            "in the training data's units. Prepare it as they were, or use `neuroworld adapt`."
        )
