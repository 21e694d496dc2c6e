"""Write the association map and the ROI profiles of every term, as terms by parcels."""

from pathlib import Path

import nibabel as nib
import pandas as pd

from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.interpretation.neurosynth import read_literature
from neuroworld.interpretation.term_maps import association_z, roi_profiles, study_maps
from neuroworld.interpretation.terms import choose_terms, read_term_table
from neuroworld.stages.job import Job


def run(job: Job) -> None:
    ids = range(1, job.settings["parcels"] + 1)
    if table := job.settings.get("table"):
        maps = profiles = read_term_table(Path(table), ids)
    else:
        maps, profiles = _from_literature(job, ids)
    write_tsv(job.outputs["maps"], maps.reset_index())
    write_tsv(job.outputs["profiles"], profiles.reset_index())


def _from_literature(job: Job, ids: range) -> tuple[pd.DataFrame, pd.DataFrame]:
    files = read_manifests(job.inputs["sources"])
    literature = read_literature(files)
    listed = job.settings.get("terms") or files.get("terms")
    columns = choose_terms(Path(listed), literature.terms) if listed else slice(None)
    terms = pd.Index(literature.terms, name="term")[columns]
    weights = literature.weights[:, columns].toarray()
    studies = study_maps(literature, nib.Nifti1Image.from_filename(files["atlas"]), len(ids))
    z = association_z(studies, weights, job.settings["min_weight"], job.settings["min_z"])
    return pd.DataFrame(z, terms, ids), pd.DataFrame(roi_profiles(studies, weights), terms, ids)
