"""Add a person to a frozen world model, and measure what minutes of their data gain."""

import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from tqdm import tqdm

from neuroworld.artefacts.samples import Samples, read_samples
from neuroworld.artefacts.scalers import read_scalers
from neuroworld.artefacts.series import Series
from neuroworld.artefacts.store import digest
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.config import parse_config, read_config
from neuroworld.datasets.examine import Examination
from neuroworld.datasets.layouts import read_tables, recognise
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import Tables
from neuroworld.errors import InputError, raise_faults
from neuroworld.evaluation.score import roll_out
from neuroworld.evaluation.tally import tally
from neuroworld.fmri.parcels import read_labels
from neuroworld.hardware import choose_device
from neuroworld.models.base import load
from neuroworld.samples.align import place, volumes_in
from neuroworld.samples.assemble import cut, stored_sources
from neuroworld.samples.prepare import MIN_VOLUMES, Piece, Preparation, as_applied
from neuroworld.samples.settings import Assembly
from neuroworld.samples.split import held_out
from neuroworld.samples.streams import Stream, stimulus_length_s
from neuroworld.settings import Job
from neuroworld.stimuli.settings import Extraction
from neuroworld.trained.bundle import Bundle, File
from neuroworld.trained.movie import featurise
from neuroworld.trained.recording import MIN_USABLE, Run, series_of, tables_of

log = logging.getLogger("neuroworld")

Model = TypeVar("Model", bound=Bundle)


def adapt(
    model: Model,
    study: File | Iterable[Run],
    subject: str,
    out: File | None = None,
    *,
    minutes: float | None = None,
    without: Collection[str] = (),
    whisper: str | None = None,
    **settings: Any,
) -> Model:
    """A model with one more person, fitted on their first `minutes`, and saved in `out`.

    `study` is a folder in any layout, a config, or runs at the model's TR and feature rate.
    `settings` are those of a data set, such as `space`. Held-out stimuli are left alone.
    """
    model.forecaster.with_subject(subject)  # most models cannot, and should say so at once
    if subject in model.info.subjects:
        raise InputError(f"There is already a subject '{subject}' in {model}. Use another name.")
    if out and Path(out).exists() and (Path(out).is_file() or any(Path(out).iterdir())):
        raise InputError(f"{out} already exists. Name a new folder for the adapted model.")
    if minutes is not None and not 0 < minutes < np.inf:
        raise InputError(f"`minutes` is {minutes:g}. Give more than 0, or none to use all.")
    tables, dataset = _read_study(model, study, settings | {"subjects": [subject]})
    used = [name for name in tables.modalities if name in {*model.info.modalities} - {*without}]
    raise_faults(Examination(replace(tables, modalities=tuple(used)), dataset).faults)
    partitions = {name: stimulus.split or "train" for name, stimulus in tables.stimuli.items()}
    if holdout := tables.holdouts.get((dataset.splits or [""])[0]):
        partitions = held_out(tables.stimuli, holdout)
    order = read_labels(tables.parcels).index if tables.parcels else ()

    tr_s, pieces = model.info.tr_s, list[Piece]()
    scans: dict[tuple[str, str], Series] = {}
    streams: dict[str, dict[str, Stream]] = defaultdict(dict)
    viewings = [v for v in tables.viewings if partitions.get(v.stimulus) == "train"]
    for viewing in tqdm(viewings, "Reading", unit="run", delay=2):
        name, run = viewing.stimulus, (subject, viewing.run)
        if minutes is not None and tr_s * sum(len(p.volumes) for p in pieces) >= 60 * minutes:
            break
        scans[run] = scans.get(run) or series_of(model, viewing, tables.held, order)
        if model.info.modalities:
            movie = featurise(model, tables.stimuli[name], tables.held, without, whisper)
            for modality, stream in movie.streams.items():
                streams[modality] |= {name: stream} if stream else {}
        placement = place(viewing, len(scans[run].keep), stimulus_length_s(name, streams))
        pieces.append(Piece(*run, name, placement, range(placement.count), "train"))
    pieces, usable = first_minutes(pieces, minutes), 0
    if pieces:
        preparation, samples = model.preparation.with_subject(subject, pieces, scans, streams)
        usable = int((samples["train"].valid & samples["train"].bold.any(axis=1)).sum())
    if usable < MIN_USABLE:
        raise InputError(
            f"The study has {usable} usable volumes of '{subject}' outside `val` and `test`, and "
            f"adapting needs {MIN_USABLE} that vary. Add runs, or forecast for the average person."
        )
    forecaster = model.forecaster.with_subject(subject, samples["train"])
    log.info("Adapted %s on %.1f minutes.", subject, usable * tr_s / 60)
    adapted = [*model.description.adapted, subject]
    description = replace(model.description, subjects=[*forecaster.info.subjects], adapted=adapted)
    scalers = preparation.scalers
    grown = replace(model, description=description, forecaster=forecaster, scalers=scalers)
    if out is None:
        return replace(grown, folder=None)
    grown.save(out)
    return model.load(Path(out), model.compute, model.cache)


