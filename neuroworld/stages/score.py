"""Audit one trained model, then score it."""

import pandas as pd

from neuroworld.artefacts.samples import read_samples
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.evaluation.audit import audit_model
from neuroworld.evaluation.score import score_model
from neuroworld.hardware import choose_device
from neuroworld.models.base import load
from neuroworld.stages.job import Job

LOG_COLUMNS = ["stage", "epoch", "train_loss", "val_loss", "effective_rank", "kept"]


def run(job: Job) -> None:
    model = load(job.input("weights"), choose_device(job.compute))
    test, val = (
        read_samples(job.input(side)).with_modalities(model.shape.modalities)
        for side in ("test", "val")
    )
    horizons, prefix_tr = job.settings["horizons"], job.settings["prefix_tr"]
    tables = score_model(model, test, val, horizons, prefix_tr)
    tables["audit"] = audit_model(model, test, horizons[0], prefix_tr)
    tables["training"] = pd.DataFrame(model.log, columns=LOG_COLUMNS)
    for name, table in tables.items():
        write_tsv(job.outputs[name], table)
