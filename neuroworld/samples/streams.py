"""Extracted and ready-made features behind one face, loaded only when needed."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neuroworld.artefacts.features import Features, read_features
from neuroworld.errors import InputError

MIN_DISTINCT_ROWS = 10


@dataclass(frozen=True)
class Stream:
    """One modality of one stimulus."""

    path: Path
    ready_made_hz: float | None = None
    open_ended: bool = False  # words and events: the film may go on, silent, after the last row
    held: Features | None = None  # already in memory; `path` then only names it in messages

    def load(self, until_s: float = 0.0) -> Features:
        """An open-ended stream is padded with silence as far as `until_s`."""
        if self.ready_made_hz is not None:
            return Features(_read_ready_made(self.path), self.ready_made_hz, past_only=False)
        features = self.held or read_features(self.path)
        missing = int(np.ceil(until_s * features.hz)) - len(features.values)
        if self.open_ended and missing > 0:
            padded = np.pad(features.values, [(0, missing), (0, 0), (0, 0)])
            return Features(padded, features.hz, features.past_only)
        return features

    def length_s(self) -> float | None:
        """How long the stimulus lasts, if this stream can tell."""
        if self.open_ended:
            return None
        features = self.load()
        return len(features.values) / features.hz


def film_signature(rows: np.ndarray) -> str | None:
    """A hash of features; None when they hardly vary, since two silences are not one film."""
    if len({row.tobytes() for row in rows[:: 1 + len(rows) // 200]}) < MIN_DISTINCT_ROWS:
        return None
    return hashlib.sha256(rows.tobytes()).hexdigest()


def _read_ready_made(path: Path) -> np.ndarray:
    try:
        values = np.load(path, allow_pickle=False).astype(np.float32)
    except (OSError, ValueError, EOFError, AttributeError) as error:
        raise InputError(
            f"{path} is not a readable numeric .npy array ({error}). Save it again with numpy.save."
        ) from error
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(f"{path} has shape {values.shape}. Save it as time by width.")
    values = values.reshape(len(values), 1, -1)
    if (bad := np.flatnonzero(~np.isfinite(values).all(axis=(1, 2)))).size:
        raise InputError(f"{path} has a NaN or infinite value in row {bad[0]}. Replace it.")
    return values
