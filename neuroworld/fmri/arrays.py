"""Read BOLD that arrives already parcellated: volumes by parcels in .npy, .tsv, .csv or HDF5."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neuroworld.artefacts.rows import Scan
from neuroworld.artefacts.user_table import BLANKS
from neuroworld.errors import InputError, reading

ROW_COUNTERS = ("", "volume", "time", "index", "tr")  # headers of a column that is no parcel


@dataclass(frozen=True)
class ParcelArray:
    path: Path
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
            array = _read_text(path)
        elif path.suffix.lower() == ".npy":
            # A memory map cannot hold objects, so no pickle is ever loaded.
            array = ParcelArray(path, np.lib.format.open_memmap(path, "r"))
        else:
            array = ParcelArray(path, _read_hdf5(path, scan.key, shape_only))
    if array.values.ndim != 2 or not array.values.size or array.values.dtype.kind not in "fiu":
        raise InputError(
            f"{path} holds {array.values.dtype} of shape {array.values.shape}. "
            "Save real numbers, one row per volume and one column per parcel."
        )
    return array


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


def _read_text(path: Path) -> ParcelArray:
    """Unlike other tables, these may have no header, and hold a million cells."""
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    last = next((line for line in reversed(lines) if re.search(r"\d", line)), "")
    delimiter = next((mark for mark in "\t;" if mark in last), ",")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = {
        line: [cell.strip() for cell in cells]
        for line, cells in enumerate(reader, 1)
        if len(cells) > 1 or any(cells)
    }
    used = [line for line, cells in rows.items() if any(cells)]
    fullest = max((sum(map(bool, rows[line])) for line in used), default=0)
    while used and _is_title(rows[used[0]], fullest):
        del used[0]
    if len(used) < 2:
        raise InputError(f"{path} has fewer than two rows of numbers. Save one row per volume.")
    first = rows[used[0]]
    header = first if _is_header(path, first, [rows[line] for line in used[1:]]) else []
    # A row of empty cells among the numbers is a volume with no data; dropping it would shift time.
    body = {n: cells for n, cells in rows.items() if used[bool(header)] <= n <= used[-1]}
    values = _numbers(path, body, delimiter)
    if not header:
        return ParcelArray(path, values)
    if len(header) == values.shape[1] - 1:  # R leaves the column of row names without a header
        header = ["", *header]
    if len(header) != values.shape[1]:
        raise InputError(
            f"{path} has {len(header)} headers over {values.shape[1]} columns. Name every column."
        )
    parcels = [i for i, cell in enumerate(header) if cell.lower() not in ROW_COUNTERS]
    names = tuple(header[i] for i in parcels)
    positions = names == tuple(map(str, range(len(names))))  # what pandas writes by default
    return ParcelArray(path, values[:, parcels], () if positions else names)


def _is_text(cell: str) -> bool:
    number = re.fullmatch(r"[+−-]?([\d.,]+(e[+-]?\d+)?|inf)", cell, re.I)
    return not number and cell.lower() not in BLANKS


def _is_title(cells: list[str], fullest: int) -> bool:
    return 2 * sum(map(bool, cells)) <= fullest and any(map(_is_text, cells))


def _is_header(path: Path, first: list[str], rest: list[list[str]]) -> bool:
    """Names, or distinct whole numbers above data that are not whole."""
    cells = [cell for cell in first if cell]
    if 2 * sum(map(_is_text, cells)) > len(cells) or _is_text(first[0]):
        return True
    if not all(cell.isdecimal() for cell in cells) or len(set(cells)) < len(cells):
        return False
    if any(re.search("[.,]", cell) for row in rest for cell in row):
        return True
    if set(np.diff([int(cell) for cell in cells])) == {1} and first != rest[0]:
        raise InputError(
            f"{path}: the first row could be parcel ids or a volume, as every value is whole. "
            "Write the values with decimals, or save the array as .npy."
        )
    return False


def _numbers(path: Path, rows: dict[int, list[str]], delimiter: str) -> np.ndarray:
    width = len(next(iter(rows.values())))
    commas = delimiter != "," and not any("." in cell for row in rows.values() for cell in row)
    marks = str.maketrans({"−": "-"} | ({",": "."} if commas else {}))
    values = np.empty((len(rows), width), np.float32)
    for volume, (line, cells) in enumerate(rows.items()):
        if len(cells) != width:
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells, where the first volume has {width}. "
                "Give every volume a cell for every parcel, and remove any other lines."
            )
        try:
            values[volume] = [
                np.nan if cell.lower() in BLANKS else float(cell.translate(marks)) for cell in cells
            ]
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}. Write it like 1234.5.") from error
    return values
