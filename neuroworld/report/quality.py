"""The report's summaries of data quality and of the audit."""

import pandas as pd


def by_subject(runs: pd.DataFrame) -> pd.DataFrame:
    """Censoring is weighted by volumes; a run that is cut between sides counts once."""
    subjects = runs.assign(censored=runs["censored_share"] * runs["volumes"]).groupby("subject")
    volumes = subjects["volumes"].sum()
    columns = {
        "Runs": runs.drop_duplicates(["subject", "run", "stimulus"]).groupby("subject").size(),
        "Volumes": volumes,
        "Censored": (subjects["censored"].sum() / volumes).map("{:.1%}".format),
        "Coverage": subjects["mean_coverage"].mean(),
        "Most parcels missing": subjects["parcels_missing"].max(),
        "Lag-1 autocorrelation": subjects["autocorrelation"].mean(),
    }
    return pd.DataFrame(columns).rename_axis("Subject").reset_index()


def ceilings(parcels: pd.DataFrame) -> pd.DataFrame:
    """Empty when no parcel has a ceiling."""
    kinds = parcels.dropna(subset="ceiling").groupby(["kind", "bounds"])["ceiling"]
    table = kinds.agg(["mean", "max"]).reset_index()
    names = {"kind": "From", "mean": "Mean ceiling", "max": "Largest", "bounds": "Bounds"}
    return table[list(names)].rename(columns=names)


def audit(checks: pd.DataFrame) -> pd.DataFrame:
    kinds = checks.groupby("check", sort=False)
    columns = {
        "Result": kinds["passed"].all().map({True: "passed", False: "FAILED"}),
        "Times run": kinds.size(),
        "Largest change": kinds["largest_change"].max().map("{:.2g}".format, na_action="ignore"),
    }
    return pd.DataFrame(columns).rename_axis("Check").reset_index()
