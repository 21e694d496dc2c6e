"""The rows of a runs.tsv or stimuli.tsv, as typed cells."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from neuroworld.artefacts.user_table import BLANKS, numbers, read_user_table
from neuroworld.datasets.tables import listing
from neuroworld.errors import InputError

NAMES = ("subject", "session", "run", "stimulus", "group")
Cells = dict[str, Any]


class Line(NamedTuple):
    origin: str
    cells: Cells  # only those that are filled in
    sound: bool  # its required and numeric cells are


@dataclass(frozen=True)
class Columns:
    required: Sequence[str]
    numeric: Sequence[str]
    others: Sequence[str]
    prefixes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sheet:
    lines: list[Line] = field(default_factory=list)
    notes: tuple[str, ...] = ()


def read_sheet(path: Path, columns: Columns, faults: list[str]) -> Sheet:
    try:
        table = read_user_table(path, columns.required)
    except InputError as error:
        faults.append(str(error))
        return Sheet()
    if table.empty:
        faults.append(f"{path} has a header but no rows. Add them.")
    # `Onset (s)` is `onset_s`, unless that column is there too.
    joined = {name: re.sub(r"[\s()\[\]]+", "_", name).strip("_") for name in table.columns}
    table = table.rename(columns={old: new for old, new in joined.items() if new not in table})
    table = table.loc[:, ~table.columns.duplicated()]
    values = {key: numbers(table, key, path, faults) for key in columns.numeric if key in table}
    lines = []
    for index, (line, text) in enumerate(table.to_dict("index").items()):
        origin = f"{path}, line {line}"
        cells: Cells = {key: cell for key, cell in text.items() if cell.lower() not in BLANKS}
        # A subject may well be called NA.
        cells |= {key: text[key] for key in columns.required if key in NAMES and text[key]}
        cells |= {key: plain_name(cells[key]) for key in NAMES if key in cells}
        cells |= {key: float(column[index]) for key, column in values.items() if key in cells}
        if empty := [key for key in columns.required if key not in cells]:
            faults.append(f"{origin}: {' and '.join(empty)} must be filled in.")
        unread = any(math.isnan(cells[key]) for key in values if key in cells)
        lines.append(Line(origin, cells, sound=not (empty or unread)))
    return Sheet(lines, _ignored(path, list(table.columns), columns))


def plain_name(name: str) -> str:
    """One spelling for accents and spaces, each of which can be typed in several ways."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def _ignored(path: Path, names: list[str], columns: Columns) -> tuple[str, ...]:
    """Name the other columns, since a misspelt `onset_s` would shift a run without a word."""
    known = [*columns.required, *columns.numeric, *columns.others]
    unused, others = set(known) - set(names), []
    for name in names:
        if name not in known and not name.startswith(columns.prefixes):
            near = get_close_matches(name, sorted(unused), n=1, cutoff=0.65)
            others.append(f"'{name}'" + (f" (did you mean '{near[0]}'?)" if near else ""))
    return (f"These columns of {path.name} are ignored: {listing(others)}.",) if others else ()
