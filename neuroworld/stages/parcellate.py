"""Write the raw parcel series of one subject's runs, leaving alone those that are up to date."""

import logging
from pathlib import Path

import numpy as np
from tqdm import tqdm

from neuroworld.artefacts.manifest import read_manifests, write_manifest
from neuroworld.artefacts.rows import Scan
from neuroworld.artefacts.series import Series, read_series_provenance, write_series
from neuroworld.artefacts.store import Header, digest, file_digest, slug
from neuroworld.artefacts.tsv import read_tsv
from neuroworld.errors import InputError, raise_faults
from neuroworld.fmri.fetched import Atlases
from neuroworld.fmri.parcellate import parcellate_scan
from neuroworld.fmri.settings import Parcellation
from neuroworld.fmri.spaces import is_parcel_array
from neuroworld.fmri.stamps import scan_stamp
from neuroworld.stages.job import Job

log = logging.getLogger("neuroworld")


def run(job: Job) -> None:
    settings = Parcellation(**job.settings["parcellation"])
    parcels = read_tsv(job.input("parcels"))
    fetched = read_manifests(job.inputs["atlas"])
    atlases = Atlases(fetched, settings)
    shared = {
        "settings": job.settings["parcellation"],
        "code": job.code,
        "parcels": digest(parcels[["id", "name"]].to_numpy().tolist()),
        "atlas_sha256": {name: file_digest(file) for name, file in fetched.items()},
    }
    files, faults = {}, []
    for name, fields in tqdm(job.settings["scans"].items(), "Parcellating", unit="run", delay=2):
        scan = Scan(**fields)
        provenance = shared | {"scan": fields, "inputs": scan_stamp(scan)}
        files[name] = job.outputs["manifest"].with_suffix("") / f"{slug(name)}.safetensors"
        if not _is_current(files[name], provenance):
            try:
                series = parcellate_scan(scan, parcels, settings, atlases.for_scan)
            except InputError as error:
                faults.append(str(error))
            else:
                _describe(name, scan, series, settings)
                write_series(files[name], series, provenance)
    raise_faults(faults)
    write_manifest(job.outputs["manifest"], files, job.provenance)


def _is_current(path: Path, provenance: Header) -> bool:
    try:
        return read_series_provenance(path) == provenance
    except InputError:
        return False


def _describe(name: str, scan: Scan, series: Series, settings: Parcellation) -> None:
    masked, censored = np.isnan(series.values[0]).sum(), (~series.keep).sum()
    if 2 * censored > len(series.keep):
        log.warning("%s: %d of %d volumes are censored.", name, censored, len(series.keep))
    if 10 * masked > len(series.coverage):
        log.warning(
            "%s: %d of %d parcels have too little data.", name, masked, len(series.coverage)
        )
    if not (scan.confounds or is_parcel_array(scan) or settings.confounds == "none"):
        log.warning("%s has no confounds table, so no confound is removed.", name)
