"""Describe one split's data: its runs, its timing and its noise ceilings."""

from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.rows import SIDES
from neuroworld.artefacts.samples import read_samples
from neuroworld.artefacts.series import read_series
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.evaluation.ceilings import noise_ceilings
from neuroworld.evaluation.quality import describe, run_quality, score_by_delay
from neuroworld.stages.job import Job


def run(job: Job) -> None:
    sides = {side: read_samples(job.input(side)) for side in SIDES}
    coverage = {
        (subject, run): float(read_series(path).coverage.mean())
        for subject, manifest in zip(job.settings["subjects"], job.inputs["series"], strict=True)
        for run, path in read_manifests([manifest]).items()
    }
    tables = {
        "runs": run_quality(sides, coverage),
        "lag": score_by_delay(sides["train"], sides["val"]),
        "ceilings": read_tsv(job.input("parcels"))[["id"]].join(noise_ceilings(sides)),
        "summary": describe(sides),
    }
    for name, table in tables.items():
        write_tsv(job.outputs[name], table.assign(data=job.settings["data"]))
