"""The scores that the figures show: one split, one horizon, and the mean over seeds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Selection:
    """What a figure's table is built from."""

    tables: Mapping[str, pd.DataFrame]  # by the names in `plan.interpret.FIGURES`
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
