"""Download one checkpoint, and record which it is."""

from neuroworld.artefacts.weights import write_weights
from neuroworld.stages.job import Job
from neuroworld.stimuli.checkpoints import fetch_checkpoint
from neuroworld.stimuli.settings import Pretrained


def run(job: Job) -> None:
    settings = Pretrained(checkpoint=job.settings["checkpoint"])
    write_weights(job.outputs["weights"], fetch_checkpoint(job.settings["backbone"], settings))
