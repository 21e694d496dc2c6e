"""A test for each parcel and an interval for each network, over blocks of film.

Subjects are averaged first: all saw the same film, so whatever it shares by chance with a forecast,
they share too.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from neuroworld.artefacts.parts import Parts
from neuroworld.evaluation.contrasts import ESTIMATE, Comparison, Side

FDR = 0.05
TESTED = [
    "contrast",
    "parcel",
    "value",
    "p",
    "q",
    "passed",
    "units",
    "note",
    "with_onsets",
    "other",
]


def parcel_tables(
    each: Comparison, model: str, parcels: pd.DataFrame, subjects: Sequence[str], val: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """The tables `parcel_tests`, `network_gains` and `by_subject_parcel`.

    `val` has the model's `pearson` on `val`, by `parcel` (a column of BOLD) and `modalities`.
    """
    # `evaluate` may be handed a fit on some modalities alone.
    full, ids = Side(model, each.sets(model)[0]), parcels["id"].to_numpy()
    gaps, others = {"score": [each.parts[full]["parcels", False]]}, {}
    people = {"score": each.parts[full]["subjects", False]}
    for contrast, a, b in each.gains(model):
        if contrast != "modalities":
            gaps[contrast], others[contrast] = each.gaps(a, b, "parcels"), b.beside(a)
        if contrast in ("alignment_gain", "movie_share"):
            people[contrast] = each.gaps(a, b, "subjects")[0]
    tests = {contrast: pd.DataFrame(each.columns(*parts)) for contrast, parts in gaps.items()}
    if len(names := each.singles(model)) > 1:
        # The rival is chosen on `val`, since the largest of several test scores is biased up.
        scores = val.pivot_table("pearson", "parcel", "modalities")
        rivals = scores.reindex(range(len(ids)), columns=names).fillna(-1).to_numpy().argmax(1)
        leads = [each.gaps(full, Side(model, name), "parcels") for name in names]
        gaps["multimodal_gain"] = [_chosen(parts, rivals) for parts in zip(*leads, strict=True)]
        over_all = np.max([each.columns(*lead)["p"] for lead in leads], 0)
        tests["multimodal_gain"] = pd.DataFrame(
            each.columns(*gaps["multimodal_gain"])
            | {"p": over_all, "other": np.take(names, rivals)}
        )

    # One fit can beat another by luck in training. So the stimulus adds nothing unless its timing
    # matters, and no modality adds anything unless the stimulus does.
    floor = np.zeros(len(ids))
    for contrast, table in tests.items():
        table["p"] = np.maximum(table["p"], floor)
        if contrast in ("alignment_gain", "movie_share"):
            floor = table["p"].to_numpy()
        tested = table["p"].dropna()
        table["q"] = pd.Series(false_discovery_control(tested), tested.index, float)
        table["note"] = table["note"].where(table["value"].notna())
        table["other"] = table.get("other", others.get(contrast))
    tests = {name: t.assign(parcel=ids, passed=t["q"] <= FDR) for name, t in tests.items()}

    member = pd.get_dummies(parcels["network"], dtype=float)[parcels["network"].unique()]
    networks = {
        contrast: pd.DataFrame(
            each.columns(Parts(net.totals @ member.to_numpy(), net.weights @ member.to_numpy()))
        ).assign(network=member.columns)
        for contrast, (net, *_) in gaps.items()
    }
    index = pd.Index(subjects, name="subject")
    by_subject = {name: pd.DataFrame(parts.mean(1), index, ids) for name, parts in people.items()}
    key = {"split": each.split, "model": model, "horizon": each.horizon}
    tables = {
        "parcel_tests": _stacked(tests).reindex(columns=TESTED),
        "network_gains": _stacked(networks)[["contrast", "network", *ESTIMATE]],
        "by_subject_parcel": _stacked(by_subject).dropna(thresh=2).reset_index(),
    }
    return {name: table.assign(**key) for name, table in tables.items()}


def _chosen(options: Sequence[Parts], choice: np.ndarray) -> Parts:
    """Each parcel's parts from the option that `choice` names."""
    return replace(options[0], totals=np.choose(choice, [option.totals for option in options]))


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["contrast"]).reset_index("contrast")
