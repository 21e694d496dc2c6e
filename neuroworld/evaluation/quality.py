"""What to look at before trusting a score: censoring, coverage, autocorrelation and timing."""

import math
from collections.abc import Mapping

import pandas as pd
import torch

from neuroworld.artefacts.rows import Side
from neuroworld.artefacts.samples import Samples
from neuroworld.evaluation import metrics
from neuroworld.samples.align import volumes_in
from neuroworld.training.corpus import Corpus
from neuroworld.training.filters import leading_axes
from neuroworld.training.ridge import Moments, descend, half_decades

DELAYS_S = (-4.0, 14.0)  # a peak at or before zero means that stimulus and BOLD are misaligned
LAG_INPUTS, LAG_VOLUMES, LAG_PARCEL_SHARE = 96, 20_000, 0.05


def run_quality(
    sides: Mapping[Side, Samples], coverage: Mapping[tuple[str, str], float]
) -> pd.DataFrame:
    """A row per run and side; `coverage` is each (subject, run)'s mean over parcels."""
    rows = []
    for side, samples in sides.items():
        for segment, observed in zip(samples.segments, samples.observed, strict=True):
            subject = samples.shape.subjects[segment.subject]
            bold, valid = samples.bold[segment.rows], samples.valid[segment.rows]
            steps = valid[:-1] & valid[1:]
            bins = samples.stimulus[segment.bin_row :][: segment.volumes]
            absent = [m for m, own in samples.shape.columns.items() if not bins[:, own].any()]
            rows.append(
                {
                    "subject": subject,
                    "run": segment.run,
                    "stimulus": segment.stimulus,
                    "group": segment.group,
                    "side": side,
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
    tr_s, rows = train.shape.tr_s, []
    delays = range(volumes_in(DELAYS_S[0], tr_s), volumes_in(DELAYS_S[1], tr_s) + 1)
    for modality in train.shape.modalities:
        fitting, judging = (Corpus(side.with_modalities([modality])) for side in (train, val))
        axes = leading_axes(fitting, LAG_INPUTS)
        fits = [Moments.of([_at_delay(fitting, axes, delay)]) for delay in delays]
        explained = torch.stack([(fit.xy * fit.solve(0.1 * fit.count)).sum(0) for fit in fits])
        parcels = explained.amax(0).topk(math.ceil(LAG_PARCEL_SHARE * train.shape.parcels)).indices
        for delay, fit in zip(delays, fits, strict=True):
            bins, bold, weight = _at_delay(judging, axes, delay)
            own = Moments(fit.xx, fit.xy[:, parcels], fit.count)
            pearson = _ridge_score(own, (bins, bold[:, parcels], weight))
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
    weights = fitting.solve(descend(penalties, lambda p: judging.error(fitting.solve(p))))
    return float(metrics.pearson(metrics.sums((val[0] @ weights).numpy(), val[1].numpy())))


def describe(sides: Mapping[Side, Samples]) -> pd.DataFrame:
    """The data set's row of Table 1."""
    shape = sides["train"].shape
    hours = {side: len(samples.bold) * shape.tr_s / 3600 for side, samples in sides.items()}
    segments = [segment for samples in sides.values() for segment in samples.segments]
    row = {
        "modalities": "+".join(shape.modalities) or "none",
        "subjects": len(shape.subjects),
        "stimuli": len({segment.stimulus for segment in segments}),
        "person_hours": sum(hours.values()),
        "hours_per_subject": sum(hours.values()) / len(shape.subjects),
        "tr_s": shape.tr_s,
        "lag_tr": shape.lag_tr,
        "parcels": shape.parcels,
    }
    return pd.DataFrame([row | {f"{side}_hours": value for side, value in hours.items()}])
