"""Feature streams: read when needed, scaled on `train`, and laid out on each viewing's TR grid."""

import hashlib
import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from neuroworld.artefacts.features import Features, read_features, require_within_limits
from neuroworld.artefacts.scalers import FeatureScaler
from neuroworld.errors import InputError
from neuroworld.samples.align import Placement, pool_to_bins
from neuroworld.samples.settings import Scaling

log = logging.getLogger("neuroworld")

MIN_DISTINCT_ROWS = 10
CLIP_SD = 5.0
FILM_S_PER_COMPONENT = 20.0
MIN_COMPONENTS = 16
SCALER_BINS = 32_000  # enough for a mean, a spread and principal components, in bounded memory


@dataclass(frozen=True)
class Stream:
    """One modality of one stimulus."""

    path: Path
    ready_made_hz: float | None = None
    open_ended: bool = False  # words and events: the film may go on, silent, after the last row
    held: Features | None = None  # already in memory; `path` then only names it in messages

    def load(self, until_s: float = 0.0) -> Features:
        """An open-ended stream is padded with silence as far as `until_s`."""
        if self.ready_made_hz and not self.held:
            return ready_made(self.path, self.path, self.ready_made_hz)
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


Streams = Mapping[str, Mapping[str, Stream]]  # by modality and stimulus


@dataclass(frozen=True)
class Track:
    """A stimulus under one timing; viewings that differ only in length share it."""

    stimulus: str
    timing: Placement

    @classmethod
    def of(cls, stimulus: str, placement: Placement) -> "Track":
        return cls(stimulus, replace(placement, first=0, count=0))


def stimulus_length_s(stimulus: str, streams: Streams) -> float | None:
    """The length of its longest stream that has an end."""
    lengths_s = (found[stimulus].length_s() for found in streams.values() if stimulus in found)
    return max(filter(None, lengths_s), default=None)


def feature_caveats(streams: Streams) -> list[str]:
    """Why some modalities may have seen the future."""
    given = [m for m in streams if any(stream.ready_made_hz for stream in streams[m].values())]
    others = sorted(streams.keys() - given)
    ahead = [m for m in others if not next(iter(streams[m].values())).load().past_only]
    kinds = {"ready-made": given, "non-causal": ahead}
    return [f"{kind} features ({', '.join(names)})" for kind, names in kinds.items() if names]


def film_signature(rows: np.ndarray) -> str | None:
    """A hash of features; None when they hardly vary, since two silences are not one film."""
    if len({row.tobytes() for row in rows[:: 1 + len(rows) // 200]}) < MIN_DISTINCT_ROWS:
        return None
    return hashlib.sha256(rows.tobytes()).hexdigest()


def ready_made(source: Path | np.ndarray | pd.DataFrame, name: Path, hz: float) -> Features:
    """From a time-by-width array or its .npy file, which messages call `name`."""
    try:
        loaded = np.load(source, mmap_mode="r") if isinstance(source, Path) else source
        require_within_limits(name, len(loaded) / hz, math.prod(np.shape(loaded)[1:]))
        values = np.asarray(loaded, np.float32)
    except (OSError, ValueError, EOFError, TypeError) as error:
        raise InputError(
            f"{name} is not a readable numeric array ({error}). Give numbers, and write a file "
            "with numpy.save."
        ) from error
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(f"{name} has shape {values.shape}. Give it as time by width.")
    values = values.reshape(len(values), 1, -1)
    if (bad := np.flatnonzero(~np.isfinite(values).all(axis=(1, 2)))).size:
        raise InputError(f"{name} has a NaN or infinite value in row {bad[0]}. Replace it.")
    return Features(values, hz, past_only=False)


def automatic_components(film_s: float) -> int:
    """How many principal components of a layer group that much training film supports."""
    return max(MIN_COMPONENTS, int(film_s / FILM_S_PER_COMPONENT))


def fit_modalities(
    streams: Streams, training: Sequence[tuple[Track, range]], film_s: float, settings: Scaling
) -> dict[str, FeatureScaler]:
    """Fit a scaler for each modality on the training bins, which hold `film_s` of film."""
    automatic, wanted = automatic_components(film_s), settings.components
    components = automatic if wanted == "auto" else None if wanted == "all" else wanted
    stride, scalers = max(1, -(-sum(len(bins) for _, bins in training) // SCALER_BINS)), {}
    for modality, by_stimulus in sorted(streams.items()):
        rng, sample = np.random.default_rng(0), list[np.ndarray]()
        for track, bins, real in _pooled(by_stimulus, training):
            sample.append(bins[real][rng.integers(stride) :: stride].copy())
            _require_size(by_stimulus[track.stimulus], bins.shape[1:], sample[0].shape[1:])
        if sum(map(len, sample)):
            scalers[modality] = fit_feature_scaler(np.concatenate(sample), components)
        else:
            log.warning("No training stimulus has %s, so that modality is left out.", modality)
    return scalers


def fit_feature_scaler(bins: np.ndarray, components: int | None) -> FeatureScaler:
    """Fit on (bins, groups, width). Each layer group keeps `components`, or else every column."""
    count, groups, width = bins.shape
    mean, spread = bins.mean(axis=0, dtype=float), bins.std(axis=0, dtype=float)
    gain = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-6 * np.abs(mean))
    no_basis = np.zeros((groups, width, 0), np.float32)
    scaler = FeatureScaler(mean.astype(np.float32), gain.astype(np.float32), no_basis)
    if components is None or components >= width:
        return scaler

    from sklearn.utils.extmath import randomized_svd

    bases = []
    for group in scale_features(bins, scaler).reshape(bins.shape).swapaxes(0, 1):
        _, singular, axes = randomized_svd(group, min(components, count), random_state=0)
        # Unit variance on average, not each: a ridge penalty should still favour leading axes.
        bases.append(axes.T / max(np.sqrt(np.mean(singular**2) / count), 1e-6))
    return FeatureScaler(scaler.mean, scaler.gain, np.stack(bases).astype(np.float32))


def scale_features(bins: np.ndarray, scaler: FeatureScaler) -> np.ndarray:
    """(bins, groups, width) to (bins, groups × kept width)."""
    scaled = np.clip((bins - scaler.mean) * scaler.gain, -CLIP_SD, CLIP_SD)
    if scaler.basis.size:
        scaled = (scaled.swapaxes(0, 1) @ scaler.basis).swapaxes(0, 1)
    return scaled.reshape(len(bins), scaled.shape[1] * scaled.shape[2])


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


def lay_out(
    volumes: Mapping[Track, int], streams: Streams, scalers: Mapping[str, FeatureScaler]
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
