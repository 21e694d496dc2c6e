"""From the joined tables of all fits to the tidy tables that users read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from neuroworld.artefacts.parts import read_parts
from neuroworld.artefacts.scalers import read_scalers
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.evaluation.contrasts import FIGURE, METRICS, Fits, comparisons, interval_tables
from neuroworld.evaluation.parcel_tests import parcel_tables

KEY = ["split", "model", "seed", "condition", "modalities", "horizon"]
PER_FIT = ("summary", "runs", "parcels", "steps", "audit", "training")
BESIDE = ["runs", "runs_left_out", "pool", "chance", "origin_only", "ceiling", "share_of_ceiling"]


def tidy_tables(
    joined: dict[str, pd.DataFrame],
    fits: Fits,
    parcels: pd.DataFrame,
    subjects: Mapping[str, Sequence[str]],
    interpreted: str,
) -> dict[str, pd.DataFrame]:
    """`parcels` has the `id` and `network` of each column of BOLD; `subjects` is by split."""
    summary, runs = joined["summary"], joined["runs"]
    by_parcel = joined["parcels"].join(parcels[["id", "network"]], on="parcel")
    on_test = by_parcel[by_parcel["side"] == "test"]
    present = [metric for metric in METRICS if metric in runs]
    compared = comparisons(fits)
    tables = interval_tables(compared)
    over_seeds = summary.groupby(FIGURE).agg(
        seeds=("seed", "size"), seed_sd=("value", "std"), resampled=("resampled", "first")
    )
    tables["intervals"] = tables["intervals"].join(over_seeds, on=FIGURE)
    horizon = summary["horizon"].iloc[0]
    val = by_parcel.query("side == 'val' and model == @interpreted and horizon == @horizon")
    tested = [
        parcel_tables(
            each, interpreted, parcels, subjects[each.split], val[val.split == each.split]
        )
        for each in compared
        if each.horizon == horizon
    ]
    return {
        "scores": summary.reindex(columns=[*KEY, "metric", "value", *BESIDE]),
        "by_run": runs,
        "by_subject": runs.groupby([*KEY, "subject"], sort=False)[present].mean().reset_index(),
        "by_parcel": by_parcel[[*KEY, "side", "id", "pearson"]],
        "by_network": on_test.groupby([*KEY, "network"], sort=False).pearson.mean().reset_index(),
        "by_step": joined["steps"],
        **tables,
        **{name: pd.concat(split[name] for split in tested) for name in tested[0]},
        "audit": joined["audit"],
        "training": joined["training"],
    }


def labelled(
    name: str, table: pd.DataFrame, prefix_tr: int, inputs: dict[str, str], data: str
) -> pd.DataFrame:
    """With its key columns first, and what it rests on last; `inputs` is by split."""
    if name == "scores":
        table = table.assign(prefix_tr=prefix_tr)
    leading = [column for column in KEY if column in table]
    table = table[leading + [column for column in table if column not in leading]]
    return table.assign(inputs=table["split"].map(inputs), data=data)


def write_tables(
    fits: list[dict[str, Any]],
    splits: list[str],
    folds: list[tuple[str, str]],
    interpreted: str,
    prefix_tr: int,
    data: str,
    inputs: dict[str, Any],
    outputs: dict[str, Path],
) -> None:
    """`inputs` has `parts` and `PER_FIT` for every fit, and `separation` and `scalers` by split.

    It has `repeats` for each of `folds`, which are pairs of a fold and its split.
    """
    joined = {
        name: pd.concat(
            read_tsv(path).assign(**fit) for path, fit in zip(inputs[name], fits, strict=True)
        )
        for name in PER_FIT
    }
    audits = (
        read_tsv(p).assign(split=s) for p, s in zip(inputs["separation"], splits, strict=True)
    )
    joined["audit"] = pd.concat([joined["audit"], *audits])
    scalers = dict(zip(splits, map(read_scalers, inputs["scalers"]), strict=True))
    caveats = {split: each.inputs for split, each in scalers.items()}
    subjects = {split: list(each.subjects) for split, each in scalers.items()}
    parts = zip(fits, map(read_parts, inputs["parts"]), strict=True)
    tables = tidy_tables(joined, parts, read_tsv(inputs["parcel_table"]), subjects, interpreted)
    tables["repeats"] = pd.concat(
        read_tsv(path).assign(split=split, fold=fold)
        for path, (fold, split) in zip(inputs["repeats"], folds, strict=True)
    )
    for name, table in tables.items():
        write_tsv(outputs[name], labelled(name, table, prefix_tr, caveats, data))
