"""Write report.html."""

from neuroworld.artefacts.store import atomic
from neuroworld.report.page import render
from neuroworld.stages.job import Job


def run(job: Job) -> None:
    page = render(job.settings, job.inputs["tables"], job.inputs["captions"])
    with atomic(job.outputs["page"]) as scratch:
        scratch.write_text(page, encoding="utf-8")
