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
    atlas: Path = Path()  # its manifest, which Schaefer's on fs_LR does without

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

    def tested(self, contrast: str) -> pd.DataFrame:
        """Each parcel's `value` and test; `passed` is False for one that was not tested."""
        rows = self.rows("parcel_tests", contrast=contrast).set_index("parcel")
        table = self.parcels.join(rows[["value", "p", "q", "passed", "note"]])
        return table.assign(passed=table["passed"].eq(True))

    @property
    def parcels(self) -> pd.DataFrame:
        return self.tables["parcels"].set_index("id")[["name", "network"]]


def cortex(selection: Selection) -> pd.DataFrame:
    return selection.tested("score").rename(columns={"value": "pearson"}).reset_index()


def modalities(selection: Selection) -> pd.DataFrame:
    """The score with each set of modalities, and on a single one's row its unique part."""
    scores = selection.rows("intervals", modalities=None)
    streams = scores["modalities"].replace("all", "+".join(selection.settings["modalities"]))
    gains = selection.rows("contrasts").drop_duplicates("contrast").set_index("contrast")
    unique = gains.reindex("unique_" + streams)[["value", "low", "high"]]
    table = scores[["modalities", "value", "low", "high", "note"]].assign(streams=streams)
    table[["unique", "unique_low", "unique_high"]] = unique.to_numpy(float)
    return table


def conditions(selection: Selection) -> pd.DataFrame:
    scores = {c: selection.by_parcel(condition=c) for c in ("mismatch", "rollout", "oracle")}
    return selection.parcels.assign(**scores).reset_index()


def mosaic(selection: Selection) -> pd.DataFrame:
    """Scores on `val`, as in the paper. `gain` is what a modality adds to no stimulus.

    The best modality wins among those whose gain passes on `test`.
    """
    parts = [
        selection.tested(f"alone_{name}")
        .drop(columns="value")
        .assign(modality=name, pearson=selection.by_parcel(modalities=name, side="val"))
        for name in selection.settings["modalities"]
    ]
    table = pd.concat(parts).reset_index()
    table["gain"] = table["pearson"] - table["id"].map(_control(selection, "val"))
    ranked = table[table["passed"]].sort_values("pearson", ascending=False)
    winners = ranked.drop_duplicates("id").set_index("id")["modality"]
    table["winner"] = [winners.get(parcel, "no winner") for parcel in table["id"]]
    return table.assign(wins=table["modality"] == table["winner"])


def movie_share(selection: Selection) -> pd.DataFrame:
    table = selection.tested("movie_share").rename(columns={"value": "share"})
    scores = {"pearson": selection.by_parcel(), "control": _control(selection, "test")}
    return table.assign(**scores).reset_index()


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


def write_tables(
    modules: dict[str, str],
    settings: dict[str, dict[str, Any]],
    inputs: dict[str, Path],
    outputs: dict[str, Path],
) -> None:
    """Write the table of each figure, which the function of its name builds in its module."""
    tables = {name: read_tsv(path) for name, path in inputs.items() if name != "atlas"}
    for figure, module in modules.items():
        selection = Selection(tables, settings[figure], inputs["atlas"])
        scores = selection.rows("scores", model=None)
        if scores.empty:
            raise InputError(
                f"{inputs['scores']} has no score at horizon {settings[figure]['horizon']}, which "
                "the figures show: every test run is shorter. Put a shorter horizon first in "
                "`horizons`."
            )
        built = getattr(import_module(f"neuroworld.{module}"), figure)(selection)
        context = {key: settings[figure][key] for key in ("model", "split", "horizon", "data")}
        reasons = [reason for reason in scores["inputs"] if reason != "past-only"]
        context["inputs"] = max(reasons, key=len, default="past-only")
        lacking = {key: value for key, value in context.items() if key not in built}
        write_tsv(outputs[figure], built.assign(**lacking))
