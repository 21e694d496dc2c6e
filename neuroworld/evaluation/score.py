"""Score a model in every condition and at every horizon, into tidy tables."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neuroworld.artefacts.samples import Samples, Segment, read_samples
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.errors import InputError
from neuroworld.evaluation import metrics, protocol
from neuroworld.evaluation.audit import audit_model
from neuroworld.evaluation.intervals import Resampling, resample
from neuroworld.evaluation.metrics import MIN_POOL, hits, identify
from neuroworld.evaluation.protocol import mismatched_bins
from neuroworld.hardware import choose_device
from neuroworld.models.base import Forecaster, load
from neuroworld.settings import Job

log = logging.getLogger("neuroworld")

MIN_SCORED = 3  # two points always correlate perfectly
LOG_COLUMNS = ["stage", "epoch", "train_loss", "val_loss", "effective_rank", "kept"]
Tables = dict[str, pd.DataFrame]


def score_model(
    model: Forecaster, test: Samples, val: Samples, horizons: Sequence[int], prefix_tr: int
) -> Tables:
    """The tables `summary`, `draws`, `runs`, `parcels` and `steps`.

    `parcels` also has rollouts on `val`, for choices that are made parcel by parcel.
    """
    resampling, parts = resample(test), defaultdict(list)
    for condition, horizon, forecast, steps in _conditions(model, test, horizons, prefix_tr):
        if not np.isfinite(forecast).all():
            raise InputError(
                f"{model.name} gave a forecast that is not finite ({condition}, {horizon} steps). "
                "Lower its learning rate and train it again."
            )
        tables = score_forecast(test, forecast, steps, resampling)
        if "runs" not in tables and horizon == horizons[0]:
            longest = max(segment.volumes for segment in test.segments)
            raise InputError(
                f"No test run can be scored at {horizon} steps: the longest has {longest} volumes, "
                f"and needs {horizon + 1}, with {MIN_SCORED} or more valid targets. Put a shorter "
                "horizon first in `horizons`."
            )
        for name, table in tables.items():
            parts[name].append(table.assign(condition=condition, horizon=horizon))
    for horizon in horizons:
        requests = protocol.rollouts(val, horizon, prefix_tr)
        forecast = protocol.forecast(model, val, requests)
        runs = _scored_runs(val, protocol.steps_ahead(val, requests))
        if by_run := [metrics.correlation(_sums(val, forecast, i, rows)) for i, rows in runs]:
            table = _by_parcel(by_run, "val").assign(condition="rollout", horizon=horizon)
            parts["parcels"].append(table)
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}


def _conditions(
    model: Forecaster, test: Samples, horizons: Sequence[int], prefix_tr: int
) -> Iterator[tuple[str, int, np.ndarray, np.ndarray]]:
    """Each condition's forecast, with the steps ahead that mark their common target volumes."""
    oracle = protocol.forecast(model, test, protocol.one_steps(test, model.context_tr))
    unseen = replace(test, bold=np.zeros_like(test.bold))  # zero is each subject's training mean
    seedless = protocol.forecast(model, unseen, protocol.whole_runs(test))
    mismatched = mismatched_bins(test)
    if mismatched is None:
        log.warning("Mismatch is left out: the test film is too short to be 60 s from itself.")
    for horizon in horizons:
        requests = protocol.rollouts(test, horizon, prefix_tr)
        steps = protocol.steps_ahead(test, requests)
        yield "rollout", horizon, protocol.forecast(model, test, requests), steps
        if mismatched:
            yield "mismatch", horizon, protocol.forecast(model, test, requests, mismatched), steps
        yield "oracle", horizon, oracle, steps
        yield "seedless", horizon, seedless, steps


