"""One job for all subjects whose runs are parcel arrays: each costs less than starting Python."""

from dataclasses import replace
from pathlib import Path

from neuroworld.artefacts.fingerprint import fingerprint
from neuroworld.artefacts.manifest import read_manifests, write_manifest
from neuroworld.artefacts.rows import Scan
from neuroworld.errors import InputError, raise_faults
from neuroworld.fmri.parcellate import write_subject
from neuroworld.fmri.settings import Parcellation
from neuroworld.settings import Job


def write_subjects(
    scans: dict[str, dict[str, Scan]],
    settings: Parcellation,
    parcels: Path,
    atlas: Path,
    manifest: Path,
    job: Job,
) -> None:
    """Write what each subject's own job would, leaving alone the runs that are up to date.

    `scans` is by subject's folder and run. `manifest` lists them all, as `<folder>/<run>`.
    """
    provenance = job.provenance | {"settings": settings.model_dump()}  # not everyone's files
    each = replace(job, code=fingerprint(["fmri.parcellate"]), provenance=provenance)
    files, faults = dict[str, Path](), []
    for folder, runs in scans.items():
        own = manifest.with_name(f"{folder}.json")
        try:
            write_subject(runs, settings, parcels, atlas, own, each)
        except InputError as error:
            faults.append(str(error))
        else:
            files |= {f"{folder}/{run}": file for run, file in read_manifests([own]).items()}
    raise_faults(faults)
    write_manifest(manifest, files, provenance)
