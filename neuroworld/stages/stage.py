"""Write out a study's two tables, for users to see how their layout was read."""

from typing import Any

import pandas as pd

from neuroworld.artefacts.tsv import write_tsv
from neuroworld.stages.job import Job


def run(job: Job) -> None:
    write_tsv(job.outputs["runs"], _table([_run(row) for row in job.settings["viewings"]]))
    write_tsv(job.outputs["stimuli"], _table([_stimulus(row) for row in job.settings["stimuli"]]))


def _run(viewing: dict[str, Any]) -> dict[str, Any]:
    scan = viewing.pop("scan")
    bold, key, extent = "|".join(scan.pop("bold")), scan.pop("key"), scan.pop("volume_files")
    if extent:
        bold += f"/{extent[0]}.npy to {extent[1] - 1}.npy"
    return viewing | {"bold": f"{bold}:{key}" if key else bold} | scan


def _stimulus(row: dict[str, Any]) -> dict[str, Any]:
    for kind in ("video", "audio"):
        row[kind] = " to ".join(row[kind][:1] + row[kind][1:][-1:]) or None
    for kind in ("events", "features"):
        row |= {f"{kind}_{modality}": path for modality, path in row.pop(kind).items()}
    return row


def _table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows).dropna(axis="columns", how="all")
    return table.rename(columns={"name": "stimulus", "tr_s": "tr"})
