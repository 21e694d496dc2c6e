"""Standardise one modality's stimulus bins, and narrow them to what the film can support."""

import numpy as np

from neuroworld.artefacts.scalers import FeatureScaler
from neuroworld.samples.settings import Scaling

CLIP_SD = 5.0
FILM_S_PER_COMPONENT = 20.0
MIN_COMPONENTS, MAX_COMPONENTS = 16, 256


def components_for(settings: Scaling, train_film_s: float) -> int | None:
    """How many principal components each layer group keeps; None keeps every column."""
    if settings.components == "auto":
        return int(np.clip(train_film_s / FILM_S_PER_COMPONENT, MIN_COMPONENTS, MAX_COMPONENTS))
    return None if settings.components == "all" else settings.components


def fit_feature_scaler(bins: np.ndarray, components: int | None) -> FeatureScaler:
    """Fit on (bins, groups, width) from `train`."""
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
