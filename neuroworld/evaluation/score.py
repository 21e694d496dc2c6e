"""Score a model in every condition and at every horizon, pooling the folds of a split."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from neuroworld.artefacts.parts import Parts, Scored, write_parts
from neuroworld.artefacts.samples import Samples, Segment, read_samples
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.errors import InputError
from neuroworld.evaluation import metrics, protocol
from neuroworld.evaluation.audit import audit_model
from neuroworld.evaluation.ceilings import ceiling, reliability
from neuroworld.evaluation.tally import tables_of, tally
from neuroworld.evaluation.targets import MIN_SCORED, Targets, pooled, viewings
from neuroworld.hardware import choose_device
from neuroworld.models.base import Forecaster, load
from neuroworld.settings import Job

log = logging.getLogger("neuroworld")

LOG_COLUMNS = ["stage", "epoch", "train_loss", "val_loss", "effective_rank", "kept", "detail"]
Tables = dict[str, pd.DataFrame]


class Fold(NamedTuple):
    """A fit and the data that it never trained on. Every split but `cv` has one."""

    model: Forecaster
    val: Samples
    test: Samples


class Rollouts(NamedTuple):
    targets: Targets
    requests: list[list[protocol.Request]]  # by fold
    forecast: np.ndarray


def roll_out(
    models: Sequence[Forecaster], folds: Sequence[Samples], horizon: int, prefix_tr: int
) -> Rollouts:
    """Each model's rollouts through its own fold, end to end."""
    requests = [protocol.rollouts(samples, horizon, prefix_tr) for samples in folds]
    steps = np.concatenate(list(map(protocol.steps_ahead, folds, requests)))
    forecast = np.concatenate(list(map(protocol.forecast, models, folds, requests)))
    return Rollouts(Targets(pooled(folds), steps, horizon, len(folds) > 1), requests, forecast)


def score_model(
    folds: Sequence[Fold], horizons: Sequence[int], prefix_tr: int
) -> tuple[Tables, dict[Scored, Parts]]:
    """The tables `summary`, `runs`, `parcels`, `steps`, `audit` and `training`, and the parts.

    `parcels` also has rollouts on `val`, for choices that are made parcel by parcel. `training` is
    that of the first fold.
    """
    models, vals, tests = zip(*folds, strict=True)
    tables, parts = defaultdict(list), {}
    for condition, targets, forecast in _conditions(models, tests, horizons, prefix_tr):
        horizon = targets.horizon
        _require_scores(models[0].name, condition, targets, forecast, horizon == horizons[0])
        found = tally(targets, forecast)
        scored = tables_of(targets, found)
        if found.parts:
            scored["steps"] = _by_step(targets, forecast)
            scored["parcels"].insert(0, "side", "test")
            scored["summary"] = _with_ceiling(scored["summary"], targets, found.parts["parcels"])
        if found.parts and condition == "rollout":
            # Choices need `val` scores even where its stretches are shorter than the horizon.
            steps = min(horizon, max(s.volumes for val in vals for s in val.segments) - 1)
            on_val = roll_out([model.without_val() for model in models], vals, steps, prefix_tr)
            if of_val := tally(on_val.targets, on_val.forecast).parts.get("parcels"):
                rows = scored["parcels"].assign(side="val", pearson=of_val.mean())
                scored["parcels"] = pd.concat([scored["parcels"], rows])
            if of_val and steps == horizon:
                alone = tally(targets, _from_origin(targets, on_val.targets))
                reference = {metric: alone.parts[metric].mean().item() for metric in alone.pools}
                scored["summary"]["origin_only"] = scored["summary"]["metric"].map(reference)
        for name, table in scored.items():
            tables[name].append(table.assign(condition=condition, horizon=horizon))
        contrasted = condition in ("rollout", "mismatch")
        net = tally(targets, forecast, net=True).parts if contrasted else {}
        for is_net, by_metric in {False: found.parts, True: net}.items():
            for metric, part in by_metric.items():
                if metric not in ("parcels", "subjects", "cells") or (
                    contrasted and horizon == horizons[0]
                ):
                    parts[Scored(condition, horizon, metric, is_net)] = part
    audited = (fold for fold in folds if protocol.rollouts(fold.test, horizons[0], prefix_tr))
    tables["audit"] = [audit_model(f.model, f.test, horizons[0], prefix_tr) for f in audited]
    tables["training"] = [pd.DataFrame(models[0].log, columns=LOG_COLUMNS)]
    return {name: pd.concat(each, ignore_index=True) for name, each in tables.items()}, parts


