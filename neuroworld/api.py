"""The workflow's steps on arrays and tables, with no Snakemake and no files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from neuroworld.artefacts.samples import Samples, StudyInfo
from neuroworld.artefacts.scalers import Scalers
from neuroworld.config import Config, parse_config
from neuroworld.datasets.examine import Examination
from neuroworld.datasets.tables import Tables
from neuroworld.errors import InputError, raise_faults
from neuroworld.evaluation.collect import labelled, tidy_tables
from neuroworld.evaluation.score import Fold, score_model
from neuroworld.evaluation.separation import audit_split
from neuroworld.fmri.arrays import in_parcel_order
from neuroworld.fmri.parcellate import array_series
from neuroworld.fmri.parcels import parcel_table
from neuroworld.fmri.settings import AtlasSource, Parcellation
from neuroworld.jobs.project import Study
from neuroworld.models.base import Forecaster
from neuroworld.models.fitting import fit_model
from neuroworld.samples.assemble import assemble
from neuroworld.samples.repeats import leave_out_repeats
from neuroworld.settings import suggest
from neuroworld.stimuli.events import event_columns, read_events
from neuroworld.trained.model import TrainedModel
from neuroworld.trained.movie import given_stream, require_known
from neuroworld.trained.recording import Run, parcel_array, tables_of

PARCELS = Path("parcels")  # what messages call the table of parcels


@dataclass(frozen=True, eq=False, repr=False)
class Data:
    """A study that is split, cleaned, scaled and aligned: what `prepare` returns.

    Under `cv`, `train` and `val` hold everything, and only the `folds` have a `test`.
    """

    split: str
    train: Samples
    val: Samples
    test: Samples | None
    scalers: Scalers
    parcels: pd.DataFrame
    atlas_files: Mapping[str, Path]
    study: dict[str, Any]  # what a model folder records of it
    repeats: pd.DataFrame  # held-out stretches that repeat another side, and are masked
    folds: tuple["Data", ...] = ()

    @property
    def info(self) -> StudyInfo:
        return self.train.info

    def __repr__(self) -> str:
        sizes = (f"{side.valid.sum():,}" for side in (self.train, self.val, self.test) if side)
        sides = (
            f"train and val, and {len(self.folds)} folds" if self.folds else "train, val and test"
        )
        return (
            f"Data(split {self.split}: {', '.join(sizes)} volumes in {sides}; "
            f"{len(self.info.subjects)} subjects, {self.info.parcels} parcels, "
            f"modalities {list(self.info.modalities)})"
        )


def prepare(
    runs: Iterable[Run],
    tr_s: float,
    features_hz: float | None = None,
    *,
    split: str | None = None,
    atlas: str | None = None,
    networks: Sequence[str] | None = None,
    parcels: pd.DataFrame | None = None,
    simulated: bool = False,
    **settings: Any,
) -> Data:
    """Check, split, clean, scale and align runs. All that is fitted is fitted on `train`.

    `split` is by default `given` when the runs have one, and otherwise `random`; `cv` tests
    everything. `networks` names each column's network, and `parcels` is a table like parcels.tsv.
    `settings` are those of a data set in the config, such as `lag_tr`, `splitting` and `cleaning`.
    """
    settings |= {"splits": [split]} if split else {}
    if atlas:
        settings["parcellation"] = {**settings.get("parcellation", {}), "atlas": str(atlas)}
    config = _config("prepare", settings)
    dataset = config.datasets["runs"]
    tables = tables_of(runs, tr_s, features_hz, dataset)
    source, table = _parcels(tables, dataset.parcellation, networks, parcels)
    tables = replace(tables, parcels=PARCELS, held={**tables.held, PARCELS: table})
    raise_faults(Examination(tables, dataset).faults)
    study = Study("runs", tables, config)
    if len(study.splits) > 1:
        raise InputError("`prepare` makes one split. Name it in `split`, and call it for each.")

    scans, data = {}, tables.data
    for viewing, *_ in tables.runs:
        scan = viewing.scan
        arrays = parcel_array(scan, tables.held), data(scan.confounds), data(scan.censor)
        scans[viewing.subject, viewing.run] = array_series(*arrays, table, dataset.parcellation)
    recipes = {modality: _recipe(tables, modality) for modality in tables.modalities}
    streams = {
        modality: {
            name: given_stream(stimulus, tables.held, modality, recipe, study.tr_s)
            for name, stimulus in tables.stimuli.items()
            if modality in stimulus.features | stimulus.events
        }
        for modality, recipe in recipes.items()
    }
    size, files = source.schaefer_size, [file.absolute() for file in source.files]
    described = {
        "data": "simulated" if simulated else "real",
        "atlas": files[0].name if files else size and f"schaefer{size}",
        "from_images": False,
        "parcellation": dataset.parcellation,
        "cleaning": dataset.cleaning,
        "features": config.features.model_dump(exclude={"cache"}),
        "modalities": recipes,
    }
    atlas_files = {f"own/{index}": file for index, file in enumerate(files)}

    def assembled(name: str) -> Data:
        fitted, sides = assemble(study.assembly(name), scans, streams, list(table["network"]))
        sides, repeats = leave_out_repeats(sides)
        if "test" in sides:
            audit_split(sides)
        samples = sides["train"], sides["val"], sides.get("test")
        return Data(name, *samples, fitted.scalers, table, atlas_files, described, repeats)

    (split,) = study.splits
    folds = tuple(assembled(fold) for fold in study.folds_of(split) if fold != split)
    return replace(assembled(split), folds=folds)


def _parcels(
    tables: Tables,
    settings: Parcellation,
    networks: Sequence[str] | None,
    labels: pd.DataFrame | None,
) -> tuple[AtlasSource, pd.DataFrame]:
    """The study's atlas, if one was named, and its parcels.tsv."""
    array = parcel_array(tables.viewings[0].scan, tables.held)
    named = "atlas" in settings.model_fields_set
    source = AtlasSource(
        files=settings.atlas_files,
        schaefer_size=settings.schaefer_size if named else None,
        labels=settings.labels,
        labels_give_order=not named,
        columns=array.parcels,
    )
    table = parcel_table(source, labels)
    if networks is not None:
        if len(networks) != (width := array.values.shape[1]):
            raise InputError(
                f"`networks` has {len(networks)} names, but {array.path} has {width} columns. Give "
                "one name for each parcel, and one column."
            )
        positions = replace(array, values=np.arange(width)[None])
        (columns,) = in_parcel_order(positions, list(table["id"]), list(table["name"]))
        names = pd.Series(columns).map(dict(enumerate(map(str, networks))))
        table["network"] = names.fillna(table["network"])
    return source, table


