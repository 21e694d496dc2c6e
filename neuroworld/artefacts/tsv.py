"""The tidy tables that the workflow writes, safe to open in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd

from neuroworld.artefacts.store import atomic

# Names stay text when read back, so that subject `01` is not the number 1.
NAME_COLUMNS = (
    "dataset",
    "subject",
    "run",
    "stimulus",
    "group",
    "split",
    "modality",
    "modalities",
    "name",
    "network",
    "term",
)
FORMULA = r"^('*[=+@\t\r-])"


def write_tsv(path: Path, table: pd.DataFrame) -> None:
    """Write atomically; text that a spreadsheet would run as a formula gains an apostrophe."""
    with atomic(path) as scratch:
        inert = _substitute(table, FORMULA, r"'\1")
        inert.to_csv(scratch, sep="\t", index=False, float_format="%.6g", na_rep="n/a")


def read_tsv(path: Path) -> pd.DataFrame:
    """Read what `write_tsv` wrote."""
    table = pd.read_csv(
        path,
        sep="\t",
        dtype=dict.fromkeys(NAME_COLUMNS, str),
        keep_default_na=False,
        na_values=["n/a"],
    )
    return _substitute(table, f"^'{FORMULA[1:]}", r"\1")


def _substitute(table: pd.DataFrame, pattern: str, replacement: str) -> pd.DataFrame:
    """Long tables repeat a few names, so each distinct text is searched once."""
    changes = {}
    for column in table.select_dtypes(exclude=["number", "bool"]):
        texts = [t for t in table[column].unique() if isinstance(t, str) and re.match(pattern, t)]
        if texts:
            changes[column] = {text: re.sub(pattern, replacement, text) for text in texts}
    return table.replace(changes) if changes else table
