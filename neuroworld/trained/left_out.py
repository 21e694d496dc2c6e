"""The leave-subjects-out experiment: a new person's score against minutes of their data."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from neuroworld.artefacts.samples import Samples, read_samples, write_samples
from neuroworld.artefacts.scalers import Scalers, average_scaler, read_scalers
from neuroworld.artefacts.series import Series, read_series
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.evaluation import protocol
from neuroworld.evaluation.intervals import resample
from neuroworld.evaluation.score import score_forecast
from neuroworld.fmri.settings import Cleaning
from neuroworld.hardware import choose_device
from neuroworld.models.base import Forecaster, load
from neuroworld.samples.assemble import (
    Cleaned,
    Piece,
    Streams,
    clean_subject,
    cut,
    stack,
    stored_sources,
)
from neuroworld.samples.settings import Assembly
from neuroworld.settings import Job
from neuroworld.trained.adapt import first_minutes, fit_new_scaler
from neuroworld.trained.people import (
    fit_last_subject,
    require_world_model,
    with_subject,
    without_subjects,
)


def score_runs(model: Forecaster, test: Samples, horizon: int, prefix_tr: int) -> float:
    """`pearson`, by the protocol of scores.tsv; NaN when no run is long enough."""
    requests = protocol.rollouts(test, horizon, prefix_tr)
    forecast, steps = protocol.forecast(model, test, requests), protocol.steps_ahead(test, requests)
    tables = score_forecast(test, forecast, steps, resample(test))
    return float(tables["summary"].set_index("metric").at["pearson", "value"])


def adaptations(
    model: Forecaster,
    pieces: Sequence[Piece],
    series: Mapping[str, Series],
    streams: Streams,
    scalers: Scalers,
    cleaning: Cleaning,
    amounts: Sequence[float],
) -> Iterator[tuple[float, Forecaster, Samples]]:
    """For each of the amounts in minutes that one person has: their model and their `test`.

    Their scaler sees those minutes alone; with none it is the mean of the others' scalers.
    """
    subject, tr_s = pieces[0].viewing.subject, model.info.tr_s
    training, test = (
        [p for p in pieces if p.span.partition == partition] for partition in ("train", "test")
    )
    available_s = tr_s * sum(len(piece.volumes) for piece in training)
    others = average_scaler(scalers.subjects[name] for name in model.info.subjects)
    for minutes in (amount for amount in amounts if test and 60 * amount <= available_s):
        own = first_minutes(training, minutes, tr_s)
        grown = with_subject(require_world_model(model), subject)
        cleaned: dict[Piece, Cleaned] = {}
        scaler = fit_new_scaler(own, series, cleaning, others) if own else others
        # Unused film lies on no side, so the drift filter passes through it as in training.
        clean_subject([*own, *test], series, cleaning, cleaned, scaler)
        if own:
            fit_last_subject(grown, stack(grown.info, own, cleaned, streams, scalers.modalities))
        yield minutes, grown, stack(grown.info, test, cleaned, streams, scalers.modalities)


def write_without(
    left_out: list[str], inputs: dict[str, Path], outputs: dict[str, Path], job: Job
) -> None:
    """Write `train` and `val` without one fold of subjects."""
    for partition, path in outputs.items():
        write_samples(
            path, without_subjects(read_samples(inputs[partition]), left_out), job.provenance
        )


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
    """Adapt a model to each subject that it was not trained on, and score them on `test`."""
    model, scalers = (
        load(inputs["weights"], choose_device(job.compute)),
        read_scalers(inputs["scalers"]),
    )
    files, streams = stored_sources(plan, inputs["series"], inputs["features"])
    pieces, rows = cut(plan, files, streams), []
    trained = read_tsv(inputs["trained"]).query("condition == 'rollout' and horizon == @horizon")
    for subject in sorted(set(left_out) & set(trained["subject"])):
        own = [piece for piece in pieces if piece.viewing.subject == subject]
        series = {run: read_series(files[subject, run]) for run in {p.viewing.run for p in own}}
        reference = trained["pearson"][trained["subject"] == subject].mean()
        rows += [
            (subject, amount, score_runs(adapted, test, horizon, prefix_tr), reference)
            for amount, adapted, test in adaptations(
                model, own, series, streams, scalers, plan.cleaning, minutes
            )
        ]
    table = pd.DataFrame(rows, columns=["subject", "minutes", "pearson", "trained_pearson"])
    labels = {"model": model.name, "split": plan.split, "horizon": horizon, "data": data}
    write_tsv(scores, table.assign(**labels, inputs=scalers.inputs))


def join_folds(folds: list[Path], table: Path) -> None:
    write_tsv(table, pd.concat(map(read_tsv, folds)).sort_values(["model", "minutes", "subject"]))