def _recipe(tables: Tables, modality: str) -> dict[str, Any]:
    """What a model records of a modality, in order to take more of it."""
    having = [s for s in tables.stimuli.values() if modality in s.features | s.events]
    sources = [tables.data((s.features | s.events)[modality]) for s in having]
    if modality in having[0].events:
        return {"events": event_columns(map(read_events, sources))}
    header = next(([*map(str, table)] for table in sources if isinstance(table, pd.DataFrame)), [])
    return {"ready_made_hz": having[0].features_hz} | ({"columns": header} if header else {})


def fit(
    model: str,
    data: Data,
    *,
    seed: int = 0,
    modalities: Sequence[str] | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    **settings: Any,
) -> TrainedModel:
    """Train on `train`, and make every choice on `val`. Under `cv`, each fold is trained too.

    `settings` are those of the model's section of `model_settings`, or that section's `preset`.
    With `modalities`, it sees only those.
    """
    sections = {"preset": settings.pop("preset", "auto")} | ({model: settings} if settings else {})
    config = _config(
        "fit", {}, models=[model], seeds=[seed], model_settings=sections, compute={"device": device}
    )
    chosen = [modalities] if isinstance(modalities, str) else modalities
    chosen = list(data.info.modalities if chosen is None else chosen)
    require_known(chosen, data.info.modalities)
    values, (seed,) = config.model_settings.of(model).model_dump(), config.seeds

    def trained(sides: Data) -> Forecaster:
        train, val = (samples.with_modalities(chosen) for samples in (sides.train, sides.val))
        return fit_model(model, train, val, values, seed, config.compute)

    forecaster, folds = trained(data), tuple(map(trained, data.folds))
    tests = [fold.test for fold in data.folds if fold.test]
    held_out = zip(folds or [forecaster.without_val()], tests or [data.val], strict=True)
    fitted = TrainedModel.around(
        forecaster,
        held_out,
        data.scalers,
        data.parcels,
        data.atlas_files,
        data.study | {"seed": seed},
    )
    scaled = zip(folds, (fold.scalers for fold in data.folds), strict=True)
    return replace(fitted, compute=config.compute, folds=tuple(scaled))


