"""The table of the figure that ranks backbones."""

import pandas as pd

from neuroworld.interpretation.figure_tables import Selection


def backbones(selection: Selection) -> pd.DataFrame:
    """A row per modality and `kind`: what it adds `alone`, and its `unique` part."""
    rows = selection.rows("contrasts", modalities=None)
    parts = rows["contrast"].str.extract("^(?P<kind>alone|unique)_(?P<modality>.+)")
    table = parts.join(rows[["value", "low", "high", "note"]]).dropna(subset="kind")
    return table.assign(source=table["modality"].map(selection.settings["sources"]))
