"""Read BOLD that arrives already parcellated: volumes by parcels in .npy, .tsv, .csv or HDF5."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from neuroworld.artefacts.rows import Scan
from neuroworld.artefacts.user_table import NO_NUMBER, decimal_mark, parse_numbers, read_rows
from neuroworld.errors import InputError, reading

ROW_COUNTERS = ("", "volume", "time", "index", "tr")  # headers of a column that is no parcel


@dataclass(frozen=True)
class ParcelArray:
    path: Path | str  # or what messages call an array in memory
    values: np.ndarray  # (T, columns)
    header: tuple[str, ...] = ()  # the columns' ids or names, when the file gives them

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
        if path.suffix.lower() in (".tsv", ".csv"):
            return as_parcel_array(read_numbers(path), path)
        if path.suffix.lower() == ".npy":
            # A memory map cannot hold objects, so no pickle is ever loaded.
            return as_parcel_array(np.lib.format.open_memmap(path, "r"), path)
        return as_parcel_array(_read_hdf5(path, scan.key, shape_only), path)


def as_parcel_array(data: np.ndarray | pd.DataFrame, name: Path | str) -> ParcelArray:
    """Volumes by parcels. A table's headers are ids or names, unless they count from 0."""
    header: tuple[str, ...] = ()
    if isinstance(data, pd.DataFrame):
        data = data.loc[:, [str(cell).lower() not in ROW_COUNTERS for cell in data.columns]]
        header = tuple(str(cell).strip() for cell in data.columns)
        if all(map(pd.api.types.is_numeric_dtype, data.dtypes)):
            data = data.to_numpy(float, na_value=np.nan)
    values = np.asarray(data)
    if values.ndim != 2 or not values.size or values.dtype.kind not in "fiu":
        raise InputError(
            f"{name} holds {values.dtype} of shape {values.shape}. "
            "Give real numbers, one row per volume and one column per parcel."
        )
    positions = header == tuple(map(str, range(len(header))))  # what pandas writes by default
    return ParcelArray(name, values, () if positions else header)


def in_parcel_order(array: ParcelArray, ids: Sequence[int], names: Sequence[str]) -> np.ndarray:
    """(T, P) float32. Columns join by a header's ids or names, and otherwise by position."""
    volumes, width = array.values.shape
    given: Sequence[int | str] = array.header_ids or [cell.lower() for cell in array.header]
    known: Sequence[int | str] = ids if array.header_ids else [name.lower() for name in names]
    column_of = {key: column for column, key in enumerate(known)}
    if array.header_ids or any(key in column_of for key in given):
        strays = [key for key in given if key not in column_of or given.count(key) > 1]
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
        return np.broadcast_to(np.zeros((), data.dtype), data.shape) if shape_only else data[()]


def read_numbers(path: Path) -> pd.DataFrame:
    """A text table of numbers, one row per volume. Without a header, its columns count from 0."""
    rows, delimiter = read_rows(path, path)
    used = [line for line, cells in rows.items() if any(cells)]
    fullest = max((sum(map(bool, rows[line])) for line in used), default=0)
    while used and 2 * sum(map(bool, rows[used[0]])) <= fullest and _texts(rows[used[0]]):
        del used[0]  # a title
    if len(used) < 2:
        raise InputError(f"{path} has fewer than two rows of numbers. Save one row per volume.")
    header = rows[used[0]] if _is_header(path, *(rows[line] for line in used)) else []
    # A row of empty cells among the numbers is a volume with no data; dropping it would shift time.
    lines = [line for line in rows if used[bool(header)] <= line <= used[-1]]
    width = len(rows[lines[0]])
    if ragged := [line for line in lines if len(rows[line]) != width]:
        raise InputError(
            f"{path}, line {ragged[0]}: {len(rows[ragged[0]])} cells, where the first volume has "
            f"{width}. Give every volume a cell in every column, and remove any other lines."
        )
    if header and len(header) == width - 1:  # R leaves the column of row names without a header
        header = ["", *header]
    if header and len(header) != width:
        raise InputError(f"{path} has {len(header)} headers over {width} columns. Name each one.")
    cells = [cell for line in lines for cell in rows[line]]
    values, reasons = parse_numbers(cells, decimal_mark(map(rows.__getitem__, lines), delimiter))
    for position, reason in reasons.items():
        raise InputError(
            f"{path}, line {lines[position // width]}: a cell holds '{cells[position]}', {reason}. "
            "Write numbers like 1234.5."
        )
    return pd.DataFrame(values.reshape(-1, width), columns=header or None)


def _texts(cells: list[str]) -> list[int]:
    """The positions of the cells that are neither numbers nor blank."""
    return [i for i, reason in parse_numbers(cells, "")[1].items() if reason == NO_NUMBER]


def _is_header(path: Path, first: list[str], *rest: list[str]) -> bool:
    """Names, or distinct whole numbers above data that are not whole."""
    cells, texts = [cell for cell in first if cell], _texts(first)
    if 2 * len(texts) > len(cells) or 0 in texts:
        return True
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
