"""Join the folds of the leave-subjects-out experiment into its figure's table."""

import pandas as pd

from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.stages.job import Job


def run(job: Job) -> None:
    table = pd.concat(map(read_tsv, job.inputs["folds"]))
    write_tsv(job.outputs["table"], table.sort_values(["model", "minutes", "subject"]))
