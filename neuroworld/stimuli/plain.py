"""Features that need no weights: the controls that a deep backbone should beat."""

from itertools import chain, pairwise
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.signal import welch

from neuroworld.artefacts.features import HZ, Features, row_count
from neuroworld.artefacts.rows import Stimulus
from neuroworld.settings import Compute
from neuroworld.stimuli.media import EARLY_S, SAMPLE_HZ, frames_at, sound_rows
from neuroworld.stimuli.probe import media_length_s
from neuroworld.stimuli.settings import Audio, Text, Video
from neuroworld.stimuli.transcripts import word_content

ROW_FRAMES, GRID, CELL_PX = 4, 4, 16
MEL_BANDS, SPECTRUM_SAMPLES = 32, 512
SILENT_POWER = 1e-10  # of full scale, below the noise of 16-bit sound


class Encoder:
    dtype = "float32"

    def __init__(self, folder: Path, settings: Video | Audio | Text, compute: Compute) -> None:
        self.settings = settings

    def __call__(self, stimulus: Stimulus) -> Features:
        if isinstance(settings := self.settings, Video):
            values, hz = brightness_and_motion(stimulus, settings), settings.hz
        elif isinstance(settings, Audio):
            values, hz = envelope_and_mel_bands(stimulus, settings), HZ
        else:
            values, hz = word_rate(stimulus), HZ
        return Features(np.asarray(values, np.float32).reshape(len(values), 1, -1), hz, True)


def word_rate(stimulus: Stimulus) -> np.ndarray:
    """Words a second, each counted in the row where it ends: (rows,)."""
    _, word_rows, rows = word_content(stimulus) or ([], [], 1)
    return HZ * np.bincount(np.array(word_rows, int), minlength=rows)


def envelope_and_mel_bands(stimulus: Stimulus, settings: Audio) -> np.ndarray:
    """The root mean square of each row's own samples, then their log10 power in each band."""
    mels = 2595 * np.log10(1 + np.fft.rfftfreq(SPECTRUM_SAMPLES, 1 / SAMPLE_HZ) / 700)
    places = mels / mels[-1] * (MEL_BANDS + 1)
    triangles = np.maximum(1 - abs(places - np.arange(1, MEL_BANDS + 1)[:, None]), 0)
    rows, values = row_count(media_length_s(stimulus, "audio")), []
    for block in sound_rows(stimulus, rows, settings.resampler):
        power = triangles @ welch(block, nperseg=SPECTRUM_SAMPLES, scaling="spectrum")[1]
        values.append([np.sqrt(np.mean(block**2)), *np.log10(power + SILENT_POWER)])
    return np.array(values)


def brightness_and_motion(stimulus: Stimulus, settings: Video) -> np.ndarray:
    """Luma from 0 to 1, and its absolute change between frames: (rows, 2, GRID, GRID)."""
    rows, side = row_count(media_length_s(stimulus, "video"), settings.hz), GRID * CELL_PX
    times_s = np.arange(1, rows * ROW_FRAMES + 1) / (settings.hz * ROW_FRAMES) - EARLY_S
    frames = frames_at(stimulus.video, times_s, stimulus.clip_s, settings.reader)
    small = (
        Image.fromarray(f).convert("L").resize((side, side), Image.Resampling.BOX) for f in frames
    )
    lumas = (np.asarray(image).reshape(GRID, CELL_PX, GRID, CELL_PX) / 255 for image in small)
    first = next(lumas)
    cells = [
        np.mean([luma, abs(luma - before)], axis=(2, 4))
        for before, luma in pairwise(chain([first, first], lumas))
    ]
    return np.reshape(cells, (rows, ROW_FRAMES, 2, GRID, GRID)).mean(axis=1)
