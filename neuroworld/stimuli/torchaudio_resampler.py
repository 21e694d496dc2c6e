"""torchaudio as the resampler, for matching features that were made with it."""

from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np
import torch

from neuroworld.errors import InputError
from neuroworld.stimuli.media import regrouped


def torchaudio_resample(
    pieces: Iterator[np.ndarray], from_hz: int, to_hz: int
) -> Iterator[np.ndarray]:
    """Resample a second at a time, between its neighbours so that no seam shows."""
    try:
        from torchaudio.transforms import Resample
    except (ImportError, OSError) as error:
        raise InputError(
            f"features.audio.resampler is 'torchaudio', which does not import ({error}). "
            "Install the build that matches your torch, or use 'pyav'."
        ) from error
    resample, before = Resample(from_hz, to_hz), np.zeros(from_hz, np.float32)
    for second, after in pairwise(chain(regrouped(pieces, from_hz), [before[:0]])):
        three_seconds = torch.from_numpy(np.concatenate([before, second, after]))
        yield resample(three_seconds)[to_hz : 2 * to_hz].numpy()
        before = second
