"""BOLD that arrives already parcellated: volumes by parcels, in a file or in memory."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neuroworld.artefacts.rows import Scan
from neuroworld.artefacts.user_table import (
    NO_NUMBER,
    decimal_mark,
    delimiter_of,
    parse_numbers,
    read_rows,
    read_text,
)
from neuroworld.errors import InputError, reading
from neuroworld.fmri.spaces import TEXT_SUFFIXES

CIFTI_CODE = 32  # of its extension to the NIfTI header
MAX_PARCELS, MAX_VALUES = 10_000, 50_000_000
COUNTER = r"|unnamed: \d+|index|tr|time.*|onset.*|seconds?|(frame|scan|vol|volume)s?"  # as a header
CONFOUND = r"(trans|rot)_[xyz].*|framewise_?displacement|(std_)?dvars|global_?signal"


@dataclass(frozen=True)
class ParcelArray:
    path: Path | str  # or what messages call an array in memory
    values: np.ndarray  # (T, columns)
    header: tuple[str, ...] = ()  # the columns' ids or names, when the file gives them
    has_gaps: bool = False  # its column of times or row numbers skips some

    @property
    def header_ids(self) -> list[int] | None:
        numbered = self.header and all(cell.isdecimal() for cell in self.header)
        return [int(cell) for cell in self.header] if numbered else None

    @property
    def parcels(self) -> tuple[list[int], tuple[str, ...] | None]:
        """Ids and names for a study that has no parcel table: the header's, or else 1 to P."""
        if self.header_ids:
            return sorted(set(self.header_ids)), None
        return list(range(1, self.values.shape[1] + 1)), self.header or None


def open_array(scan: Scan, *, shape_only: bool = False) -> ParcelArray:
    """With `shape_only`, the values of a binary file are not read, and mean nothing."""
    path = scan.bold[0]
    with reading(path, "array of numbers"):
        if path.suffix.lower() in TEXT_SUFFIXES:
            data = read_numbers(path)
        elif path.suffix.lower() == ".npy":
            # A memory map cannot hold objects, so no pickle is ever loaded.
            data = np.lib.format.open_memmap(path, "r")
        elif path.suffix.lower() == ".nii":
            data = _read_cifti(path)
        else:
            data = _read_hdf5(path, scan.key, shape_only)
    return as_parcel_array(data, path)


def as_parcel_array(data: np.ndarray | pd.DataFrame, name: Path | str) -> ParcelArray:
    """Volumes by parcels. A table's headers are ids or names, unless they count from 0."""
    header: tuple[str, ...] = ()
    has_gaps = False
    if isinstance(data, pd.DataFrame):
        _check_shape(name, data.shape)
        data, has_gaps = _without_counters(data)
        header = tuple(str(cell).strip() for cell in data.columns)
        if all(map(pd.api.types.is_numeric_dtype, data.dtypes)):
            data = data.to_numpy(float, na_value=np.nan)
    values = np.asarray(data)
    _check_shape(name, values.shape)
    if values.dtype.kind not in "fiu":
        raise InputError(f"{name} holds values of type {values.dtype}. Give real numbers.")
    positions = header == tuple(map(str, range(len(header))))  # what pandas writes by default
    return ParcelArray(name, values, () if positions else header, has_gaps)


def check_parcel_count(name: Path | str, parcels: int) -> None:
    if parcels > MAX_PARCELS:
        raise InputError(
            f"{name} has {parcels:,} parcels, and the limit is {MAX_PARCELS:,}. Average voxels or "
            "vertices within the parcels of an atlas."
        )


