"""A study's atlas files, and its table of parcels: ids, names, networks and hemispheres."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from neuroworld.artefacts.manifest import write_manifest
from neuroworld.artefacts.store import copy_file, file_digest
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.artefacts.user_table import BLANKS, numbers, read_text, read_user_table
from neuroworld.errors import InputError
from neuroworld.fmri import schaefer
from neuroworld.fmri.arrays import check_parcel_count, open_array
from neuroworld.fmri.atlas import Atlas, read_atlas
from neuroworld.fmri.settings import AtlasSource
from neuroworld.settings import Job

IN_MEMORY = "the table of parcels"
DETAILS = ["name", "network", "hemisphere"]
SCHAEFER_NAME = r"^(?:\d+Networks_)?(?P<hemisphere>[LR]H)_(?P<network>[A-Za-z]+)_"
HEMISPHERES = {"l": "LH", "lh": "LH", "left": "LH", "r": "RH", "rh": "RH", "right": "RH"}

log = logging.getLogger("neuroworld")


def fetch_atlas(source: AtlasSource, parcels: Path, atlas: Path, job: Job) -> None:
    """Write a study's parcel table, and copy every atlas file that it needs into its folder."""
    table = parcel_table(source)
    log.info("%d parcels in these networks: %s", len(table), ", ".join(table["network"].unique()))
    by_space = {"own": source.files}
    size = source.schaefer_size
    for_maps = {"fsLR": False} if size and size not in schaefer.FSLR_SIZES else {}
    for space, certain in (source.spaces or for_maps).items():
        try:
            by_space[space] = schaefer.schaefer_files(size or 0, space)
        except InputError as error:
            if certain:
                raise
            log.warning("Going on without %s, which no run names. %s", space, error)
    copies = {
        f"{space}/{index}": copy_file(file, atlas.parent / f"{space}-{index}" / file.name)
        for space, files in by_space.items()
        for index, file in enumerate(files)
    }
    checksums = {name: file_digest(file) for name, file in copies.items()}
    write_manifest(atlas, copies, job.provenance | {"sha256": checksums})
    write_tsv(parcels, table)


def parcel_table(source: AtlasSource, labels: pd.DataFrame | None = None) -> pd.DataFrame:
    """The content of parcels.tsv. `labels` stands in for `source.labels`, and gives the order."""
    size = schaefer.schaefer_size_in_name(source.files[0]) if source.files else source.schaefer_size
    atlas = read_atlas(source.files) if source.files else None
    table = named_parcels(range(1, size + 1), schaefer.schaefer_names(size)) if size else None
    if (given := source.labels if labels is None else labels) is not None:
        listed, name = read_labels(given), given if isinstance(given, Path) else IN_MEMORY
        table = listed if table is None else _join_schaefer(listed, name, table)
        if labels is None and not source.labels_give_order:
            table = table[table.index > 0].sort_index()
            ids = atlas.ids if atlas else np.arange(1, (size or 0) + 1)
            _check_ids(table, name, ids, atlas.name if atlas else f"Schaefer-{size}")
        elif atlas and not size:
            _check_columns(table, name, atlas)
    elif table is None:
        columns = (atlas.ids.tolist(), None) if atlas else source.columns
        table = named_parcels(*(open_array(source.example).parcels if source.example else columns))
    elif atlas:
        _check_ids(table, f"Schaefer-{size}", atlas.ids, atlas.name)
    return finish_table(table, size)


def read_labels(source: Path | pd.DataFrame) -> pd.DataFrame:
    """A user's table in its own order, indexed by id, with NaN for what it leaves out."""
    table, path = _read_with_ids(source), source if isinstance(source, Path) else IN_MEMORY
    if "name" not in table:
        table = table.rename(columns={"label": "name"})
    check_parcel_count(path, len(table))
    ids = numbers(table, "id", path)
    wrong = ~(ids >= 0) | (ids % 1 > 0) | pd.Index(ids).duplicated()
    if wrong.any():
        line = table.index[wrong][0]
        raise InputError(
            f"{path}, line {line}: id '{table['id'][line]}' is repeated or is not a whole number. "
            "Give each parcel its own id."
        )
    details = table.reindex(columns=DETAILS, fill_value="").astype(str).set_axis(ids.astype(int))
    details = details.mask(details.apply(lambda column: column.str.lower().isin(BLANKS)))
    details["hemisphere"] = details["hemisphere"].str.lower().map(HEMISPHERES)
    background = details["name"].str.contains(r"background|unknown|wall|\?", case=False, na=False)
    details = details[~(background & (details.index == 0))]
    if details.empty:
        raise InputError(f"{path} lists no parcel. Add a row for each one.")
    return _with_parsed_names(details)


