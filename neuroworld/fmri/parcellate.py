"""From BOLD runs, as images or arrays, to their raw parcel series."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine
from tqdm import tqdm

from neuroworld.artefacts.manifest import read_manifests, write_manifest
from neuroworld.artefacts.rows import Scan
from neuroworld.artefacts.series import (
    MIN_VOLUMES,
    Series,
    in_scanner_units,
    is_dust,
    measure,
    read_series_provenance,
    write_series,
)
from neuroworld.artefacts.stamps import stamped
from neuroworld.artefacts.store import digest, file_digest, slug
from neuroworld.artefacts.tsv import read_tsv
from neuroworld.errors import InputError, raise_faults
from neuroworld.fmri.arrays import ParcelArray, check_is_bold, in_parcel_order, open_array
from neuroworld.fmri.atlas import Atlas, Grid, Volume, read_atlas, read_volume, schaefer_atlas
from neuroworld.fmri.bold import Bold, Tile, open_bold
from neuroworld.fmri.confounds import Nuisance, Table, nuisance_of, read_nuisance
from neuroworld.fmri.schaefer import (
    FSLR_SIZES,
    FSLR_VERTICES,
    fslr_cortex,
    schaefer_size_in_name,
)
from neuroworld.fmri.settings import Parcellation
from neuroworld.fmri.spaces import (
    check_own_atlas,
    is_parcel_array,
    schaefer_space,
)
from neuroworld.settings import Job

log = logging.getLogger("neuroworld")


def write_subject(
    scans: dict[str, Scan],
    settings: Parcellation,
    parcels: Path,
    atlas: Path,
    manifest: Path,
    job: Job,
) -> None:
    """Write the raw series of one subject's runs, leaving alone those that are up to date."""
    table, fetched = read_tsv(parcels), read_manifests([atlas])
    atlases = Atlases(fetched, settings)
    shared = {
        "settings": stamped(settings),
        "code": job.code,
        "parcels": digest(table[["id", "name"]].to_numpy().tolist()),
        "atlas_sha256": {name: file_digest(file) for name, file in fetched.items()},
    }
    files, faults = {}, []
    for run, scan in tqdm(scans.items(), "Parcellating", unit="run", delay=2):
        provenance = shared | {"scan": stamped(scan)}
        files[run] = manifest.with_suffix("") / f"{slug(run)}.safetensors"
        with suppress(InputError):  # a file that is missing or cut short is made again
            if read_series_provenance(files[run]) == provenance:
                continue
        try:
            series = parcellate_scan(scan, table, settings, atlases.for_scan)
        except InputError as error:
            faults.append(str(error))
        else:
            _warn_of_gaps(run, scan, series, settings)
            write_series(files[run], series, provenance)
    raise_faults(faults)
    write_manifest(manifest, files, job.provenance)


def _warn_of_gaps(name: str, scan: Scan, series: Series, settings: Parcellation) -> None:
    masked, censored = 100 * np.isnan(series.values[0]).mean(), 100 * (~series.keep).mean()
    if masked > 10 or censored > 50:
        said = "Run %s (%s): %d%% of parcels and %d%% of volumes are masked."
        log.warning(said, name, scan.bold[0].name, masked, censored)
    if not (scan.confounds or series.precleaned or settings.confounds == "none"):
        log.info("%s has no confounds table, so no confound is removed.", scan.bold[0])


def parcellate_files(bold: Path, atlas: Path) -> pd.DataFrame:
    """Raw means, volumes by parcel id, with NaN for a parcel that has no data."""
    scan, labels = Scan(bold=(bold,)), read_atlas([atlas])
    image = open_bold(scan)
    check_own_atlas(scan, image, labels, [atlas], None)
    ids = np.union1d(labels.ids, np.arange(1, (schaefer_size_in_name(atlas) or 0) + 1))
    means, _ = average_image(image, labels, ids, None)
    return pd.DataFrame(means, columns=pd.Index(ids, name="parcel")).rename_axis("volume")


def parcellate_scan(
    scan: Scan,
    parcels: pd.DataFrame,
    settings: Parcellation,
    atlas_for: Callable[[Scan, Bold], Atlas],
) -> Series:
    """The series of a run, with a column for each row of `parcels`."""
    if is_parcel_array(scan):
        return array_series(open_array(scan), scan.confounds, scan.censor, parcels, settings)
    ids, bold = parcels["id"].to_numpy(np.int64), open_bold(scan)
    nuisance = read_nuisance(scan, bold.volumes, settings)
    values, coverage = average_image(bold, atlas_for(scan, bold), ids, scan.mask)
    return _series(bold.path, values, ids, coverage, nuisance, settings)


