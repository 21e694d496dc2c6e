"""Write a study's parcel table, and copy every atlas file that it needs into its folder."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from neuroworld.artefacts.manifest import write_manifest
from neuroworld.artefacts.rows import Scan
from neuroworld.artefacts.store import atomic, file_digest
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.errors import InputError
from neuroworld.fmri import parcels
from neuroworld.fmri.arrays import open_array
from neuroworld.fmri.atlas import read_atlas
from neuroworld.fmri.downloads import fetch_names, schaefer_files
from neuroworld.fmri.schaefer import schaefer_size_in_name
from neuroworld.stages.job import Job

log = logging.getLogger("neuroworld")


def run(job: Job) -> None:
    own = tuple(map(Path, job.settings["atlas_files"]))
    size = schaefer_size_in_name(own[0]) if own else job.settings["schaefer_size"]
    table = parcels.finish_table(_describe(job, own, size), size)
    log.info("%d parcels in these networks: %s", len(table), ", ".join(table["network"].unique()))

    sources = {"own": own}
    for space, certain in job.settings["spaces"].items():
        try:
            sources[space] = schaefer_files(job.settings["schaefer_size"], space)
        except InputError as error:
            if certain:
                raise
            log.warning("Going on without %s, which no run names. %s", space, error)
    folder, copies = job.outputs["atlas"].parent, {}
    for space, files in sources.items():
        for index, file in enumerate(files):
            copies[f"{space}/{index}"] = folder / f"{space}-{index}" / file.name
            with atomic(copies[f"{space}/{index}"]) as scratch:
                shutil.copyfile(file, scratch)
    checksums = {name: file_digest(file) for name, file in copies.items()}
    write_manifest(job.outputs["atlas"], copies, job.provenance | {"sha256": checksums})
    write_tsv(job.outputs["parcels"], table)


def _describe(job: Job, own: tuple[Path, ...], size: int | None) -> pd.DataFrame:
    """Details by parcel id, in the order of the series' columns."""
    atlas = read_atlas(own) if own else None
    schaefer = parcels.named_parcels(range(1, size + 1), fetch_names(size)) if size else None
    if job.settings["labels"]:
        path = Path(job.settings["labels"])
        labels = parcels.read_labels(path)
        if schaefer is not None:
            labels = parcels.join_schaefer(labels, path, schaefer)
        if job.settings["labels_give_order"]:
            return labels
        labels = labels[labels.index > 0].sort_index()
        ids = atlas.ids if atlas else np.arange(1, (size or 0) + 1)
        parcels.check_against_image(labels, path, ids, atlas.name if atlas else f"Schaefer-{size}")
        return labels
    if schaefer is not None:
        if atlas:
            parcels.check_against_image(schaefer, own[0], atlas.ids, "The image")
        return schaefer
    if atlas:
        return parcels.named_parcels(atlas.ids.tolist())
    if job.settings["example"]:
        return parcels.named_parcels(*open_array(Scan(**job.settings["example"])).parcels)
    return parcels.named_parcels(*job.settings["columns"])
