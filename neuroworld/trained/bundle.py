"""A fitted forecaster with its scalers, intervals and atlas, and the folder that stores them."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic_core import to_jsonable_python

from neuroworld import CACHE, __version__
from neuroworld.artefacts import description as model_json
from neuroworld.artefacts.calibration import Calibration, read_calibration, write_calibration
from neuroworld.artefacts.description import Description, read_description, write_description
from neuroworld.artefacts.features import read_features_provenance
from neuroworld.artefacts.manifest import read_manifests, write_manifest
from neuroworld.artefacts.samples import AVERAGE, Samples, StudyInfo, read_samples
from neuroworld.artefacts.scalers import Scalers, read_scalers, write_scalers
from neuroworld.artefacts.store import Header, copy_file, read_json, refuse_overlap
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.errors import InputError, reading
from neuroworld.evaluation import protocol
from neuroworld.evaluation.protocol import Request
from neuroworld.fmri.parcellate import Atlases
from neuroworld.fmri.schaefer import schaefer_files
from neuroworld.fmri.settings import Cleaning, Parcellation
from neuroworld.hardware import choose_device
from neuroworld.models.base import Forecaster, load
from neuroworld.samples.prepare import Preparation, as_applied
from neuroworld.settings import Compute, Job, suggest

File = str | os.PathLike[str]

WEIGHTS = "weights.safetensors"
SCALERS = "scalers.safetensors"
CALIBRATION = "calibration.safetensors"
PARCELS = "parcels.tsv"
ATLAS = "atlas/files.json"
DESCRIPTION = "model.json"  # written last, so a folder that has it is whole

# Forecast intervals are sized by held-out errors, for each parcel and step ahead.
PREFIXES = (0, 1, 2, 4)  # more volumes than these narrow an interval very little
STEPS = 20  # as many again are rolled out, and pooled to stand for all later steps
ROLLOUTS, SUBJECTS, QUANTILE_VALUES = 600, 50, 100_000
LEVELS = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99)


@dataclass(frozen=True, eq=False, repr=False)
class Bundle:
    """Everything but the pretrained backbones. A subject is a name, or None for the average."""

    description: Description
    forecaster: Forecaster
    scalers: Scalers
    calibration: Calibration
    parcels: pd.DataFrame
    atlas_files: Mapping[str, Path]  # by `<space>/<index>`
    compute: Compute = field(default_factory=Compute)
    cache: Path = field(default_factory=Path(CACHE).expanduser)  # for features and transcripts
    folder: Path | None = None  # from which it was loaded
    folds: tuple[tuple[Forecaster, Scalers], ...] = ()  # that `fit` made under `cv`; never saved

    @classmethod
    def around(
        cls,
        forecaster: Forecaster,
        held_out: Iterable[tuple[Forecaster, Samples]],
        scalers: Scalers,
        parcels: pd.DataFrame,
        atlas_files: Mapping[str, Path],
        study: dict[str, Any],
    ) -> Self:
        """`held_out` sizes the intervals. `study` has the rest of the fields of `Description`."""
        info = forecaster.info
        told = {
            "model": forecaster.name,
            "subjects": info.subjects,
            "adapted": [],
            "tr_s": info.tr_s,
            "lag_tr": info.lag_tr,
            "parcels": info.parcels,
            "cleaning": as_applied(Cleaning.model_validate(study["cleaning"]), scalers),
            "modalities": {name: study["modalities"][name] for name in info.modalities},
        }
        description = Description(**to_jsonable_python(study | told))
        scalers = replace(scalers, modalities={n: scalers.modalities[n] for n in info.modalities})
        calibration = calibrate(list(held_out))
        return cls(description, forecaster, scalers, calibration, parcels, atlas_files)

    @classmethod
    def load(cls, folder: Path, compute: Compute, cache: Path) -> Self:
        if not (folder / DESCRIPTION).is_file():
            raise InputError(
                f"{folder} is not a model folder: it has no {DESCRIPTION}. Run the `scores` "
                "target, and name a folder like results/<dataset>/models/<split>/<model>/all/0."
            )
        if cache.is_file() or cache.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{cache} is a file, or part of the model. Name another as the cache.")
        description = read_description(folder / DESCRIPTION)
        forecaster = load(folder / WEIGHTS, choose_device(compute))
        with reading(folder / PARCELS, "parcel table"):
            parcels = read_tsv(folder / PARCELS)
            if len(parcels) != forecaster.info.parcels:
                raise ValueError(f"it has {len(parcels)} of {forecaster.info.parcels} parcels")
        fitted = read_scalers(folder / SCALERS), read_calibration(folder / CALIBRATION)
        atlas_files = read_manifests([folder / ATLAS])
        return cls(description, forecaster, *fitted, parcels, atlas_files, compute, cache, folder)

    def save(self, folder: File) -> None:
        """Write a model folder. Of what is there, only a model that `save` wrote is replaced."""
        folder, earlier = Path(folder).expanduser(), []
        with suppress(InputError):
            stored = read_json(folder / DESCRIPTION, model_json.KIND, model_json.VERSION)
            if stored["provenance"].get("saved"):
                earlier = _files_in(folder, read_manifests([folder / ATLAS]))
        paths = _files_in(folder, self.atlas_files)
        refuse_overlap([*paths, *earlier], self.files, "Name a new folder for the model.")
        taken = [path for path in paths if os.path.lexists(path) and path not in earlier]
        if taken or folder.is_file():
            raise InputError(
                f"{(taken or [folder])[0]} already exists, and is no part of a model that `save` "
                "wrote. Name a new folder for the model."
            )
        for path in earlier:
            path.unlink(missing_ok=True)
        provenance = {"neuroworld": __version__, "saved": True}
        self.forecaster.save(folder / WEIGHTS, provenance)
        self.write_beside_weights(folder, provenance)

    def write_beside_weights(self, folder: Path, provenance: Header) -> None:
        write_scalers(folder / SCALERS, self.scalers, provenance)
        write_calibration(folder / CALIBRATION, self.calibration, provenance)
        write_tsv(folder / PARCELS, self.parcels)
        copies = _atlas_in(folder, self.atlas_files)
        for key, copy in copies.items():
            copy_file(self.atlas_files[key], copy)
        write_manifest(folder / ATLAS, copies, {})
        write_description(folder / DESCRIPTION, self.description, provenance)

    def __repr__(self) -> str:
        return f"the {self.description.model} model" + (f" {self.folder}" if self.folder else "")

    @property
    def info(self) -> StudyInfo:
        return self.forecaster.info

    @property
    def files(self) -> tuple[Path, ...]:
        """Those that it was loaded from, which no output may replace."""
        return tuple(_files_in(self.folder, self.atlas_files)) if self.folder else ()

    @cached_property
    def preparation(self) -> Preparation:
        return Preparation(self.info, Cleaning(**self.description.cleaning), self.scalers)

    @cached_property
    def atlases(self) -> Atlases:
        return _AnySpace(self.atlas_files, Parcellation(**self.description.parcellation))

    def index_of(self, subject: str | None) -> int:
        if subject is not None and subject not in self.info.subjects:
            raise InputError(
                f"There is no subject '{subject}' in {self}. Name none for the average person, add "
                f"them with `neuroworld adapt`, or {suggest(str(subject), self.info.subjects)}"
            )
        return AVERAGE if subject is None else self.info.subjects.index(subject)

    def masked(self, values: np.ndarray, subject: str | None) -> np.ndarray:
        """(..., parcels) values, with NaN for the parcels that had no data in training."""
        scales = [s.scale for name, s in self.scalers.subjects.items() if subject in (name, None)]
        return np.where(np.isfinite(scales).any(axis=0), values, np.float32("nan"))


class _AnySpace(Atlases):
    def absent(self, space: str) -> Sequence[Path]:
        """Schaefer's atlas is downloaded for a space that the study had no run in."""
        size = self.settings.schaefer_size
        return schaefer_files(size, space) if size else super().absent(space)


