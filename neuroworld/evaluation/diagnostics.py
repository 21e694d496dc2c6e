"""The interpreted model's held-out forecasts, a few of them to draw, and its latent space."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from neuroworld.artefacts.arrays import write_arrays
from neuroworld.artefacts.samples import Samples, read_samples
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.evaluation import protocol
from neuroworld.evaluation.score import roll_out
from neuroworld.evaluation.targets import Targets
from neuroworld.linear.ridge import eigen
from neuroworld.models import neuroworld
from neuroworld.models.base import load
from neuroworld.settings import Job
from neuroworld.training.corpus import Batch, Corpus

QUANTILES = (1.0, 0.9, 0.5)  # the best parcel, a good one and a typical one
SPECTRUM_VOLUMES = 20_000
LATENT_COLUMNS = ["kind", "component", "variance", "step", "pc1", "pc2"]


def traces(
    rows: pd.DataFrame, arrays: dict[str, np.ndarray], samples: Samples, on_val: pd.Series
) -> pd.DataFrame:
    """The first scored test run. `on_val` is each parcel's `val` score by id, in column order."""
    index = rows.index[rows["step"] > 0][0]
    own, usable = samples.segments[index].rows, np.flatnonzero(samples.observed[index])
    ranked = usable[np.argsort(np.nan_to_num(on_val.to_numpy()[usable]))]
    tables = [
        rows.iloc[own].assign(
            id=on_val.index[parcel],
            truth=arrays["bold"][own, parcel],
            forecast=arrays["forecast"][own, parcel],
        )
        for parcel in dict.fromkeys(ranked[round(q * (len(ranked) - 1))] for q in QUANTILES)
    ]
    return pd.concat(tables)


@torch.no_grad()
def latent_space(model: neuroworld.Model, test: Samples, request: protocol.Request) -> pd.DataFrame:
    """The spectrum of the test latents, and one true path beside its rollout on two axes."""
    world, corpus, segment = model.world, Corpus(test), test.segments[request.segment]
    sample = corpus.bold[corpus.valid][:: 1 + len(test.bold) // SPECTRUM_VOLUMES]
    variances, axes = eigen(torch.atleast_2d(world.encoder(sample).T.cov()))
    plane = axes[:, [0, min(1, len(axes) - 1)]]
    rows = corpus.rows[segment.row + request.origin :][: request.steps + 1]
    batch = Batch(segment.subject, rows[:1])
    rollout = world.roll_out(corpus.query(batch, request.known, request.steps, model.history_tr))
    encoded = world.encoder(corpus.bold[rows])
    paths = {"encoded": encoded, "rollout": torch.cat([encoded[:1], rollout[0]])}
    spectrum = {"component": range(1, len(axes) + 1), "variance": variances.numpy()}
    tables = [pd.DataFrame(spectrum).assign(kind="spectrum")]
    for kind, path in paths.items():
        points = pd.DataFrame((path @ plane).numpy(), columns=["pc1", "pc2"])
        tables.append(points.reset_index(names="step").assign(kind=kind))
    return pd.concat(tables)[LATENT_COLUMNS]


def forecast_rows(targets: Targets) -> pd.DataFrame:
    """What each volume of the pooled test set is; `step` is 0 for one that is not forecast."""
    samples = targets.samples
    segments = pd.DataFrame(map(vars, samples.segments))
    rows = segments.loc[segments.index.repeat(segments["volumes"])]
    within = rows.groupby(level=0).cumcount().to_numpy()
    return rows[["subject", "run", "stimulus"]].assign(
        subject=np.take(samples.info.subjects, rows["subject"]),
        volume=rows["first_volume"] + within,
        film_s=rows["film_start_s"] + within * samples.info.tr_s,
        step=targets.steps,
        block=targets.blocks,
    )


def write_examples(
    prefix_tr: int, data: str, inputs: dict[str, Any], outputs: dict[str, Path], job: Job
) -> None:
    """`inputs` has `weights` and `test` for each fold. The examples are from the first."""
    models, tests = list(map(load, inputs["weights"])), list(map(read_samples, inputs["test"]))
    scores, ids = read_tsv(inputs["scores"]), read_tsv(inputs["parcels"])["id"]
    horizon = int(scores["horizon"].iloc[0])
    on_val = scores[(scores["side"] == "val") & (scores["horizon"] == horizon)].set_index("parcel")
    ranking = on_val["pearson"].reindex(ids.index).set_axis(ids)
    targets, requests, forecast = roll_out(models, tests, horizon, prefix_tr)
    model, test, asked = next(fold for fold in zip(models, tests, requests, strict=True) if fold[2])
    latent = pd.DataFrame(columns=LATENT_COLUMNS)
    if isinstance(model, neuroworld.Model):
        latent = latent_space(model, test, asked[0])
    rows, samples = forecast_rows(targets), targets.samples
    observed = np.repeat(samples.observed, [segment.volumes for segment in samples.segments], 0)
    arrays = {
        "forecast": np.where(observed & (targets.steps > 0)[:, None], forecast, np.nan),
        "bold": np.where(observed & samples.valid[:, None], samples.bold, np.nan),
    }
    write_arrays(outputs["rollouts"], "rollouts", 1, arrays, {"provenance": job.provenance})
    tables = {"traces": traces(rows, arrays, samples, ranking), "latent": latent, "volumes": rows}
    for name, table in tables.items():
        write_tsv(outputs[name], table.assign(data=data))
