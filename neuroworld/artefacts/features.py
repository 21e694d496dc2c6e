"""One modality's features for one stimulus. They know nothing of subjects, TR or lag."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neuroworld.artefacts import manifest
from neuroworld.artefacts.arrays import read_arrays, read_header, write_arrays
from neuroworld.artefacts.store import Header, read_json
from neuroworld.errors import InputError

KIND, VERSION = "features", 1
HZ = 2.0
OVERRUN_S = 10.0  # how far a table may run past its movie before it is taken for another's
LONGEST_S = 24 * 3600
MOST_COLUMNS = 65_536


@dataclass(frozen=True)
class Features:
    """Row i covers seconds i/hz to (i+1)/hz of the stimulus."""

    values: np.ndarray  # (rows, layer groups, width) float32
    hz: float
    past_only: bool  # no row saw anything after its own end


def write_features(path: Path, features: Features, provenance: Header) -> None:
    header = {"hz": features.hz, "past_only": features.past_only, "provenance": provenance}
    write_arrays(path, KIND, VERSION, {"values": features.values}, header)


def read_features(path: Path) -> Features:
    arrays, header = read_arrays(path, KIND, VERSION)
    return Features(arrays["values"], header["hz"], header["past_only"])


def read_features_provenance(path: Path) -> Header:
    provenance: Header = read_header(path, KIND, VERSION)["provenance"]
    return provenance


def read_method(batch: Path) -> str:
    """What made the features in a backbone's manifest, as a clause for the report."""
    return str(read_json(batch, manifest.KIND, manifest.VERSION)["provenance"]["method"])


def row_count(duration_s: float, hz: float = HZ) -> int:
    """Rounded, so that a codec's padding adds no row."""
    return max(1, round(duration_s * hz))


def ending_row(end_s: np.ndarray) -> np.ndarray:
    """The row in which something ends: the earlier one when it ends on a boundary."""
    return np.maximum(np.ceil(np.round(end_s * HZ, 6)).astype(int) - 1, 0)


def require_within_limits(name: Path | str, length_s: float, columns: int = 0) -> None:
    """Call this before making an array of that size."""
    if length_s > LONGEST_S:
        raise InputError(
            f"{name} runs to {length_s:,.0f} s, past the limit of {LONGEST_S // 3600} hours for a "
            "stimulus. Give times in seconds from its start, not in milliseconds or Unix time."
        )
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{name} has {columns:,} feature columns, past the limit of {MOST_COLUMNS:,}. Check "
            "that it is time by width, or keep fewer components."
        )


def table_row_count(path: Path, last_s: float, duration_s: float | None) -> int:
    """Rows for a transcript or events table: to its last entry or the media's end, if later."""
    if duration_s and last_s > duration_s + OVERRUN_S:
        raise InputError(
            f"{path} runs to {last_s:.1f} s, but its movie lasts {duration_s:.1f} s. Check that "
            "they belong together, and that times are seconds from the start of the movie."
        )
    return max(int(ending_row(np.array(last_s))) + 1, row_count(duration_s or 0.0))