def _atlas_in(folder: Path, atlas_files: Mapping[str, Path]) -> dict[str, Path]:
    return {k: folder / "atlas" / k.replace("/", "-") / f.name for k, f in atlas_files.items()}


def _files_in(folder: Path, atlas_files: Mapping[str, Path]) -> list[Path]:
    names = (DESCRIPTION, WEIGHTS, SCALERS, CALIBRATION, PARCELS, ATLAS)
    return [*(folder / name for name in names), *_atlas_in(folder, atlas_files).values()]


def write_folder(
    study: dict[str, Any],
    ready_made_hz: dict[str, float],
    inputs: dict[str, Any],
    description: Path,
    job: Job,
) -> None:
    """Complete the folder that holds a model's weights."""

    def recipe(modality: str) -> dict[str, Any]:
        if modality in ready_made_hz:
            return {"ready_made_hz": ready_made_hz[modality]}
        manifests = (path for path in inputs["features"] if path.parent.name == modality)
        made = read_features_provenance(next(iter(read_manifests(manifests).values())))
        return {"events": made["columns"]} if "columns" in made else {"weights": made["weights"]}

    device = choose_device(job.compute)
    forecaster, held_out = load(inputs["weights"], device), map(read_samples, inputs["held_out"])
    folds = [load(path, device) for path in inputs["folds"]]
    bundle = Bundle.around(
        forecaster,
        zip(folds or [forecaster.without_val()], held_out, strict=True),
        read_scalers(inputs["scalers"]),
        read_tsv(inputs["parcels"]),
        read_manifests([inputs["atlas"]]),
        study | {"modalities": {name: recipe(name) for name in forecaster.info.modalities}},
    )
    # The settings hold paths, and the folder is made to be shared.
    provenance = {key: value for key, value in job.provenance.items() if key != "settings"}
    bundle.write_beside_weights(description.parent, provenance)


