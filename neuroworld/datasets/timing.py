"""A run's TR and slice-timing reference, and whether a stimulus's files agree on its length.

Image headers are too often wrong to be asked.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from neuroworld.artefacts.user_table import read_text
from neuroworld.datasets.settings import Dataset
from neuroworld.errors import InputError, reading

LONGEST_TR_S = 30.0
SAME_TR_S = 1e-4  # over an hour of film, a larger difference adds up to part of a volume
UNEVEN_S, UNEVEN_SHARE = 5.0, 0.05  # how much shorter than the others one modality may be
PROVENANCE = DESCRIPTION, METHODS = "dataset_description.json", "logs/CITATION.md"
WRITES_START_TIME = [20, 2, 4]  # the first fMRIPrep that does


def read_metadata(paths: Iterable[Path]) -> dict[str, Any]:
    """The keys of those JSON files that exist; a later file's value wins."""
    metadata: dict[str, Any] = {}
    for path in filter(os.path.lexists, paths):
        with reading(path, "JSON sidecar"):
            metadata |= json.loads(read_text(path))
    return metadata


def read_sidecar(bold: Path) -> dict[str, Any]:
    """The JSON files named like a BOLD file. fMRIPrep 20 writes two for a CIFTI run."""
    stem = re.sub(r"(\.dtseries|\.ptseries|\.func)?\.\w+(\.gz)?$", "", bold.name)
    return read_metadata(bold.with_name(stem + end) for end in (".dtseries.json", ".json"))


def scan_timing(
    bold: Path, table_tr_s: float | None, settings: Dataset, raw: Mapping[str, Any] | None = None
) -> dict[str, float]:
    """`run_timing` for a file. `raw` is the sidecar of the run before preprocessing, if found."""
    sidecar = {key: value for key, value in (raw or {}).items() if key == "RepetitionTime"}
    sidecar |= read_sidecar(bold)
    timing = run_timing(sidecar, table_tr_s, settings.tr)
    if "StartTime" not in sidecar:
        if (start_s := settings.slice_time_s) is None:
            start_s = _slice_time_s(bold, sidecar, raw, timing["tr_s"])
        if not 0 <= start_s <= timing["tr_s"]:
            raise InputError(
                f"its slices are taken as corrected to {start_s:g} s, which is not within one TR. "
                "Give `slice_time_s`, or the raw sidecar's SliceTiming, in seconds."
            )
        timing["start_time_s"] = start_s
    return timing


def _slice_time_s(
    bold: Path, sidecar: Mapping[str, Any], raw: Mapping[str, Any] | None, tr_s: float
) -> float:
    """Old fMRIPrep moved every slice to the mean of `SliceTiming`, as 3dTshift does by default."""
    corrected, slices = sidecar.get("SliceTimingCorrected"), (raw or {}).get("SliceTiming")
    root = next((f for f in bold.parents[:4] if (f / DESCRIPTION).is_file()), None)
    description = read_metadata([root / DESCRIPTION] if root else [])
    version = _fmriprep_version(description)
    if corrected is None:
        if (version >= WRITES_START_TIME if version else not slices) or (raw and not slices):
            return 0.0
        # The methods text alone shows `--ignore slicetiming`.
        methods = read_text(root / METHODS) if root and (root / METHODS).is_file() else ""
        described = "Functional data preprocessing" in methods
        if described and "slice-time corrected" not in methods:
            return 0.0
        if slices or described:
            with suppress(TypeError):  # not a list of numbers
                return round(fmean(slices or [tr_s / 2]), 6)
    if corrected is False:
        return 0.0
    cause = "its sidecar says" if corrected else "fMRIPrep before 20.2.4 did not record whether"
    raise InputError(
        f"it has no StartTime, and {cause} its slices were moved in time. Set `slice_time_s`: half "
        f"the TR ({tr_s / 2:g}) after fMRIPrep's default correction, or 0 after none."
    )


def _fmriprep_version(description: Mapping[str, Any]) -> list[int]:
    """From `GeneratedBy`, or `PipelineDescription` before 20.2; empty for other pipelines."""
    makers = description.get("GeneratedBy") or [description.get("PipelineDescription")]
    for maker in makers if isinstance(makers, list) else [makers]:
        if isinstance(maker, dict) and str(maker.get("Name")).lower() == "fmriprep":
            return [int(number) for number in re.findall(r"\d+", str(maker.get("Version")))[:3]]
    return []


def run_timing(
    sidecar: Mapping[str, Any], table_tr_s: float | None, config_tr_s: float | None
) -> dict[str, float]:
    """The `tr_s` and `start_time_s` of a viewing."""
    sidecar_tr_s, start_time_s = sidecar.get("RepetitionTime"), sidecar.get("StartTime", 0.0)
    tr_s = next((tr for tr in (table_tr_s, sidecar_tr_s, config_tr_s) if tr is not None), None)
    if tr_s is None:
        raise InputError(
            "the TR is not known, and image headers are too often wrong to use. Give `tr` in the "
            "table or the config, or RepetitionTime in a JSON sidecar."
        )
    for value in (tr_s, tr_s if sidecar_tr_s is None else sidecar_tr_s):
        if not isinstance(value, int | float) or not 0 < value <= LONGEST_TR_S:
            raise InputError(f"the TR is {value!r}. Give it as a number of seconds.")
    if sidecar_tr_s is not None and abs(sidecar_tr_s - tr_s) > SAME_TR_S:
        raise InputError(
            f"the TR is {tr_s:g} s in the table but {sidecar_tr_s:g} s in the sidecar. "
            "Correct the wrong one."
        )
    if not isinstance(start_time_s, int | float) or not 0 <= start_time_s <= tr_s:
        raise InputError(
            f"the sidecar's StartTime is {start_time_s!r}. It must be seconds within one TR."
        )
    return {"tr_s": round(tr_s, 6), "start_time_s": start_time_s}


def require_one_length(lengths_s: Mapping[Path, float]) -> None:
    """Of one stimulus's files. A short one would stand still at its last row to the end."""
    for path, length_s in lengths_s.items():
        longest = max(lengths_s, key=lengths_s.__getitem__)
        if lengths_s[longest] - length_s > max(UNEVEN_S, UNEVEN_SHARE * lengths_s[longest]):
            raise InputError(
                f"{path} lasts {length_s:.1f} s, but {longest} lasts {lengths_s[longest]:.1f} s. "
                "Check that they belong together, and that ready-made features are at the rate of "
                "`features_hz`, with a row for each time."
            )
