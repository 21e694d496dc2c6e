"""Recipes of the atlas and parcellation jobs."""

from contextlib import suppress
from typing import Any

from neuroworld.artefacts.rows import Scan
from neuroworld.errors import InputError
from neuroworld.fmri.settings import SCHAEFER
from neuroworld.fmri.spaces import is_parcel_array, possible_spaces
from neuroworld.fmri.stamps import scan_stamp, stamps
from neuroworld.plan.project import Project
from neuroworld.plan.recipe import Recipe


def atlas(project: Project, dataset: str) -> Recipe:
    """Nothing here names a subject, so adding one leaves the parcel table alone."""
    study = project.studies[dataset]
    tables, settings = study.tables, study.settings.parcellation
    images = {viewing.scan for viewing in tables.viewings if not is_parcel_array(viewing.scan)}
    chosen = bool(images) or ("atlas" in settings.model_fields_set and not tables.atlas)
    files = settings.atlas_files if chosen else ()
    size = settings.schaefer_size if chosen else SCHAEFER.get(tables.atlas or "")
    column_order = None if images else tables.parcels
    labels = column_order or settings.labels or (tables.parcels if files else None)
    values = {
        "atlas_files": files,
        "schaefer_size": size,
        "spaces": _spaces(images) if size else {},
        "labels": labels,
        "labels_give_order": not images and bool(column_order or not (size or files)),
        "stamps": stamps(
            [*files, None if tables.generated and labels == tables.parcels else labels]
        ),
    }
    if not (labels or size or files):
        values |= _columns_of(tables.viewings[0].scan, tables.generated)
    return Recipe("fetch_atlas", values)


def series(project: Project, dataset: str, subject: str) -> Recipe:
    study = project.studies[dataset]
    name = study.subjects[subject]
    scans = {v.run: v.scan for v in study.tables.viewings if v.subject == name}
    values = {
        "scans": scans,
        "stamps": None if study.tables.generated else [scan_stamp(s) for s in scans.values()],
        "parcellation": study.settings.parcellation,
    }
    return Recipe("parcellate", values)


def _spaces(images: set[Scan]) -> dict[str, bool]:
    """The spaces to fetch the atlas in, each with whether some run is known to be in it."""
    options = []
    for scan in images:
        with suppress(InputError):  # `check` and the scan's own job report it
            options.append(possible_spaces(scan))
    return {space: {space} in options for space in sorted(set().union(*options))}


def _columns_of(scan: Scan, generated: bool) -> dict[str, Any]:
    """One array's columns; or, when it cannot be read now, the scan for the job to read."""
    from neuroworld.fmri.arrays import open_array

    if not generated:
        with suppress(InputError):
            return {"columns": open_array(scan, shape_only=True).parcels, "example": None}
    return {"example": scan}
