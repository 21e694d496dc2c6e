"""What to look at before trusting a score: censoring, coverage, timing and noise ceilings."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from neuroworld.artefacts.rows import PARTITIONS, Partition
from neuroworld.artefacts.samples import Samples, StudyInfo, read_samples
from neuroworld.artefacts.series import read_series, series_files
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.evaluation import metrics
from neuroworld.evaluation.ceilings import noise_ceilings
from neuroworld.evaluation.flags import flagged_runs
from neuroworld.evaluation.targets import pooled
from neuroworld.linear.lags import leading_axes
from neuroworld.linear.ridge import Moments, best_penalty, half_decades
from neuroworld.samples.align import volumes_in
from neuroworld.training.corpus import Corpus

DELAYS_S = (-4.0, 14.0)  # a peak at or before zero means that stimulus and BOLD are misaligned
LAG_INPUTS, LAG_VOLUMES, LAG_PARCEL_SHARE = 96, 20_000, 0.05


def run_quality(
    sides: Iterable[tuple[Partition, Samples]], coverage: Mapping[tuple[str, str], float]
) -> pd.DataFrame:
    """A row per run and side; `coverage` is each (subject, run)'s mean over parcels."""
    rows = []
    for partition, samples in sides:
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


def describe(info: StudyInfo, runs: pd.DataFrame) -> pd.DataFrame:
    """The data set's row of Table 1, from the table of `run_quality`."""
    volumes = runs.groupby("side")["volumes"].sum().reindex(PARTITIONS)
    hours = volumes * info.tr_s / 3600
    row = {
        "modalities": "+".join(info.modalities) or "none",
        "subjects": len(info.subjects),
        "stimuli": runs["stimulus"].nunique(),
        "person_hours": hours.sum(),
        "hours_per_subject": hours.sum() / len(info.subjects),
        "tr_s": info.tr_s,
        "lag_tr": info.lag_tr,
        "parcels": info.parcels,
    }
    return pd.DataFrame([row | {f"{partition}_hours": value for partition, value in hours.items()}])


def write_quality(
    subjects: list[str],
    horizon: int,
    data: str,
    inputs: dict[str, Any],
    outputs: dict[str, Path],
) -> None:
    """`inputs["test"]` has a file for each fold. Those of several folds hold every volume."""
    train, val = read_samples(inputs["train"]), read_samples(inputs["val"])
    tests = [read_samples(path) for path in inputs["test"]]
    sides: list[tuple[Partition, Samples]] = [("test", test) for test in tests]
    sides = sides if len(tests) > 1 else [("train", train), ("val", val), *sides]
    files = series_files(subjects, inputs["series"])
    coverage = {run: float(read_series(path).coverage.mean()) for run, path in files.items()}
    runs, partitions = run_quality(sides, coverage), dict(sides)
    partitions["test"] = pooled(tests)
    tables = {
        "runs": runs,
        "flagged": flagged_runs(runs, pooled([samples for _, samples in sides]), horizon),
        "lag": score_by_delay(train, val),
        "ceilings": read_tsv(inputs["parcels"])[["id"]].join(noise_ceilings(partitions)),
        "summary": describe(train.info, runs),
    }
    for name, table in tables.items():
        write_tsv(outputs[name], table.assign(data=data))
