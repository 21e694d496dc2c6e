"""The table behind each figure. A function that is named for a figure builds its table."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.errors import InputError


@dataclass(frozen=True)
class Selection:
    """What a figure's table is built from."""

    tables: Mapping[str, pd.DataFrame]  # by the names in `jobs.figures.FIGURES`
    settings: Mapping[str, Any]  # split, horizon and model, and whatever else the figure needs

    def rows(self, name: str, **wanted: Any) -> pd.DataFrame:
        """Test rollouts of the interpreted model with all modalities, unless `wanted` differs.

        A column that is `None` in `wanted` keeps all its values.
        """
        usual = {"condition": "rollout", "modalities": "all", "side": "test", "metric": "pearson"}
        usual |= {key: self.settings[key] for key in ("split", "horizon", "model")}
        table = self.tables[name]
        for column, value in (usual | wanted).items():
            if column in table and value is not None:
                table = table[table[column] == value]
        return table

    def by_parcel(self, **wanted: Any) -> pd.Series:
        """Pearson by parcel id, in the order of `parcels`; NaN for a missing parcel."""
        means = self.rows("by_parcel", **wanted).groupby("id")["pearson"].mean()
        return means.reindex(self.parcels.index)

    def unimodal(self, side: str) -> pd.DataFrame:
        """Parcels by modalities: the scores of the models that were trained on one alone."""
        names = self.settings["modalities"]
        return pd.DataFrame({name: self.by_parcel(modalities=name, side=side) for name in names})

    @property
    def parcels(self) -> pd.DataFrame:
        """For a brain map, every parcel of the atlas by ascending id, listed or not."""
        listed = self.tables["parcels"].set_index("id")[["name", "network"]]
        size = self.settings.get("atlas_size")
        return listed.reindex(range(1, size + 1)) if size else listed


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


def write_table(
    figure: str, module: str, settings: dict[str, Any], inputs: dict[str, Path], table: Path
) -> None:
    """Write the table that the function `figure` of `module` builds."""
    selection = Selection({name: read_tsv(path) for name, path in inputs.items()}, settings)
    scores = selection.rows("scores", model=None)
    if scores.empty:
        raise InputError(
            f"{inputs['scores']} has no score at horizon {settings['horizon']}, which the "
            "figures show: every test run is shorter. Put a shorter horizon first in `horizons`."
        )
    built = getattr(import_module(f"neuroworld.{module}"), figure)(selection)
    context = {key: settings[key] for key in ("model", "split", "horizon", "data")}
    reasons = [reason for reason in scores["inputs"] if reason != "past-only"]
    context["inputs"] = max(reasons, key=len, default="past-only")
    write_tsv(
        table, built.assign(**{key: value for key, value in context.items() if key not in built})
    )
