"""The tables of the figures that only rearrange scores. Each function is named for its figure."""

import pandas as pd

from neuroworld.interpretation.selection import Selection


def cortex(selection: Selection) -> pd.DataFrame:
    return selection.parcels.assign(pearson=selection.by_parcel()).reset_index()


def modalities(selection: Selection) -> pd.DataFrame:
    scores = selection.rows("intervals", modalities=None)
    streams = scores["modalities"].replace("all", "+".join(selection.settings["modalities"]))
    return scores[["modalities", "value", "low", "high"]].assign(streams=streams)


def conditions(selection: Selection) -> pd.DataFrame:
    scores = {c: selection.by_parcel(condition=c) for c in ("mismatch", "rollout", "oracle")}
    return selection.parcels.assign(**scores).reset_index()


def mosaic(selection: Selection) -> pd.DataFrame:
    """On `val`, as in the paper. `gain` is what a modality adds to the model with no stimulus."""
    scores = selection.unimodal("val").rename_axis(columns="modality")
    table = scores.melt(value_name="pearson", ignore_index=False).join(selection.parcels)
    table["gain"] = table["pearson"] - _control(selection, "val").reindex(table.index)
    table["wins"] = table["modality"] == scores.dropna().idxmax(axis=1).reindex(table.index)
    return table.reset_index()


def movie_share(selection: Selection) -> pd.DataFrame:
    table = selection.parcels.assign(
        pearson=selection.by_parcel(), control=_control(selection, "test")
    )
    return table.assign(share=table["pearson"] - table["control"]).reset_index()


def _control(selection: Selection, side: str) -> pd.Series:
    return selection.by_parcel(side=side, **selection.settings["control"])


def steps(selection: Selection) -> pd.DataFrame:
    scores = selection.rows("by_step", model=None)
    return scores.groupby(["model", "step"], sort=False)["pearson"].mean().reset_index()


def traces(selection: Selection) -> pd.DataFrame:
    return selection.tables["traces"].join(selection.parcels, on="id")


def training(selection: Selection) -> pd.DataFrame:
    return selection.rows("training", model=None)


def latent(selection: Selection) -> pd.DataFrame:
    return selection.tables["latent"]


def lag(selection: Selection) -> pd.DataFrame:
    return selection.tables["lag"].assign(used_tr=selection.settings["lag_tr"] + 1)