def evaluate(
    model: TrainedModel,
    data: Data,
    horizons: Sequence[int] = (20,),
    *,
    prefix_tr: int = 1,
    table: str = "scores",
) -> pd.DataFrame:
    """Score a model on `test` in every condition, and audit that it does not see the future.

    Returns scores.tsv, or another `table` of the workflow's folder `scores`, such as `by_parcel`.
    """
    config = _config("evaluate", {}, horizons=np.ravel(horizons).tolist(), prefix_tr=prefix_tr)
    horizons, prefix_tr, used = config.horizons, config.prefix_tr, model.info.modalities
    found, parts = score_model(_folds(model, data), horizons, prefix_tr)
    key = {
        "split": data.split,
        "model": model.description.model,
        "seed": model.description.seed,
        "modalities": "all" if used == data.info.modalities else "+".join(used) or "none",
    }
    joined = {name: part.assign(**key) for name, part in found.items()}
    subjects = {data.split: data.info.subjects}
    tables = tidy_tables(joined, [(key, parts)], data.parcels, subjects, model.description.model)
    if table not in tables:
        raise InputError(f"There is no table '{table}': {suggest(table, tables)}")
    inputs = {data.split: data.scalers.inputs}
    return labelled(table, tables[table], prefix_tr, inputs, data.study["data"])


def _folds(model: TrainedModel, data: Data) -> list[Fold]:
    """Each forecaster with its `val`, and the `test` that it has not seen."""
    if data.folds and not model.folds:
        raise InputError(
            f"Under `cv` the folds are scored, and {model} has none: a saved model keeps only the "
            "fit on everything. Evaluate what `fit` returns for these data."
        )
    fits = model.folds if data.folds else ((model.forecaster, model.scalers),)
    folds, used = data.folds or (data,), model.info.modalities
    if len(fits) != len(folds) or not all(map(_fitted_on, fits, folds)):
        raise InputError(
            f"These data were not prepared as those of {model} were, so their test runs may be "
            "among its training runs. Give the data that it was fitted on, or use `model.forecast`."
        )
    return [
        Fold(forecaster, fold.val.with_modalities(used), fold.test.with_modalities(used))
        for (forecaster, _), fold in zip(fits, folds, strict=True)
        if fold.test
    ]


def _fitted_on(fitted: tuple[Forecaster, Scalers], data: Data) -> bool:
    """Whether they share their subjects and the statistics of `train`, up to rounding."""
    (model, ours), theirs, subjects = fitted, data.scalers, data.info.subjects
    if model.info.subjects[: len(subjects)] != subjects or {*ours.modalities} - {
        *theirs.modalities
    }:
        return False
    pairs = [(ours.subjects[name].scale, theirs.subjects[name].scale) for name in subjects]
    pairs += [(ours.subjects[name].mean, theirs.subjects[name].mean) for name in subjects]
    pairs += [
        (ours.modalities[name].gain, theirs.modalities[name].gain) for name in ours.modalities
    ]
    alike = all(a.shape == b.shape and np.allclose(a, b, 1e-4, 1e-6, True) for a, b in pairs)
    return alike and model.info.modalities.items() <= data.info.modalities.items()


def _config(call: str, dataset: dict[str, Any], **values: Any) -> Config:
    """Keyword arguments, checked as the config's keys of those names are."""
    datasets = {"runs": {**dataset, "layout": "table", "root": "."}}
    return parse_config({"datasets": datasets, **values}, f"neuroworld.{call}")
