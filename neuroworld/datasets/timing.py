"""A run's TR and slice-timing reference. Image headers are too often wrong to be asked."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neuroworld.errors import InputError

LONGEST_TR_S = 30.0
SAME_TR_S = 1e-4  # over an hour of film, a larger difference adds up to part of a volume
UNEVEN_S, UNEVEN_SHARE = 5.0, 0.05  # how much shorter than the others one modality may be


def read_sidecar(bold: Path) -> dict[str, Any]:
    """The JSON file named like a BOLD file, or nothing when there is none."""
    stem = re.sub(r"(\.dtseries|\.ptseries|\.func)?\.\w+(\.gz)?$", "", bold.name)
    for path in (bold.with_name(f"{stem}.json"), bold.with_name(f"{stem}.dtseries.json")):
        if path.is_symlink() or path.exists():
            try:
                return dict(json.loads(path.read_text(encoding="utf-8-sig")))
            except (OSError, TypeError, ValueError) as error:
                raise InputError(
                    f"{path} is not a readable JSON sidecar ({error}). Repair it, or fetch it "
                    "with `datalad get`."
                ) from error
    return {}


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
                "`features_hz`."
            )
