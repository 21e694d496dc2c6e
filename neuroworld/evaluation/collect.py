"""From the joined tables of all fits to the tidy tables that users read."""

from pathlib import Path
from typing import Any

import pandas as pd

from neuroworld.artefacts.scalers import read_scalers
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.evaluation import intervals

KEY = ["split", "model", "seed", "condition", "modalities", "horizon"]
PER_FIT = ("summary", "draws", "runs", "parcels", "steps", "audit", "training")
METRICS = ["pearson", "r", "cls_top1", "cls_top10"]


def tidy_tables(joined: dict[str, pd.DataFrame], parcels: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """`parcels` has the `id` and `network` of each column of BOLD."""
    summary, runs = joined["summary"], joined["runs"]
    by_parcel = joined["parcels"].join(parcels[["id", "network"]], on="parcel")
    on_test = by_parcel[by_parcel["side"] == "test"]
    present = [metric for metric in METRICS if metric in runs]
    draws = intervals.mean_over_seeds(joined["draws"])
    over_seeds = summary.groupby(intervals.FIGURE).agg(
        seeds=("seed", "size"), seed_sd=("value", "std"), resampled=("resampled", "first")
    )
    counts = ["runs", "runs_left_out", "pool", "chance"]
    return {
        "scores": summary.reindex(columns=[*KEY, "metric", "value", *counts]),
        "by_run": runs,
        "by_subject": runs.groupby([*KEY, "subject"], sort=False)[present].mean().reset_index(),
        "by_parcel": by_parcel[[*KEY, "side", "id", "pearson"]],
        "by_network": on_test.groupby([*KEY, "network"], sort=False).pearson.mean().reset_index(),
        "by_step": joined["steps"],
        "intervals": intervals.intervals(draws).join(over_seeds, on=intervals.FIGURE),
        "differences": intervals.differences(draws),
        "movie_share": intervals.movie_share(draws),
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
    prefix_tr: int,
    data: str,
    inputs: dict[str, Any],
    outputs: dict[str, Path],
) -> None:
    """`inputs` has each of `PER_FIT` for every fit, and `separation` and `scalers` by split."""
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
    caveats = {s: read_scalers(p).inputs for p, s in zip(inputs["scalers"], splits, strict=True)}
    for name, table in tidy_tables(joined, read_tsv(inputs["parcel_table"])).items():
        write_tsv(outputs[name], labelled(name, table, prefix_tr, caveats, data))
