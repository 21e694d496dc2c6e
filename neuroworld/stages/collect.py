"""Join every fit's scores into the data set's tidy tables."""

import pandas as pd

from neuroworld.artefacts.scalers import read_scalers
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.evaluation.collect import KEY, tidy_tables
from neuroworld.stages.job import Job

PER_FIT = ("summary", "draws", "runs", "parcels", "steps", "audit", "training")


def run(job: Job) -> None:
    fits, splits = job.settings["fits"], job.settings["splits"]
    joined = {
        name: pd.concat(
            read_tsv(path.with_name(f"{name}.tsv")).assign(**fit)
            for path, fit in zip(job.inputs["summaries"], fits, strict=True)
        )
        for name in PER_FIT
    }
    separation = zip(job.inputs["separation"], splits, strict=True)
    joined["audit"] = pd.concat(
        [joined["audit"], *(read_tsv(p).assign(split=s) for p, s in separation)]
    )
    inputs = {
        split: "; ".join(read_scalers(path).caveats) or "past-only"
        for path, split in zip(job.inputs["scalers"], splits, strict=True)
    }
    for name, table in tidy_tables(joined, read_tsv(job.input("parcels"))).items():
        if name == "scores":
            table = table.assign(prefix_tr=job.settings["prefix_tr"])
        leading = [column for column in KEY if column in table]
        table = table[leading + [column for column in table if column not in leading]]
        labels = {"inputs": table["split"].map(inputs), "data": job.settings["data"]}
        write_tsv(job.outputs[name], table.assign(**labels))
