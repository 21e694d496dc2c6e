"""What the report says. No sentence may claim more than the test beside it supports."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pandas as pd

STRONGEST = 3  # parcels that are named for each contrast


@dataclass(frozen=True)
class Findings:
    headline: str
    sentences: list[str]
    models: pd.DataFrame  # as text, best first
    resampled: str
    audit_passed: bool


def find(
    tables: Mapping[str, pd.DataFrame], split: str, horizon: int, blind: Collection[str], shown: str
) -> Findings:
    """`blind` models never see the movie, and `shown` is the one in the figures."""
    scores, differences, shares, contrasts = (
        where(tables[name], split=split, horizon=horizon, metric="pearson")
        for name in ("intervals", "differences", "movie_share", "contrasts")
    )
    scores, shares = where(scores, modalities="all", condition="rollout"), shares.set_index("model")
    ranked = scores.set_index("model").sort_values("value", ascending=False)
    gains = where(contrasts, contrast="alignment_gain").set_index("model").reindex(ranked.index)
    leads = differences.set_index(["model", "other"])
    best, seeing = ranked.index[0], [model for model in ranked.index if model not in blind]
    headline, sentences = _ranking(ranked, leads, horizon)
    if best in blind:
        sentences.append(
            f"{best} never sees the movie, but the volume that it starts from holds the brain's "
            "response to it."
        )
    elif best not in shares.index:
        remedy = "add ar to `models`" if best == "arx" else "add it to `ablate`"
        sentences.append(f"The movie's share was not measured for {best}; {remedy}.")
    if measured := [model for model in seeing if model in shares.index]:
        sentences.append(_share(measured[0], shares.loc[measured[0]]))
    if seeing:
        sentences.append(_mismatch(seeing[0], gains.loc[seeing[0]]))
        sentences += _against_autoregression(seeing, leads)
    sentences += list(pd.concat([ranked["note"], shares["note"]]).dropna()[:1])
    if shown != best:
        sentences.append(f"The figures show {shown}. For those of {best}, set `interpret: {best}`.")
    if not (passed := bool(where(tables["audit"], split=split)["passed"].all())):
        headline = "The leak audit failed, so these scores must not be used"
    columns = {"Pearson": ranked, "Movie's share": shares, "Gain over Mismatch": gains}
    models = pd.DataFrame({name: estimates(rows) for name, rows in columns.items()}, ranked.index)
    resampled = ranked["resampled"].iloc[0]
    return Findings(headline, sentences, models.reset_index(names="Model"), resampled, passed)


def where(table: pd.DataFrame, **wanted: object) -> pd.DataFrame:
    return table[(table[list(wanted)] == list(wanted.values())).all(axis=1)]


def estimate(row: pd.Series) -> str | None:
    """The value, and its interval if it has one."""
    if pd.isna(row["value"]):
        return None
    interval = "" if pd.isna(row["low"]) else f" [{row['low']:.3f}, {row['high']:.3f}]"
    return f"{row['value']:.3f}{interval}".replace("-", "−")


def estimates(table: pd.DataFrame) -> pd.Series:
    return pd.Series([estimate(row) for _, row in table.iterrows()], table.index, object)


def _ranking(ranked: pd.DataFrame, leads: pd.DataFrame, horizon: int) -> tuple[str, list[str]]:
    """A model is best only if it clearly beats every other."""
    best, *others = ranked.index
    score = f"It forecasts {horizon} volumes ahead with a Pearson of {estimate(ranked.iloc[0])}"
    if not others:
        return f"{best} is the only model", [f"{score}."]
    own = leads.loc[best].reindex(others)
    sentence = f"{score}, ahead of {others[0]} by {estimate(own.iloc[0])}."
    if own["low"].isna().any():
        return f"{best} scores highest, but there is too little test film for a verdict", [sentence]
    if close := ", ".join(own.index[own["low"] <= 0]):
        doubt = f"The interval of its lead includes zero for {close}."
        return f"{best} leads, but not clearly", [f"{sentence} {doubt}"]
    return f"{best} is best", [f"{sentence} Its lead over every other model excludes zero."]


def _share(model: str, share: pd.Series) -> str:
    adds = f"beyond the observed volume, it adds {estimate(share)} to the Pearson of {model}"
    if share["passed"]:
        return f"The movie helps: {adds}."
    if pd.isna(share["low"]):
        return f"Whether the movie helps is not tested: {adds}."
    why = ", but another stimulus may do as well" if share["low"] > 0 else ""
    return f"The movie is not shown to help: {adds}{why}."


def _mismatch(model: str, gain: pd.Series) -> str:
    if pd.isna(gain["value"]):
        return "Mismatch was left out: the test film is too short to be played against itself."
    said = f"With the true stimulus in place of another, {model} gains {estimate(gain)}"
    unclear = gain["low"] <= 0 <= gain["high"]
    return f"{said}, which shows neither a gain nor that there is none." if unclear else f"{said}."


def _against_autoregression(seeing: list[str], leads: pd.DataFrame) -> list[str]:
    if (seeing[0], "ar") not in leads.index:
        return ["Autocorrelation alone can score well; add ar to `models` to see how well."]
    lows = leads["low"].xs("ar", level="other")[seeing].dropna()
    if ahead := ", ".join(lows.index[lows > 0]):
        return [f"Clearly ahead of autoregression on fMRI alone (ar): {ahead}."]
    none = "No model that sees the movie is shown to beat autoregression on fMRI alone (ar)"
    return [f"{none}, on scores that include the start of each run."] if len(lows) else []


def passing(tests: pd.DataFrame, parcels: pd.DataFrame) -> list[dict[str, object]]:
    """For each contrast: how many parcels were tested and pass, and the strongest that do."""
    named = tests.join(parcels.set_index("id")["name"], on="parcel")
    return [
        {
            "contrast": contrast,
            "tested": rows["q"].count(),
            "passed": rows["passed"].sum(),
            "strongest": rows[rows["passed"]].nlargest(STRONGEST, "value").to_dict("records"),
        }
        for contrast, rows in named.groupby("contrast", sort=False)
    ]


def bad_runs(flagged: pd.DataFrame, by_run: pd.DataFrame, horizon: int) -> pd.DataFrame:
    """A row for each problem of a run, with the test runs of any split that were not scored."""
    unscored = where(by_run, horizon=horizon, condition="rollout").dropna(subset="left_out")
    unscored = unscored.assign(
        problem="left out", reason="Not scored: " + unscored["left_out"].astype("str") + "."
    )
    key = ["subject", "run", "stimulus", "problem"]
    runs = pd.concat([flagged, unscored]).drop_duplicates(key).sort_values(key)
    return runs[[*key, "reason"]].rename(columns=str.capitalize)


def by_subject(runs: pd.DataFrame) -> pd.DataFrame:
    """Censoring is weighted by volumes; a run that is cut between sides counts once."""
    subjects = runs.assign(censored=runs["censored_share"] * runs["volumes"]).groupby("subject")
    volumes = subjects["volumes"].sum()
    columns = {
        "Runs": runs.drop_duplicates(["subject", "run", "stimulus"]).groupby("subject").size(),
        "Volumes": volumes,
        "Censored": (subjects["censored"].sum() / volumes).map("{:.1%}".format),
        "Least coverage": subjects["mean_coverage"].min().map("{:.0%}".format),
        "Most parcels missing": subjects["parcels_missing"].max(),
        "Autocorrelation": subjects["autocorrelation"].mean(),
    }
    return pd.DataFrame(columns).reset_index(names="Subject")


def audit(checks: pd.DataFrame) -> pd.DataFrame:
    kinds = checks.groupby("check", sort=False)
    columns = {
        "Result": kinds["passed"].all().map({True: "passed", False: "FAILED"}),
        "Times run": kinds.size(),
        "Largest change": kinds["largest_change"].max().map("{:.2g}".format, na_action="ignore"),
    }
    return pd.DataFrame(columns).reset_index(names="Check")
