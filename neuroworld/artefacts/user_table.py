"""Users' text files and tables, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from neuroworld.errors import InputError, reading

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
BLANKS = ("", "n/a", "na", "nan", "#n/a")  # in lower case
MAX_MB, MAX_LINES, MAX_COLUMNS = 128, 1_000_000, 10_000
HEAD_LINES = 30  # the header is among the first lines that hold anything
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
DECIMAL_COMMA = re.compile(r"[+−-]?\d*,\d+(?:[eE][+-]?\d+)?")
NO_NUMBER = "which is not a number"

Rows = dict[int, list[str]]  # stripped cells, by the line on which their row starts


def read_text(path: Path) -> str:
    """UTF-8, UTF-16 or Windows-1252 text, with no byte-order mark and with `\\n` for line ends."""
    with reading(path, "text file"):
        if (size_mb := path.stat().st_size / 1e6) > MAX_MB:
            raise InputError(
                f"{path} has {size_mb:,.0f} MB, and the limit for a text file is {MAX_MB}. Check "
                "that it is the right file; save a large array as .npy."
            )
        content = path.read_bytes()
    # With no sample to score, the first encoding that decodes the whole file wins.
    text = from_bytes(
        content, steps=1, chunk_size=0, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if text is None:
        raise InputError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.")
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


def read_rows(text: str, name: Path | str, delimiter: str) -> Rows:
    """Every row but the empty lines."""
    lines = text.split("\n", MAX_LINES + 1)
    if len(lines) > MAX_LINES + 1 or any(line.count(delimiter) >= MAX_COLUMNS for line in lines):
        raise InputError(
            f"{name} is over the limit for a table, of {MAX_LINES:,} lines and {MAX_COLUMNS:,} "
            "columns. Check that it is the right file, and average or split it."
        )
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    rows, line = {}, 1
    try:
        for cells in reader:
            if reader.line_num > line and any("\n" in c and delimiter in c for c in cells):
                raise csv.Error("a quote swallows the rows below")
            if any(stripped := [cell.strip() for cell in cells]) or len(cells) > 1:
                rows[line] = stripped
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {line}: {error}. Close or remove the quote.") from error
    return rows


def delimiter_of(text: str, otherwise: str = "") -> str:
    """A tab, a semicolon or a comma; or `otherwise`, if given and most lines have none of them."""
    head = [line for line in text.split("\n", 10 * HEAD_LINES)[:-1] if line.strip()]
    head = head[:HEAD_LINES] or [text]
    counts = {mark: sum(mark in line for line in head) for mark in "\t;,"}
    mark = max(counts, key=counts.__getitem__)
    return otherwise if otherwise and 2 * counts[mark] <= len(head) else mark


def read_user_table(
    source: Path | pd.DataFrame, required: Sequence[str] = (), name: Path | str = "the table"
) -> pd.DataFrame:
    """Stripped strings under lower-case headers, indexed by line number in the file.

    Titles above the header, blank rows and columns without a name are dropped. A DataFrame is read
    as if it had been saved, so its first row is line 2; messages call it `name`.
    """
    if isinstance(source, pd.DataFrame):
        text = source.to_csv(sep="\t", na_rep="n/a", index=any(source.index.names))
        delimiter = "\t"
    else:
        name, delimiter = source, delimiter_of(text := read_text(source))
    rows = {line: cells for line, cells in read_rows(text, name, delimiter).items() if any(cells)}
    header_line = _header_line(name, rows, required)
    headers = [header.lower() for header in rows[header_line]]
    body = {line: cells for line, cells in rows.items() if line > header_line}
    for line, cells in body.items():
        if any(cells[len(headers) :]):
            raise InputError(
                f"{name}, line {line}: {len(cells)} cells under {len(headers)} headers. "
                f"Put quotes round a cell that holds {delimiter!r}, or name every column."
            )
        cells[:] = cells[: len(headers)] + [""] * (len(headers) - len(cells))
    table = pd.DataFrame(list(body.values()), index=list(body), columns=headers, dtype=str)
    table = table.loc[:, table.columns != ""]
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise InputError(f"{name} has two columns named '{twice}'. Rename or remove one.")
    table.attrs["decimal"] = decimal_mark(body.values(), delimiter)
    return table


def _header_line(name: Path | str, rows: Rows, required: Sequence[str]) -> int:
    """The first row that has the required names and, unlike a title, is about as wide as any."""
    head = {line: [c.lower() for c in rows[line] if c] for line in list(rows)[:HEAD_LINES]}
    if not head:
        raise InputError(f"{name} is empty. It needs a header row and data below it.")
    found = {line: len(set(required) & set(cells)) for line, cells in head.items()}
    best = [line for line in head if found[line] == max(found.values())]
    widest = max(len(head[line]) for line in best)
    line = next(line for line in best if 2 * len(head[line]) > widest)
    if missing := [column for column in required if column not in head[line]]:
        raise InputError(
            f"{name}, line {line}: the header has no column {', '.join(map(repr, missing))}; it "
            f"has {', '.join(map(repr, head[line][:12]))}. Add or rename the column."
        )
    return line


def numbers(
    table: pd.DataFrame, column: str, name: Path | str, faults: list[str] | None = None
) -> np.ndarray:
    """One column as floats, with NaN where a cell is empty or `n/a`. Decimal commas are read.

    The first cell that is no number is an error; given `faults`, each is listed there instead.
    """
    cells = table[column].tolist()
    values, reasons = parse_numbers(cells, table.attrs.get("decimal", "."))
    reasons |= dict.fromkeys(np.flatnonzero(np.isinf(values)).tolist(), NO_NUMBER)
    for row, reason in reasons.items():
        values[row] = np.nan
        fault = (
            f"{name}, line {table.index[row]}: {column} is '{cells[row]}', {reason}. "
            "Write numbers like 1234.5, with no unit."
        )
        if faults is None:
            raise InputError(fault)
        faults.append(fault)
    return values


def decimal_mark(rows: Iterable[list[str]], delimiter: str) -> str:
    """The mark that is decimal in `1,234` and `1.234`, as the table shows it; empty for either."""
    cells = (cell for row in rows if "," in "".join(row) for cell in row)
    commas = filter(DECIMAL_COMMA.fullmatch, cells)
    if delimiter == ";":  # as spreadsheets write where a point groups thousands
        return "," if any(commas) else "."
    return "." if all(map(THOUSANDS.fullmatch, commas)) else ""


def parse_numbers(cells: Sequence[str], decimal: str) -> tuple[np.ndarray, dict[int, str]]:
    """Floats, with NaN for a blank, and the reason for each position that cannot be read."""
    values, reasons = np.full(len(cells), np.nan), {}
    for position, cell in enumerate(cells):
        try:  # Python alone would read `1_000`
            values[position] = float(cell.replace(",", ".").replace("−", "-").replace("_", "?"))
        except ValueError:
            if cell.lower() not in BLANKS:
                reasons[position] = NO_NUMBER
    marks = {mark for mark in ".," if mark in "".join(cells)}
    if (decimal and marks - {decimal}) or len(marks) == 2:
        unsure = (position for position, cell in enumerate(cells) if THOUSANDS.fullmatch(cell))
        reasons |= dict.fromkeys(unsure, "whose mark could group thousands or start the decimals")
    return values, reasons
