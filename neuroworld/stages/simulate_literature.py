"""Write the simulated literature that a simulated study is decoded with."""

from neuroworld.artefacts.manifest import write_manifest
from neuroworld.simulation.literature import write_literature
from neuroworld.stages.job import Job


def run(job: Job) -> None:
    files = write_literature(job.outputs["sources"].parent, job.settings["parcels"])
    write_manifest(job.outputs["sources"], files, job.provenance)
