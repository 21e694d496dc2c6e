"""Download studyforrest, unless the user has it, and write it in the forms that jobs read."""

from pathlib import Path

from neuroworld.artefacts.manifest import write_manifest
from neuroworld.datasets.forrest_prepare import COMMITS, download, write_study
from neuroworld.stages.job import Job


def run(job: Job) -> None:
    manifest, root = job.outputs["manifest"], job.settings["root"]
    upstream = Path(root) if root else manifest.with_name("upstream")
    if not root:
        download(upstream)
    write_study(upstream, job.settings["subjects"], manifest.parent)
    write_manifest(manifest, {}, job.provenance | {"commits": None if root else COMMITS})
