"""Fit a forecaster that has one stage."""

from neuroworld.models.base import build
from neuroworld.stages.fitting import training
from neuroworld.stages.job import Job


def run(job: Job) -> None:
    with training(job) as (train, val, session):
        model = build(job.settings["model"], train.shape, job.settings["values"], session.seed)
        model.to(train.device).fit(train, val, session)
        model.log = session.log
        model.save(job.outputs["weights"], job.provenance)