def _conditions(
    models: Sequence[Forecaster], tests: Sequence[Samples], horizons: Sequence[int], prefix_tr: int
) -> Iterator[tuple[str, Targets, np.ndarray]]:
    """Each condition's forecast, with their common target volumes."""

    def forecast(*by_fold: Sequence) -> np.ndarray:
        return np.concatenate(list(map(protocol.forecast, models, *by_fold)))

    oracle = forecast(tests, [protocol.one_steps(test, models[0].context_tr) for test in tests])
    unseen = [replace(t, bold=np.zeros_like(t.bold)) for t in tests]  # each subject's training mean
    seedless = forecast(unseen, list(map(protocol.whole_runs, tests)))
    donors = list(map(protocol.mismatched_bins, tests, _lenders(tests)))
    if None in donors:
        log.warning("Mismatch is left out: the test film is too short to be 60 s from itself.")
    for horizon in horizons:
        targets, requests, rollout = roll_out(models, tests, horizon, prefix_tr)
        yield "rollout", targets, rollout
        if None not in donors:
            yield "mismatch", targets, forecast(tests, requests, donors)
        yield "oracle", targets, oracle
        yield "seedless", targets, seedless


def _lenders(tests: Sequence[Samples]) -> list[list[Segment]]:
    """A fold's block is short, so it borrows from its whole viewing, which its file holds."""
    if len(tests) == 1:
        return [[]]
    joined = pooled(tests)
    whole = list(joined.segments)
    for indices in viewings(joined):
        first, last = whole[indices[0]], whole[indices[-1]]
        volumes = last.first_volume + last.volumes - first.first_volume
        for index in indices:
            own = joined.segments[index]
            bin_row = own.bin_row - (own.first_volume - first.first_volume)
            whole[index] = replace(first, group=own.group, volumes=volumes, bin_row=bin_row)
    in_order = iter(whole)
    return [[next(in_order) for _ in test.segments] for test in tests]


def _require_scores(
    name: str, condition: str, targets: Targets, forecast: np.ndarray, needed: bool
) -> None:
    if not np.isfinite(forecast).all():
        raise InputError(
            f"{name} gave a forecast that is not finite ({condition}, {targets.horizon} steps). "
            "Lower its learning rate and train it again."
        )
    if needed and not targets.samples.observed[[len(rows) > 0 for rows in targets.rows]].any():
        longest = max(segment.volumes for segment in targets.samples.segments)
        raise InputError(
            f"No test run can be scored at {targets.horizon} steps: the longest has {longest} "
            f"volumes, and needs {targets.horizon + 1}, with {MIN_SCORED} or more valid targets. "
            "Put a shorter horizon first in `horizons`."
        )


def _from_origin(test: Targets, val: Targets) -> np.ndarray:
    """The origin, times one slope for each step ahead that is fitted on `val`.

    A stretch resembles its origin, or the opposite after a high-pass filter, so this identifies
    stretches far above chance with no model and no stimulus.
    """
    origins, targets = (val.samples.bold[np.arange(len(val.steps)) - val.steps], val.samples.bold)
    products = np.bincount(val.steps, np.einsum("tp,tp->t", origins, targets), test.horizon + 1)
    squares = np.bincount(val.steps, np.einsum("tp,tp->t", origins, origins), test.horizon + 1)
    slopes = (products / np.maximum(squares, metrics.FLAT)).astype(np.float32)
    return slopes[test.steps, None] * test.samples.bold[np.arange(len(test.steps)) - test.steps]


def _with_ceiling(summary: pd.DataFrame, targets: Targets, parcels: Parts) -> pd.DataFrame:
    """`pearson` as a share of the ceiling, where a subject saw held-out film more than once."""
    limits = ceiling(reliability([targets.samples], same_subject=True))
    scores = parcels.mean()
    if (both := np.isfinite(limits * scores)).any() and (limit := limits[both].mean()) > 0:
        row = summary["metric"] == "pearson"
        summary.loc[row, ["ceiling", "share_of_ceiling"]] = limit, scores[both].mean() / limit
    return summary


def _by_step(targets: Targets, forecast: np.ndarray) -> pd.DataFrame:
    """A run has few rollouts, so each step's correlation pools those of all runs."""
    samples, steps = targets.samples, targets.steps
    observed = np.repeat(samples.observed, [segment.volumes for segment in samples.segments], 0)
    found = []
    for step in np.unique(steps[steps > 0]):
        rows = np.flatnonzero(steps == step)
        totals = metrics.sums(forecast[rows] * observed[rows], samples.bold[rows])
        totals[0] = observed[rows].sum(0)
        found.append((step, float(metrics.pearson(totals * (totals[0] >= MIN_SCORED)))))
    return pd.DataFrame(found, columns=["step", "pearson"])


def write_scores(
    weights: list[Path],
    test: list[Path],
    val: list[Path],
    horizons: list[int],
    prefix_tr: int,
    outputs: dict[str, Path],
    job: Job,
) -> None:
    """`weights`, `test` and `val` have a file for each fold."""
    folds = []
    for fitted, *held_out in zip(weights, val, test, strict=True):
        model = load(fitted, choose_device(job.compute))
        sides = (read_samples(path).with_modalities(model.info.modalities) for path in held_out)
        folds.append(Fold(model, *sides))
    tables, parts = score_model(folds, horizons, prefix_tr)
    for name, table in tables.items():
        write_tsv(outputs[name], table)
    write_parts(outputs["parts"], parts, job.provenance)
