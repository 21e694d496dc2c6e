"""Write Tables 1 to 3 over all data sets."""

import pandas as pd

from neuroworld.artefacts.store import atomic
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.report.tables import by_horizon, by_model, latex, markdown
from neuroworld.stages.job import Job


def run(job: Job) -> None:
    parts: tuple[dict[str, pd.DataFrame], ...] = ({}, {}, {})
    for index, (name, layout) in enumerate(job.settings["layouts"]):
        summary, scores, intervals = (
            read_tsv(job.inputs[kind][index]) for kind in ("summaries", "scores", "intervals")
        )
        parts[0][name] = summary.assign(inputs=scores["inputs"].iloc[0])
        parts[2][name] = by_horizon(scores, intervals)
        parts[1][name] = by_model(parts[2][name], layout)
    for number, by_dataset in enumerate(parts, 1):
        table = pd.concat(by_dataset, names=["dataset"]).reset_index("dataset")
        write_tsv(job.outputs[f"table{number}_tsv"], table)
        for suffix, render in (("md", markdown), ("tex", latex)):
            with atomic(job.outputs[f"table{number}_{suffix}"]) as scratch:
                scratch.write_text(render(table), encoding="utf-8")