def array_series(
    array: ParcelArray,
    confounds: Table,
    censor: Table,
    parcels: pd.DataFrame | None,
    settings: Parcellation,
) -> Series:
    """With a column for each row of `parcels` (`id` and `name`), or else for each of its own."""
    check_is_bold(array)
    ids, names = array.parcels if parcels is None else (parcels["id"], parcels["name"])
    values = in_parcel_order(array, list(ids), [] if names is None else list(names))
    coverage = (np.isfinite(values) & (values != 0)).any(axis=0).astype(float)
    nuisance = nuisance_of(array.path, len(values), settings, confounds, censor)
    if array.has_gaps and nuisance.stored.all():
        raise InputError(
            f"{array.path} has times or row numbers that skip, so volumes were deleted from it. "
            "Put them back as rows of NaN, or give the list of them as `censor`."
        )
    series = _series(array.path, values, np.array(ids, np.int64), coverage, nuisance, settings)
    raw = series.keep.any() and in_scanner_units(*measure(series.values[series.keep])[:2])
    return replace(series, precleaned=confounds is None and not raw)


def _series(
    name: Path | str,
    values: np.ndarray,
    ids: np.ndarray,
    coverage: np.ndarray,
    nuisance: Nuisance,
    settings: Parcellation,
) -> Series:
    """Mask parcels with too little data or none but rounding. Censor volumes that lack data."""
    covered = (coverage > 0) & (coverage >= settings.min_coverage)
    if not covered.any():
        raise InputError(
            f"{name} has data in {settings.min_coverage:.0%} of no parcel. Check that it "
            "is not empty, and that it is in the same space as its mask and the atlas."
        )
    full = np.zeros((len(nuisance.keep), len(ids)), np.float32)
    full[nuisance.stored] = values
    finite = np.isfinite(full)
    full[~finite] = 0
    # AFNI censors a volume by writing zeros throughout.
    keep = nuisance.keep & finite[:, covered].all(axis=1) & full[:, covered].any(axis=1)
    if keep.sum() >= MIN_VOLUMES:
        covered &= ~is_dust(np.ptp(full[keep], axis=0) * covered)
    full[:, ~covered] = np.nan
    coverage = coverage.astype(np.float32)
    return Series(full, ids, coverage, keep, nuisance.confounds, nuisance.names, precleaned=False)


def average_image(
    bold: Bold, atlas: Atlas, ids: np.ndarray, mask: Path | None
) -> tuple[np.ndarray, np.ndarray]:
    """Means (T, P) in the order of `ids`, and the share of each parcel that holds data."""
    if bold.grid and atlas.volume:
        columns = _columns(atlas.volume.on(bold.grid), ids)
        expected = np.ones(len(columns), bool)
        in_view = _share_in_view(atlas.volume, bold.grid, ids)
        used = np.where(read_volume(mask).on(bold.grid) > 0, columns, -1) if mask else columns
    else:
        labels, expected = _surface_labels(bold, atlas)
        used = columns = _columns(labels, ids)
        in_view = np.ones(len(ids))
    if (columns < 0).all():
        raise InputError(
            f"{bold.path} and the atlas {atlas.name} do not overlap. Use an atlas in its space."
        )
    means, has_data = parcel_means(bold.tiles(), used, bold.volumes, len(ids))
    sizes = count_points(columns, expected | has_data, len(ids))
    return means, in_view * count_points(columns, has_data, len(ids)) / np.maximum(sizes, 1)


