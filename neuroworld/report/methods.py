"""What the methods text says of a study, read from what ran and not from the config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from neuroworld.artefacts.features import read_method
from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.scalers import read_scalers
from neuroworld.artefacts.series import read_series
from neuroworld.report.findings import where


def facts(study: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    """`study` is one of those in `jobs.figures.report_settings`."""
    scalers = read_scalers(Path(study["scalers"]))
    confounds = {name for each in scalers.subjects.values() for name in each.confound_names}
    if "whole-run" in scalers.cleaning_modes:  # which removes them before any scaler is fitted
        firsts = (min(read_manifests([Path(path)]).values()) for path in study["series"])
        confounds |= {name for path in firsts for name in read_series(path).confound_names}
    return {
        "cleaning": scalers.cleaning_modes,
        "confounds": sorted(confounds),
        "features": {name: read_method(Path(path)) for name, path in study["backbones"].items()},
        "reduction": {name: scaler.basis.shape for name, scaler in scalers.modalities.items()},
        "summary": tables["summary"].iloc[0],
        "by_split": {split: _of_split(tables, split) for split in study["splits"]},
    }


def _of_split(tables: Mapping[str, pd.DataFrame], split: str) -> dict[str, Any]:
    runs, log = (where(tables[n], split=split, modalities="all") for n in ("by_run", "training"))
    runs = where(runs, condition="rollout", **runs[["model", "seed"]].iloc[0])
    runs = runs[runs["left_out"].isna()]
    stages: dict[str, list[dict[str, Any]]] = {}
    for (model, stage), rows in log.groupby(["model", "stage"], sort=False):
        stages.setdefault(model, []).append(
            {
                "name": stage,
                "detail": next(iter(rows["detail"].dropna()), None),
                "epochs": rows["epoch"].max(),
                "kept": sorted(rows["epoch"][rows["kept"]].unique()),
            }
        )
    return {
        "volumes": runs.groupby("horizon", sort=False)["volumes"].sum().to_dict(),
        "in_blocks": runs["group"].str.contains(r" from \d+ s$").any(),
        "stages": stages,
    }