def _read_study(
    model: Bundle, study: File | Iterable[Run], changes: dict[str, Any]
) -> tuple[Tables, Dataset]:
    """One subject's tables, read with the model's atlas and cleaning."""
    parcellation = model.description.parcellation
    if files := [str(file) for key, file in model.atlas_files.items() if key.startswith("own/")]:
        parcellation = parcellation | {"atlas": files if len(files) > 1 else files[0]}
    changes = {"parcellation": parcellation, "cleaning": model.description.cleaning} | changes
    if not isinstance(study, str | os.PathLike):
        values: dict[str, Any] = {"layout": "table", "root": "."}
    elif (root := Path(study).expanduser()).is_file():
        datasets = parse_config(read_config(root), str(root)).datasets
        if len(datasets) > 1:
            raise InputError(f"{root} has {len(datasets)} data sets. Give a config with only one.")
        values = next(iter(datasets.values())).model_dump(exclude_unset=True)
    else:
        values = {"layout": recognise(root), "root": root}
    dataset = parse_config({"datasets": {"study": values | changes}}, "adapt").datasets["study"]
    if not isinstance(study, str | os.PathLike):
        rates = (recipe.get("ready_made_hz") for recipe in model.description.modalities.values())
        return tables_of(study, model.info.tr_s, next(filter(None, rates), 1.0), dataset), dataset
    folder = model.cache / "studies" / digest([dataset.root_folder, dataset.simulation])
    extra = Extraction(**model.description.features).extra_inputs
    tables = read_tables(dataset.model_copy(update={"splits": None}), folder, True, extra)
    if tables.generator:
        module, name = tables.generator.split(":")
        generate = getattr(import_module(f"neuroworld.{module}"), name)
        generate(dataset, folder / "source/prepared.json", Job())
    return tables, dataset


def first_minutes(pieces: Sequence[Piece], minutes: float | None) -> list[Piece]:
    """The pieces, in order, cut off once they hold that much."""
    if minutes is None or not pieces:
        return list(pieces)
    kept, left = [], volumes_in(60 * minutes, pieces[0].placement.tr_s)
    for piece in pieces:
        if len(volumes := piece.volumes[:left]) >= MIN_VOLUMES:
            kept.append(replace(piece, volumes=volumes))
            left -= len(volumes)
    return kept


def write_scores(
    plan: Assembly,
    left_out: list[str],
    minutes: list[float],
    horizon: int,
    prefix_tr: int,
    data: str,
    inputs: dict[str, Any],
    scores: Path,
    job: Job,
) -> None:
    """Adapt a model to each subject that it was not trained on, and score them on `test`.

    A subject's scaler, too, sees only each amount of `minutes`.
    """
    model = load(inputs["weights"], choose_device(job.compute))
    scalers = read_scalers(inputs["scalers"])
    preparation = Preparation(model.info, as_applied(plan.cleaning, scalers), scalers)
    scans, streams = stored_sources(plan, inputs["series"], inputs["features"])
    pieces, rows, masked = cut(plan, scans, streams), [], read_samples(inputs["test"])
    trained = read_tsv(inputs["trained"]).query("condition == 'rollout' and horizon == @horizon")
    for subject in sorted(set(left_out) & set(trained["subject"])):
        training, testing = (
            [piece for piece in pieces if (piece.subject, piece.partition) == (subject, partition)]
            for partition in ("train", "test")
        )
        available_s = model.info.tr_s * sum(len(piece.volumes) for piece in training)
        reference = trained["pearson"][trained["subject"] == subject].mean()
        for amount in (amount for amount in minutes if 60 * amount <= available_s):
            # Unused film is in no partition, so the drift filter passes through it as in training.
            used = [*first_minutes(training, amount), *testing]
            _, samples = preparation.with_subject(subject, used, scans, streams)
            adapted = model.with_subject(subject, samples.get("train"))
            test = _masked_as(samples["test"], masked, subject)
            targets, _, forecast = roll_out([adapted], [test], horizon, prefix_tr)
            parts = tally(targets, forecast).parts
            pearson = parts["pearson"].mean().item() if parts else np.nan
            rows.append((subject, amount, pearson, reference))
    table = pd.DataFrame(rows, columns=["subject", "minutes", "pearson", "trained_pearson"])
    labels = {"model": model.name, "split": plan.split, "horizon": horizon, "data": data}
    write_tsv(scores, table.assign(**labels, inputs=scalers.inputs))


def _masked_as(test: Samples, masked: Samples, subject: str) -> Samples:
    """One subject's `test`, less the repeats that the whole study's `test` leaves out."""
    own = (s for s in masked.segments if masked.info.subjects[s.subject] == subject)
    kept = {(s.run, s.first_volume): masked.valid[s.rows] for s in own}
    valid = test.valid & np.concatenate([kept[s.run, s.first_volume] for s in test.segments])
    return replace(test, bold=test.bold * valid[:, None], valid=valid)
