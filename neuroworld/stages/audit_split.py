"""Confirm that nothing lies on two sides of a split."""

from neuroworld.artefacts.rows import SIDES
from neuroworld.artefacts.samples import read_samples
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.evaluation.separation import audit_split
from neuroworld.stages.job import Job


def run(job: Job) -> None:
    sides = {side: read_samples(job.input(side)) for side in SIDES}
    write_tsv(job.outputs["audit"], audit_split(sides))