def calibrate(held_out: Sequence[tuple[Forecaster, Samples]]) -> Calibration:
    """From a model's errors on `val`, or under `cv` from each fold's on its `test`.

    The scale is each parcel's own. The shape of the errors is shared, but not assumed normal.
    """

    folds = len(held_out)
    cases = [
        (model, _some_subjects(samples.with_modalities(model.info.modalities), fold, folds))
        for fold, (model, samples) in enumerate(held_out)
    ]

    def errors(known: int, average: bool) -> np.ndarray:
        parts = []
        for model, samples in cases:
            requests = _requests(samples, known, ROLLOUTS // folds)
            if average:
                segments = tuple(replace(segment, subject=AVERAGE) for segment in samples.segments)
                samples = replace(samples, segments=segments)
            parts.append(_errors(model, samples, requests, known))
        return np.concatenate(parts)

    model, samples = cases[0]
    prefixes = [k for k in PREFIXES if k <= model.context_tr and _requests(samples, k, 1)]
    summaries = [[_summarise(errors(k, average)) for k in prefixes] for average in (False, True)]
    spread, quantiles = (np.array([[s[i] for s in row] for row in summaries], "f4") for i in (0, 1))
    return Calibration(np.array(prefixes), np.array(LEVELS), spread, quantiles)


def half_widths(
    calibration: Calibration, trained_on: bool, known: int, steps: np.ndarray, level: float
) -> np.ndarray:
    """(steps, parcels) for a rollout from `known` observed volumes."""
    levels = calibration.levels
    if not levels[0] <= level <= levels[-1]:
        raise InputError(f"The level is {level:g}. Choose one from {levels[0]} to {levels[-1]}.")
    case = int(not trained_on), np.searchsorted(calibration.prefixes, known, "right") - 1
    factors = np.array([np.interp(level, levels, row) for row in calibration.quantiles[case]])
    rows = np.minimum(steps, len(factors)) - 1
    return calibration.spread[case][rows] * factors[rows, None].astype(np.float32)


def _some_subjects(samples: Samples, fold: int, folds: int) -> Samples:
    """All but this fold's share of `SUBJECTS` are censored, since each costs passes of its own."""
    subjects, volumes = zip(*((s.subject, s.volumes) for s in samples.segments), strict=True)
    owner = np.repeat(subjects, volumes)
    present = np.unique(owner[samples.valid])
    stride = min(math.ceil(len(present) * folds / SUBJECTS), len(present))
    return replace(samples, valid=samples.valid & np.isin(owner, present[fold % stride :: stride]))


def _requests(val: Samples, known: int, most: int) -> list[Request]:
    """Overlapping rollouts, spread evenly over `val`."""
    known = max(known, 1)
    starts = [request for request in protocol.one_steps(val, known) if request.known == known]
    return [
        replace(start, steps=min(2 * STEPS, val.segments[start.segment].volumes - 1 - start.origin))
        for start in starts[:: 1 + len(starts) // most]
    ]


def _errors(model: Forecaster, val: Samples, requests: list[Request], known: int) -> np.ndarray:
    """(rollouts, steps, parcels) absolute errors; NaN where there is nothing to compare."""
    seen = val if known else replace(val, bold=np.zeros_like(val.bold))
    errors = np.full((len(requests), 2 * STEPS, val.info.parcels), np.nan, np.float32)
    for rollout, (request, rows, values) in zip(
        errors, protocol.each_forecast(model, seen, requests), strict=True
    ):
        counted = val.valid[rows, None] & val.observed[request.segment]
        np.abs(values - val.bold[rows], out=rollout[: request.steps], where=counted)
    return errors


def _summarise(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The spread and quantiles by step. A step that `val` never reaches takes the one before."""
    by_step = [*errors[:, :STEPS].swapaxes(0, 1), errors[:, STEPS:].reshape(-1, errors.shape[2])]
    spread = np.full((len(by_step), errors.shape[2]), np.nan)
    quantiles = np.full((len(by_step), len(LEVELS)), np.nan)
    for step, at_step in enumerate(by_step):
        spread[step], quantiles[step] = spread[step - 1], quantiles[step - 1]
        counts = (~np.isnan(at_step)).sum(0)
        if counts.any():
            found = np.sqrt(np.nansum(at_step**2, 0) / np.maximum(counts, 1))
            spread[step] = np.where(counts, np.maximum(found, 1e-6), spread[step])
            rows = at_step[~np.isnan(at_step).all(1)]
            scaled = rows[:: 1 + rows.size // QUANTILE_VALUES] / spread[step]
            quantiles[step] = np.nanquantile(scaled, LEVELS)
    return spread, quantiles