def named_parcels(ids: Sequence[int], names: Sequence[str] | None = None) -> pd.DataFrame:
    """The same kind of table from ids, and names where there are any."""
    table = pd.DataFrame({"name": names}, index=ids, columns=DETAILS, dtype=str)
    return _with_parsed_names(table)


def _check_ids(labels: pd.DataFrame, path: Path | str, image_ids: np.ndarray, atlas: str) -> None:
    """A few listed parcels may be empty, but a table of another atlas is refused."""
    unlisted, empty = np.setdiff1d(image_ids, labels.index), np.setdiff1d(labels.index, image_ids)
    if len(unlisted) or 2 * len(empty) >= len(labels):
        fault = f"lacks id {unlisted[0]}" if len(unlisted) else f"has {len(empty)} more"
        raise InputError(
            f"{atlas} has {len(image_ids)} parcels, and {path} {fault}. Use that atlas's own table."
        )
    if len(empty):
        log.warning("%s lists %d parcels that %s lacks; they are masked.", path, len(empty), atlas)


def _check_columns(labels: pd.DataFrame, path: Path | str, atlas: Atlas) -> None:
    """Parcel arrays may hold any part of their atlas, and a few parcels that are empty in it."""
    absent = labels.index.difference(atlas.ids)
    if 0 in absent or 10 * len(absent) > len(labels):
        raise InputError(
            f"{path} lists parcel {absent[0]}, which the atlas {atlas.name} lacks. Name the "
            "atlas that the arrays came from, and list its ids in the order of the columns."
        )


def _join_schaefer(labels: pd.DataFrame, path: Path | str, whole: pd.DataFrame) -> pd.DataFrame:
    """Complete a user's table from the atlas, unless its names are those of another order."""
    atlas = whole.reindex(labels.index)
    implied = labels["name"].str.extract(SCHAEFER_NAME)
    differs = implied.notna() & (implied != atlas[implied.columns])
    seventeen = labels["name"].str.startswith("17Networks", na=False)
    wrong = atlas["name"].isna() | differs.any(axis=1) | seventeen
    if wrong.any():
        parcel = labels.index[wrong][0]
        ours, theirs = labels["name"].fillna("listed"), atlas["name"].fillna("absent")
        raise InputError(
            f"{path}: parcel {parcel} is {ours[parcel]}, but in the 7-network Schaefer-"
            f"{len(whole)} atlas it is {theirs[parcel]}. Use the 7-network table, or set "
            "`parcellation.atlas` to the image that this table belongs to."
        )
    return labels.fillna(atlas)


def finish_table(details: pd.DataFrame, schaefer_size: int | None) -> pd.DataFrame:
    """The columns of parcels.tsv. `atlas` is named only where there is a surface to draw on."""
    table = details.fillna({"name": details.index.to_series().astype(str), "network": "all"})
    table["atlas"] = (
        f"schaefer{schaefer_size}" if schaefer_size in schaefer.FSLR_SIZES else "custom"
    )
    return table.rename_axis("id").reset_index()


def _with_parsed_names(details: pd.DataFrame) -> pd.DataFrame:
    """Schaefer's names carry the hemisphere and network; other atlases' are not guessed at."""
    implied = details["name"].str.extract(SCHAEFER_NAME)
    prefixed = details["name"].str.match(r"\d+Networks_", na=False)
    return details.astype(object).fillna(implied[prefixed]).astype("str")


def _read_with_ids(source: Path | pd.DataFrame) -> pd.DataFrame:
    if isinstance(source, Path) and source.suffix == ".txt":  # FreeSurfer's: id, name, colours
        rows = {n: line.split() for n, line in enumerate(read_text(source).split("\n"), 1)}
        rows = {n: [*cells, ""][:2] for n, cells in rows.items() if cells and cells[0][0] != "#"}
        return pd.DataFrame(rows.values(), index=list(rows), columns=["id", "name"], dtype=str)
    with suppress(InputError):  # what BIDS and TemplateFlow call it
        if "id" not in (table := read_user_table(source, ("index",))):
            return table.rename(columns={"index": "id"})
    return read_user_table(source, ("id",), IN_MEMORY)
