"""A test for each parcel, over blocks of film, and an interval for each network.

The tests average subjects first: all saw the same film, so they share whatever chance likeness it
has to a forecast.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from neuroworld.artefacts.parts import Parts
from neuroworld.evaluation.contrasts import ESTIMATE, Comparison, Side

FDR = 0.05
# One fit can beat another by luck in training. So the stimulus adds nothing unless its timing
# matters, and no modality adds anything unless the stimulus does: each p is at least the last's.
NEEDED = ("alignment_gain", "movie_share")


def parcel_tables(
    each: Comparison, model: str, parcels: pd.DataFrame, subjects: Sequence[str], val: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """The tables `parcel_tests`, `network_gains` and `by_subject_parcel`.

    `val` has the model's `pearson` on `val`, by `parcel` (a column of BOLD) and `modalities`.
    """
    # `evaluate` may be handed a fit on some modalities alone.
    own, ids = each.parts[Side(model, each.sets(model)[0])], parcels["id"].to_numpy()
    tests = {"score": pd.DataFrame(each.columns(own["parcels", False]))}
    people, cells = {"score": own["subjects", False]}, {}
    for contrast, a, b in each.gains(model):
        if contrast != "modalities":
            tests[contrast] = pd.DataFrame(each.gain(a, b, "parcels")).assign(other=b.beside(a))
            cells[contrast] = each.gap(a, b, "cells")
        if contrast in NEEDED:
            people[contrast] = each.gap(a, b, "subjects")
    if len(each.singles(model)) > 1:
        tests["multimodal_gain"], cells["multimodal_gain"] = _multimodal(each, model, val)

    # Leaving a modality out also moves the fit elsewhere, so it must matter alone too.
    for name in each.singles(model):
        if (unique := f"unique_{name}") in tests and (alone := f"alone_{name}") in tests:
            tests[unique]["p"] = np.maximum(tests[unique]["p"], tests[alone]["p"])
    floor = np.zeros(len(ids))
    for contrast, table in tests.items():
        table["p"] = np.maximum(table["p"], floor)
        floor = table["p"].to_numpy() if contrast in NEEDED else floor
        tested = table["p"].dropna()
        table["q"] = pd.Series(false_discovery_control(tested), tested.index, float)
        table["note"] = table["note"].where(table["value"].notna())
        table["parcel"], table["passed"] = ids, table["q"] <= FDR

    names = parcels["network"].unique()
    member = (parcels["network"].to_numpy()[:, None] == np.asarray(names)).astype(float)
    networks = [
        pd.DataFrame(each.columns(parts.summed(member))).assign(contrast=contrast, network=names)
        for contrast, parts in cells.items()
    ]
    index = pd.Index(subjects, name="subject")
    by_subject = {name: pd.DataFrame(parts.mean(1), index, ids) for name, parts in people.items()}
    columns = ["contrast", "parcel", "value", "p", "q", "passed", "units", "note"]
    tables = {
        "parcel_tests": _stacked(tests).reindex(columns=[*columns, "with_onsets", "other"]),
        "network_gains": pd.concat(networks or [pd.DataFrame()]).reindex(
            columns=["contrast", "network", *ESTIMATE]
        ),
        "by_subject_parcel": _stacked(by_subject).dropna(thresh=2).reset_index(),
    }
    key = {"split": each.split, "model": model, "horizon": each.horizon}
    return {name: table.assign(**key) for name, table in tables.items()}


def _multimodal(each: Comparison, model: str, val: pd.DataFrame) -> tuple[pd.DataFrame, Parts]:
    """The gain over the best single modality, with the largest p against any, and its cells.

    The best is chosen on `val`, since the largest of several test scores is biased upwards.
    """
    full, names = Side(model), each.singles(model)
    leads = [each.gain(full, Side(model, name), "parcels") for name in names]
    scores = val.pivot_table("pearson", "parcel", "modalities")
    scores = scores.reindex(index=range(len(leads[0]["p"])), columns=names)
    rivals = scores.fillna(-1).to_numpy().argmax(1)
    columns = {name: np.choose(rivals, [lead[name] for lead in leads]) for name in leads[0]}
    columns |= {"p": np.max([lead["p"] for lead in leads], 0), "other": np.take(names, rivals)}
    cells = [each.gap(full, Side(model, name), "cells") for name in names]
    return pd.DataFrame(columns), replace(
        cells[0], totals=np.choose(rivals, [c.totals for c in cells])
    )


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["contrast"]).reset_index("contrast")
