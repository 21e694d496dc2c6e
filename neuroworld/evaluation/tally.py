"""One forecast's scores: by run, by parcel, and in parts by subject and unit of film."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from neuroworld.artefacts.parts import Parts
from neuroworld.evaluation import metrics
from neuroworld.evaluation.targets import Targets

BUNDLES = 12  # of subjects, where each parcel has its parts by subject and by unit at once


@dataclass(frozen=True)
class Tally:
    parts: dict[str, Parts]  # by metric; none when no run can be scored
    runs: dict[int, dict[str, Any]]  # each scored run's metrics, by its place in `Targets.runs`
    pools: dict[str, dict[str, float]]  # the size of the pool, and chance, by metric


def tally(targets: Targets, forecast: np.ndarray, net: bool = False) -> Tally:
    """Score a forecast that is shaped like the BOLD, or both `net` of onsets. Runs count once."""
    samples = targets.samples
    if net:
        forecast = targets.without_onsets(forecast)
        samples = replace(samples, bold=targets.without_onsets(samples.bold))
    subjects, units = len(samples.info.subjects), targets.units.max() + 1
    sizes = {
        "parcels": (1, targets.blocks.max() + 1, samples.info.parcels),
        "subjects": (subjects, 1, samples.info.parcels),
        "cells": (min(subjects, BUNDLES), units, samples.info.parcels),
    }
    sums: dict[str, np.ndarray] = {}
    runs: dict[int, dict[str, Any]] = defaultdict(dict)

    def add(metric: str, cells: Any, terms: np.ndarray, shares: np.ndarray) -> None:
        if metric not in sums:
            sums[metric] = np.zeros((2, *sizes.get(metric, (subjects, units, 1))))
        np.add.at(sums[metric][0], cells, np.nan_to_num(terms))
        np.add.at(sums[metric][1], cells, shares[:, None] * ~np.isnan(terms))

    for run, subject, pieces, observed in _scored_runs(targets):
        rows = np.concatenate(pieces)
        blocks, first = np.unique(targets.blocks[rows], return_index=True)
        member = (blocks[:, None] == targets.blocks[rows]).astype(float)
        f, t = (
            [values[piece] * observed for piece in pieces] for values in (forecast, samples.bold)
        )
        terms, shares = metrics.by_block(f, t, member), member.mean(1)
        whole_f, whole_t = (np.concatenate(series)[:, observed] for series in (f, t))
        flat = metrics.flat_by_block(whole_f, whole_t, member)
        cells = subject, targets.units[rows[first]]
        for metric, values in {"pearson": metrics.mean_present(terms), "r": flat}.items():
            add(metric, cells, values[:, None], shares)
            runs[run][metric] = values.sum()
        add("parcels", (0, blocks), terms, shares)
        add("subjects", (subject, 0 * blocks), terms, shares)
        if net:
            add("cells", (subject % BUNDLES, cells[1]), terms, shares)
        runs[run] |= {"left_out": None, "parcels_left_out": int(np.isnan(terms[0]).sum())}

    segments, starts, pool, ahead = metrics.identify(samples, forecast, targets.steps > 0).T
    run_of = {index: run for run, indices in enumerate(targets.runs) for index in indices}
    owners = np.array([(run_of[i], samples.segments[i].subject) for i in segments], int)
    pools, trials = {}, {}
    for top, least in metrics.MIN_POOL.items():
        if (kept := pool >= least).any():
            metric, (of_run, of_subject) = f"cls_top{top}", owners[kept].T
            shares = 1 / np.bincount(of_run)[of_run]
            hits, among = shares * (ahead[kept] < top), pool[kept]
            add(metric, (of_subject, targets.units[starts[kept]]), hits[:, None], shares)
            by_run = np.bincount(of_run, hits)
            for run in set(of_run.tolist()):
                runs[run][metric] = by_run[run]
            means = np.average([among, top / among], 1, shares)
            pools[metric], trials[metric] = {"pool": means[0], "chance": means[1]}, len(hits)
    parts = {
        name: Parts(both[0], both[1], targets.inflation(name == "parcels"), trials.get(name, 0))
        for name, both in sums.items()
    }
    return Tally(parts, dict(runs), pools)


def _scored_runs(targets: Targets) -> Iterator[tuple[int, int, list[np.ndarray], np.ndarray]]:
    """Each run's place, its subject, the scored rows of its segments, and its parcels."""
    for run, indices in enumerate(targets.runs):
        scored = [index for index in indices if len(targets.rows[index])]
        observed = np.asarray(targets.samples.observed[scored].all(0))
        if scored and observed.any():
            subject = targets.samples.segments[scored[0]].subject
            yield run, subject, [targets.rows[index] for index in scored], observed


def tables_of(targets: Targets, found: Tally) -> dict[str, pd.DataFrame]:
    """The tables `summary` and, if any run was scored, `runs` and `parcels`."""
    if not found.parts:
        unscored = {"value": np.nan, "runs": 0, "runs_left_out": len(targets.runs)}
        return {"summary": pd.DataFrame({"metric": ["pearson", "r"], **unscored})}
    runs = pd.DataFrame(
        _describe(targets, indices) | found.runs.get(run, {})
        for run, indices in enumerate(targets.runs)
    )
    summary = [
        {"metric": name, "value": parts.mean().item(), "runs": runs[name].count()}
        | {"runs_left_out": runs[name].isna().sum(), "resampled": targets.description}
        | found.pools.get(name, {})
        for name, parts in found.parts.items()
        if name in runs
    ]
    parcels = pd.DataFrame({"pearson": found.parts["parcels"].mean()}).reset_index(names="parcel")
    return {"summary": pd.DataFrame(summary), "runs": runs, "parcels": parcels}


def _describe(targets: Targets, indices: list[int]) -> dict[str, Any]:
    """A run's row, with the reason that would explain its having no score."""
    samples = targets.samples
    segments = [samples.segments[index] for index in indices]
    censored = any(
        not samples.valid[s.rows].all() and s.volumes > targets.horizon for s in segments
    )
    return {
        "subject": samples.info.subjects[segments[0].subject],
        "run": segments[0].run,
        "stimulus": segments[0].stimulus,
        "group": segments[0].group,
        "volumes": sum(np.count_nonzero(targets.steps[s.rows]) for s in segments),
        "left_out": "too few usable volumes" if censored else "too short for the horizon",
    }
