"""From the joined tables of all fits to the tidy tables that users read."""

import pandas as pd

from neuroworld.evaluation import intervals

KEY = ["split", "model", "seed", "condition", "modalities", "horizon"]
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
