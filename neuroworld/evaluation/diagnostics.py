"""Examples to draw: forecast against truth for a few parcels, and a look at the latent space."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from neuroworld.artefacts.samples import Samples, read_samples
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.evaluation import protocol
from neuroworld.linear.ridge import eigen
from neuroworld.models import neuroworld
from neuroworld.models.base import Forecaster, load
from neuroworld.training.corpus import Batch, Corpus

QUANTILES = (1.0, 0.9, 0.5)  # the best parcel, a good one and a typical one
SPECTRUM_VOLUMES = 20_000
LATENT_COLUMNS = ["kind", "component", "variance", "step", "pc1", "pc2"]


def traces(
    model: Forecaster, test: Samples, requests: list[protocol.Request], on_val: pd.Series
) -> pd.DataFrame:
    """The first scored test run. `on_val` is each parcel's `val` score by id, in column order."""
    index = requests[0].segment
    segment, asked = test.segments[index], [r for r in requests if r.segment == index]
    forecast, steps = protocol.forecast(model, test, asked), protocol.steps_ahead(test, asked)
    usable = np.flatnonzero(test.observed[index])
    ranked = usable[np.argsort(np.nan_to_num(on_val.to_numpy()[usable]))]
    rows, volumes = segment.rows, np.arange(segment.volumes)
    shared = {
        "subject": test.info.subjects[segment.subject],
        "run": segment.run,
        "stimulus": segment.stimulus,
        "volume": segment.first_volume + volumes,
        "film_s": segment.film_start_s + volumes * test.info.tr_s,
        "step": steps[rows],
    }
    tables = [
        pd.DataFrame(shared).assign(
            id=on_val.index[parcel],
            truth=np.where(test.valid[rows], test.bold[rows, parcel], np.nan),
            forecast=np.where(steps[rows] > 0, forecast[rows, parcel], np.nan),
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


def write_examples(
    prefix_tr: int, data: str, inputs: dict[str, Path], outputs: dict[str, Path]
) -> None:
    model, test = load(inputs["weights"]), read_samples(inputs["test"])
    scores, ids = read_tsv(inputs["scores"]), read_tsv(inputs["parcels"])["id"]
    horizon = int(scores["horizon"].iloc[0])
    on_val = scores[(scores["side"] == "val") & (scores["horizon"] == horizon)].set_index("parcel")
    ranking = on_val["pearson"].reindex(ids.index).set_axis(ids)
    requests = protocol.rollouts(test, horizon, prefix_tr)
    latent = pd.DataFrame(columns=LATENT_COLUMNS)
    if isinstance(model, neuroworld.Model):
        latent = latent_space(model, test, requests[0])
    for name, table in {"traces": traces(model, test, requests, ranking), "latent": latent}.items():
        write_tsv(outputs[name], table.assign(data=data))