def _scored_runs(samples: Samples, steps: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    for index, segment in enumerate(samples.segments):
        rows = segment.row + np.flatnonzero(steps[segment.rows])
        if len(rows) >= MIN_SCORED and samples.observed[index].any():
            yield index, rows


def _sums(samples: Samples, forecast: np.ndarray, index: int, rows: np.ndarray) -> np.ndarray:
    return metrics.sums(forecast[rows], samples.bold[rows]) * samples.observed[index]


def _by_parcel(by_run: list[np.ndarray], partition: str) -> pd.DataFrame:
    values = metrics.mean_present(np.array(by_run), axis=0)
    return pd.DataFrame({"side": partition, "parcel": np.arange(len(values)), "pearson": values})


def score_forecast(
    samples: Samples, forecast: np.ndarray, steps: np.ndarray, resampling: Resampling
) -> Tables:
    """Score the volumes whose `steps` ahead is not 0. Every run counts once."""
    drawn: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
    by_parcel, runs = [], [_describe(samples, segment, steps) for segment in samples.segments]
    for index, rows in _scored_runs(samples, steps):
        counts, parts = resampling.within_run(rows)
        by_unit = np.array([_sums(samples, forecast, index, rows[part]) for part in parts])
        # A short run's few blocks combine in few ways, so each way is scored once.
        distinct, draw = np.unique(counts, axis=0, return_inverse=True)
        totals = np.tensordot(distinct, by_unit, 1)
        drawn["pearson"][index] = metrics.pearson(totals)[draw]
        drawn["r"][index] = metrics.flat_r(totals)[draw]
        by_parcel.append(metrics.correlation(by_unit.sum(0)))
        runs[index] |= {"left_out": None, "parcels_left_out": int(np.isnan(by_parcel[-1]).sum())}
    if not by_parcel:
        unscored = {"value": np.nan, "runs": 0, "runs_left_out": len(samples.segments)}
        return {"summary": pd.DataFrame({"metric": ["pearson", "r"], **unscored})}

    stretches, pools = identify(samples, forecast, steps > 0), {}
    for top in MIN_POOL:
        table = hits(stretches, top)
        pools[f"cls_top{top}"] = table.groupby("segment")[["pool", "chance"]].mean().mean()
        for index, of_run in table.groupby("segment"):
            counts, parts = resampling.within_run(of_run["row"].to_numpy())
            found = counts @ [of_run["hit"].to_numpy()[part].sum() for part in parts]
            tried = counts @ [len(part) for part in parts]
            drawn[f"cls_top{top}"][index] = found / np.where(tried > 0, tried, np.nan)

    draws = pd.DataFrame(
        {name: resampling.mean_over_runs(by_run) for name, by_run in drawn.items()}
    )
    summary = [
        {"metric": name, "value": draws[name][0], "runs": len(by_run), **pools.get(name, {})}
        | {
            "runs_left_out": len(samples.segments) - len(by_run),
            "resampled": resampling.description,
        }
        for name, by_run in drawn.items()
    ]
    for name, by_run in drawn.items():
        for index, values in by_run.items():
            runs[index][name] = values[0]
    return {
        "summary": pd.DataFrame(summary),
        "draws": draws.reset_index(names="draw"),
        "runs": pd.DataFrame(runs),
        "parcels": _by_parcel(by_parcel, "test"),
        "steps": _by_step(samples, forecast, steps),
    }


def _describe(samples: Samples, segment: Segment, steps: np.ndarray) -> dict[str, Any]:
    """A run's row, with the reason that would explain its having no score."""
    censored = not samples.valid[segment.rows].all() and segment.volumes > steps.max()
    return {
        "subject": samples.info.subjects[segment.subject],
        "run": segment.run,
        "stimulus": segment.stimulus,
        "group": segment.group,
        "volumes": np.count_nonzero(steps[segment.rows]),
        "left_out": "too few usable volumes" if censored else "too short for the horizon",
    }


def _by_step(samples: Samples, forecast: np.ndarray, steps: np.ndarray) -> pd.DataFrame:
    """A run has few rollouts, so each step's correlation pools those of all runs."""
    observed = np.repeat(samples.observed, [segment.volumes for segment in samples.segments], 0)
    found = []
    for step in np.unique(steps[steps > 0]):
        rows = np.flatnonzero(steps == step)
        totals = metrics.sums(forecast[rows] * observed[rows], samples.bold[rows])
        totals[0] = observed[rows].sum(0)
        found.append((step, float(metrics.pearson(totals * (totals[0] >= MIN_SCORED)))))
    return pd.DataFrame(found, columns=["step", "pearson"])


def write_scores(
    weights: Path,
    test: Path,
    val: Path,
    horizons: list[int],
    prefix_tr: int,
    outputs: dict[str, Path],
    job: Job,
) -> None:
    model = load(weights, choose_device(job.compute))
    scored, validation = (
        read_samples(p).with_modalities(model.info.modalities) for p in (test, val)
    )
    tables = score_model(model, scored, validation, horizons, prefix_tr)
    tables["audit"] = audit_model(model, scored, horizons[0], prefix_tr)
    tables["training"] = pd.DataFrame(model.log, columns=LOG_COLUMNS)
    for name, table in tables.items():
        write_tsv(outputs[name], table)
