"""What to look at before trusting a score: censoring, coverage, timing and noise ceilings."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from neuroworld.artefacts.rows import PARTITIONS, Partition
from neuroworld.artefacts.samples import Samples, read_samples
from neuroworld.artefacts.series import (
    read_series,
    series_files,
)
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.evaluation import metrics
from neuroworld.linear.lags import leading_axes
from neuroworld.linear.ridge import Moments, best_penalty, half_decades
from neuroworld.samples.align import volumes_in
from neuroworld.training.corpus import Corpus

DELAYS_S = (-4.0, 14.0)  # a peak at or before zero means that stimulus and BOLD are misaligned
LAG_INPUTS, LAG_VOLUMES, LAG_PARCEL_SHARE = 96, 20_000, 0.05


def run_quality(
    partitions: Mapping[Partition, Samples], coverage: Mapping[tuple[str, str], float]
) -> pd.DataFrame:
    """A row per run and side; `coverage` is each (subject, run)'s mean over parcels."""
    rows = []
    for partition, samples in partitions.items():
        for segment, observed in zip(samples.segments, samples.observed, strict=True):
            subject = samples.info.subjects[segment.subject]
            bold, valid = samples.bold[segment.rows], samples.valid[segment.rows]
            steps = valid[:-1] & valid[1:]
            bins = samples.stimulus[segment.bin_row :][: segment.volumes]
            absent = [
                m for m, columns in samples.info.columns.items() if not bins[:, columns].any()
            ]
            rows.append(
                {
                    "subject": subject,
                    "run": segment.run,
                    "stimulus": segment.stimulus,
                    "group": segment.group,
                    "side": partition,
                    "first_volume": segment.first_volume,
                    "volumes": segment.volumes,
                    "film_start_s": segment.film_start_s,
                    "censored_share": 1 - valid.mean(),
                    "parcels_missing": int((~observed).sum()),
                    "mean_coverage": coverage[subject, segment.run],
                    "autocorrelation": float(
                        metrics.pearson(metrics.sums(bold[:-1][steps], bold[1:][steps]))
                    ),
                    "missing_modalities": "+".join(absent),
                }
            )
    return pd.DataFrame(rows)


def score_by_delay(train: Samples, val: Samples) -> pd.DataFrame:
    """For each modality and delay, the `val` score of a ridge from that one bin to BOLD.

    It is scored in the parcels that the modality explains best on `train`, at any delay: over the
    whole cortex, noise would drown a modality that drives few of them.
    """
    tr_s, rows = train.info.tr_s, []
    delays = range(volumes_in(DELAYS_S[0], tr_s), volumes_in(DELAYS_S[1], tr_s) + 1)
    for modality in train.info.modalities:
        fitting, judging = (
            Corpus(partition.with_modalities([modality])) for partition in (train, val)
        )
        axes = leading_axes(fitting, LAG_INPUTS)
        fits = [Moments.of([_at_delay(fitting, axes, delay)]) for delay in delays]
        explained = torch.stack([(fit.xy * fit.solve(0.1 * fit.count)).sum(0) for fit in fits])
        parcels = explained.amax(0).topk(math.ceil(LAG_PARCEL_SHARE * train.info.parcels)).indices
        for delay, fit in zip(delays, fits, strict=True):
            bins, bold, weight = _at_delay(judging, axes, delay)
            leading = Moments(fit.xx, fit.xy[:, parcels], fit.count)
            pearson = _ridge_score(leading, (bins, bold[:, parcels], weight))
            rows.append((modality, delay, delay * tr_s, pearson))
    return pd.DataFrame(rows, columns=["modality", "delay_tr", "delay_s", "pearson"])


Regression = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


