"""The one reader of users' tables, as people and spreadsheets save them."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from neuroworld.errors import InputError

BLANKS = ("", "n/a", "na", "nan", "#n/a")  # in lower case
HEAD_LINES = 30  # the header is among the first lines that hold anything
THOUSANDS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
DECIMAL_COMMA = r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?"


def read_user_table(path: Path, required: Sequence[str] = ()) -> pd.DataFrame:
    """Stripped strings under lower-case headers, indexed by line number in the file.

    Tabs, semicolons or commas separate the cells. Titles above the header, blank rows and
    columns without a name are dropped.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as TSV or CSV in UTF-8.") from error
    head = [line for line in text.split("\n", 10 * HEAD_LINES)[:-1] if line.strip()][:HEAD_LINES]
    delimiter = max("\t;,", key=lambda mark: sum(mark in line for line in head or [text]))
    rows = _rows(path, text, delimiter)
    header_line = _header_line(path, rows, required)
    names = [name.lower() for name in rows[header_line]]
    body = {line: cells for line, cells in rows.items() if line > header_line}
    for line, cells in body.items():
        if any(cells[len(names) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under {len(names)} headers. "
                f"Put quotes round a cell that holds {delimiter!r}, or name every column."
            )
        cells[:] = cells[: len(names)] + [""] * (len(names) - len(cells))
    table = pd.DataFrame(list(body.values()), index=list(body), columns=names, dtype=str)
    table = table.loc[:, table.columns != ""]
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise InputError(f"{path} has two columns named '{twice}'. Rename or remove one.")
    table.attrs["delimiter"] = delimiter
    return table


def _rows(path: Path, text: str, delimiter: str) -> dict[int, list[str]]:
    """The cells of every row that holds anything, by the line on which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows, line = {}, 1
    try:
        for cells in reader:
            if reader.line_num > line and any("\n" in c and delimiter in c for c in cells):
                raise csv.Error("a quote swallows the rows below")
            if any(stripped := [cell.strip() for cell in cells]):
                rows[line] = stripped
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Close or remove the quote.") from error
    return rows


def _header_line(path: Path, rows: dict[int, list[str]], required: Sequence[str]) -> int:
    """The first row that has the required names and, unlike a title, is about as wide as any."""
    head = {line: [c.lower() for c in rows[line] if c] for line in list(rows)[:HEAD_LINES]}
    if not head:
        raise InputError(f"{path} is empty. It needs a header row and data below it.")
    found = {line: len(set(required) & set(cells)) for line, cells in head.items()}
    best = [line for line in head if found[line] == max(found.values())]
    widest = max(len(head[line]) for line in best)
    line = next(line for line in best if 2 * len(head[line]) > widest)
    if missing := [name for name in required if name not in head[line]]:
        raise InputError(
            f"{path}, line {line}: the header has no column {', '.join(map(repr, missing))}; it "
            f"has {', '.join(map(repr, head[line][:12]))}. Add or rename the column."
        )
    return line


def numbers(
    table: pd.DataFrame, column: str, path: Path, faults: list[str] | None = None
) -> np.ndarray:
    """One column as floats, with NaN where a cell is empty or `n/a`. Decimal commas are read.

    The first cell that is no number is an error; given `faults`, each is listed there instead.
    """
    cells = table[column]
    cells = cells[~cells.str.lower().isin(BLANKS)]
    plain = cells.str.replace(",", ".").str.replace("−", "-")
    wrong = cells.index[~np.isfinite(pd.to_numeric(plain, errors="coerce").to_numpy(float))]
    reasons = dict.fromkeys(wrong, "which is not a number") | dict.fromkeys(
        _ambiguous(table, cells), "whose mark could group thousands or start the decimals"
    )
    for line, reason in reasons.items():
        fault = (
            f"{path}, line {line}: {column} is '{cells[line]}', {reason}. "
            "Write numbers like 1234.5, with no unit."
        )
        if faults is None:
            raise InputError(fault)
        faults.append(fault)
    # Python's parser, unlike that of `to_numeric`, rounds exactly.
    return plain.drop(list(reasons)).astype(float).reindex(table.index).to_numpy(float, copy=True)


def _ambiguous(table: pd.DataFrame, cells: pd.Series) -> list[int]:
    """The lines with `1,234` or `1.234` where the table does not show which mark is decimal."""
    joined = "".join(cells.to_numpy(object))
    semicolons = table.attrs.get("delimiter") == ";"
    if "," not in joined and not (semicolons and "." in joined):
        return []
    unsure = cells[cells.str.fullmatch(THOUSANDS)]
    if unsure.empty or ("," in joined and "." in joined):
        return list(unsure.index)
    everything = pd.Series(table.to_numpy().ravel(), dtype=str)
    commas = everything[everything.str.fullmatch(DECIMAL_COMMA)]
    proven = not commas.str.fullmatch(THOUSANDS).all()
    decimal = "," if proven or (semicolons and len(commas)) else "."
    return [] if decimal in joined else list(unsure.index)
