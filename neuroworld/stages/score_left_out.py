"""Adapt a model to each subject that it was not trained on, and score them on `test`."""

import pandas as pd

from neuroworld.artefacts.scalers import read_scalers
from neuroworld.artefacts.series import read_series
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.hardware import choose_device
from neuroworld.models.base import load
from neuroworld.samples.assemble import cut
from neuroworld.stages.assemble import sources
from neuroworld.stages.job import Job
from neuroworld.trained.left_out import adaptations, score_runs

COLUMNS = ["subject", "minutes", "pearson", "trained_pearson"]


def run(job: Job) -> None:
    model = load(job.input("weights"), choose_device(job.compute))
    settings, scalers = job.settings, read_scalers(job.input("scalers"))
    plan, files, streams = sources(job)
    pieces, horizon = cut(plan, files, streams), settings["horizon"]
    trained = read_tsv(job.input("trained")).query("condition == 'rollout' and horizon == @horizon")
    rows = []
    for subject in sorted(set(settings["left_out"]) & set(trained["subject"])):
        own = [piece for piece in pieces if piece.viewing.subject == subject]
        series = {run: read_series(files[subject, run]) for run in {p.viewing.run for p in own}}
        reference = trained["pearson"][trained["subject"] == subject].mean()
        rows += [
            (subject, minutes, score_runs(adapted, test, horizon, settings["prefix_tr"]), reference)
            for minutes, adapted, test in adaptations(
                model, own, series, streams, scalers, plan.cleaning, settings["minutes"]
            )
        ]
    table = pd.DataFrame(rows, columns=COLUMNS).assign(
        model=model.name,
        split=plan.split,
        horizon=horizon,
        data=settings["data"],
        inputs="; ".join(scalers.caveats) or "past-only",
    )
    write_tsv(job.outputs["scores"], table)
