"""Wav2Vec-BERT features: each row is the mean over the newest 0.5 s of a trailing window."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from transformers import SeamlessM4TFeatureExtractor

from neuroworld.artefacts.features import Features
from neuroworld.artefacts.rows import Stimulus
from neuroworld.settings import Compute
from neuroworld.stimuli.backbone import Batches, group_means, layer_groups, load_model
from neuroworld.stimuli.conformer import Conformer
from neuroworld.stimuli.grid import HZ, row_count
from neuroworld.stimuli.media import SAMPLE_HZ, fitted, regrouped, sound_blocks, sound_content
from neuroworld.stimuli.probe import clip_lengths_s
from neuroworld.stimuli.settings import Audio
from neuroworld.stimuli.torchaudio_resampler import torchaudio_resample

ROW_SAMPLES = int(SAMPLE_HZ / HZ)
ROW_TOKENS = 25  # a token is two mel frames of 10 ms
OVERLAP = 320  # samples of a row that the next row's first mel frames also cover
TRIBE_CHUNK_ROWS = 120
MEL = SeamlessM4TFeatureExtractor()

content = sound_content


class Encoder:
    def __init__(self, folder: Path, settings: Audio, compute: Compute) -> None:
        model = load_model(folder, compute)
        self.settings, self.dtype = settings, model.dtype
        self.groups = layer_groups(settings.layers, model.config.num_hidden_layers)
        self.network = Conformer(model)
        self.past_only = settings.mode == "past_only"
        rows = round(settings.window_s * HZ) if self.past_only else TRIBE_CHUNK_ROWS
        self.batches = Batches(self._encode, compute, rows * ROW_TOKENS)

    def __call__(self, stimulus: Stimulus) -> Features:
        rows = row_count(sum(clip_lengths_s(stimulus.audio, stimulus.clip_s)))
        resample = torchaudio_resample if self.settings.resampler == "torchaudio" else None
        sound = sound_blocks(stimulus.audio, 1.0, stimulus.clip_s, stimulus.audio_track, resample)
        blocks = regrouped(fitted(sound, rows * ROW_SAMPLES), ROW_SAMPLES)
        label = f"audio {stimulus.name}"
        if self.past_only:
            values = self.batches(trailing_windows(blocks, self.settings), rows, label)
        else:
            starts = range(0, max(rows - TRIBE_CHUNK_ROWS // 2, 0) + 1, TRIBE_CHUNK_ROWS)
            chunks = (_whole_chunk(islice(blocks, size)) for size in np.diff([*starts, rows]))
            values = self.batches(chunks, len(starts), label)
        return Features(values.numpy(), HZ, self.past_only)

    def _encode(self, frames: torch.Tensor) -> torch.Tensor:
        pool = _newest_row if self.past_only else _one_token_per_row
        return group_means(self.network.states(frames), self.groups, pool)


def trailing_windows(blocks: Iterable[np.ndarray], settings: Audio) -> Iterator[torch.Tensor]:
    """For each row of sound, the model's input (tokens, 160) for the window that ends with it.

    Mel frames are computed once. They are standardised by the recent past, since a window's own
    statistics would erase its loudness. Windows near the start are shorter, not padded.
    """
    window: deque[np.ndarray] = deque(maxlen=round(settings.window_s * HZ))
    moments: deque[np.ndarray] = deque(maxlen=round(settings.normalise_s * HZ))
    tail = np.zeros(0, np.float32)
    for block in blocks:
        mel = _log_mel(np.concatenate([tail, block]))
        tail = block[-OVERLAP:]
        window.append(mel)
        moments.append(np.stack([np.ones_like(mel), mel, mel**2]).sum(axis=1))
        count, total, squares = sum(moments, np.zeros((3, 1)))
        variance = np.maximum(squares - total**2 / count, 0.0) / (count - 1)
        # The oldest row's first two frames reach back before the window.
        frames = np.concatenate(window)[2 - 2 * ROW_TOKENS * len(window) :]
        frames = (frames - total / count) / np.sqrt(variance + 1e-7)
        yield torch.from_numpy(frames.reshape(len(frames) // 2, -1)).float()


def _log_mel(samples: np.ndarray) -> np.ndarray:
    """(frames, 80), not standardised."""
    made = MEL(samples, sampling_rate=SAMPLE_HZ, do_normalize_per_mel_bins=False)
    return made["input_features"].reshape(-1, MEL.num_mel_bins).astype(np.float64)


def _whole_chunk(blocks: Iterable[np.ndarray]) -> torch.Tensor:
    """TRIBE's input: the waveform, and then each mel bin, standardised over the whole chunk."""
    samples = np.concatenate(list(blocks))
    samples = (samples - samples.mean()) / (samples.std() + 1e-8)
    return torch.from_numpy(MEL(samples, sampling_rate=SAMPLE_HZ)["input_features"][0])


def _newest_row(state: torch.Tensor) -> torch.Tensor:
    return state[:, -ROW_TOKENS:].mean(1, dtype=torch.float32)


def _one_token_per_row(state: torch.Tensor) -> torch.Tensor:
    """Nearest-neighbour picking, as TRIBE does it."""
    tokens = state.shape[1]
    rows = round(tokens / ROW_TOKENS)
    return state[:, torch.arange(rows) * tokens // rows].flatten(0, 1).float()
