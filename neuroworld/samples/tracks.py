"""Lay the stimulus of every viewing out on its TR grid, once per distinct timing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neuroworld.artefacts.scalers import FeatureScaler
from neuroworld.errors import InputError
from neuroworld.samples.align import Placement, pool_to_bins
from neuroworld.samples.scale import fit_feature_scaler, scale_features
from neuroworld.samples.streams import Stream

SCALER_BINS = 32_000  # enough for a mean, a spread and 256 components, in bounded memory


@dataclass(frozen=True)
class Track:
    """A stimulus under one timing; viewings that differ only in length share it."""

    stimulus: str
    timing: Placement

    @classmethod
    def of(cls, stimulus: str, placement: Placement) -> "Track":
        return cls(stimulus, replace(placement, first=0, count=0))


def _pooled(
    streams: Mapping[str, Stream], wanted: Iterable[tuple[Track, range]]
) -> Iterator[tuple[Track, np.ndarray, np.ndarray]]:
    """Each track's bins and which of them are real, reading each stimulus once."""
    by_stimulus = defaultdict(list)
    for track, bins in wanted:
        if track.stimulus in streams:
            by_stimulus[track.stimulus].append((track, bins))
    for stimulus, tracks in by_stimulus.items():
        features = streams[stimulus].load(max(track.timing.shown_s[1] for track, _ in tracks))
        for track, bins in tracks:
            yield track, *pool_to_bins(features.values, features.hz, track.timing, bins)


def _require_size(stream: Stream, found: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if found != expected:
        raise InputError(
            f"{stream.path} is {np.prod(found)} columns wide, but other stimuli of its modality "
            f"have {np.prod(expected)}. Make them with the same settings."
        )


def fit_modality(
    streams: Mapping[str, Stream], training: Sequence[tuple[Track, range]], components: int | None
) -> FeatureScaler | None:
    """Fit a scaler on the training bins; None when no training stimulus has this modality."""
    stride = max(1, -(-sum(len(bins) for _, bins in training) // SCALER_BINS))
    rng = np.random.default_rng(0)
    sample: list[np.ndarray] = []
    for track, bins, real in _pooled(streams, training):
        sample.append(bins[real][rng.integers(stride) :: stride].copy())
        _require_size(streams[track.stimulus], bins.shape[1:], sample[0].shape[1:])
    return fit_feature_scaler(np.concatenate(sample), components) if sum(map(len, sample)) else None


def lay_out(
    volumes: Mapping[Track, int],
    streams: Mapping[str, Mapping[str, Stream]],
    scalers: Mapping[str, FeatureScaler],
) -> tuple[np.ndarray, np.ndarray, dict[Track, int]]:
    """Stack the tracks' scaled bins under one row of padding.

    Returns the (rows, features) stimulus, which rows are real, and each track's row for volume 0.
    A modality that a stimulus lacks is zero, its training mean.
    """
    wanted = [(track, range(-track.timing.lead, count)) for track, count in volumes.items()]
    starts = np.cumsum([1, *(len(bins) for _, bins in wanted)])
    first_row = dict(zip(volumes, starts.tolist(), strict=False))
    widths = [int(np.prod(scaler.size)) for scaler in scalers.values()]
    stimulus = np.zeros((starts[-1], sum(widths)), np.float16)
    shown = np.zeros(starts[-1], bool)
    column = 0
    for (modality, scaler), width in zip(scalers.items(), widths, strict=True):
        for track, bins, real in _pooled(streams[modality], wanted):
            _require_size(streams[modality][track.stimulus], bins.shape[1:], scaler.mean.shape)
            rows = first_row[track] + np.flatnonzero(real)
            stimulus[rows, column : column + width] = scale_features(bins[real], scaler)
            shown[rows] = True
        column += width
    for track, span in wanted:
        if not any(track.stimulus in streams[modality] for modality in scalers):
            shown[first_row[track] : first_row[track] + len(span)] = True
    return stimulus, shown, {track: row + track.timing.lead for track, row in first_row.items()}
