"""Write a simulated study's movies, transcripts and BOLD files."""

from neuroworld.artefacts.manifest import write_manifest
from neuroworld.simulation.settings import Simulation
from neuroworld.simulation.study import write_study
from neuroworld.stages.job import Job


def run(job: Job) -> None:
    manifest = job.outputs["manifest"]
    write_study(Simulation(**job.settings["simulation"]), manifest.parent.absolute())
    write_manifest(manifest, {}, job.provenance)
