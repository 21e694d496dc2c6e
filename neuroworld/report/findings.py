"""What the report says: the best model, its lead, the movie's share, data quality and the audit."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Findings:
    headline: str
    sentences: list[str]
    models: pd.DataFrame  # as text, best first


def find(
    tables: Mapping[str, pd.DataFrame], split: str, horizon: int, blind: Collection[str]
) -> Findings:
    """From `intervals`, `differences` and `movie_share`; `blind` models never see the movie."""
    scores = (
        _pearson(tables["intervals"], split, horizon)
        .query("modalities == 'all'")
        .set_index("model")
    )
    ranked = scores.query("condition == 'rollout'").sort_values("value", ascending=False)
    mismatch = scores.query("condition == 'mismatch'").reindex(ranked.index)
    differences = _pearson(tables["differences"], split, horizon).set_index(["model", "other"])
    shares = _pearson(tables["movie_share"], split, horizon).set_index("model")
    best = ranked.index[0]
    score = f"Pearson {_estimate(ranked.loc[best])} over {horizon}-step rollouts"
    if len(ranked) == 1:
        headline, sentences = f"{best} is the only model", [f"It scores {score}."]
    else:
        lead = differences.loc[best, ranked.index[1]]
        headline = f"{best} is best" if lead["low"] > 0 else f"{best} leads, but not clearly"
        sentences = [
            f"It scores {score}, ahead of {ranked.index[1]} by {_estimate(lead)}: {_verdict(lead)}."
        ]
    seeing = [model for model in ranked.index if model not in blind]
    if best not in seeing:
        sentences.append(f"None of its score is due to the movie, which {best} never sees.")
    elif best not in shares.index:
        remedy = "add ar to `models`" if best == "arx" else "add it to `ablate`"
        sentences.append(f"The movie's share of its score was not measured; {remedy}.")
    if measured := [model for model in seeing if model in shares.index]:
        sentences.append(_share(measured[0], shares.loc[measured[0]], ranked["value"][measured[0]]))
    if seeing:
        model = seeing[0]
        shown = model in shares.index and shares["low"][model] > 0
        sentences.append(_mismatch(model, ranked["value"][model], mismatch.loc[model], shown))
        sentences.append(_against_autoregression(seeing, differences))
    models = pd.DataFrame(
        {
            "Pearson": ranked.apply(_estimate, axis=1),
            "Movie's share": shares.reindex(ranked.index).apply(_estimate, axis=1),
            "Mismatch": mismatch.apply(_estimate, axis=1),
        }
    )
    return Findings(headline, sentences, models.rename_axis("Model").reset_index())


def _pearson(table: pd.DataFrame, split: str, horizon: int) -> pd.DataFrame:
    """An interval of no width had a single unit to resample, so it is no interval."""
    rows = table[(table[["split", "horizon", "metric"]] == [split, horizon, "pearson"]).all(axis=1)]
    wide = rows["high"] > rows["low"]
    return rows.assign(low=rows["low"].where(wide), high=rows["high"].where(wide))


def _estimate(row: pd.Series) -> str:
    if pd.isna(row["value"]):
        return "–"
    interval = "" if pd.isna(row["low"]) else f" [{row['low']:.3f}, {row['high']:.3f}]"
    return f"{row['value']:.3f}{interval}".replace("-", "−")


def _verdict(difference: pd.Series) -> str:
    if pd.isna(difference["low"]):
        return "there is too little test data for an interval"
    includes = difference["low"] <= 0 <= difference["high"]
    return f"the interval {'includes' if includes else 'excludes'} zero"


def _share(model: str, share: pd.Series, score: float) -> str:
    gain = f"gains {_estimate(share)} over the same model with no stimulus"
    if not share["low"] > 0:
        return f"There is no evidence that the movie helps: {model} {gain}, and {_verdict(share)}."
    part = (
        f", which is {share['value'] / score:.0%} of its score" if score >= share["value"] else ""
    )
    return f"The movie helps: {model} {gain}{part}."


def _mismatch(model: str, aligned: float, mismatch: pd.Series, movie_helps: bool) -> str:
    """A paired share outranks this unpaired comparison, which is the less sensitive."""
    if pd.isna(mismatch["value"]):
        return "Mismatch was left out: the test film is too short to be played against itself."
    said = f"With another stimulus in place of the true one, {model} scores {_estimate(mismatch)}"
    agree = mismatch["low"] <= aligned <= mismatch["high"] and not movie_helps
    return f"{said}, so its aligned and mismatched scores agree." if agree else f"{said}."


def _against_autoregression(seeing: list[str], differences: pd.DataFrame) -> str:
    if (seeing[0], "ar") not in differences.index:
        return "Autocorrelation alone can score well; add ar to `models` to see how well."
    if ahead := [model for model in seeing if differences.loc[(model, "ar"), "low"] > 0]:
        return f"Clearly ahead of autoregression on fMRI alone (ar): {', '.join(ahead)}."
    return "No model that sees the movie is shown to beat autoregression on fMRI alone (ar)."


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


def unscored(by_run: pd.DataFrame, horizon: int) -> pd.DataFrame:
    runs = by_run[(by_run["horizon"] == horizon) & by_run["left_out"].notna()]
    named = runs[["split", "subject", "run", "stimulus", "left_out"]].drop_duplicates()
    return named.rename(columns={"left_out": "reason"}).rename(columns=str.capitalize)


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