def _at_delay(corpus: Corpus, axes: torch.Tensor, delay_tr: int) -> Regression:
    rows = corpus.rows[corpus.valid][:: 1 + len(corpus.rows) // LAG_VOLUMES]
    bins = corpus.bins(rows, torch.tensor([-delay_tr]))[:, 0]
    return corpus.stimulus[bins].float() @ axes, corpus.bold[rows], torch.ones(len(rows))


def _ridge_score(fitting: Moments, val: Regression) -> float:
    judging = Moments.of([val])
    penalties = [size * fitting.count for size in half_decades(-3, 3)]
    weights = fitting.solve(best_penalty(penalties, lambda p: judging.error(fitting.solve(p))))
    return float(metrics.pearson(metrics.sums((val[0] @ weights).numpy(), val[1].numpy())))


def describe(partitions: Mapping[Partition, Samples]) -> pd.DataFrame:
    """The data set's row of Table 1."""
    info = partitions["train"].info
    hours = {
        partition: len(samples.bold) * info.tr_s / 3600 for partition, samples in partitions.items()
    }
    segments = [segment for samples in partitions.values() for segment in samples.segments]
    row = {
        "modalities": "+".join(info.modalities) or "none",
        "subjects": len(info.subjects),
        "stimuli": len({segment.stimulus for segment in segments}),
        "person_hours": sum(hours.values()),
        "hours_per_subject": sum(hours.values()) / len(info.subjects),
        "tr_s": info.tr_s,
        "lag_tr": info.lag_tr,
        "parcels": info.parcels,
    }
    return pd.DataFrame([row | {f"{partition}_hours": value for partition, value in hours.items()}])


MIN_OVERLAP = 20


def noise_ceilings(partitions: Mapping[Partition, Samples]) -> pd.DataFrame:
    """A row per parcel: from repeats (held-out ones first), or else from other subjects.

    If two viewings share a signal and correlate at ρ, that signal correlates with either at √ρ.
    """
    test = partitions["test"]
    sources = {
        "repeats": lambda: list(_pairs(test, True)),
        "repeats in train and val": lambda: [
            *_pairs(partitions["train"], True),
            *_pairs(partitions["val"], True),
        ],
        "between subjects": lambda: list(_pairs(test, False)),
    }
    kind, reliability = "unavailable", np.full(test.info.parcels, np.nan)
    for name, source in sources.items():
        if found := source():
            kind, reliability = name, metrics.mean_present(np.array(found), axis=0)
            break
    ceiling = np.sqrt(np.maximum(reliability, 0))
    columns = {"kind": kind, "reliability": reliability, "ceiling": ceiling}
    return pd.DataFrame(columns | {"bounds": "the stimulus-driven part only"})


def _pairs(samples: Samples, same_subject: bool) -> Iterator[np.ndarray]:
    """The correlation, parcel by parcel, of each two viewings over the film time they share."""
    viewings = defaultdict(list)
    for segment in samples.segments:
        viewings[segment.stimulus].append(segment)
    for segments in viewings.values():
        for a, b in combinations(segments, 2):
            if (a.subject == b.subject) != same_subject:
                continue
            shift = round((a.film_start_s - b.film_start_s) / samples.info.tr_s)
            volumes = np.arange(max(0, -shift), min(a.volumes, b.volumes - shift))
            rows = np.stack([a.row + volumes, b.row + volumes + shift])
            rows = rows[:, samples.valid[rows].all(0)]
            if rows.shape[1] >= MIN_OVERLAP:
                first, second = samples.bold[rows]
                both = metrics.correlation(metrics.sums(first, second))
                yield np.where(first.any(0), both, np.nan)


def write_quality(
    subjects: list[str], data: str, inputs: dict[str, Any], outputs: dict[str, Path]
) -> None:
    partitions = {partition: read_samples(inputs[partition]) for partition in PARTITIONS}
    files = series_files(subjects, inputs["series"])
    coverage = {run: float(read_series(path).coverage.mean()) for run, path in files.items()}
    tables = {
        "runs": run_quality(partitions, coverage),
        "lag": score_by_delay(partitions["train"], partitions["val"]),
        "ceilings": read_tsv(inputs["parcels"])[["id"]].join(noise_ceilings(partitions)),
        "summary": describe(partitions),
    }
    for name, table in tables.items():
        write_tsv(outputs[name], table.assign(data=data))