def _check_shape(name: Path | str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or 0 in shape:
        raise InputError(
            f"{name} has shape {shape}. Give one row per volume and one column per parcel."
        )
    check_parcel_count(name, shape[1])
    if shape[0] * shape[1] > MAX_VALUES:
        raise InputError(
            f"{name} has {shape[0]:,} volumes of {shape[1]:,} parcels, and the limit for one run "
            f"is {MAX_VALUES:,} values. Give each run its own array."
        )


def _without_counters(table: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
    """Drop the named columns of times or row numbers, and say whether any skips a volume."""
    headers = table.columns.astype(str).str.strip()
    numeric = table.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(bool)
    counters = np.array(headers.str.lower().str.fullmatch(COUNTER))
    counters[numeric] |= ~headers[numeric].str.isdecimal() & _rising(
        table.loc[:, numeric].to_numpy(float, na_value=np.nan)
    )
    times = table.loc[:, counters].reset_index(allow_duplicates=True).select_dtypes("number")
    steps = times.astype(float).diff()
    uneven = ((steps / steps.median() - 1).abs() > 0.5) & (steps.median() > 0)
    return table.loc[:, ~counters], bool(uneven.any(axis=None))


def _rising(values: np.ndarray) -> np.ndarray:
    """The few columns that rise in every row, evenly or for longer than any signal does."""
    rising = np.asarray((values[1:] > values[:-1]).all(axis=0) & (len(values) >= 10))
    if rising.any() and len(values) < 50:
        steps = np.diff(values[:, rising].astype(float), axis=0)
        rising[rising] = np.isclose(steps, np.median(steps, axis=0), 0.02, 0).mean(axis=0) > 0.7
    return rising & (2 * rising.sum() <= len(rising))


def check_is_bold(array: ParcelArray) -> None:
    """Refuse a confound or an unnamed index or time among the columns, and a connectome."""
    values = array.values
    if strays := [name for name in array.header if re.fullmatch(CONFOUND, name, re.I)]:
        raise InputError(f"{array.path}: '{strays[0]}' is no parcel. Move it to `confounds`.")
    if len(counters := np.flatnonzero(_rising(values))):
        raise InputError(
            f"{array.path}: column {counters[0] + 1} rises in every row, so it is an index or a "
            "time, not a parcel. Remove it."
        )
    square = len(values) == values.shape[1] > 2 and (values != values[0]).any()
    if square and np.allclose(values, values.T, atol=0, equal_nan=True):
        raise InputError(f"{array.path} is a symmetric matrix. Give the parcels' time series.")


def in_parcel_order(array: ParcelArray, ids: Sequence[int], names: Sequence[str]) -> np.ndarray:
    """(T, P) float32. Columns join by a header's ids or names, and otherwise by position."""
    volumes, width = array.values.shape
    given: Sequence[int | str] = array.header_ids or [cell.lower() for cell in array.header]
    known: Sequence[int | str] = ids if array.header_ids else [name.lower() for name in names]
    column_of = {key: column for column, key in enumerate(known)}
    if array.header_ids or any(key in column_of for key in given):
        strays = [key for key, n in Counter(given).items() if key not in column_of or n > 1]
        if strays:
            raise InputError(
                f"{array.path} has a column '{strays[0]}' that is repeated or is not one of the "
                "study's parcels. Correct the header, or list every parcel in parcels.tsv."
            )
        values = np.full((volumes, len(ids)), np.nan, np.float32)
        values[:, [column_of[key] for key in given]] = array.values
        return values
    if width != len(ids):
        raise InputError(
            f"{array.path} has {width} columns and {volumes} rows, but the study has {len(ids)} "
            "parcels. Save one row per volume and one column per parcel, with NaN for no data."
        )
    return np.array(array.values, np.float32)


def _read_hdf5(path: Path, key: str | None, shape_only: bool) -> np.ndarray:
    import h5py  # the Snakefile imports this module

    with h5py.File(path, "r", locking=False) as file:
        name = key or (next(iter(file)) if len(file) == 1 else None)
        if name is None or not isinstance(data := file.get(name), h5py.Dataset):
            fault = f"has no data set '{name}'" if name else f"holds {len(file)} data sets"
            keys = ", ".join(list(file)[:5])
            raise InputError(f"{path} {fault}. Write {path.name}:KEY, with a key such as: {keys}.")
        _check_shape(path, data.shape)
        return np.broadcast_to(np.zeros((), data.dtype), data.shape) if shape_only else data[()]


def nibabel_image(path: Path) -> Any:
    """nibabel 5.5 refuses a CIFTI file whose unused voxel sizes are 0, as some of HCP's are."""
    import nibabel as nib  # the Snakefile imports this module

    try:
        return nib.load(path)
    except nib.spatialimages.HeaderDataError:
        if not nib.Cifti2Image.path_maybe_image(path)[0]:
            raise
    nifti: Any = nib.Nifti2Image.from_filename(path)  # which sets them to 1
    (header,) = (e.get_content() for e in nifti.header.extensions if e.get_code() == CIFTI_CODE)
    return nib.Cifti2Image(nifti.dataobj.reshape(nifti.shape[4:]), header, nifti.header)


def _read_cifti(path: Path) -> pd.DataFrame:
    from nibabel import cifti2  # the Snakefile imports this module

    image = nibabel_image(path)
    _check_shape(path, image.shape)
    time, parcels = image.header.get_axis(0), image.header.get_axis(1)
    if not isinstance(time, cifti2.SeriesAxis) or not isinstance(parcels, cifti2.ParcelsAxis):
        raise InputError(f"{path} is not a series of parcels. Correct the ending of its name.")
    return pd.DataFrame(image.get_fdata(), columns=parcels.name)


def read_numbers(path: Path, *, ids: bool = True) -> pd.DataFrame:
    """A text table of numbers, one row per volume, which spaces may also separate.

    Its header may be names or, given `ids`, whole numbers. Without one, columns count from 0.
    """
    # NumPy and AFNI start a header with `#`.
    text = re.sub(r"(?i)#(?<![^\n\t]#)(?!n/a) *", "", read_text(path))
    if (delimiter := delimiter_of(text, " ")) == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    rows = read_rows(text, path, delimiter)
    used = [line for line, cells in rows.items() if any(cells)]
    fullest = max((sum(map(bool, rows[line])) for line in used[len(used) // 2 :]), default=0)
    while used and _is_title(rows[used[0]], fullest, len(rows[used[-1]])):
        del used[0]
    first, *rest = [rows[line] for line in used] or [[]]
    header = first if _is_names(first) or (ids and rest and _is_ids(path, first, rest)) else []
    if len(used) <= bool(header):
        raise InputError(f"{path} has no row of numbers. Save one row per volume.")
    # A row of empty cells among the numbers is a volume with no data; dropping it would shift time.
    lines = [line for line in rows if used[bool(header)] <= line <= used[-1]]
    width = len(rows[lines[0]])
    if ragged := [line for line in lines if len(rows[line]) != width]:
        raise InputError(
            f"{path}, line {ragged[0]}: {len(rows[ragged[0]])} cells, where the first volume has "
            f"{width}. Give every volume a cell in every column, and remove any other lines."
        )
    if header and len(header) == width - 1 and len({rows[n][0] for n in lines}) == len(lines):
        header = ["", *header]  # R leaves the column of row names without a header
    if header and len(header) != width:
        raise InputError(f"{path} has {len(header)} headers over {width} columns. Name each one.")
    cells = [cell for line in lines for cell in rows[line]]
    if not ids:
        cells = [{"true": "1", "false": "0"}.get(cell.lower(), cell) for cell in cells]
    values, reasons = parse_numbers(cells, decimal_mark(map(rows.__getitem__, lines), delimiter))
    for position, reason in reasons.items():
        raise InputError(
            f"{path}, line {lines[position // width]}: a cell holds '{cells[position]}', {reason}. "
            "Write numbers like 1234.5."
        )
    return pd.DataFrame(values.reshape(-1, width), columns=header or None)


def _texts(cells: list[str]) -> list[int]:
    """The positions of the cells that are neither numbers, truth values nor blank."""
    reasons = parse_numbers(cells, "")[1]
    texts = (position for position, reason in reasons.items() if reason == NO_NUMBER)
    return [position for position in texts if cells[position].lower() not in ("true", "false")]


def _is_title(cells: list[str], fullest: int, width: int) -> bool:
    indexed = not cells[0] and all(cells[1:])  # pandas leaves its index without a header
    narrow = 2 * sum(map(bool, cells)) <= fullest and not indexed
    wide = any(cells[width + (width > 1) :]) and _is_names(cells)  # a comment, split
    return (narrow or wide) and bool(_texts(cells))


def _is_names(cells: list[str]) -> bool:
    """Mostly text, or a name before ids. One spoiled cell does not make a volume a header."""
    texts, ids = _texts(cells), all(cell.isdecimal() for cell in cells[1:])
    return 2 * len(texts) > sum(map(bool, cells)) or (0 in texts and ids)


def _is_ids(path: Path, first: list[str], rest: list[list[str]]) -> bool:
    """Distinct whole numbers above data that are not whole."""
    cells = [cell for cell in first if cell]
    if not all(cell.isdecimal() for cell in cells) or len(set(cells)) < len(cells):
        return False
    if any("." in cell or "," in cell for row in rest for cell in row):
        return True
    if set(np.diff([int(cell) for cell in cells])) == {1} and first != rest[0]:
        raise InputError(
            f"{path}: the first row could be parcel ids or a volume, as every value is whole. "
            "Write the values with decimals, or save the array as .npy."
        )
    return False
