"""Save examples of the interpreted model's forecasts and latents."""

import pandas as pd

from neuroworld.artefacts.samples import read_samples
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.evaluation.diagnostics import LATENT_COLUMNS, latent_space, traces
from neuroworld.evaluation.protocol import rollouts
from neuroworld.models import neuroworld
from neuroworld.models.base import load
from neuroworld.stages.job import Job


def run(job: Job) -> None:
    model, test = load(job.input("weights")), read_samples(job.input("test"))
    scores, ids = read_tsv(job.input("scores")), read_tsv(job.input("parcels"))["id"]
    horizon = int(scores["horizon"].iloc[0])
    on_val = scores[(scores["side"] == "val") & (scores["horizon"] == horizon)].set_index("parcel")
    ranking = on_val["pearson"].reindex(ids.index).set_axis(ids)
    requests = rollouts(test, horizon, job.settings["prefix_tr"])
    latent = pd.DataFrame(columns=LATENT_COLUMNS)
    if isinstance(model, neuroworld.Model):
        latent = latent_space(model.world, test, requests[0])
    for name, table in {"traces": traces(model, test, requests, ranking), "latent": latent}.items():
        write_tsv(job.outputs[name], table.assign(data=job.settings["data"]))
