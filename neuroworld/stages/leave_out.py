"""Write `train` and `val` without one fold of subjects."""

from neuroworld.artefacts.samples import read_samples, write_samples
from neuroworld.stages.job import Job
from neuroworld.trained.people import without_subjects


def run(job: Job) -> None:
    for side, path in job.outputs.items():
        samples = without_subjects(read_samples(job.input(side)), job.settings["left_out"])
        write_samples(path, samples, job.provenance)
