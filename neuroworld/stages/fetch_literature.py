"""Gather what term maps are made from: Neurosynth, the default terms and the volume atlas."""

import shutil
from pathlib import Path

import pandas as pd

from neuroworld.artefacts.manifest import write_manifest
from neuroworld.artefacts.store import atomic
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.fmri.downloads import schaefer_volume
from neuroworld.interpretation.downloads import download_neurosynth, download_terms
from neuroworld.interpretation.neurosynth import check_v7, v7_files
from neuroworld.stages.job import Job


def run(job: Job) -> None:
    folder, vocabulary = job.outputs["sources"].parent, job.settings["vocabulary"]
    if job.settings["neurosynth"]:
        files = v7_files(Path(job.settings["neurosynth"]), vocabulary)
        check_v7(files, vocabulary)
    else:
        files = download_neurosynth(folder, vocabulary)
    if job.settings["default_terms"]:
        files["terms"] = folder / "default_terms.tsv"
        write_tsv(files["terms"], pd.DataFrame({"term": download_terms()}))
    files["atlas"] = folder / "atlas.nii.gz"
    with atomic(files["atlas"]) as scratch:
        # In the template of NiMARE's mask, whichever space the study's BOLD is in.
        shutil.copyfile(schaefer_volume(job.settings["parcels"], "MNI152NLin6Asym"), scratch)
    write_manifest(job.outputs["sources"], files, job.provenance)
