"""Users' term lists and ready tables of terms by parcels."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from neuroworld.artefacts.user_table import numbers, read_user_table
from neuroworld.errors import InputError, raise_faults


def choose_terms(path: Path, vocabulary: Sequence[str]) -> list[int]:
    """The vocabulary's columns for the terms that a file lists; every unknown term is named."""
    known = {_plain(term): column for column, term in enumerate(vocabulary)}
    listed = read_terms(path)["term"].map(_plain)
    faults = []
    for line, term in listed[~listed.isin(known)].items():
        nearest = get_close_matches(term, known, n=1)
        remedy = f"Did you mean '{vocabulary[known[nearest[0]]]}'?" if nearest else "Remove it."
        faults.append(f"{path}, line {line}: '{term}' is not in Neurosynth's vocabulary. {remedy}")
    raise_faults(faults)
    return [known[term] for term in listed.unique()]


def read_term_table(path: Path, parcel_ids: Sequence[int]) -> pd.DataFrame:
    """Terms by parcels, in the order of `parcel_ids` whatever the order of the columns."""
    table = read_terms(path)
    wanted = [str(parcel) for parcel in parcel_ids]
    given = table.columns.drop("term")
    if len(odd := given.symmetric_difference(wanted)):
        raise InputError(
            f"{path} needs, beside `term`, one column for each parcel id from {wanted[0]} to "
            f"{wanted[-1]}, but it {'has' if odd[0] in given else 'lacks'} '{odd[0]}'. "
            "Check that it was made for this atlas; write n/a for a parcel with no value."
        )
    if len(twice := table["term"][table["term"].duplicated() | (table["term"] == "")]):
        raise InputError(
            f"{path}, line {twice.index[0]}: the term '{twice.iloc[0]}' is empty or repeated. "
            "Give each row its own term."
        )
    values = {int(column): numbers(table, column, path) for column in wanted}
    maps = pd.DataFrame(values, index=pd.Index(table["term"], name="term"))
    if len(blank := table.index[maps.isna().all(axis=1)]):
        raise InputError(f"{path}, line {blank[0]}: the row has no value. Fill it or remove it.")
    return maps


def read_terms(path: Path) -> pd.DataFrame:
    table = read_user_table(path, required=["term"])
    if table.empty:
        raise InputError(f"{path} lists no term. Add one a row, below the header.")
    return table


def _plain(term: str) -> str:
    return " ".join(term.lower().replace("_", " ").split())


def v7_files(folder: Path, vocabulary: str) -> dict[str, Path]:
    """The four files of one vocabulary, named as Neurosynth and NiMARE name them."""
    kind = "tfidf" if vocabulary == "terms" else "weight"
    endings = {
        "coordinates": "coordinates.tsv.gz",
        "metadata": "metadata.tsv.gz",
        "vocabulary": f"vocab-{vocabulary}_vocabulary.txt",
        "features": f"vocab-{vocabulary}_source-abstract_type-{kind}_features.npz",
    }
    return {role: folder / f"data-neurosynth_version-7_{end}" for role, end in endings.items()}