def _columns(labels: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The position of each label in `ids`, or -1."""
    columns = np.full(len(labels), -1, np.int32)
    columns[labels > 0] = pd.Index(ids).get_indexer(labels[labels > 0])
    return columns


def _surface_labels(bold: Bold, atlas: Atlas) -> tuple[np.ndarray, np.ndarray]:
    """Each point's label, and whether it counts against coverage when it has no data."""
    assert atlas.surface is not None
    labels, expected = atlas.surface, np.ones(len(atlas.surface), bool)
    if atlas.mesh == (FSLR_VERTICES, FSLR_VERTICES):
        # HCP's medial wall is wider than Schaefer's, and takes over half of a dozen parcels.
        expected = np.isin(np.arange(len(labels)), fslr_cortex())
    if bold.vertices is None:
        return labels, expected
    on_cortex = bold.vertices >= 0
    labels, counted = np.zeros(len(on_cortex), labels.dtype), ~on_cortex
    if atlas.mesh:
        vertices = bold.vertices[on_cortex]
        labels[on_cortex], counted[on_cortex] = atlas.surface[vertices], expected[vertices]
    if atlas.volume and bold.voxels_mm is not None:
        labels[~on_cortex] = atlas.volume.at(bold.voxels_mm)
    return labels, counted


def _share_in_view(labels: Volume, grid: Grid, ids: np.ndarray) -> np.ndarray:
    """The share of each parcel that lies inside a run's field of view."""
    voxels = np.argwhere(labels.values)
    columns = _columns(labels.values[tuple(voxels.T)], ids)
    _, inside = grid.nearest(apply_affine(labels.grid.affine, voxels))
    sizes = count_points(columns, columns >= 0, len(ids))
    return count_points(columns, inside, len(ids)) / np.maximum(sizes, 1)


def parcel_means(
    tiles: Iterable[Tile], columns: np.ndarray, n_volumes: int, n_parcels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Means (T, P) over the points that hold data, and which points those are.

    `columns` gives each point's parcel, or -1. A point that is zero or not finite throughout
    holds no data. Where a point that does is not finite, its parcel is NaN for that volume.
    """
    sums = np.zeros((n_volumes, n_parcels))
    holes = np.zeros((n_volumes, n_parcels), np.int32)
    has_data, ever_finite = np.zeros(len(columns), bool), np.zeros(len(columns), bool)
    order = np.empty(len(columns), np.intp)  # the point behind each of those flags
    span = None
    for first_volume, first_point, values in tiles:
        if span != (span := slice(first_point, first_point + values.shape[1])):
            by_parcel = np.argsort(columns[span], kind="stable")
            order[span] = by_parcel + first_point
            members = by_parcel[np.count_nonzero(columns[span] < 0) :]
            parcels, starts = np.unique(columns[span][members], return_index=True)
            flags = slice(span.stop - len(members), span.stop)
        if not len(members):
            continue
        rows = slice(first_volume, first_volume + len(values))
        block = values.take(members, axis=1)
        finite = np.isfinite(block)
        if not finite.all():
            block[~finite] = 0
            holes[rows, parcels] += np.add.reduceat(~finite, starts, axis=1, dtype=np.int32)
        ever_finite[flags] |= finite.any(axis=0)
        has_data[flags] |= (block != 0).any(axis=0)
        sums[rows, parcels] += np.add.reduceat(block.astype(np.float64), starts, axis=1)

    has_data[order], ever_finite[order] = has_data.copy(), ever_finite.copy()
    counts = count_points(columns, has_data, n_parcels)
    means = (sums / np.where(counts, counts, np.nan)).astype(np.float32)
    means[holes > count_points(columns, ~ever_finite, n_parcels)] = np.nan
    return means, has_data


def count_points(columns: np.ndarray, chosen: np.ndarray, n_parcels: int) -> np.ndarray:
    """How many of the chosen points each parcel has."""
    return np.bincount(columns[chosen & (columns >= 0)], minlength=n_parcels)


class Atlases:
    """`fetched` holds files by `<space>/<index>`; the space of a user's atlas is `own`."""

    def __init__(self, fetched: Mapping[str, Path], settings: Parcellation) -> None:
        self.fetched, self.settings = fetched, settings
        self.loaded: dict[str, Atlas] = {}

    def for_scan(self, scan: Scan, bold: Bold) -> Atlas:
        settings = self.settings
        if not settings.atlas_files:
            return self.load(schaefer_space(scan, bold))
        check_own_atlas(scan, bold, self.load("own"), settings.atlas_files, settings.atlas_space)
        return self.load("own")

    def load(self, space: str) -> Atlas:
        if space not in self.loaded:
            self.loaded[space] = self._read(space)
        return self.loaded[space]

    def absent(self, space: str) -> Sequence[Path]:
        """The files to use for a space that was not fetched."""
        raise InputError(
            f"Some runs are on {space}, for which no atlas was fetched. Write `{space}` in a "
            "`space` column of runs.tsv, and run the `fetch` target with internet access."
        )

    def _read(self, space: str) -> Atlas:
        size = self.settings.schaefer_size
        if space == "fsLR" and size in FSLR_SIZES:
            return schaefer_atlas(size)
        files = [file for name, file in self.fetched.items() if name.startswith(f"{space}/")]
        return read_atlas(files or self.absent(space))
